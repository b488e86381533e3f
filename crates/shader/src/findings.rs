//! Puts the reports of an instrumented shader into words.
//!
//! A report comes from the device, so nothing in it is trusted to be in range.

use std::fmt::Write;

use crate::Probes;
use crate::checks::{Fault, REPORT_WORDS, TICK};
use crate::sites::Target;

/// Something that a dispatch did wrong.
#[derive(Debug)]
pub struct Finding {
    /// Such as "a race".
    pub kind: &'static str,
    /// The tick that the table was readied for.
    pub tick: u32,
    /// Who did what to which element, and at which line.
    pub details: String,
}

/// Where an access is, from the start of what is bound.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// At this offset in bytes.
    Inside(u32),
    /// It starts at this offset in bytes, and some of it is out of bounds.
    Outside(i64),
    /// At these coordinates, which are out of bounds.
    TexelOutside([i32; 3]),
}

impl Probes {
    /// What the `head` of a finished dispatch's table reports, if anything.
    ///
    /// `element` names what is at a position in the descriptor or the addressed tensor of a row.
    pub fn finding(&self, head: &[u8], element: impl Fn(usize, Position) -> String) -> Option<Finding> {
        let word = |position: u32| head.as_chunks().0.get(position as usize).map_or(0, |it| u32::from_ne_bytes(*it));
        let fault = Fault::ALL.into_iter().find(|fault| word(fault.report()) != 0)?;
        let report: [u32; REPORT_WORDS as usize] = std::array::from_fn(|nth| word(fault.report() + nth as u32));
        let [tag, row, detail, offset, last_detail, workgroup, local, counts @ ..] = report;
        let site = self.sites.get((tag as usize / 2).checked_sub(1)?)?;

        let who = self.invocation(workgroup, local, counts);
        let verb = site.action.verb();
        let element = |position| element(row as usize, position);
        let what = match &site.target {
            Target::Buffer { stride } if fault == Fault::Overrun => {
                // The offset has wrapped round if the index is huge or negative.
                let rest = offset.wrapping_sub(detail.wrapping_mul(*stride));
                element(Position::Outside(i64::from(detail as i32) * i64::from(*stride) + i64::from(rest)))
            }
            Target::Addressed if fault == Fault::Overrun => element(Position::Outside((offset as i32).into())),
            Target::Texels if fault == Fault::TexelOverrun => {
                element(Position::TexelOutside([detail, offset, last_detail].map(u32::cast_signed)))
            }
            Target::Buffer { .. } | Target::Addressed | Target::Texels => element(Position::Inside(offset)),
            Target::Shared { name, strides } => format!("shared `{name}{}`", indices(offset, strides)),
            Target::Array { name } if name.is_empty() => "an array".to_owned(),
            Target::Array { name } => format!("`{name}`"),
        };
        let (kind, mut details) = match fault {
            Fault::Index => {
                let index = detail as i32;
                ("an index out of bounds", format!("{who} uses index {index} of {what}, whose length is {offset}"))
            }
            Fault::Overrun | Fault::TexelOverrun => ("an access out of bounds", format!("{who} {verb} {what}")),
            Fault::Race => {
                let other = self.stamped(detail, counts);
                let did = match (detail & 1, tag & 1) {
                    (1, _) => "updates atomically",
                    (_, 1) => "writes",
                    _ => "reads",
                };
                ("a race", format!("{who} {verb} {what}, which {other} {did}, and no barrier orders the two"))
            }
            Fault::Unwritten => {
                ("a read of unwritten memory", format!("{who} {verb} {what}, which nothing has written"))
            }
            Fault::NotFinite => {
                (if detail != 0 { "a NaN" } else { "an infinity" }, format!("{who} writes it to {what}"))
            }
        };
        if let Some(line) = &site.line {
            let _ = write!(details, ", at {line}");
        }
        Some(Finding { kind, tick: word(TICK), details })
    }

    /// The invocation that left `stamp`. It undoes what the instrumented entry point works out.
    fn stamped(&self, stamp: u32, counts: [u32; 3]) -> String {
        let product = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::wrapping_mul).max(1);
        let local = product(self.local_size);
        let periods = (i32::MAX as u32 / local / product(counts)).max(1);
        let number = (stamp / 2).wrapping_sub(1);
        self.invocation(number / local / periods, number % local, counts)
    }

    /// An invocation by its `gl_GlobalInvocationID` and `gl_WorkGroupID`, without the axes that the dispatch lacks.
    fn invocation(&self, workgroup: u32, local: u32, counts: [u32; 3]) -> String {
        let unflatten = |number: u32, [x, y, _]: [u32; 3]| {
            let rows = number / x.max(1);
            [number % x.max(1), rows % y.max(1), rows / y.max(1)].map(u64::from)
        };
        let workgroup = unflatten(workgroup, counts);
        let local = unflatten(local, self.local_size);
        let global = std::array::from_fn(|axis| workgroup[axis] * u64::from(self.local_size[axis]) + local[axis]);
        let last_axis = (0..3).rfind(|&axis| counts[axis] > 1 || self.local_size[axis] > 1);
        let show = |[x, y, z]: [u64; 3]| match last_axis {
            Some(2) => format!("({x}, {y}, {z})"),
            Some(1) => format!("({x}, {y})"),
            _ => x.to_string(),
        };
        format!("invocation {} of workgroup {}", show(global), show(workgroup))
    }
}

/// Such as `[3][5]`.
fn indices(mut offset: u32, strides: &[u32]) -> String {
    let mut text = String::new();
    for stride in strides.iter().map(|stride| *stride.max(&1)) {
        let _ = write!(text, "[{}]", offset / stride);
        offset %= stride;
    }
    text
}
