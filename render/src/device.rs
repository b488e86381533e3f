//! Opens one Vulkan device for both Bevy and tickgraph, following Bevy's settings.
//!
//! Its queue locks itself (see [`crate::queue_lock`]), and it lives until both libraries have let go of it.

#![expect(unsafe_code, reason = "sharing Vulkan objects between two libraries")]

use std::ffi::CStr;
use std::sync::Arc;

use bevy_render::renderer::{RenderAdapter, RenderAdapterInfo, RenderInstance, RenderQueue};
use bevy_render::settings::{RenderCreation, WgpuSettings, WgpuSettingsPriority};
use bevy_tasks::block_on;
use tickgraph::ash::{khr, vk};
use tickgraph::{DeviceError, HostDevice, Options};
use wgpu::hal::api::Vulkan;
use wgpu::hal::{self, Instance as _};

use crate::{features, queue_lock};

/// Extensions that wgpu leaves off, and that make tickgraph faster.
const EXTRA_EXTENSIONS: [&CStr; 2] = [khr::push_descriptor::NAME, khr::buffer_device_address::NAME];

#[derive(Clone, Debug)]
pub(crate) struct SharedDevice {
    instance: wgpu::Instance,
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    host: HostDevice,
    pub handle: vk::Device,
}

impl SharedDevice {
    pub fn open(settings: &WgpuSettings) -> Result<Self, DeviceError> {
        let backends = settings.backends.unwrap_or(wgpu::Backends::empty());
        if !backends.contains(wgpu::Backends::VULKAN) {
            let feature = "Vulkan among its backends; see `WgpuSettings::backends` and WGPU_BACKEND".into();
            return Err(DeviceError::Unsupported { feature, device: format!("{backends:?}") });
        }
        let instance = create_instance(settings)?;
        let adapter = choose_adapter(&instance, settings)?;
        let descriptor = describe_device(&adapter, settings)?;
        let (device, queue, enabled) = create_device(&adapter, &descriptor)?;

        // SAFETY: the handles are wgpu's own, `create_device` has checked the version, and `enabled` was read from
        // what it switched on. `adopt` keeps the device alive. The host may use the queue at any time, because the
        // functions that are passed on here take the same lock as wgpu's.
        let (host, handle) = unsafe {
            let raw = device.as_hal::<Vulkan>().ok_or_else(|| no_driver("wgpu's device is not a Vulkan device"))?;
            let host = HostDevice::new(
                raw.shared_instance().entry().clone(),
                raw.shared_instance().raw_instance().clone(),
                raw.raw_physical_device(),
                raw.raw_device().clone(),
                raw.raw_queue(),
                raw.queue_family_index(),
                enabled,
            );
            (host, raw.raw_device().handle())
        };
        Ok(Self { instance, adapter, device, queue, host, handle })
    }

    pub fn render_creation(&self) -> RenderCreation {
        RenderCreation::manual(
            self.device.clone().into(),
            RenderQueue::new(self.queue.clone()),
            RenderAdapterInfo::new(self.adapter.get_info()),
            RenderAdapter::new(self.adapter.clone()),
            RenderInstance::new(self.instance.clone()),
            Default::default(),
        )
    }

    pub fn adopt(&self, options: Options) -> Options {
        // Not the queue too: it holds the tensors of unfinished frames, which hold the owner.
        tickgraph_systems::internal::adopt_owned(options, self.host.clone(), Arc::new(self.device.clone()))
    }
}

/// The Vulkan device behind `device`, if it is one.
pub(crate) fn handle_of(device: &wgpu::Device) -> Option<vk::Device> {
    // SAFETY: the handle is only read.
    unsafe { device.as_hal::<Vulkan>() }.map(|raw| raw.raw_device().handle())
}

fn no_driver(reason: impl ToString) -> DeviceError {
    DeviceError::NoDriver { reason: reason.to_string() }
}

/// Lets wgpu create its instance as usual, and wraps that again with functions that lock the queue.
fn create_instance(settings: &WgpuSettings) -> Result<wgpu::Instance, DeviceError> {
    let descriptor = hal::InstanceDescriptor {
        name: "tickgraph",
        flags: settings.instance_flags,
        memory_budget_thresholds: settings.instance_memory_budget_thresholds,
        backend_options: Default::default(),
        telemetry: None,
        display: None,
    };
    // SAFETY: this loads the system's Vulkan loader, as wgpu's safe `Instance::new` does.
    let owner = unsafe { hal::vulkan::Instance::init(&descriptor) }.map_err(no_driver)?;
    let shared = owner.shared_instance();
    let entry = shared.entry().clone();
    let version = shared.instance_api_version();
    if version < vk::API_VERSION_1_2 {
        return Err(no_driver("the Vulkan loader is older than 1.2"));
    }
    let extensions = shared.extensions().to_vec();
    // SAFETY: `owner` has made the instance from `entry`.
    let locking = unsafe { queue_lock::with_locked_queues(&entry, shared.raw_instance()) }
        .ok_or_else(|| no_driver("this Vulkan loader allows only one shared device in a process"))?;
    // SAFETY: the loader is loaded.
    let layers = unsafe { entry.enumerate_instance_layer_properties() }.map_err(no_driver)?;
    let has_optimus = layers.iter().any(|layer| layer.layer_name_as_c_str() == Ok(c"VK_LAYER_NV_optimus"));

    // SAFETY: the version, the extensions and the flags are those of `owner`, which keeps the instance and its
    // logging alive until the callback drops it.
    unsafe {
        let wrapped = hal::vulkan::Instance::from_raw(
            entry,
            locking,
            version,
            0,
            None,
            extensions,
            descriptor.flags,
            descriptor.memory_budget_thresholds,
            has_optimus,
            Some(Box::new(move || drop(owner))),
        );
        Ok(wgpu::Instance::from_hal::<Vulkan>(wrapped.map_err(no_driver)?))
    }
}

