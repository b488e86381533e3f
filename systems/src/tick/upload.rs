//! Copies host writes to staging memory.

use bevy_ecs::prelude::ResMut;

use super::Pass;
use crate::traffic::{Task, copy_bytes};

pub(super) fn upload(mut pass: ResMut<Pass>) {
    for request in pass.batches.iter_mut().flat_map(|batch| &mut batch.requests) {
        if let (Task::Upload(_, payload), Some(staged)) = (&mut request.task, &request.staged)
            && let Some(payload) = payload.take()
        {
            staged.with_bytes(|room| copy_bytes(&payload.bytes[payload.offset..][..room.len()], room));
        }
    }
}
