//! The `after` edges of all sequences, and the cycles among them.

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::{Entity, Name, World};
use tickgraph_plan::{Bond, Runnable, serial_order};

use crate::Error;
use crate::error::{Label, Role};

#[derive(Default)]
pub(crate) struct Cycles {
    /// No list is empty.
    after: EntityHashMap<Vec<Entity>>,
    /// How many edges lead to each entity. No count is 0.
    followers: EntityHashMap<usize>,
    members: EntityHashMap<Error>,
    may_have_changed: bool,
}

impl Cycles {
    pub fn len(&self) -> usize {
        self.after.len() + self.followers.len() + self.members.len()
    }

    pub fn error_of(&self, sequence: Entity) -> Option<Error> {
        self.members.get(&sequence).cloned()
    }

    pub fn set_after(&mut self, sequence: Entity, after: &[Entity]) {
        if self.after.get(&sequence).map_or(&[][..], Vec::as_slice) == after {
            return;
        }
        for earlier in self.after.remove(&sequence).into_iter().flatten() {
            if self.followers.get_mut(&earlier).is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
                self.followers.remove(&earlier);
            }
        }
        after.iter().for_each(|&earlier| *self.followers.entry(earlier).or_default() += 1);
        self.after.extend((!after.is_empty()).then(|| (sequence, after.to_vec())));
        // What nothing follows closes no cycle, so a chain that grows at its end costs no search.
        self.may_have_changed |=
            self.members.contains_key(&sequence) || (!after.is_empty() && self.followers.contains_key(&sequence));
    }

    /// The error of each sequence that is in a cycle, unless they are as they were.
    pub fn search(&self, world: &World) -> Option<EntityHashMap<Error>> {
        if !self.may_have_changed {
            return None;
        }
        let mut sequences: Vec<_> = self.after.keys().copied().collect();
        sequences.sort_unstable_by_key(|sequence| sequence.index_u32());
        let places: EntityHashMap<usize> = sequences.iter().copied().zip(0..).collect();
        let runnable = |sequence: &Entity| {
            let earlier = self.after[sequence].iter().filter_map(|earlier| places.get(earlier));
            Runnable { rank: 0, after: earlier.map(|&place| (place, Bond::After)).collect() }
        };

        let mut members = EntityHashMap::new();
        for cycle in serial_order(sequences.iter().map(runnable).collect()).cycles {
            let cycle = cycle.into_iter().map(|place| sequences[place]);
            let label = |own| Label { role: Role::Sequence, entity: Some(own), name: world.get::<Name>(own).cloned() };
            let error = Error::cycle(cycle.clone().map(label));
            members.extend(cycle.map(|member| (member, error.clone())));
        }
        Some(members)
    }

    /// Takes in the result of a search, and gives the sequences that were or are in a cycle.
    pub fn adopt(&mut self, members: EntityHashMap<Error>) -> Vec<Entity> {
        self.may_have_changed = false;
        let former = std::mem::replace(&mut self.members, members);
        let freed = former.keys().filter(|&sequence| !self.members.contains_key(sequence));
        freed.chain(self.members.keys()).copied().collect()
    }
}
