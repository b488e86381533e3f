//! Adopts a host program's device. It is never destroyed here, and only what the host enabled is used.

use std::fmt;
use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;

use super::Opened;
use super::queues::Queue;
use crate::adapter::Adapter;
use crate::instance::Instance;
use crate::{DeviceError, DeviceOptions};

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
    /// - They outlive every world, manager, ticket, [`RawDevice`](crate::RawDevice) and
    ///   [`RawBuffer`](crate::RawBuffer) made from this value.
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

    pub(super) fn adopt(&self, options: &DeviceOptions) -> Result<Opened, DeviceError> {
        let named = |names: &[String], name: &str| names.iter().any(|listed| listed == name);
        let properties = ["subgroup", "shaderDenorm", "shaderRoundingMode", "shaderSignedZero"];
        let switched = ["subgroupBroadcastDynamicId", "subgroupSizeControl"];
        let needs_no_switch =
            |name: &str| properties.iter().any(|start| name.starts_with(start)) && !switched.contains(&name);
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
