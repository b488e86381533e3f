//! The checked work of a recording: readied before each submit, and asked for its findings after.
//!
//! The host reads and writes the tables, so a recording that has any is never in flight twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tickgraph_shader::{Finding, Probes};
use tickgraph_vulkan::Storage;

use crate::memory::TensorRange;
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
                let element = element(&source.range, 0, false);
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
    let probes = step.dispatch()?.pipelines()?.probes.as_ref()?;
    probes.finding(head, |descriptor, offset, is_outside| match step.uses().get(descriptor) {
        Some(used) => element(&used.range, offset, is_outside),
        None => format!("byte {offset} of descriptor {descriptor}"),
    })
}

/// Names the element at `offset` bytes into `range`, by its position in the whole tensor.
fn element(range: &TensorRange, offset: i64, is_outside: bool) -> String {
    let size = range.dtype().size().max(1);
    // An access that starts inside and ends outside is named by its first element that is outside.
    let offset = if is_outside && offset >= 0 { i128::from(offset).max(range.len().into()) } else { offset.into() };
    let index = (i128::from(range.bytes.start) + offset).div_euclid(size.into());
    let named = format!("element {index} of {}", range.memory.label);
    match (is_outside, range.bytes.start == 0 && range.len() >= range.memory.size) {
        (false, _) => named,
        (true, true) => format!("{named}, which has {}", range.memory.size / size),
        (true, false) => format!("{named}, outside the view {}..{}", range.bytes.start / size, range.bytes.end / size),
    }
}
