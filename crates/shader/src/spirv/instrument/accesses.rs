//! Puts the checks before each access chain, load, store and atomic of a shader's own code.
//!
//! The added code has no branches, so the shader's blocks stay as they are. An index that is outside an array of fixed
//! length is replaced by 0, since nothing else keeps such an access from reaching other memory.

use rspirv::spirv::{Decoration, Op, Scope};
use rustc_hash::FxHashMap;

use super::code::Code;
use super::lines::Lines;
use super::places::{Index, Place, Places, SHARED_SCALAR_BYTES};
use super::runtime::{Runtime, Touch};
use super::survey::{Bound, Survey, action, is_barrier};
use crate::Checks;
use crate::checks::{CELL_WORDS, Column, Fault, NOWHERE};
use crate::sites::{Action, Site, Target};
use crate::spirv::instruction::{Id, Instruction};

pub(super) struct Checker<'a> {
    pub checks: &'a Checks,
    pub places: &'a Places<'a>,
    pub survey: &'a Survey,
    pub runtime: &'a Runtime,
    pub code: Code<'a>,
    pub lines: Lines,
    /// The file and the line of the current instruction.
    pub line: Option<(Id, u32)>,
    pub sites: Vec<Site>,
    /// Each index so far as an unsigned number, within its array if that has a fixed length.
    pub indices: FxHashMap<Index, Id>,
    pub touches: FxHashMap<Touch, Id>,
}

/// An access to a buffer, as the running shader sees it.
pub(super) struct Access {
    pub tag: Id,
    pub row: Id,
    /// Its offset in bytes.
    pub start: Id,
    pub is_inside: Id,
    pub may_race: bool,
    pub may_be_unwritten: bool,
}

