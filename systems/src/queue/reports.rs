//! How a request ends: its ticket at once, and news for entities later.
//!
//! Observers can change anything, so the systems of a tick only collect the news. It is published between them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::{Entity, EntityWorldMut, Resource, World};
use tickgraph_vulkan::DeviceError;

use super::{Request, Target, Task, Transfer, unmerge};
use crate::nodes::{SequenceNode, Timings};
use crate::{Error, ErrorKind, Result};

pub(crate) enum Report {
    /// Runs of these sequences have finished, which this tick submitted.
    Finished(Arc<[Entity]>, u64),
    /// A run has failed, or has succeeded after a failure. Its sequence's status is to show that.
    Outcome(Arc<SequenceNode>, Result),
    /// Any other failure.
    Failed(Entity, Error),
    Timed(Arc<SequenceNode>, Timings),
    DeviceLost,
    /// The entity is to lose components, if it still exists.
    Edit(Entity, fn(EntityWorldMut<'_>)),
    /// News that the queue need not know of.
    Other(Box<dyn FnOnce(&mut World) + Send + Sync>),
}

#[derive(Resource, Default)]
pub(crate) struct Reports {
    pub list: Vec<Report>,
    /// Whether failures go back to a caller as errors, so that one with no observer need not be logged as an error too.
    pub returns_failures: bool,
    /// Until then, no sequence has a failed run to recover from.
    has_seen_failure: bool,
}

impl Reports {
    /// Ends a request with `outcome`.
    pub fn settle(&mut self, request: Request, outcome: Result) {
        let outcome = outcome.map_err(|error| request.label().blame(error));
        self.has_seen_failure |= outcome.is_err();
        // A sequence that failed to link or compile shows that already.
        if let Some(node) = request.node().filter(|node| self.has_seen_failure && node.summary().is_some()) {
            for node in node.sequences().iter().filter(|node| outcome.is_err() || node.shows_failed_run.load(Relaxed)) {
                node.shows_failed_run.store(outcome.is_err(), Relaxed);
                self.list.push(Report::Outcome(node.clone(), outcome.clone()));
            }
        }
        if let Some(promise) = request.promise {
            promise.settle(outcome);
        }
    }

    /// Ends a request that the device has not carried out, and notes what the host can no longer be sure of.
    pub fn refuse(&mut self, request: Request, error: &Error) {
        if request.is_merged() {
            let mut runs = vec![request];
            unmerge(&mut runs);
            return self.refuse_all(runs, error);
        }
        let mut outcome = Err(error.clone());
        match &request.task {
            Task::Run(..) if request.is_write() => request.mark_written_stale(),
            Task::Transfer(used, Transfer::Upload { .. }) if used.memory().spec.memory.is_mapped() => {
                used.range.mark_stale();
            }
            // Left unretired, the write would vouch for its bytes even if a later run was cut short on them.
            Task::Transfer(used, Transfer::Upload { is_host_write: true, .. }) => {
                used.memory().host.lock().retire_write(&used.range.bytes);
            }
            Task::Transfer(_, Transfer::Download(Target::Receiver(receiver))) if receiver.abandon() => {
                self.list.push(Report::Failed(receiver.entity(), request.label().blame(error.clone())));
            }
            // A prefetch that finds no memory takes nothing from its run, which must not seem to have failed.
            Task::Transfer(_, Transfer::Download(Target::HostCopy)) if is_passing(error) => outcome = Ok(()),
            _ => {}
        }
        self.settle(request, outcome);
    }

    pub fn refuse_all(&mut self, requests: Vec<Request>, error: &Error) {
        for request in requests {
            self.refuse(request, error);
        }
    }
}

/// Whether it is a failure of the device that the device survives.
fn is_passing(error: &Error) -> bool {
    matches!(error.root_cause().kind(), ErrorKind::Device(cause) if *cause != DeviceError::Lost)
}
