//! The state and the functions that the checks of one module share.
//!
//! An invocation keeps its first fault of each kind in private variables, without a branch, and writes them to the table
//! when it ends.
//!
//! A *period* is the time between two barriers of a workgroup. An access leaves a *stamp* in shadow memory, which is
//! `2 * (1 + (workgroup * periods + period) * local size + local index)`, plus 1 if it is atomic. So the stamps of one
//! workgroup form a range, as do those of one period, and whether two accesses are ordered shows in two comparisons. It
//! does not depend on the order in which the device runs them.

use rspirv::spirv::{Decoration, Op, Scope, StorageClass};

use super::code::Code;
use crate::checks::{
    CELL_WORDS, Column, Fault, NOWHERE, ROW_WORDS, ROWS, SHARED_CELLS, SHARED_WORKGROUPS, SUBGROUP_SIZE,
};
use crate::sites::Action;
use crate::spirv::instruction::Id;

/// The variables.
pub(super) struct Runtime {
    table: Id,
    shadow: Id,
    scope: Id,
    invocations: u32,
    /// For each kind of fault: its tag, its row and its three details. A tag is twice the site's number, which
    /// starts at 1, plus 1 in a race with a write.
    faults: Vec<(Fault, [Id; 5])>,
    stamp: Id,
    /// The first stamps of this workgroup and of its current period, and how many the workgroup has.
    workgroup_start: Id,
    period_start: Id,
    workgroup_len: Id,
    /// The stamps of the current period that count as this invocation's own.
    own_start: Id,
    own_len: Id,
    /// The first cell of this workgroup's shared memory, or `NOWHERE`.
    pub shared_cells: Id,
}

/// Which invocation this is.
pub(super) struct Invocation {
    pub workgroup: Id,
    pub local: Id,
    pub counts: [Id; 3],
}

/// The form of a function that checks one access to a scalar or a vector against shadow memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Touch {
    pub action: Action,
    pub cells: u32,
    pub cell_bytes: u32,
    pub marks: u32,
    /// Whether a cell with no write in it is unwritten memory.
    pub starts_unwritten: bool,
}

impl Runtime {
    pub fn new(code: &mut Code, binding: (u32, u32), faults: &[Fault], scope: Scope, invocations: u32) -> Self {
        let words = code.additions.new_type(Op::TypeRuntimeArray, &[code.uint]);
        code.additions.decorate(words, Decoration::ArrayStride, &[4]);
        let block = code.additions.new_type(Op::TypeStruct, &[words]);
        code.additions.decorate(block, Decoration::Block, &[]);
        code.additions.decorate_member(block, 0, Decoration::Offset, &[0]);
        let [table, shadow] = [0, 1].map(|nth| {
            let variable = code.additions.variable(StorageClass::StorageBuffer, block);
            code.additions.decorate(variable, Decoration::DescriptorSet, &[binding.0]);
            code.additions.decorate(variable, Decoration::Binding, &[binding.1.saturating_add(nth)]);
            variable
        });
        Self {
            table,
            shadow,
            scope: code.number(scope as u32),
            invocations,
            faults: faults.iter().map(|fault| (*fault, [(); 5].map(|()| code.private()))).collect(),
            stamp: code.private(),
            workgroup_start: code.private(),
            period_start: code.private(),
            workgroup_len: code.private(),
            own_start: code.private(),
            own_len: code.private(),
            shared_cells: code.private(),
        }
    }

    pub fn row_word(&self, code: &mut Code, row: Id, column: Column) -> Id {
        let start = code.compute_with(Op::IMul, row, ROW_WORDS);
        let pointer = word(code, self.table, start, ROWS + column as u32);
        code.load(pointer)
    }

    pub fn header_word(&self, code: &mut Code, position: u32) -> Id {
        let zero = code.number(0);
        let pointer = word(code, self.table, zero, position);
        code.load(pointer)
    }

    /// Keeps `values` if `has_happened` and they are the first of their kind, unless that kind is not looked for.
    pub fn note<const N: usize>(&self, code: &mut Code, fault: Fault, has_happened: Id, values: [Id; N]) {
        let Some((_, variables)) = self.faults.iter().find(|(kind, _)| *kind == fault) else { return };
        let old = variables.map(|variable| code.load(variable));
        let is_first = code.test_with(Op::IEqual, old[0], 0);
        let is_kept = code.and(has_happened, is_first);
        for ((variable, new), old) in variables.iter().zip(values).zip(old) {
            let value = code.select(is_kept, new, old);
            code.store(*variable, value);
        }
    }

