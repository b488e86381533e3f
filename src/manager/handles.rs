//! Handles to a manager's algorithms and sequences.

use std::sync::Arc;

use super::TicketHandle;
use super::shared::Link;
use crate::{Algorithm, ErrorKind, Id, Op, Result, Sequence, Timings};

/// An algorithm in a [`Manager`](crate::Manager). Clones refer to the same one.
#[derive(Clone, Debug)]
pub struct AlgorithmHandle(pub(super) Arc<Link>);

/// A sequence in a [`Manager`](crate::Manager). Clones refer to the same one.
///
/// ```
/// # use tickgraph::{Manager, Op};
/// let gpu = Manager::new()?;
/// let ones = gpu.zeros::<f32>(2)?;
/// gpu.default_sequence()?.record(Op::fill(&ones, 1.0_f32))?.eval()?;
/// assert_eq!(ones.read()?, [1.0, 1.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SequenceHandle(pub(super) Arc<Link>);

impl AlgorithmHandle {
    /// Changes its bindings, constants or workgroups, as in `update(|it| it.push("gain", 3.0))`.
    /// Its sequences follow. On a failure, nothing changes.
    pub fn update(&self, change: impl FnOnce(Algorithm) -> Algorithm) -> Result {
        self.0.shared.with(|state| state.update(self.0.id.entity(), change))
    }

    /// Whether neither it nor its manager has been destroyed.
    pub fn is_live(&self) -> bool {
        self.0.has::<Algorithm>()
    }

    /// Its id, for lists that mix kinds of handle.
    pub fn id(&self) -> Id {
        self.0.id
    }
}

impl SequenceHandle {
    /// Appends an operation. It is checked when the sequence next runs.
    pub fn record(&self, op: Op) -> Result<&Self> {
        self.0.shared.while_recording(|state| {
            state.is_recording = true;
            let append = |sequence: &mut Sequence| *sequence = std::mem::take(sequence).then(op);
            let appended = state.world.modify_component(self.0.id.entity(), append);
            appended.ok().flatten().map(|()| self).ok_or_else(|| ErrorKind::NotLive.into())
        })
    }

    /// Removes every operation.
    pub fn clear(&self) -> Result {
        self.update(Sequence::cleared)
    }

    /// Changes it, as in `update(|it| it.timed())`. On a failure, nothing changes.
    pub fn update(&self, change: impl FnOnce(Sequence) -> Sequence) -> Result {
        self.0.shared.with(|state| state.update(self.0.id.entity(), change))
    }

    /// Runs it, and waits for it and for its downloads.
    pub fn eval(&self) -> Result {
        self.0.shared.with(|state| state.eval([self]))
    }

    /// Starts it without waiting for it.
    pub fn submit(&self) -> Result<TicketHandle> {
        TicketHandle::submit(&self.0.shared, self.into())
    }

    /// The device's time for its last finished run, if it is [timed](Sequence::timed).
    pub fn timings(&self) -> Option<Timings> {
        self.0.shared.with(|state| Ok(state.world.get(self.0.id.entity()).cloned())).ok().flatten()
    }

    /// Whether neither it nor its manager has been destroyed.
    pub fn is_live(&self) -> bool {
        self.0.has::<Sequence>()
    }

    /// Its id, for lists that mix kinds of handle.
    pub fn id(&self) -> Id {
        self.0.id
    }
}

impl From<&AlgorithmHandle> for Id {
    fn from(handle: &AlgorithmHandle) -> Self {
        handle.id()
    }
}

impl From<&SequenceHandle> for Id {
    fn from(handle: &SequenceHandle) -> Self {
        handle.id()
    }
}
