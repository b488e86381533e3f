//! A host's timeline semaphore, which lets a test hold work for as long as it likes.

#![expect(unsafe_code, reason = "it plays a host program that uses Vulkan")]

use tickgraph::ash::vk;
use tickgraph::{HostSemaphore, RawDevice};

/// Dropping it releases all that waits for it, so declare it after its world.
pub struct Timeline(RawDevice, vk::Semaphore);

impl Timeline {
    pub fn new(device: RawDevice) -> Self {
        let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: tickgraph enables timeline semaphores.
        let semaphore = unsafe {
            device.device().create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut timeline), None)
        };
        Self(device, semaphore.unwrap())
    }

    pub fn at(&self, value: u64) -> HostSemaphore {
        // SAFETY: each test finishes its runs before it drops the timeline, and counts upwards.
        unsafe { HostSemaphore::new(self.1, value) }
    }

    pub fn signal(&self, value: u64) {
        // SAFETY: as above.
        unsafe { self.0.device().signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(self.1).value(value)) }
            .unwrap();
    }

    pub fn value(&self) -> u64 {
        // SAFETY: the semaphore is alive.
        unsafe { self.0.device().get_semaphore_counter_value(self.1) }.unwrap()
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        // SAFETY: the value releases any run that a failed test left waiting, and then the device is idle.
        unsafe {
            self.signal(1 << 30);
            self.0.device().device_wait_idle().unwrap();
            self.0.device().destroy_semaphore(self.1, None);
        }
    }
}
