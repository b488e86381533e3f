//! Puts a tick's new requests in their serial order.
//!
//! Runs go by rank, as far as their `after` edges allow. An edit keeps its place among the single
//! runs that it conflicts with, and comes before every every-tick run that it conflicts with.
//! Where an `after` edge contradicts this, the every-tick run goes ahead of a write, and else the edge gives way.

use bevy_ecs::prelude::Entity;
use rustc_hash::FxHashMap;
use tickgraph_plan::{Bond, Runnable, serial_order};

use super::claims::Claims;
use super::{Origin, Request};
use crate::Error;

/// Moves `fresh`, which has the every-tick runs last, to the end of `ordered`. The members of a
/// cycle go to `refused` instead.
pub(crate) fn arrange(
    fresh: &mut Vec<Request>,
    exposed: bool,
    ordered: &mut Vec<Request>,
    refused: &mut Vec<(Request, Error)>,
) {
    // Edits go first where they can, which lets their transfers be gathered.
    let mut edits_left = fresh.iter().filter(|request| request.origin == Origin::Edit).count();
    let mut claims = Claims::default();
    ordered.extend(fresh.extract_if(.., |request| {
        let is_edit = request.origin == Origin::Edit;
        edits_left -= usize::from(is_edit);
        let goes_first = is_edit && !claims.block(request);
        if !goes_first && edits_left > 0 {
            claims.add(request, exposed);
        }
        goes_first
    }));

    let any = |test: fn(&Request) -> bool| fresh.iter().any(test);
    let has_edges = any(|request| !request.after().is_empty());
    let has_edits = any(|request| request.origin == Origin::Edit);
    if has_edges || (has_edits && any(|request| matches!(request.origin, Origin::EveryTick(_)))) {
        return follow_edges(fresh, exposed, ordered, refused);
    }
    if !has_edits {
        fresh.sort_by_key(rank);
    }
    ordered.append(fresh);
}

fn rank(request: &Request) -> u64 {
    match request.origin {
        Origin::Once(rank) | Origin::EveryTick(rank) => rank,
        Origin::Edit => 0,
    }
}

fn follow_edges(
    fresh: &mut Vec<Request>,
    exposed: bool,
    ordered: &mut Vec<Request>,
    refused: &mut Vec<(Request, Error)>,
) {
    let mut runs_of: FxHashMap<Entity, Vec<usize>> = FxHashMap::default();
    for (index, request) in fresh.iter().enumerate() {
        if let Some(entity) = request.node().and_then(|node| node.label.entity) {
            runs_of.entry(entity).or_default().push(index);
        }
    }
    // One entry stands for all the runs of a sequence, or the edges would number the product of two counts.
    let mut groups = Vec::new();
    let entries = runs_of.into_iter().map(|(entity, runs)| match runs[..] {
        [only] => (entity, only),
        _ => {
            groups.push(Runnable { rank: 0, after: runs.into_iter().map(|run| (run, Bond::Member)).collect() });
            (entity, fresh.len() + groups.len() - 1)
        }
    });
    let entries: FxHashMap<Entity, usize> = entries.collect();
    let runnables = fresh.iter().map(|request| {
        let after = request.after().iter().filter_map(|entity| entries.get(entity));
        Runnable { rank: rank(request), after: after.map(|&earlier| (earlier, Bond::After)).collect() }
    });
    let mut runnables: Vec<_> = runnables.chain(groups).collect();
    order_around_edits(fresh, exposed, &mut runnables);

    let outcome = serial_order(runnables);
    let mut slots: Vec<_> = fresh.drain(..).map(Some).collect();
    ordered.extend(outcome.order.into_iter().filter_map(|index| slots.get_mut(index)?.take()));
    for cycle in outcome.cycles {
        let requests: Vec<_> = cycle.into_iter().filter_map(|index| slots.get_mut(index)?.take()).collect();
        let error = Error::cycle(requests.iter().map(Request::label));
        refused.extend(requests.into_iter().map(|request| {
            let error = request.label().blame(error.clone());
            (request, error)
        }));
    }
}

/// Puts each edit of a tensor behind the edit and the runs before it, and ahead of the runs up to the next.
fn order_around_edits(fresh: &[Request], exposed: bool, runnables: &mut [Runnable]) {
    #[derive(Default)]
    struct History {
        last_edit: Option<usize>,
        runs_since: Vec<usize>,
        was_resized: bool,
    }

    let mut histories = FxHashMap::<u64, History>::default();
    for edit in fresh.iter().filter(|request| request.origin == Origin::Edit) {
        edit.for_each_access(|access| {
            histories.entry(access.resource).or_default().was_resized |= edit.node().is_some()
        });
    }
    for (index, request) in fresh.iter().enumerate() {
        let mut tensors = Vec::new();
        request.for_each_access(|access| tensors.push(access.resource));
        if request.is_unbounded() || (exposed && request.readiness().is_none()) {
            tensors.extend(histories.keys());
        }
        tensors.sort_unstable();
        tensors.dedup();
        for tensor in tensors {
            let Some(history) = histories.get_mut(&tensor) else { continue };
            let may_miss_it = matches!(request.origin, Origin::EveryTick(_)) && !history.was_resized;
            let after = &mut runnables[index].after;
            after.extend(history.last_edit.map(|edit| (edit, if may_miss_it { Bond::Preference } else { Bond::Data })));
            if request.origin == Origin::Edit {
                after.extend(history.runs_since.drain(..).map(|run| (run, Bond::Data)));
                history.last_edit = Some(index);
            } else {
                history.runs_since.push(index);
            }
        }
    }
}
