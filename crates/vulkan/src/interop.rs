//! Sharing a device, buffers and semaphores with a host program that uses Vulkan itself.

use std::fmt;
use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;

use crate::adapter::Adapter;
use crate::device::Opened;
use crate::instance::Instance;
use crate::queues::Queue;
use crate::{Device, DeviceError, DeviceOptions, Lane, Storage};

/// A host program's Vulkan device, for tickgraph to use and never destroy.
#[derive(Clone)]
pub struct HostDevice {
    entry: ash::Entry,
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    queue: Arc<Mutex<vk::Queue>>,
    family: u32,
    enabled: Vec<String>,
}

impl HostDevice {
    /// Describes the host's device, and the `queue` of `queue_family` that all work goes to.
    ///
    /// `enabled` names the features and extensions that the host switched on, as the specification
    /// spells them. tickgraph uses no others. It needs `timelineSemaphore`. With
    /// `bufferDeviceAddress` it gathers small transfers, and with `robustBufferAccess2` small
    /// tensors share buffers.
    ///
    /// # Safety
    /// - The handles are valid, belong together, and were created for Vulkan 1.2 or later.
    /// - All that `enabled` names is enabled.
    /// - They outlive every world, manager, ticket, [`RawDevice`] and [`RawBuffer`] made from this value.
    /// - No other `HostDevice` that is in use names `queue`, clones of this one aside.
    /// - The host does not use `queue` while another thread is inside a call to tickgraph.
    pub unsafe fn new(
        entry: ash::Entry,
        instance: ash::Instance,
        physical_device: vk::PhysicalDevice,
        device: ash::Device,
        queue: vk::Queue,
        queue_family: u32,
        enabled: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let (enabled, queue) = (enabled.into_iter().map(Into::into).collect(), Arc::new(Mutex::new(queue)));
        Self { entry, instance, physical: physical_device, device, queue, family: queue_family, enabled }
    }

    pub(crate) fn adopt(&self, options: &DeviceOptions) -> Result<Opened, DeviceError> {
        let named = |names: &[String], name: &str| names.iter().any(|listed| listed == name);
        let properties = ["subgroup", "shaderDenorm", "shaderRoundingMode", "shaderSignedZero"];
        let needs_no_switch =
            |name: &str| properties.iter().any(|start| name.starts_with(start)) && name != "subgroupBroadcastDynamicId";
        let allowed =
            |name: &str| (named(&self.enabled, name) || needs_no_switch(name)) && !named(&options.disabled, name);
        // SAFETY: promised by the caller of `new`.
        let mut adapter = unsafe { Adapter::query(&self.entry, &self.instance, self.physical, 0, &allowed) }
            .map_err(|reason| DeviceError::NoDriver { reason })?;
        let info = &mut adapter.info;
        info.features.extend(self.enabled.iter().filter(|name| allowed(name)).cloned());
        (info.compute_queues, info.has_transfer_queue) = (1, false);

        let mut needed = options.extensions.iter().map(String::as_str).chain(["timelineSemaphore"]);
        if let Some(missing) = needed.find(|name| !info.supports(name)) {
            return Err(info.lacks(format!("{missing} among what the host enabled")));
        }
        let family = adapter.families.get(self.family as usize);
        if !family.is_some_and(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE)) {
            let instead = adapter.compute_family;
            return Err(info.lacks(format!("compute in queue family {} (family {instead} has it)", self.family)));
        }
        let queues = vec![Queue::new(self.queue.clone(), self.family, &adapter)];
        Ok((Instance::borrowed(self.entry.clone(), self.instance.clone()), adapter, self.device.clone(), queues))
    }
}

impl fmt::Debug for HostDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostDevice").field("device", &self.device.handle()).finish_non_exhaustive()
    }
}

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
