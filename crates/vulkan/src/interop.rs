//! Shares the device, buffers and semaphores with a host program that uses Vulkan itself.
//!
//! A raw handle keeps its object alive. What the host does with it takes `unsafe` code of the host's own.

use std::sync::Arc;

use ash::vk;

use crate::{Device, Lane, Storage};

/// A value of one of the host program's timeline semaphores, for a run to wait on or to signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostSemaphore {
    pub(crate) semaphore: vk::Semaphore,
    pub(crate) value: u64,
}

impl HostSemaphore {
    /// The moment when `semaphore` reaches `value`.
    ///
    /// # Safety
    /// `semaphore` is a timeline semaphore of the device that the run goes to, and outlives the run.
    /// A value to be signalled is above the semaphore's value at the time when the run finishes.
    pub unsafe fn new(semaphore: vk::Semaphore, value: u64) -> Self {
        Self { semaphore, value }
    }
}

/// The Vulkan objects that tickgraph runs on, which this value keeps alive.
#[derive(Clone)]
pub struct RawDevice(Arc<Device>);

impl RawDevice {
    /// The loader.
    pub fn entry(&self) -> &ash::Entry {
        &self.0.instance.entry
    }

    /// The instance.
    pub fn instance(&self) -> &ash::Instance {
        &self.0.instance.raw
    }

    /// The physical device.
    pub fn physical_device(&self) -> vk::PhysicalDevice {
        self.0.physical
    }

    /// The logical device.
    pub fn device(&self) -> &ash::Device {
        &self.0.raw
    }

    /// The family of the main queue.
    pub fn queue_family(&self) -> u32 {
        self.0.queues.of(Lane::MAIN).family
    }
}

impl Device {
    /// The Vulkan objects behind this device.
    pub fn raw_device(self: &Arc<Self>) -> RawDevice {
        RawDevice(self.clone())
    }
}

/// The Vulkan buffer behind a tensor, which this value keeps alive even if the tensor is destroyed.
#[derive(Clone)]
pub struct RawBuffer {
    buffer: vk::Buffer,
    offset: u64,
    storage: Arc<Storage>,
}

impl RawBuffer {
    /// The buffer. Other tensors may share it, unless this one was given extra usage flags.
    pub fn buffer(&self) -> vk::Buffer {
        self.buffer
    }

    /// The byte of the buffer at which the tensor starts; 0 if it was given extra usage flags.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The tensor's size in bytes.
    pub fn size(&self) -> u64 {
        self.storage.size()
    }

    /// The tensor's address for `GL_EXT_buffer_reference`, if the device has `bufferDeviceAddress`.
    pub fn address(&self) -> Option<u64> {
        self.storage.address()
    }
}

impl Storage {
    /// The Vulkan buffer behind this storage; `None` for an image.
    pub fn raw_buffer(self: &Arc<Self>) -> Option<RawBuffer> {
        let region = self.region()?;
        Some(RawBuffer { buffer: region.buffer, offset: region.offset, storage: self.clone() })
    }
}
