//! Scratch tensors whose values must outlast a recording, and the runs of those that find no memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::{InFlight, Item, Request, Shipment, Starved, disband_all};
use crate::context::Context;
use crate::graph::{Cell, Step};

/// Takes each scratch tensor out of the pool that one shipment shares with another, or with a `held` run.
/// Gives those for which there was no memory.
pub(crate) fn keep_handed_over_scratch(
    context: &Context,
    shipments: &[Shipment],
    held: [&[Request]; 2],
) -> Vec<Starved> {
    if shipments.len() < 2 && held.iter().all(|held| held.is_empty()) {
        return Vec::new();
    }
    let mut users = FxHashMap::<u64, (&Arc<Cell>, usize, bool)>::default();
    for (index, shipment) in shipments.iter().enumerate() {
        let programs = shipment.requests.iter().filter_map(|request| request.node()?.program());
        for cell in programs.flat_map(|program| &program.scratch) {
            let (_, first, is_handed_over) = users.entry(cell.id).or_insert((cell, index, false));
            *is_handed_over |= *first != index;
        }
    }
    if users.is_empty() {
        return Vec::new();
    }
    for request in held.into_iter().flatten() {
        request.for_each_access(|access| {
            if let Some((cell, _, is_handed_over)) = users.get_mut(&access.resource) {
                cell.is_awaited.store(true, Relaxed);
                *is_handed_over = true;
            }
        });
    }
    let handed_over = users.into_values().filter(|&(.., is_handed_over)| is_handed_over);
    handed_over.filter_map(|(cell, ..)| Some(Starved(cell.clone(), cell.leave_pool(context).err()?))).collect()
}

/// Fails the runs that use the starved tensor, and those that are to run after them.
pub(crate) fn refuse_starved(
    Starved(cell, error): &Starved,
    shipments: &mut [Shipment],
    held: &mut Vec<Request>,
    in_flight: &mut InFlight,
) {
    let mut failed = FxHashMap::default();
    for requests in shipments.iter_mut().map(Shipment::requests_to_change).chain([held]) {
        disband_all(requests);
        for request in std::mem::take(requests) {
            let own = request.node().into_iter().flat_map(Item::steps_of).find(|item| {
                let mut is_user = false;
                item.for_each_bound_cell(|bound| is_user |= bound.id == cell.id);
                is_user
            });
            let cause = match own.and_then(Item::step) {
                Some(Step::Dispatch(dispatch)) => Some(dispatch.label.blame(error.clone())),
                Some(_) => Some(error.clone()),
                None => request.after().iter().find_map(|entity| failed.get(entity)).cloned(),
            };
            let Some(cause) = cause.map(|cause| request.label().blame(cause)) else {
                requests.push(request);
                continue;
            };
            failed.extend(request.label().entity.map(|entity| (entity, cause.clone())));
            in_flight.refuse(request, cause);
        }
    }
}