    /// The code before the shader's own. If it `trusts_subgroups`, the accesses of one subgroup never race.
    pub fn begin(&self, code: &mut Code, invocation: &Invocation, shared_cells: u32, trusts_subgroups: bool) {
        let zero = code.number(0);
        for variable in self.faults.iter().flat_map(|(_, variables)| variables) {
            code.store(*variable, zero);
        }

        let [x, y, z] = invocation.counts;
        let layer = code.compute(Op::IMul, &[x, y]);
        let workgroups = code.compute(Op::IMul, &[layer, z]);
        let most = code.number(i32::MAX as u32 / self.invocations.max(1));
        let periods = code.compute(Op::UDiv, &[most, workgroups]);
        let has_none = code.test_with(Op::IEqual, periods, 0);
        let one = code.number(1);
        let periods = code.select(has_none, one, periods);
        let len = code.compute_with(Op::IMul, periods, self.period_len());
        let start = code.compute(Op::IMul, &[invocation.workgroup, len]);
        let start = code.compute_with(Op::IAdd, start, 2);
        let stamp = code.step(start, invocation.local, 2);
        let peers = if trusts_subgroups { self.header_word(code, SUBGROUP_SIZE) } else { one };
        let lane = code.compute(Op::UMod, &[invocation.local, peers]);
        let own_start = code.step(stamp, lane, 2u32.wrapping_neg());
        let own_len = code.compute_with(Op::IMul, peers, 2);

        let first_cell = self.header_word(code, SHARED_CELLS);
        let covered = self.header_word(code, SHARED_WORKGROUPS);
        let is_covered = code.test(Op::ULessThan, &[invocation.workgroup, covered]);
        let cells = code.step(first_cell, invocation.workgroup, shared_cells.saturating_mul(CELL_WORDS));
        let nowhere = code.number(NOWHERE);
        let cells = code.select(is_covered, cells, nowhere);

        code.store(self.stamp, stamp);
        code.store(self.workgroup_start, start);
        code.store(self.period_start, start);
        code.store(self.workgroup_len, len);
        code.store(self.own_start, own_start);
        code.store(self.own_len, own_len);
        code.store(self.shared_cells, cells);
    }

    /// The code after the shader's own. The first invocation to claim a report fills it in.
    pub fn end(&self, code: &mut Code, invocation: &Invocation) {
        let zero = code.number(0);
        for (fault, variables) in &self.faults {
            let [tag, row, first, second, third] = variables.map(|variable| code.load(variable));
            let has_happened = code.test_with(Op::INotEqual, tag, 0);
            code.when(has_happened, |code| {
                let claim = word(code, self.table, zero, fault.report());
                let before = code.compute(Op::AtomicCompareExchange, &[claim, self.scope, zero, zero, tag, zero]);
                let is_first = code.test_with(Op::IEqual, before, 0);
                code.when(is_first, |code| {
                    let [x, y, z] = invocation.counts;
                    let values = [row, first, second, third, invocation.workgroup, invocation.local, x, y, z];
                    for (nth, value) in (1..).zip(values) {
                        let pointer = word(code, self.table, zero, fault.report() + nth);
                        code.store(pointer, value);
                    }
                });
            });
        }
    }

    fn period_len(&self) -> u32 {
        self.invocations.saturating_mul(2)
    }

    /// Starts the next period. Once there are no more, the whole workgroup counts as one invocation.
    pub fn pass_barrier(&self, code: &mut Code) {
        let [start, len, period] =
            [self.workgroup_start, self.workgroup_len, self.period_start].map(|it| code.load(it));
        let next = code.compute_with(Op::IAdd, period, self.period_len());
        let has_next = code.is_within(next, start, len);
        let [stamp, own_start, own_len] = [self.stamp, self.own_start, self.own_len].map(|it| code.load(it));
        let next_stamp = code.compute_with(Op::IAdd, stamp, self.period_len());
        let next_own = code.compute_with(Op::IAdd, own_start, self.period_len());
        for (variable, then, otherwise) in [
            (self.period_start, next, period),
            (self.stamp, next_stamp, stamp),
            (self.own_start, next_own, start),
            (self.own_len, own_len, len),
        ] {
            let value = code.select(has_next, then, otherwise);
            code.store(variable, value);
        }
    }

    /// A function of the tag, the row, the offset, the first cell and the first mark.
    pub fn touch(&self, code: &mut Code, touch: Touch) -> Id {
        code.function(|code, [tag, row, offset, cells, marks]| {
            if touch.cells > 0 {
                let is_checked = code.test_with(Op::INotEqual, cells, NOWHERE);
                code.when(is_checked, |code| {
                    for nth in 0..touch.cells {
                        let offset = code.compute_with(Op::IAdd, offset, nth * touch.cell_bytes);
                        let cell = code.compute_with(Op::IAdd, cells, nth * CELL_WORDS);
                        self.touch_cell(code, touch, cell, [tag, row, offset]);
                    }
                });
            }
            if touch.marks > 0 {
                let is_checked = code.test_with(Op::INotEqual, marks, NOWHERE);
                code.when(is_checked, |code| {
                    for nth in 0..touch.marks {
                        let mark = word(code, self.shadow, marks, nth);
                        if touch.action.reads() {
                            let value = self.atomic_load(code, mark);
                            let is_unwritten = code.test_with(Op::IEqual, value, 0);
                            let offset = code.compute_with(Op::IAdd, offset, 4 * nth);
                            self.note(code, Fault::Unwritten, is_unwritten, [tag, row, value, offset]);
                        } else {
                            self.atomic_store(code, mark, tag);
                        }
                    }
                });
            }
        })
    }