fn choose_adapter(instance: &wgpu::Instance, settings: &WgpuSettings) -> Result<wgpu::Adapter, DeviceError> {
    let Some(wanted) = std::env::var("WGPU_ADAPTER_NAME").ok().or_else(|| settings.adapter_name.clone()) else {
        let options = wgpu::RequestAdapterOptions {
            power_preference: settings.power_preference,
            force_fallback_adapter: settings.force_fallback_adapter,
            ..Default::default()
        };
        return block_on(instance.request_adapter(&options)).map_err(no_driver);
    };
    let mut available = Vec::new();
    for adapter in block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN)) {
        let name = adapter.get_info().name;
        if name.to_lowercase().contains(&wanted.to_lowercase()) {
            return Ok(adapter);
        }
        available.push(name);
    }
    Err(DeviceError::NoSuchDevice { wanted: format!("`{wanted}`"), available })
}

/// The features and limits that `settings` ask for. It fails if the adapter lacks one.
fn describe_device<'a>(
    adapter: &wgpu::Adapter,
    settings: &'a WgpuSettings,
) -> Result<wgpu::DeviceDescriptor<'a>, DeviceError> {
    let info = adapter.get_info();
    // wgpu's experimental features are unsafe, and one enables a memory model that forbids GLSL's atomics.
    let offered = adapter.features() - wgpu::Features::all_experimental_mask();
    let (mut optional, mut limits) = match settings.priority {
        WgpuSettingsPriority::Functionality => (offered, adapter.limits()),
        _ => (wgpu::Features::empty(), settings.limits.clone()),
    };
    optional.remove(settings.disabled_features.unwrap_or_default());
    if info.device_type == wgpu::DeviceType::DiscreteGpu {
        // With it, Bevy would keep buffers where the GPU reads them slowly.
        optional.remove(wgpu::Features::MAPPABLE_PRIMARY_BUFFERS);
    }
    if let Some(constraints) = &settings.constrained_limits {
        limits = limits.or_worse_values_from(constraints);
    }

    let mut missing: Vec<_> = (settings.features - offered).iter_names().map(|(name, _)| name.to_owned()).collect();
    limits.check_limits_with_fail_fn(&adapter.limits(), false, |name, wanted, limit| {
        missing.push(format!("a {name} of {wanted} (it has {limit})"));
    });
    if !missing.is_empty() {
        return Err(DeviceError::Unsupported { feature: missing.join(", "), device: info.name });
    }
    Ok(wgpu::DeviceDescriptor {
        label: settings.device_label.as_deref(),
        required_features: settings.features | optional,
        required_limits: limits,
        memory_hints: settings.memory_hints.clone(),
        ..Default::default()
    })
}

/// Also gives the names of what is enabled, for tickgraph.
fn create_device(
    adapter: &wgpu::Adapter,
    descriptor: &wgpu::DeviceDescriptor<'_>,
) -> Result<(wgpu::Device, wgpu::Queue, Vec<&'static str>), DeviceError> {
    let lacks = |feature: &str| DeviceError::Unsupported { feature: feature.into(), device: adapter.get_info().name };
    let failed = |reason: String| DeviceError::Call { call: "vkCreateDevice", reason };
    // SAFETY: the adapter is not destroyed through this.
    let raw = unsafe { adapter.as_hal::<Vulkan>() }.ok_or_else(|| lacks("Vulkan"))?;
    let capabilities = raw.physical_device_capabilities();
    let version = capabilities.properties().api_version;
    if version < vk::API_VERSION_1_2 {
        return Err(lacks("Vulkan 1.2"));
    }

    let wanted = descriptor.required_features;
    let mut extensions = raw.required_device_extensions(wanted);
    for extra in EXTRA_EXTENSIONS {
        if capabilities.supports_extension(extra) && !extensions.contains(&extra) {
            extensions.push(extra);
        }
    }
    let mut enabled = features::names(raw.physical_device_features(&extensions, wanted));
    if !enabled.contains(&"timelineSemaphore") {
        return Err(lacks("timelineSemaphore"));
    }
    if extensions.contains(&khr::push_descriptor::NAME) {
        enabled.push("VK_KHR_push_descriptor");
    }
    if version.min(raw.shared_instance().instance_api_version()) >= vk::API_VERSION_1_3 {
        enabled.extend(["spirv1.6", "VK_KHR_shader_non_semantic_info"]);
    }

    let add_extensions = Box::new(|arguments: hal::vulkan::CreateDeviceCallbackArgs<'_, '_, '_>| {
        *arguments.device_features = raw.physical_device_features(&extensions, wanted);
        arguments.extensions.clone_from(&extensions);
    });
    // SAFETY: `describe_device` has checked the features and limits, and the callback only adds what the adapter
    // supports. The device is wrapped with the adapter and the descriptor that it was opened with.
    let (device, queue) = unsafe {
        let opened = raw
            .open_with_callback(wanted, &descriptor.required_limits, &descriptor.memory_hints, Some(add_extensions))
            .map_err(|error| failed(error.to_string()))?;
        adapter.create_device_from_hal(opened, descriptor).map_err(|error| failed(error.to_string()))?
    };
    Ok((device, queue, enabled))
}
