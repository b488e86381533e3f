//! Checks that the floats which a shader writes are finite.
//!
//! It looks at their bits, since a driver may assume that no float is a NaN.

use rspirv::spirv::Op;

use super::accesses::{Access, Checker};
use super::places::Part;
use crate::checks::{Column, Fault};
use crate::spirv::instruction::Id;

impl Checker<'_> {
    /// Checks `part` of the value `whole`. If that `is_texel`, the channels that the format lacks do not count.
    pub fn check_finite(&mut self, part: &Part, whole: Id, access: &Access, is_texel: bool) {
        let scalar = self.places.functions.declarations.scalar(part.scalar);
        if !scalar.is_some_and(|scalar| scalar.is_float()) {
            return;
        }
        let additions = &mut self.code.additions;
        let is_double = part.scalar_bytes == 8;
        let float = if is_double { part.scalar } else { additions.plain_type(Op::TypeFloat, &[32]) };
        let [stored, widened] = [part.scalar, float]
            .map(|ty| if part.len > 1 { additions.plain_type(Op::TypeVector, &[ty, part.len]) } else { ty });
        let mut value = whole;
        if !part.path.is_empty() {
            value = additions.value(Op::CompositeExtract, stored, &[&[whole], &part.path[..]].concat());
        }
        // A shader that only stores halves can do nothing with them but convert them.
        if stored != widened {
            value = additions.value(Op::FConvert, widened, &[value]);
        }
        let channels = self.runtime.row_word(&mut self.code, access.row, Column::FloatChannels);
        for nth in 0..part.len {
            let code = &mut self.code;
            let number =
                if part.len > 1 { code.additions.value(Op::CompositeExtract, float, &[value, nth]) } else { value };
            let (bits, infinity) = if is_double {
                let pair = code.additions.uvec(2);
                let words = code.additions.value(Op::Bitcast, pair, &[number]);
                (code.compute(Op::CompositeExtract, &[words, 1]), (f64::INFINITY.to_bits() >> 32) as u32)
            } else {
                (code.compute(Op::Bitcast, &[number]), f32::INFINITY.to_bits())
            };
            let magnitude = code.compute_with(Op::BitwiseAnd, bits, i32::MAX as u32);
            let is_not_finite = code.test_with(Op::UGreaterThanEqual, magnitude, infinity);
            let counts = code.test_with(Op::UGreaterThan, channels, if is_texel { nth } else { 0 });
            let is_written = code.and(counts, access.is_inside);
            let has_happened = code.and(is_not_finite, is_written);
            let payload = code.compute_with(Op::ISub, magnitude, infinity);
            let distance = if is_texel { 0 } else { part.offset.saturating_add(nth * part.scalar_bytes) };
            let offset = code.compute_with(Op::IAdd, access.start, distance);
            self.runtime.note(code, Fault::NotFinite, has_happened, [access.tag, access.row, payload, offset]);
        }
    }
}