    /// Atomic updates are kept with the reads, so that they do not hide a plain write before them.
    fn touch_cell(&self, code: &mut Code, touch: Touch, cell: Id, [tag, row, offset]: [Id; 3]) {
        let action = touch.action;
        let [last_write, last_other, earlier_other] = [0, 1, 2].map(|nth| word(code, self.shadow, cell, nth));
        let stamp = code.load(self.stamp);
        let stamp = code.compute_with(Op::IAdd, stamp, action.is_atomic().into());

        // Each access leaves its stamp before it looks for others, so that of two at once at least one sees the other.
        let mut others = Vec::new();
        if !matches!(action, Action::Write | Action::AtomicRead) {
            let other = self.atomic_exchange(code, last_other, stamp);
            let is_unordered = self.is_unordered(code, other);
            code.when(is_unordered, |code| self.atomic_store(code, earlier_other, other));
            let differs = has_atomicity(code, other, !action.is_atomic());
            others.push((other, code.and(is_unordered, differs)));
        }
        let write = match action.reads() {
            true => self.atomic_load(code, last_write),
            false => self.atomic_exchange(code, last_write, stamp),
        };
        if action == Action::Write {
            for pointer in [last_other, earlier_other] {
                let other = self.atomic_load(code, pointer);
                others.push((other, self.is_unordered(code, other)));
            }
        }

        let mut races = self.is_unordered(code, write);
        if action.is_atomic() {
            let is_plain = has_atomicity(code, write, false);
            races = code.and(races, is_plain);
        }
        let with_write = code.compute_with(Op::IAdd, tag, 1);
        let race_tag = code.select(races, with_write, tag);
        let mut rival = write;
        for (other, races_with_other) in others {
            rival = code.select(races, rival, other);
            races = code.test(Op::LogicalOr, &[races, races_with_other]);
        }
        self.note(code, Fault::Race, races, [race_tag, row, rival, offset]);
        if touch.starts_unwritten && action.reads() {
            let is_unwritten = code.test_with(Op::IEqual, write, 0);
            self.note(code, Fault::Unwritten, is_unwritten, [tag, row, write, offset]);
        }
    }

    /// Whether `stamp` is of another invocation, with no barrier between then and now.
    fn is_unordered(&self, code: &mut Code, stamp: Id) -> Id {
        let variables = [self.workgroup_start, self.workgroup_len, self.period_start, self.own_start, self.own_len];
        let [start, len, period, own_start, own_len] = variables.map(|variable| code.load(variable));
        let period_len = code.number(self.period_len());
        let in_workgroup = code.is_within(stamp, start, len);
        let in_period = code.is_within(stamp, period, period_len);
        let is_own = code.is_within(stamp, own_start, own_len);
        let is_elsewhere = code.not(in_workgroup);
        let is_meanwhile = code.test(Op::LogicalOr, &[is_elsewhere, in_period]);
        let exists = code.test_with(Op::INotEqual, stamp, 0);
        let is_foreign = code.not(is_own);
        let is_other = code.and(exists, is_foreign);
        code.and(is_other, is_meanwhile)
    }

    fn atomic_load(&self, code: &mut Code, pointer: Id) -> Id {
        let relaxed = code.number(0);
        code.compute(Op::AtomicLoad, &[pointer, self.scope, relaxed])
    }

    fn atomic_store(&self, code: &mut Code, pointer: Id, value: Id) {
        let relaxed = code.number(0);
        code.statement(Op::AtomicStore, &[pointer, self.scope, relaxed, value]);
    }

    fn atomic_exchange(&self, code: &mut Code, pointer: Id, value: Id) -> Id {
        let relaxed = code.number(0);
        code.compute(Op::AtomicExchange, &[pointer, self.scope, relaxed, value])
    }
}

fn has_atomicity(code: &mut Code, stamp: Id, is_atomic: bool) -> Id {
    let bit = code.compute_with(Op::BitwiseAnd, stamp, 1);
    code.test_with(Op::IEqual, bit, is_atomic.into())
}

/// A pointer to the word of `buffer` at `base + offset`.
fn word(code: &mut Code, buffer: Id, base: Id, offset: u32) -> Id {
    let ty = code.additions.pointer(StorageClass::StorageBuffer, code.uint);
    let member = code.number(0);
    let index = code.compute_with(Op::IAdd, base, offset);
    code.additions.value(Op::AccessChain, ty, &[buffer, member, index])
}
