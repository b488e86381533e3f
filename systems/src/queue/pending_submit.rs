//! The requests of one call of `vkQueueSubmit`, with the command buffers that run them.

use std::sync::Arc;

use smallvec::SmallVec;
use tickgraph_plan::Submit;
use tickgraph_vulkan::{Lane, Recording, Storage};

use super::{CheckedStep, Request};
use crate::memory::TensorMemory;
use crate::nodes::SequenceNode;
use crate::{Error, Result};

pub(crate) struct PendingSubmit {
    pub lane: Lane,
    pub requests: Submit<Request>,
    /// Empty until it has been recorded. From then on, the tensors that it swaps have their new storage.
    pub recordings: SmallVec<[Arc<Recorded>; 3]>,
}

/// A command buffer, and what the host must know to submit it.
pub(crate) struct Recorded {
    pub recording: Arc<Recording>,
    /// One for each timed level. The steps of a timed sequence's run are together.
    pub timed: Vec<Timed>,
    /// Each swappable tensor that it uses, with the storage that the tensor has before and after it.
    pub swaps: Vec<(Arc<TensorMemory>, [Arc<Storage>; 2])>,
    /// The steps that the sanitizer checks or that print, in serial order.
    pub checked: Vec<CheckedStep>,
}

/// The first step of a timed level.
pub(crate) struct Timed {
    pub node: Arc<SequenceNode>,
    pub step: usize,
    /// The names of all its steps, if the level is timed as a whole and not because its sequence is.
    pub level: Option<String>,
}

impl PendingSubmit {
    pub fn new(requests: Submit<Request>) -> Self {
        Self { lane: requests[0].lane, requests, recordings: SmallVec::new() }
    }

    pub fn add_recording(&mut self, recorded: Arc<Recorded>) {
        for (memory, [_, after]) in &recorded.swaps {
            memory.set_storage(after.clone());
        }
        self.recordings.push(recorded);
    }

    /// Readies its checked steps for a run in `tick`.
    pub fn start_checks(&self, tick: u64) -> Result {
        self.recordings.iter().flat_map(|recorded| &recorded.checked).try_for_each(|step| step.start_run(tick as u32))
    }

    /// Once it has finished, the first finding of each sequence that has any, by the id of its node.
    pub fn findings(&self) -> Vec<(u64, Error)> {
        let mut findings = Vec::new();
        for step in self.recordings.iter().flat_map(|recorded| &recorded.checked) {
            if findings.last().is_none_or(|(node, _)| *node != step.node.id) {
                findings.extend(step.outcome().err().map(|error| (step.node.id, error)));
            }
        }
        findings
    }

    /// Takes the recordings away, and undoes their swaps. Later submits must have done so first.
    pub fn remove_recordings(&mut self) {
        while let Some(recorded) = self.recordings.pop() {
            for (memory, [before, _]) in &recorded.swaps {
                memory.set_storage(before.clone());
            }
        }
    }

    pub fn into_requests(mut self) -> Vec<Request> {
        std::mem::take(self.requests.requests_mut())
    }
}
