//! The checked work of a recording: readied before each submit, and asked for its findings after.
//!
//! The host reads and writes the tables, so a recording that has any is never in flight twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use itertools::Itertools;
use tickgraph_shader::{Finding, Position, Probes};
use tickgraph_vulkan::{ImageKind, ImageShape, Storage};

use crate::memory::{TensorMemory, TensorRange, Use};
use crate::nodes::{SequenceNode, Step};
use crate::{ErrorKind, Result};

pub(crate) struct CheckedStep {
    pub node: Arc<SequenceNode>,
    pub step: usize,
    pub evidence: Evidence,
}

pub(crate) enum Evidence {
    /// The table of an instrumented dispatch.
    Table(Arc<Storage>),
    /// It copies from scratch memory that nothing before it writes. This holds the tick.
    UnwrittenSource(AtomicU32),
}

impl CheckedStep {
    pub fn start_run(&self, tick: u32) -> Result {
        match &self.evidence {
            Evidence::Table(table) => table.write(0..Probes::HEAD_BYTES, |head| Probes::start_run(head, tick))?,
            Evidence::UnwrittenSource(kept) => kept.store(tick, Relaxed),
        }
        Ok(())
    }

    /// Fails if its finished run has found something.
    pub fn outcome(&self) -> Result {
        let step = &self.node.steps.list[self.step];
        let finding = match &self.evidence {
            Evidence::Table(table) => table.read(0..Probes::HEAD_BYTES, |head| read_report(step, head))?,
            Evidence::UnwrittenSource(tick) => step.uses().first().map(|source| {
                let copy = self.node.describe(self.step).1;
                let element = element(&source.range, 0);
                let details = format!("`{copy}` reads {element}, which nothing has written");
                Finding { kind: "a read of unwritten memory", tick: tick.load(Relaxed), details }
            }),
        };
        let Some(Finding { kind, tick, details }) = finding else { return Ok(()) };
        let error = ErrorKind::Sanitizer(format!("{kind} in tick {tick}: {details}"));
        Err(match step.dispatch() {
            Some(dispatch) => dispatch.label.blame(error),
            None => error.into(),
        })
    }
}

fn read_report(step: &Step, head: &[u8]) -> Option<Finding> {
    let dispatch = step.dispatch()?;
    let matched = dispatch.matched()?;
    dispatch.pipelines()?.probes.as_ref()?.finding(head, |row, position| {
        let Some(Use { range, .. }) = matched.uses.get(row) else { return format!("descriptor {row}") };
        match (range.memory.image, position) {
            (Some(image), _) => texel(range, image, position),
            (None, Position::Inside(offset)) => element(range, offset.into()),
            (None, Position::Outside(offset)) => element_outside(range, offset),
            (None, Position::TexelOutside([index, ..])) => {
                let texel_bytes = matched.texels(row).map_or(1, |(format, _)| format.texel_bytes());
                element_outside(range, i64::from(index) * texel_bytes as i64)
            }
        }
    })
}

/// What a tensor's elements are called, where the first starts, and their size. After a header, they are its items.
fn elements(memory: &TensorMemory) -> (&'static str, u64, u64) {
    match memory.spec.fields.header() {
        Some(header) => ("item", header.bytes, header.item.size().max(1)),
        None => ("element", 0, memory.spec.dtype.size().max(1)),
    }
}

/// Names the element at `offset` bytes into `range`, by its position in the whole tensor.
fn element(range: &TensorRange, offset: i128) -> String {
    let (noun, start, size) = elements(&range.memory);
    let byte = i128::from(range.bytes.start) + offset;
    if (0..start.into()).contains(&byte) {
        return format!("byte {byte} of {}", range.memory.label);
    }
    format!("{noun} {} of {}", (byte - i128::from(start)).div_euclid(size.into()), range.memory.label)
}

/// An access that starts inside and ends outside is named by its first element that is outside.
fn element_outside(range: &TensorRange, offset: i64) -> String {
    let named = element(range, if offset < 0 { offset.into() } else { i128::from(offset).max(range.len().into()) });
    if range.bytes.start == 0 && range.len() >= range.memory.size {
        let (_, start, size) = elements(&range.memory);
        return format!("{named}, which has {}", range.memory.size.saturating_sub(start) / size);
    }
    let size = range.dtype().size().max(1);
    format!("{named}, outside the view {}..{}", range.bytes.start / size, range.bytes.end / size)
}

/// Names a texel by its coordinates, with x first as in the shader.
fn texel(range: &TensorRange, image: ImageShape, position: Position) -> String {
    let axes = if image.kind == ImageKind::Flat { 2 } else { 3 };
    let named =
        |coordinates: [i64; 3]| format!("texel ({}) of {}", coordinates[..axes].iter().join(", "), range.memory.label);
    let offset = match position {
        Position::TexelOutside(coordinates) => {
            return format!(
                "{}, which has {}",
                named(coordinates.map(i64::from)),
                image.extent[..axes].iter().join(" × ")
            );
        }
        Position::Inside(offset) => offset.into(),
        Position::Outside(offset) => offset,
    };
    let index = offset / image.texel_bytes() as i64;
    let [width, height, _] = image.extent.map(i64::from);
    named([index % width, index / width % height, index / width / height])
}