impl Checker<'_> {
    /// Adds the checks for `instruction`, and gives the operands that it is to have.
    pub fn check(&mut self, instruction: &Instruction) -> Vec<u32> {
        let mut operands = instruction.operands.to_vec();
        if matches!(instruction.op, Some(Op::AccessChain | Op::InBoundsAccessChain)) {
            self.check_indices(instruction, &mut operands);
        } else if self.checks.memory && is_barrier(self.places, instruction, Scope::Workgroup) {
            self.runtime.pass_barrier(&mut self.code);
        } else if let Some(access) = self.texel_access(instruction) {
            self.check_texel(&access);
        } else if let Some(action) = action(self.places, instruction)
            && (self.checks.memory || action.writes())
            && let Some(place) = self.places.locate(instruction.operand(0))
        {
            let value = instruction.operand(if action.is_atomic() { 3 } else { 1 });
            if let Some(bound) = self.survey.bound.get(&place.root).filter(|bound| bound.is_storage) {
                let access = self.check_bounds(action, &place, bound);
                self.check_parts(action, &place, &access, value);
            } else if self.places.is_address(place.root) && self.checks.addresses > 0 {
                let access = self.check_address(action, &place, &mut operands[0]);
                self.check_parts(action, &place, &access, value);
            } else if let Some(first_cell) = self.survey.shared.get(&place.root).filter(|_| self.checks.memory) {
                self.check_shared(action, &place, *first_cell);
            }
        }
        operands
    }

    /// The tag of a new site at the current line.
    pub fn site(&mut self, action: Action, target: Target) -> Id {
        let line = self.line.map(|(file, line)| self.lines.describe(file, line));
        self.sites.push(Site { line, action, target });
        self.code.number(2 * self.sites.len() as u32)
    }

    fn check_indices(&mut self, chain: &Instruction, operands: &mut [u32]) -> Option<()> {
        let functions = self.places.functions;
        let before = functions.chain(chain.operand(0));
        let mut name = functions.declarations.name(before.root);
        let mut ty = functions.pointee(chain.operand(0));
        for (nth, operand) in operands.iter_mut().enumerate().skip(1) {
            let constant = self.places.constant(*operand);
            let outer = ty;
            ty = self.places.inner(outer, constant)?;
            if self.places.op(outer) == Some(Op::TypeStruct) {
                name = functions.declarations.member_name(outer, constant?);
                continue;
            }
            let picks_descriptor =
                nth == 1 && before.indices.is_empty() && self.places.is_descriptor_array(before.root);
            let len = match picks_descriptor {
                true => self.survey.bound.get(&before.root).map(|bound| bound.count),
                false => self.places.len(outer),
            };
            let mut index = self.unsigned(*operand);
            if let Some(len) = len.filter(|len| constant.is_none_or(|index| index >= *len)) {
                let tag = self.site(Action::Read, Target::Array { name: name.to_owned() });
                let [zero, len] = [0, len].map(|value| self.code.number(value));
                let is_outside = self.code.test(Op::UGreaterThanEqual, &[index, len]);
                self.runtime.note(&mut self.code, Fault::Index, is_outside, [tag, zero, index, len]);
                index = self.code.select(is_outside, zero, index);
                if functions.declarations.decoration(*operand, Decoration::NonUniform).is_some() {
                    self.code.additions.decorate(index, Decoration::NonUniform, &[]);
                }
                if self.checks.memory {
                    *operand = index;
                }
            }
            self.indices.insert((chain.result, nth), index);
        }
        Some(())
    }

    fn unsigned(&mut self, index: Id) -> Id {
        let functions = self.places.functions;
        match functions.declarations.get(functions.type_of(index)).map(|ty| &*ty.operands) {
            Some([32, 0]) => index,
            Some([32, _]) => self.code.compute(Op::Bitcast, &[index]),
            Some([_, 0]) => self.code.compute(Op::UConvert, &[index]),
            _ => self.code.compute(Op::SConvert, &[index]),
        }
    }

    pub fn index(&mut self, index: Option<Index>) -> Id {
        index.and_then(|index| self.indices.get(&index).copied()).unwrap_or_else(|| self.code.number(0))
    }

    pub fn offset(&mut self, place: &Place) -> Id {
        let mut offset = self.code.number(place.offset);
        for (index, stride) in &place.terms {
            let index = self.index(Some(*index));
            offset = self.code.step(offset, index, *stride);
        }
        offset
    }

    fn check_shared(&mut self, action: Action, place: &Place, first_cell: u32) {
        let functions = self.places.functions;
        let mut strides = Vec::new();
        let mut ty = functions.pointee(place.root);
        while let (Some(Op::TypeArray), Some(element)) = (self.places.op(ty), self.places.inner(ty, None)) {
            strides.push(self.places.shared_size(element));
            ty = element;
        }
        let name = functions.declarations.name(place.root).to_owned();
        let tag = self.site(action, Target::Shared { name, strides });

        let start = self.offset(place);
        let base = self.code.load(self.runtime.shared_cells);
        let is_checked = self.code.test_with(Op::INotEqual, base, NOWHERE);
        let base = self.code.compute_with(Op::IAdd, base, first_cell.saturating_mul(CELL_WORDS));
        let starts_unwritten = !self.survey.written_unseen.contains(&place.root);
        for part in &place.parts {
            let offset = self.code.compute_with(Op::IAdd, start, part.offset);
            let cells = self.shadow_position(is_checked, base, offset, SHARED_SCALAR_BYTES, CELL_WORDS);
            let touch = Touch { action, cells: part.len, cell_bytes: SHARED_SCALAR_BYTES, marks: 0, starts_unwritten };
            let unused = self.code.number(0);
            self.touch(touch, [tag, unused, offset, cells, unused]);
        }
    }

    fn check_bounds(&mut self, action: Action, place: &Place, bound: &Bound) -> Access {
        let stride = place.open.map_or(0, |(_, stride)| stride);
        let tag = self.site(action, Target::Buffer { stride });
        let nth = self.index(place.descriptor);
        let row = self.code.compute_with(Op::IAdd, nth, bound.first);
        let start = self.offset(place);

        let len = self.runtime.row_word(&mut self.code, row, Column::Bytes);
        let index = self.index(place.open.map(|(index, _)| index));
        // A larger index could make the end wrap round, and seem to be inside.
        let fixed = place.offset.saturating_add(place.size().max(stride));
        let is_small = self.code.test_with(Op::ULessThanEqual, index, (u32::MAX - fixed) / stride.max(1));
        let end = self.code.compute_with(Op::IAdd, start, place.size());
        let ends_inside = self.code.test(Op::ULessThanEqual, &[end, len]);
        let is_inside = self.code.and(is_small, ends_inside);
        let is_outside = self.code.not(is_inside);
        self.runtime.note(&mut self.code, Fault::Overrun, is_outside, [tag, row, index, start]);
        Access { tag, row, start, is_inside, may_race: self.may_race(bound), may_be_unwritten: self.checks.has_scratch }
    }

    pub fn may_race(&self, bound: &Bound) -> bool {
        (bound.is_written || self.checks.has_aliases) && !bound.is_ordered_by_atomics
    }

    /// For the cells and then the marks, if `access` may need them: whether it has any, and where its row's first is.
    pub fn shadow_bases(&mut self, access: &Access) -> [Option<(Id, Id)>; 2] {
        [(access.may_race, Column::Cells), (access.may_be_unwritten, Column::Marks)].map(|(is_wanted, column)| {
            (is_wanted && self.checks.memory).then(|| {
                let base = self.runtime.row_word(&mut self.code, access.row, column);
                let exists = self.code.test_with(Op::INotEqual, base, NOWHERE);
                (self.code.and(exists, access.is_inside), base)
            })
        })
    }

    /// Checks each number that an access to a buffer touches. `value` is what it writes, if it writes.
    fn check_parts(&mut self, action: Action, place: &Place, access: &Access, value: Id) {
        let Access { tag, row, start, .. } = *access;
        let [cells, marks] = self.shadow_bases(access);
        let cell_bytes = self.survey.cell_bytes;
        for part in &place.parts {
            let offset = self.code.compute_with(Op::IAdd, start, part.offset);
            if self.checks.floats && action.writes() {
                self.check_finite(part, value, access, false);
            }
            let mut touch = Touch { action, cells: 0, cell_bytes, marks: 0, starts_unwritten: false };
            let mut arguments = [tag, row, offset, offset, offset];
            if let Some((is_checked, base)) = cells {
                touch.cells = part.bytes() / cell_bytes;
                arguments[3] = self.shadow_position(is_checked, base, offset, cell_bytes, CELL_WORDS);
            }
            if let Some((is_checked, base)) = marks {
                touch.marks = part.bytes().div_ceil(4);
                arguments[4] = self.shadow_position(is_checked, base, offset, 4, 1);
                // Narrow numbers need not start a word, and may then reach into one more.
                if part.scalar_bytes < 4 && part.len > 1 && action.writes() {
                    let last = self.code.compute_with(Op::IAdd, offset, part.bytes().saturating_sub(1));
                    let mark = self.shadow_position(is_checked, base, last, 4, 1);
                    self.touch(Touch { cells: 0, marks: 1, ..touch }, [tag, row, last, last, mark]);
                }
            }
            if touch.cells + touch.marks > 0 {
                self.touch(touch, arguments);
            }
        }
    }

    /// The word of shadow memory for `offset`, where each `bytes` have `words` from `base` on; or else `NOWHERE`.
    pub fn shadow_position(&mut self, is_checked: Id, base: Id, offset: Id, bytes: u32, words: u32) -> Id {
        let index = self.code.compute_with(Op::UDiv, offset, bytes);
        let position = self.code.step(base, index, words);
        let nowhere = self.code.number(NOWHERE);
        self.code.select(is_checked, position, nowhere)
    }

    pub fn touch(&mut self, touch: Touch, arguments: [Id; 5]) {
        let function = *self.touches.entry(touch).or_insert_with(|| self.runtime.touch(&mut self.code, touch));
        self.code.call(function, &arguments);
    }
}
