//! Failures on demand, so that tests can reach every error path on a healthy device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ash::prelude::VkResult;
use ash::vk;

/// Makes chosen Vulkan calls fail. Clones share one state, so a test can keep one and arm it later.
#[derive(Clone, Debug, Default)]
pub struct Faults(Arc<Countdowns>);

/// The calls left until each fault, counting the one that fails; 0 when not armed.
#[derive(Debug, Default)]
struct Countdowns {
    creation: AtomicU64,
    loss: AtomicU64,
    silent_loss: AtomicBool,
}

#[cfg(feature = "testing")]
impl Faults {
    /// Lets `skip` allocations, creations and submits pass, and fails the next for lack of memory.
    pub fn fail_creation(&self, skip: u64) {
        self.0.creation.store(skip.saturating_add(1), Relaxed);
    }

    /// Lets `skip` submits and waits pass, and reports the device as lost at the next.
    pub fn lose_device(&self, skip: u64) {
        self.0.loss.store(skip.saturating_add(1), Relaxed);
    }

    /// Loses the device as some drivers do: no call fails, and every timeline jumps to its highest value.
    pub fn lose_device_silently(&self) {
        self.0.silent_loss.store(true, Relaxed);
    }

    /// Cancels the faults that have not fired, and says whether there were any.
    pub fn disarm(&self) -> bool {
        self.0.creation.swap(0, Relaxed) | self.0.loss.swap(0, Relaxed) != 0
    }

    /// Whether another clone exists, as one does for as long as a device that was given these is open.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Faults {
    pub(crate) fn before_creation(&self) -> VkResult<()> {
        count_down(&self.0.creation, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
    }

    pub(crate) fn counter(&self, value: u64) -> u64 {
        if self.0.silent_loss.load(Relaxed) { u64::MAX } else { value }
    }

    pub(crate) fn before_submit_or_wait(&self) -> VkResult<()> {
        count_down(&self.0.loss, vk::Result::ERROR_DEVICE_LOST)
    }
}

fn count_down(calls_left: &AtomicU64, fault: vk::Result) -> VkResult<()> {
    match calls_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
        Ok(1) => Err(fault),
        _ => Ok(()),
    }
}
