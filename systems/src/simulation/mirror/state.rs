//! The mirrors of a world. No group is empty, and no component is mirrored twice.

use std::any::TypeId;
use std::sync::Arc;

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::prelude::{Entity, Resource};
use parking_lot::Mutex;

use super::components::Components;
use super::description::Key;
use super::rows::Rows;
use crate::simulation::rows_at_tick::RowsAtTick;

#[derive(Resource, Default)]
pub(super) struct Mirrors {
    pub groups: Vec<Group>,
}

/// Mirrors that share their rows. The entities with the component of the first are those that have a row.
pub(super) struct Group {
    pub rows: Rows,
    pub key: Option<Key>,
    pub members: Vec<Member>,
}

/// The mirror of one component.
pub(super) struct Member {
    pub component: TypeId,
    pub type_path: &'static str,
    pub tensor: Entity,
    pub components: Box<dyn Components>,
    /// The entities that have lost the component since the last upload, and the observer that lists them.
    pub removed: Arc<Mutex<Vec<Entity>>>,
    pub observer: Entity,
    /// Changes after this have not gone up. It is `None` while the tensor has none of the rows.
    pub uploaded_at: Option<ChangeTick>,
}

impl Mirrors {
    /// The index of the group in which `component` is mirrored.
    pub fn position(&self, component: TypeId) -> Option<usize> {
        self.groups.iter().position(|group| group.members.iter().any(|member| member.component == component))
    }

    pub fn members(&self) -> impl Iterator<Item = (&Group, &Member)> {
        self.groups.iter().flat_map(|group| group.members.iter().map(move |member| (group, member)))
    }

    pub fn rows_at_tick(&self) -> Arc<[RowsAtTick]> {
        let rows = self.members().filter_map(|(group, member)| {
            let Member { component, tensor, .. } = *member;
            Some(RowsAtTick {
                component,
                tensor,
                entities: group.rows.entities.clone(),
                uploaded_at: member.uploaded_at?,
            })
        });
        rows.collect()
    }
}
