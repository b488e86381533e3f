//! Trying again what has failed for a passing reason.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::{Component, Entity};

use super::Gpu;
use crate::error::Role;
use crate::graph::{Graph, Linked, live};
use crate::tick::allocate::allocate;
use crate::tick::invalidate::invalidate;
use crate::tick::retire::retire;
use crate::{Algorithm, Id, Result, Sequence, Tensor};

impl Gpu<'_> {
    /// Tries again to make a tensor, an algorithm or a sequence that has failed, and whatever it needs
    /// that has, as after memory was freed. A tensor still has its initial data. What works is left alone.
    ///
    /// The outcome shows in each [`Status`](crate::Status), after the next tick or [`settle`](Self::settle).
    pub fn retry(&mut self, failed: impl Into<Id>) -> Result {
        let id = failed.into();
        retire(self.world);
        invalidate(self.world);
        allocate(self.world);
        (live(self.world, id, Role::Sequence, |linked| &linked.sequence).map(drop))
            .or_else(|_| live(self.world, id, Role::Algorithm, |linked| &linked.algorithm).map(drop))
            .or_else(|_| live(self.world, id, Role::Tensor, |linked| &linked.tensor).map(drop))?;

        let (mut open, mut seen) = (vec![id.entity], EntityHashSet::from_iter([id.entity]));
        while let Some(entity) = open.pop() {
            open.extend(self.world.resource::<Graph>().edges.used_by(entity).filter(|&used| seen.insert(used)));
            self.insert_again::<Tensor>(entity, |linked| linked.tensor.as_ref()?.outcome());
            self.insert_again::<Algorithm>(entity, |linked| linked.algorithm.as_ref()?.outcome());
            self.insert_again::<Sequence>(entity, |linked| linked.sequence.as_ref()?.outcome());
        }
        Ok(())
    }

    fn insert_again<C: Component>(&mut self, entity: Entity, outcome: fn(&Linked) -> Option<Result>) {
        if let Some(Err(_)) = self.world.get(entity).and_then(outcome) {
            // A change that changes nothing runs the hooks of an insertion.
            self.world.entity_mut(entity).modify_component(|_: &mut C| ());
        }
    }
}
