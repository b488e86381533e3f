//! Failures on demand, so that tests can reach every error path on a healthy device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::prelude::VkResult;
use ash::vk;

/// Makes chosen Vulkan calls fail. Clones share one state, so a test can keep one and arm it later.
#[derive(Clone, Debug, Default)]
pub struct Faults(Arc<Fuses>);

/// The calls left until each fault, counting the one that fails; 0 when not armed.
#[derive(Debug, Default)]
struct Fuses {
    creation: AtomicU64,
    loss: AtomicU64,
}

impl Faults {
    /// Lets `skip` allocation and creation calls pass, and fails the next for lack of memory.
    pub fn fail_creation(&self, skip: u64) {
        self.0.creation.store(skip.saturating_add(1), Relaxed);
    }

    /// Lets `skip` submits and waits pass, and reports the device as lost at the next.
    pub fn lose_device(&self, skip: u64) {
        self.0.loss.store(skip.saturating_add(1), Relaxed);
    }

    /// Cancels the faults that have not fired, and says whether there were any.
    pub fn disarm(&self) -> bool {
        self.0.creation.swap(0, Relaxed) | self.0.loss.swap(0, Relaxed) != 0
    }

    pub(crate) fn before_creation(&self) -> VkResult<()> {
        burn(&self.0.creation, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
    }

    pub(crate) fn before_submit_or_wait(&self) -> VkResult<()> {
        burn(&self.0.loss, vk::Result::ERROR_DEVICE_LOST)
    }
}

fn burn(fuse: &AtomicU64, fault: vk::Result) -> VkResult<()> {
    match fuse.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
        Ok(1) => Err(fault),
        _ => Ok(()),
    }
}
