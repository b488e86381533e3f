//! Checks the accesses through the addresses of tensors that a dispatch is given.
//!
//! An access belongs to the tensor that its pointer was in before it was indexed. If that is none of those given, it is
//! left alone, since a shader may have addresses from elsewhere.

use rspirv::spirv::Op;

use super::accesses::{Access, Checker};
use super::places::Place;
use crate::checks::{Column, Fault};
use crate::sites::{Action, Target};
use crate::spirv::functions::is_chain;
use crate::spirv::instruction::Id;

impl Checker<'_> {
    /// An access that is out of bounds is sent to the start of its tensor, since no device would stop it.
    pub fn check_address(&mut self, action: Action, place: &Place, pointer: &mut Id) -> Access {
        let tag = self.site(action, Target::Addressed);
        let (row, is_known) = self.find_row(place.root);
        let [base, base_high, len] = [Column::AddressLow, Column::AddressHigh, Column::Bytes]
            .map(|column| self.runtime.row_word(&mut self.code, row, column));
        let address = self.address_words(*pointer);
        let (start, is_near) = self.distance([base, base_high], address);

        let starts_inside = self.code.test(Op::ULessThan, &[start, len]);
        let rest = self.code.compute(Op::ISub, &[len, start]);
        let has_room = self.code.test_with(Op::UGreaterThanEqual, rest, place.size());
        let is_inside = [starts_inside, has_room, is_near].into_iter().fold(is_known, |all, it| self.code.and(all, it));
        let is_not_inside = self.code.not(is_inside);
        let is_outside = self.code.and(is_known, is_not_inside);
        self.runtime.note(&mut self.code, Fault::Overrun, is_outside, [tag, row, start, start]);

        if self.checks.memory {
            let low = self.code.select(is_outside, base, address[0]);
            let high = self.code.select(is_outside, base_high, address[1]);
            let pair = self.code.additions.uvec(2);
            let words = self.code.additions.value(Op::CompositeConstruct, pair, &[low, high]);
            *pointer = self.code.additions.value(Op::Bitcast, self.places.functions.type_of(*pointer), &[words]);
        }
        // Atomics may order the accesses, and the host marks all of an addressed tensor as written.
        Access { tag, row, start, is_inside, may_race: !self.survey.has_atomics, may_be_unwritten: false }
    }

    /// The row of the tensor that `pointer` is derived from, and whether there is one. Of views that overlap, it is the
    /// one that reaches furthest.
    fn find_row(&mut self, mut pointer: Id) -> (Id, Id) {
        let derives = |op| matches!(op, Some(Op::PtrAccessChain | Op::InBoundsPtrAccessChain));
        while let Some(step) = self.places.functions.get(pointer).filter(|step| is_chain(step) || derives(step.op)) {
            pointer = step.operand(0);
        }
        let origin = self.address_words(pointer);
        let first = self.survey.descriptors;
        let mut found = self.code.number(first);
        let mut most_rest = self.code.number(0);
        for row in first..first + self.checks.addresses {
            let row = self.code.number(row);
            let [low, high, len] = [Column::AddressLow, Column::AddressHigh, Column::Bytes]
                .map(|column| self.runtime.row_word(&mut self.code, row, column));
            let (offset, is_near) = self.distance([low, high], origin);
            let is_before_end = self.code.test(Op::ULessThan, &[offset, len]);
            let is_inside = self.code.and(is_near, is_before_end);
            let rest = self.code.compute(Op::ISub, &[len, offset]);
            let reaches_further = self.code.test(Op::UGreaterThan, &[rest, most_rest]);
            let is_better = self.code.and(is_inside, reaches_further);
            found = self.code.select(is_better, row, found);
            most_rest = self.code.select(is_better, rest, most_rest);
        }
        (found, self.code.test_with(Op::INotEqual, most_rest, 0))
    }

    /// The low and the high word of a pointer, which needs no 64-bit integers.
    fn address_words(&mut self, pointer: Id) -> [Id; 2] {
        let pair = self.code.additions.uvec(2);
        let words = self.code.additions.value(Op::Bitcast, pair, &[pointer]);
        [0, 1].map(|nth| self.code.compute(Op::CompositeExtract, &[words, nth]))
    }

    /// The low word of `to - from`, and whether the high word is 0.
    fn distance(&mut self, from: [Id; 2], to: [Id; 2]) -> (Id, Id) {
        let [low, high] = [0, 1].map(|nth| self.code.compute(Op::ISub, &[to[nth], from[nth]]));
        let borrows = self.code.test(Op::ULessThan, &[to[0], from[0]]);
        let [zero, one] = [0, 1].map(|value| self.code.number(value));
        let borrow = self.code.select(borrows, one, zero);
        (low, self.code.test(Op::IEqual, &[high, borrow]))
    }
}
