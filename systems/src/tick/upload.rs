//! Copies host writes to staging memory.

use bevy_ecs::prelude::ResMut;

use super::Pass;
use crate::traffic::{Staged, Task};

pub(super) fn upload(mut pass: ResMut<Pass>) {
    for shipment in &mut pass.shipments {
        let pieces = shipment.requests.iter().filter_map(|request| match (&request.task, &request.staged) {
            (Task::Upload(_, Some(payload)), Some(staged)) => Some((staged, &payload.bytes[payload.offset..])),
            _ => None,
        });
        Staged::fill_all(&pieces.collect::<smallvec::SmallVec<[_; 8]>>());
        for request in &mut shipment.requests {
            if let Task::Upload(_, payload) = &mut request.task {
                *payload = None;
            }
        }
    }
}
