//! The tensors whose host copies have lately been made current, by a write or a download.
//!
//! What a run writes stays stale until such a landing. So when the run finishes again, only those tensors need be marked.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory::TensorRange;
use crate::nodes::SequenceNode;

/// A run that has missed more marks all that it writes.
const MOST_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Landings {
    count: u64,
    /// The ids of their tensors, the newest last.
    last: VecDeque<u64>,
}

impl Landings {
    pub fn add(&mut self, tensor: u64) {
        self.count += 1;
        if self.last.len() == MOST_REMEMBERED {
            self.last.pop_front();
        }
        self.last.push_back(tensor);
    }

    /// Notes that the device has newer values of all that a run of `node` writes.
    pub fn mark_written_stale(&self, node: &SequenceNode) {
        let marked_at = node.marked_stale_at.load(Relaxed);
        node.marked_stale_at.store(self.count, Relaxed);
        let written = node.summary().map_or(&[][..], |summary| &summary.written);
        // A node that has never run was marked in the far future.
        match self.count.checked_sub(marked_at).filter(|&missed| missed <= self.last.len().min(written.len()) as u64) {
            None => written.iter().for_each(TensorRange::mark_stale),
            Some(missed) => {
                for &tensor in self.last.iter().rev().take(missed as usize) {
                    let from_tensor = &written[written.partition_point(|range| range.memory.id < tensor)..];
                    from_tensor.iter().take_while(|range| range.memory.id == tensor).for_each(TensorRange::mark_stale);
                }
            }
        }
    }
}
