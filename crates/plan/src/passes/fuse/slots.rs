//! Gives the bindings of a group's stages their slots, and decides which scratch tensors become variables.

use rustc_hash::FxHashMap;

use super::recipe::{Slot, Word};
use super::stage::{Bound, Part, Stage};

/// How many bindings of the whole submit name each scratch tensor that could become a variable.
pub(super) type ScratchUses = FxHashMap<u64, usize>;

/// A slot, while the stages that use it are being gone through.
pub(super) struct SlotUses {
    /// All that is done to it, with the element and the owners that every stage agrees on.
    pub bound: Bound,
    /// The first binding that uses it, as the index of its work and its position there.
    pub source: (usize, usize),
    /// The bytes at its start that no stage touches.
    pub skipped: u64,
    count: usize,
    /// The one phase that uses it; `None` if several do.
    phase: Option<usize>,
    is_used_last: bool,
    is_written_first: bool,
}

#[derive(Default)]
pub(super) struct Slots(pub Vec<SlotUses>);

impl Slots {
    /// The slot of each binding of `stage`, which is the work `index` and runs in `phase`. If it `is_first`,
    /// every workgroup runs it.
    pub fn assign(&mut self, stage: &Stage, index: usize, phase: usize, is_first: bool) -> Vec<u32> {
        let assign_one = |(nth, bound): (usize, &Bound)| {
            let position = self.0.iter().position(|slot| slot.bound.is_same_slot(bound)).unwrap_or_else(|| {
                let source = (index, nth);
                self.0.push(SlotUses {
                    bound: *bound,
                    source,
                    skipped: u64::MAX,
                    count: 0,
                    phase: Some(phase),
                    is_used_last: false,
                    is_written_first: false,
                });
                self.0.len() - 1
            });
            let slot = &mut self.0[position];
            slot.skipped = slot.skipped.min(bound.owned.filter(|_| stage.is_pure).map_or(0, |owned| owned.offset));
            slot.count += 1;
            slot.phase.take_if(|only| *only != phase);
            slot.is_used_last |= stage.part() == Part::Last && !is_first;
            slot.is_written_first |= is_first && bound.access.write;
            slot.bound.reads |= bound.reads;
            slot.bound.access.write |= bound.access.write;
            let is_alike = slot.bound.has_same_owners(bound) && slot.bound.element == bound.element;
            slot.bound.element.take_if(|_| !is_alike);
            position as u32
        };
        stage.bindings.iter().enumerate().map(assign_one).collect()
    }

    /// The slots as a recipe has them. `word` adds a word to the constants.
    pub fn finish(&self, scratch: &ScratchUses, is_spread: bool, mut word: impl FnMut(u64) -> Word) -> Vec<Slot> {
        let finish_one = |(position, slot): (usize, &SlotUses)| {
            let Bound { access, reads, kind, owned, element, .. } = slot.bound;
            let others = self.0.iter().enumerate().filter(|(other, _)| *other != position).map(|(_, other)| other);
            let mut overlapping = others.filter(|other| other.bound.access.conflicts_with(&access));
            let overlaps = overlapping.clone().next().is_some();
            let is_used_last = slot.is_used_last || overlapping.any(|other| other.is_used_last);
            // Nothing outside one invocation's turn at these stages may need its values.
            let is_private = scratch.get(&access.resource) == Some(&slot.count) && slot.phase.is_some();
            let variable = owned.filter(|_| is_private && element.is_some());
            Slot {
                kind,
                reads,
                writes: access.write,
                overlaps,
                shared_words: slot.is_written_first.then_some((access.end - access.start) as u32 / 4),
                crosses_workgroups: is_spread && is_used_last && (access.write || overlaps),
                variable: variable.map(|owned| word((access.end - access.start) / owned.stride)),
            }
        };
        self.0.iter().enumerate().map(finish_one).collect()
    }
}
