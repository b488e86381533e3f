//! The `after` edges of all sequences, and the cycles among them.

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::Entity;
use tickgraph_plan::{EdgeKind, Vertex, toposort};

use crate::error::{Error, Label};

#[derive(Default)]
pub(crate) struct Cycles {
    /// What each sequence runs after. No list is empty.
    pub(super) after: EntityHashMap<Vec<Entity>>,
    /// How many edges lead to each entity. No count is 0.
    pub(super) followers: EntityHashMap<usize>,
    /// The error of each sequence that is in a cycle.
    pub(super) members: EntityHashMap<Error>,
    may_have_changed: bool,
}

impl Cycles {
    pub fn error_of(&self, sequence: Entity) -> Option<&Error> {
        self.members.get(&sequence)
    }

    pub fn set_after(&mut self, sequence: Entity, after: &[Entity]) {
        if self.after.get(&sequence).map_or(&[][..], Vec::as_slice) == after {
            return;
        }
        for earlier in self.after.remove(&sequence).unwrap_or_default() {
            if let Some(count @ 2..) = self.followers.remove(&earlier) {
                self.followers.insert(earlier, count - 1);
            }
        }
        for &earlier in after {
            *self.followers.entry(earlier).or_default() += 1;
        }
        if !after.is_empty() {
            self.after.insert(sequence, after.to_vec());
            // What nothing follows closes no cycle, so a chain that grows at its end costs no search.
            self.may_have_changed |= self.followers.contains_key(&sequence);
        }
        self.may_have_changed |= self.members.contains_key(&sequence);
    }

    /// Searches for cycles if they may have changed, and then gives the sequences that were or are in one.
    pub fn update(&mut self, label: impl Fn(Entity) -> Label) -> Vec<Entity> {
        if !std::mem::take(&mut self.may_have_changed) {
            return Vec::new();
        }
        let mut sequences: Vec<_> = self.after.keys().copied().collect();
        sequences.sort_unstable_by_key(|sequence| sequence.index_u32());
        let positions: EntityHashMap<usize> = sequences.iter().copied().zip(0..).collect();
        let vertex = |sequence: &Entity| {
            let earlier = self.after[sequence].iter().filter_map(|earlier| positions.get(earlier));
            Vertex { rank: 0, after: earlier.map(|&position| (position, EdgeKind::After)).collect() }
        };

        let mut former = std::mem::take(&mut self.members);
        for cycle in toposort(sequences.iter().map(vertex).collect()).cycles {
            let error = Error::cycle(cycle.iter().map(|&position| label(sequences[position])));
            for position in cycle {
                former.remove(&sequences[position]);
                self.members.insert(sequences[position], error.clone());
            }
        }
        former.keys().chain(self.members.keys()).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Role;

    #[test]
    fn closing_and_opening_a_cycle_concerns_its_members_alone() {
        let [a, b, behind] = [1, 2, 3].map(|index| Entity::from_raw_u32(index).unwrap());
        let mut cycles = Cycles::default();
        let mut set = |sequence, after: &[Entity]| {
            cycles.set_after(sequence, after);
            let concerned = cycles.update(|entity| Label::of(Role::Sequence, entity, None)).len();
            (concerned, [a, b, behind].map(|sequence| cycles.error_of(sequence).is_some()))
        };
        assert_eq!(set(b, &[a]), (0, [false; 3]));
        assert_eq!(set(behind, &[b]), (0, [false; 3]));
        assert_eq!(set(a, &[b]), (2, [true, true, false]));
        assert_eq!(set(b, &[]), (2, [false; 3]));
    }
}
