//! Checks the loads, stores and atomics that name a texel of an image or a texel buffer by its coordinates.
//!
//! A texel has one cell, whatever its size. Sampling is not checked, since it is defined beyond the edges.

use rspirv::spirv::{ImageOperands, Op};

use super::accesses::{Access, Checker};
use super::places::{Index, Part};
use super::runtime::Touch;
use super::survey::{Bound, action};
use crate::checks::{CELL_WORDS, Column, Fault};
use crate::sites::{Action, Target};
use crate::spirv::functions::is_chain;
use crate::spirv::instruction::{Id, Instruction};

pub(super) struct TexelAccess {
    action: Action,
    bound: Bound,
    /// Which of an array of descriptors it is in.
    descriptor: Option<Index>,
    coordinates: Id,
    /// What it writes, if it writes.
    value: Id,
}

impl Checker<'_> {
    /// `None` unless `instruction` accesses a texel, and its image can be traced to a variable.
    pub fn texel_access(&self, instruction: &Instruction) -> Option<TexelAccess> {
        let functions = self.places.functions;
        let (action, naming, value, mask) = match instruction.op? {
            Op::ImageRead | Op::ImageFetch => (Action::Read, instruction, 0, instruction.operand(2)),
            Op::ImageWrite => (Action::Write, instruction, instruction.operand(2), instruction.operand(3)),
            _ => {
                let action = action(self.places, instruction)?;
                let pointer =
                    functions.get(instruction.operand(0)).filter(|it| it.op == Some(Op::ImageTexelPointer))?;
                (action, pointer, instruction.operand(3), 0)
            }
        };
        let has_offset = mask & (ImageOperands::CONST_OFFSET | ImageOperands::OFFSET).bits() != 0;
        let coordinates = naming.operand(1);
        let coordinate =
            functions.declarations.scalar(functions.declarations.component(functions.type_of(coordinates)))?;
        if has_offset || coordinate.size() != 4 {
            return None;
        }

        let mut image = naming.operand(0);
        let mut descriptor = None;
        while let Some(step) = functions.get(image) {
            if !is_chain(step) && !matches!(step.op, Some(Op::Load | Op::Image | Op::SampledImage)) {
                return None;
            }
            if is_chain(step) && step.operands.len() > 1 {
                descriptor = Some((step.result, 1));
            }
            image = step.operand(0);
        }
        let is_whole_array = descriptor.is_none() && self.places.is_descriptor_array(image);
        let bound = *self.survey.bound.get(&image).filter(|bound| bound.axes > 0 && !is_whole_array)?;
        Some(TexelAccess { action, bound, descriptor, coordinates, value })
    }

    pub fn check_texel(&mut self, texel: &TexelAccess) {
        let TexelAccess { action, ref bound, value, .. } = *texel;
        if !self.checks.memory && !action.writes() {
            return;
        }
        let tag = self.site(action, Target::Texels);
        let nth = self.index(texel.descriptor);
        let row = self.code.compute_with(Op::IAdd, nth, bound.first);
        let [x, y, z] = self.coordinates(texel);

        let mut index = self.code.number(0);
        let mut is_inside = self.code.test(Op::IEqual, &[index, index]);
        for (coordinate, column) in [(z, Column::Depth), (y, Column::Height), (x, Column::Width)] {
            let side = self.runtime.row_word(&mut self.code, row, column);
            let is_within = self.code.test(Op::ULessThan, &[coordinate, side]);
            is_inside = self.code.and(is_inside, is_within);
            let before = self.code.compute(Op::IMul, &[index, side]);
            index = self.code.compute(Op::IAdd, &[before, coordinate]);
        }
        let is_outside = self.code.not(is_inside);
        self.runtime.note(&mut self.code, Fault::TexelOverrun, is_outside, [tag, row, x, y, z]);

        let texel_bytes = self.runtime.row_word(&mut self.code, row, Column::TexelBytes);
        let start = self.code.compute(Op::IMul, &[index, texel_bytes]);
        // The host marks all of a binding whose texels are written.
        let may_be_unwritten = self.checks.has_scratch && !bound.is_written;
        let access = Access { tag, row, start, is_inside, may_race: self.may_race(bound), may_be_unwritten };
        if self.checks.floats && action.writes() {
            let ty = self.places.functions.type_of(value);
            let declarations = self.places.functions.declarations;
            let scalar = declarations.component(ty);
            let scalar_bytes = declarations.scalar(scalar).map_or(0, |scalar| scalar.size() as u32);
            let len = self.places.len(ty).unwrap_or(1);
            self.check_finite(&Part { offset: 0, scalar, scalar_bytes, len, path: Vec::new() }, value, &access, true);
        }

        let [cells, marks] = self.shadow_bases(&access);
        let cell = cells.map(|(is_checked, base)| self.shadow_position(is_checked, base, index, 1, CELL_WORDS));
        let mark = marks.map(|(is_checked, base)| self.shadow_position(is_checked, base, start, 4, 1));
        if cell.or(mark).is_some() {
            let [cells, marks] = [cell, mark].map(|position| position.is_some().into());
            let touch = Touch { action, cells, cell_bytes: 0, marks, starts_unwritten: false };
            self.touch(touch, [tag, row, start, cell.unwrap_or(start), mark.unwrap_or(start)]);
        }
    }

    /// As unsigned numbers, with 0 for the axes that the image lacks.
    fn coordinates(&mut self, TexelAccess { coordinates, bound, .. }: &TexelAccess) -> [Id; 3] {
        let functions = self.places.functions;
        let ty = functions.type_of(*coordinates);
        let len = self.places.len(ty);
        [0, 1, 2].map(|axis| {
            if axis >= bound.axes.min(len.unwrap_or(1)) {
                return self.code.number(0);
            }
            let scalar = functions.declarations.component(ty);
            let coordinate = match len {
                Some(_) => self.code.additions.value(Op::CompositeExtract, scalar, &[*coordinates, axis]),
                None => *coordinates,
            };
            self.code.compute(Op::Bitcast, &[coordinate])
        })
    }
}
