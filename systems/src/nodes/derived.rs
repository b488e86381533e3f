//! Dispatches whose results follow from one tensor alone, and the choice of the runs that can leave them out.
//!
//! Such a dispatch stays among its sequence's steps, so it is ordered as if it always ran. It writes only memory that
//! no other step writes. Whenever its source *may* have changed, it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Memory;
use crate::memory::TensorMemory;

/// What a dispatch computes its results from, and how far the changes of that had been counted when it last ran.
pub(crate) struct Derivation {
    pub source: Arc<TensorMemory>,
    ran_at: AtomicU64,
}

/// Follows the requests in the order in which they are submitted.
#[derive(Default)]
pub(crate) struct WriteCounter {
    /// How often all tensors have had to count as changed.
    resets: u64,
    /// How many derivations have run. A write need not be counted again until one more has.
    derived: u64,
}

impl Derivation {
    pub fn new(source: Arc<TensorMemory>) -> Self {
        Self { source, ran_at: u64::MAX.into() }
    }

    /// Whether all writes of `source` are requests. The host writes mapped memory directly, and scratch does not last.
    pub fn can_follow(source: &TensorMemory) -> bool {
        matches!(source.spec.memory, Memory::Device | Memory::DeviceOnly)
    }
}

impl WriteCounter {
    /// Makes every derivation run again, as after work that may have written anything, or that was counted and failed.
    pub fn reset(&mut self) {
        self.resets += 1;
    }

    /// Whether the writes of a sequence are still to be counted, which they then must be. `counted_at` is its own.
    pub fn must_count(&self, counted_at: &AtomicU64) -> bool {
        counted_at.swap(self.derived, Relaxed) != self.derived
    }

    /// Whether `derivation` must run, which it then counts as having done.
    pub fn must_run(&mut self, derivation: &Derivation) -> bool {
        // The host program may write a buffer that it has been given at any time.
        if derivation.source.is_exposed() {
            return true;
        }
        // Both only go up, so their sum changes whenever one does.
        let now = self.resets + derivation.source.changes.load(Relaxed);
        let is_stale = derivation.ran_at.swap(now, Relaxed) != now;
        self.derived += u64::from(is_stale);
        is_stale
    }
}
