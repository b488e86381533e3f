//! Copies host writes to staging memory.

use bevy_ecs::prelude::ResMut;

use super::Pass;
use crate::traffic::{Requests, Staged, Task};

pub(super) fn upload(mut pass: ResMut<Pass>, mut requests: ResMut<Requests>) {
    for shipment in &mut pass.shipments {
        let pieces = shipment.requests.iter().filter_map(|request| match (&request.task, &request.staged) {
            (Task::Upload(_, Some(payload)), Some(staged)) => Some((staged, &payload.bytes[payload.offset..])),
            _ => None,
        });
        let filled = Staged::fill_all(&pieces.collect::<smallvec::SmallVec<[_; 8]>>());
        if let Err(error) = filled {
            // Nothing may run without the data, so all goes back to the head of the queue.
            requests.held.splice(..0, pass.shipments.drain(..).flat_map(|shipment| shipment.requests));
            pass.error = Some(error);
            return;
        }
        for request in &mut shipment.requests {
            if let Task::Upload(_, payload) = &mut request.task {
                *payload = None;
            }
        }
    }
}
