//! The rows of the mirrors as they were in one tick. A read-back carries them, since rows may move before it arrives.

use std::any::TypeId;
use std::sync::Arc;

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::prelude::{Entity, Resource};

/// The rows of one mirror.
pub(super) struct RowsAtTick {
    pub component: TypeId,
    pub tensor: Entity,
    pub entities: Arc<Vec<Entity>>,
    /// The tensor lacked what the host did after this.
    pub uploaded_at: ChangeTick,
}

/// Those of every mirror, as of the last upload. It exists once there is a mirror.
#[derive(Resource, Default)]
pub(super) struct LatestRows(pub Option<Arc<[RowsAtTick]>>);
