//! Reads and writes the components of a mirror as bytes, so that the rest need not know their type.
//!
//! Writes bypass change detection, since a result must not go up again as a change.

use bevy_ecs::change_detection::{MAX_CHANGE_AGE, Tick as ChangeTick};
use bevy_ecs::component::Mutable;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bytemuck::Pod;

use super::description::Direction;

/// How many change ticks are searched at once. The search has no branch, so it becomes vector instructions.
const BLOCK: usize = 256;

/// Entities, and the bytes of one component for each.
#[derive(Default)]
pub(super) struct Values {
    pub entities: Vec<Entity>,
    pub bytes: Vec<u8>,
}

pub(super) trait Components: Send + Sync {
    /// The bytes in one component.
    fn size(&self) -> usize;
    /// Those that must go up because of what the host did after `since`, or all if there is no `since`.
    fn changed(&mut self, world: &World, since: Option<ChangeTick>, now: ChangeTick) -> Values;
    /// Appends the component of `entity`, or zeros if it has none.
    fn append(&self, world: &World, entity: Entity, values: &mut Values);
    /// Gives each of `entities` that has the component its row of `bytes`.
    fn set(&self, world: &mut World, entities: &[Entity], bytes: &[u8]);
}

pub(super) struct ComponentsOf<C: Component> {
    /// Naming `Disabled` lets it see disabled entities. With `Allow`, it could not be read a table at a time.
    query: QueryState<(Entity, Ref<'static, C>, Has<Disabled>)>,
    direction: Direction,
}

impl<C: Component> ComponentsOf<C> {
    pub fn new(world: &mut World, direction: Direction) -> Self {
        Self { query: world.query(), direction }
    }
}

impl<C: Component<Mutability = Mutable> + Pod> Components for ComponentsOf<C> {
    fn size(&self) -> usize {
        size_of::<C>()
    }

    fn changed(&mut self, world: &World, since: Option<ChangeTick>, now: ChangeTick) -> Values {
        let mut values = Values::default();
        let mut add = |entity, component: &C| {
            values.entities.push(entity);
            values.bytes.extend_from_slice(bytemuck::bytes_of(component));
        };
        let query = self.query.query(world);
        if let (Some(since), Ok(tables)) = (since, query.contiguous_iter()) {
            for (entities, components, _) in tables {
                let ticks = self.direction.host_write(components.added_ticks_slice(), components.changed_ticks_slice());
                let components = components.into_inner();
                for index in newer_than(ticks, since, now) {
                    add(entities[index], &components[index]);
                }
            }
            return values;
        }
        for (entity, component, _) in &query {
            let written_at = self.direction.host_write(component.added(), component.last_changed());
            if since.is_none_or(|since| written_at.is_newer_than(since, now)) {
                add(entity, &component);
            }
        }
        values
    }

    fn append(&self, world: &World, entity: Entity, values: &mut Values) {
        values.entities.push(entity);
        match world.get::<C>(entity) {
            Some(component) => values.bytes.extend_from_slice(bytemuck::bytes_of(component)),
            None => values.bytes.resize(values.bytes.len() + size_of::<C>(), 0),
        }
    }

    fn set(&self, world: &mut World, entities: &[Entity], bytes: &[u8]) {
        for (&entity, row) in entities.iter().zip(bytes.chunks_exact(size_of::<C>())) {
            if let Some(mut component) = world.get_mut::<C>(entity) {
                bytemuck::bytes_of_mut(component.bypass_change_detection()).copy_from_slice(row);
            }
        }
    }
}

impl Direction {
    /// Of when a component was `added` and when it was last `changed`, the one that counts as the host's last write.
    pub(super) fn host_write<T>(self, added: T, changed: T) -> T {
        if self == Self::ToHost { added } else { changed }
    }
}

/// The indices of the `ticks` for which `is_newer_than(since, now)` holds.
fn newer_than(ticks: &[ChangeTick], since: ChangeTick, now: ChangeTick) -> Vec<usize> {
    let age = |tick: &ChangeTick| now.get().wrapping_sub(tick.get());
    let oldest = age(&since).min(MAX_CHANGE_AGE);
    let mut found = Vec::new();
    for (number, block) in ticks.chunks(BLOCK).enumerate() {
        if block.iter().fold(0, |any, tick| any | u32::from(age(tick) < oldest)) != 0 {
            let newer = block.iter().enumerate().filter(|(_, tick)| age(tick) < oldest);
            found.extend(newer.map(|(index, _)| number * BLOCK + index));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_agrees_with_bevy_across_blocks_and_when_ticks_wrap_around() {
        for now in [1000, 5, u32::MAX] {
            let ages = (0..1000_u32).map(|index| if index / BLOCK as u32 == 1 { 900 } else { index * 7 % 40 });
            let ticks: Vec<_> =
                ages.chain([MAX_CHANGE_AGE]).map(|age| ChangeTick::new(now.wrapping_sub(age))).collect();
            for age in [0, 1, 20, MAX_CHANGE_AGE + 1] {
                let [since, now] = [now.wrapping_sub(age), now].map(ChangeTick::new);
                let expected: Vec<_> = (0..ticks.len()).filter(|&at| ticks[at].is_newer_than(since, now)).collect();
                assert_eq!(newer_than(&ticks, since, now), expected);
            }
        }
    }
}
