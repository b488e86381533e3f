//! What a checkpoint needs of the mirrors: the key of each row, and a way to put the rows back as they were saved.
//!
//! The entities move to their saved rows, and the saved values stay where they are. So every other tensor that is
//! indexed by row stays right too.

use std::collections::hash_map::Entry;

use bevy_ecs::prelude::{Entity, World};
use rustc_hash::FxHashMap;

use super::rows::Rows;
use super::state::Mirrors;
use super::upload::note_latest_rows;

/// The mirrors that share one order of rows, as of the last upload.
pub struct MirroredRows {
    /// The tensor of each, and its component's type path. The first has the key.
    pub tensors: Vec<(Entity, &'static str)>,
    /// The entity in each row.
    pub entities: Vec<Entity>,
    /// The key of each row, if there is a key.
    pub keys: Option<Vec<u64>>,
}

/// The entities of a [`MirroredRows`] in another order.
pub struct RowOrder {
    first_tensor: Entity,
    entities: Vec<Entity>,
}

impl MirroredRows {
    /// Those of `world`, or else a tensor and what is wrong with its keys.
    pub fn of(world: &World) -> Result<Vec<Self>, (Entity, String)> {
        let mut all = Vec::new();
        for group in world.get_resource::<Mirrors>().into_iter().flat_map(|mirrors| &mirrors.groups) {
            let tensors: Vec<_> = group.members.iter().map(|member| (member.tensor, member.type_path)).collect();
            let entities = group.rows.entities.to_vec();
            let mut keys = None;
            if let Some(key) = &group.key {
                let keys = keys.insert(Vec::with_capacity(entities.len()));
                let mut owners = FxHashMap::default();
                for &entity in &entities {
                    let lacks_key = || (tensors[0].0, format!("entity {entity} has no `{}` for a key", key.component));
                    let number = (key.of)(world, entity).ok_or_else(lacks_key)?;
                    match owners.entry(number) {
                        Entry::Vacant(owner) => owner.insert(entity),
                        Entry::Occupied(owner) => {
                            let reason = format!("entities {} and {entity} both have the key {number}", owner.get());
                            return Err((tensors[0].0, reason));
                        }
                    };
                    keys.push(number);
                }
            }
            all.push(Self { tensors, entities, keys });
        }
        Ok(all)
    }

    /// The order in which each entity has the row that was `saved` under its key, or else why there is none.
    pub fn order_of(&self, saved: impl Iterator<Item = u64>) -> Result<RowOrder, String> {
        let keys = self.keys.as_deref().unwrap_or_default();
        let mut owners: FxHashMap<_, _> = keys.iter().copied().zip(self.entities.iter().copied()).collect();
        let owner_of = |key| {
            owners.remove(&key).ok_or_else(|| match keys.contains(&key) {
                true => format!("it has two rows for the key {key}"),
                false => format!("it has a row for the key {key}, which no entity has"),
            })
        };
        let entities = saved.map(owner_of).collect::<Result<_, _>>()?;
        match owners.into_iter().min() {
            Some((key, entity)) => Err(format!("it has no row for the key {key} of entity {entity}")),
            None => Ok(RowOrder { first_tensor: self.tensors[0].0, entities }),
        }
    }

    /// Gives the components of the mirror in `tensor`, if there is one, the rows in `bytes`.
    pub fn set_components(world: &mut World, tensor: Entity, bytes: &[u8]) {
        world.try_resource_scope::<Mirrors, _>(|world, mirrors| {
            if let Some((group, member)) = mirrors.members().find(|(_, member)| member.tensor == tensor) {
                member.components.set(world, &group.rows.entities, bytes);
            }
        });
    }
}

impl RowOrder {
    /// Moves the entities to these rows. The caller writes the rows' values.
    pub fn apply(self, world: &mut World) {
        if let Some(mut mirrors) = world.get_resource_mut::<Mirrors>()
            && let Some(group) = mirrors.groups.iter_mut().find(|group| group.members[0].tensor == self.first_tensor)
        {
            group.rows = Rows::default();
            group.rows.rearrange(&[], &self.entities);
            note_latest_rows(world);
        }
    }
}
