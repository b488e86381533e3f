//! The logical device, with the memory and the queues that it owns.
//!
//! Everything made from a device holds an `Arc` of it, so it is destroyed last.

pub(crate) mod allocator;
pub(crate) mod commands;
mod host;
mod lane_clock;
mod mapped;
mod queues;
pub(crate) mod sampler;
mod subgroups;
mod usage;

use std::any::Any;
use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ash::prelude::VkResult;
use ash::{ext, khr, vk};
use parking_lot::Mutex;

use self::allocator::Allocator;
pub use self::host::HostDevice;
use self::mapped::MappedUsers;
use self::queues::{Queue, Queues};
use crate::adapter::Adapter;
use crate::instance::{Instance, LIFECYCLE, LayerUse};
use crate::{DeviceChoice, DeviceError, DeviceInfo, DeviceKind, Faults, Limits, MemoryUsage, NO_LIMITS, ValidationLog};
use sampler::Samplers;

/// Vulkan forbids these unless a feature of version 1.1 or 1.2 is set otherwise than we set it.
const CLASHING_EXTENSIONS: [&str; 7] = [
    "VK_EXT_buffer_device_address",
    "VK_EXT_descriptor_indexing",
    "VK_EXT_sampler_filter_minmax",
    "VK_EXT_shader_viewport_index_layer",
    "VK_KHR_draw_indirect_count",
    "VK_KHR_sampler_mirror_clamp_to_edge",
    "VK_KHR_shader_draw_parameters",
];

/// The starts of the names of those extensions for shaders that have no feature to switch on.
const FEATURELESS_EXTENSIONS: [&str; 6] = [
    "VK_AMD_",
    "VK_GOOGLE_",
    "VK_EXT_shader_subgroup_ballot",
    "VK_EXT_shader_subgroup_vote",
    "VK_KHR_shader_non_semantic_info",
    "VK_NV_shader_subgroup_partitioned",
];

/// Windows and AMD's Linux driver reset a GPU after 2 s in one submit, and Intel's after 5 s. Estimates need the margin.
const LONGEST_SUBMIT: Duration = Duration::from_millis(250);
/// A device that is lost after this many times as long has probably been reset.
const WATCHDOG_FACTOR: u32 = 6;

/// How to open a device.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// Which one.
    pub choice: DeviceChoice,
    /// A host program's device to use instead.
    pub host: Option<HostDevice>,
    /// What keeps the host's device alive. It is dropped after all that was made on the device.
    pub host_owner: Option<Arc<dyn Any + Send + Sync>>,
    /// Device extensions to enable beyond the usual ones.
    pub extensions: Vec<String>,
    /// Features and extensions to treat as missing.
    pub disabled: Vec<String>,
    /// Limits to keep to where they are stricter than the device's.
    pub limits: Option<Limits>,
    /// The most bytes that buffers and images may take together.
    pub memory_budget: Option<u64>,
    /// Whether to run under the validation layer.
    pub validation: bool,
    /// Whether shader printf reaches the log, and commands carry labels.
    pub debug: bool,
    /// Whether each submission goes through the order checker.
    pub check_order: bool,
    /// Where validation messages and races go.
    pub log: ValidationLog,
    /// Failures to inject.
    pub faults: Faults,
    /// Stands in for the usual [`Device::longest_submit`].
    pub longest_submit: Option<Duration>,
}

/// An open device.
pub struct Device {
    pub(crate) raw: ash::Device,
    pub(crate) physical: vk::PhysicalDevice,
    pub(crate) options: DeviceOptions,
    pub(crate) queues: Queues,
    pub(crate) samplers: Samplers,
    pub(crate) push_descriptors: Option<khr::push_descriptor::Device>,
    pub(crate) debug_utils: Option<ext::debug_utils::Device>,
    pub(crate) nanoseconds_per_tick: f64,
    /// `None` before it is made and after it is destroyed, both of which need the device.
    pub(crate) allocator: Mutex<Option<Allocator>>,
    /// The limits before [`DeviceOptions::limits`] lowers them. Only passing these is undefined behaviour.
    pub(crate) hardware_limits: Limits,
    pub(crate) has_submitter: AtomicBool,
    mapped_users: Mutex<MappedUsers>,
    info: DeviceInfo,
    pub(crate) pipeline_cache_id: [u8; vk::UUID_SIZE],
    lost: AtomicBool,
    pub(crate) instance: Instance,
}

impl Device {
    /// Opens the chosen device, or adopts the host's.
    pub fn open(options: DeviceOptions) -> Result<Arc<Self>, DeviceError> {
        let (instance, adapter, raw, queues) = match &options.host {
            Some(host) => host.adopt(&options)?,
            None => create_device(&options)?,
        };
        let mut info = adapter.info;
        let hardware_limits = info.limits;
        info.limits = hardware_limits.lowered_to(&options.limits.unwrap_or(NO_LIMITS));
        tracing::info!(target: "tickgraph", device = info.name, driver = info.driver, "opened a device");

        // From here on, `Drop` destroys whatever has been made.
        let mut device = Self {
            push_descriptors: (info.supports("VK_KHR_push_descriptor"))
                .then(|| khr::push_descriptor::Device::new(&instance.raw, &raw)),
            debug_utils: instance.has_debug_utils.then(|| ext::debug_utils::Device::new(&instance.raw, &raw)),
            nanoseconds_per_tick: adapter.properties.limits.timestamp_period.into(),
            pipeline_cache_id: adapter.properties.pipeline_cache_uuid,
            physical: adapter.physical,
            queues: Queues::default(),
            samplers: Samplers::default(),
            allocator: Mutex::new(None),
            has_submitter: AtomicBool::new(false),
            mapped_users: Mutex::default(),
            lost: AtomicBool::new(false),
            hardware_limits,
            raw,
            options,
            info,
            instance,
        };
        *device.allocator.get_mut() = Some(Allocator::new(&device)?);
        Queues::set_up(&mut device, queues)?;
        Ok(Arc::new(device))
    }

    /// What the device offers.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Whether `name` is an extension that was asked for, and whose own features are therefore off.
    pub fn lacks_features_of(&self, name: &str) -> bool {
        self.options.host.is_none()
            && self.options.extensions.iter().any(|extension| extension == name)
            && !FEATURELESS_EXTENSIONS.iter().any(|start| name.starts_with(start))
    }

    /// The memory in use now, and its peak.
    pub fn memory_usage(&self) -> MemoryUsage {
        self.allocator.lock().as_ref().map(Allocator::usage).unwrap_or_default()
    }

    /// How many allocations the driver holds, of which some devices allow only 4,096.
    pub fn memory_blocks(&self) -> usize {
        self.allocator.lock().as_ref().map_or(0, Allocator::blocks)
    }

    /// Whether the device has been lost.
    pub fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// How long one submit should run at most; `None` for a software driver, which has no watchdog.
    pub fn longest_submit(&self) -> Option<Duration> {
        self.options.longest_submit.or((self.info.kind != DeviceKind::Cpu).then_some(LONGEST_SUBMIT))
    }

    /// How long the oldest unfinished work has been seen running, if a watchdog may have had enough of it.
    pub fn overdue(&self) -> Option<Duration> {
        let watchdog = self.longest_submit()? * WATCHDOG_FACTOR;
        self.queues.clocks.iter().map(|clock| clock.elapsed()).max().filter(|&time| time >= watchdog)
    }

    /// For when work is under way that can never finish.
    pub(crate) fn give_up(&self) -> DeviceError {
        self.lost.store(true, Relaxed);
        DeviceError::Lost
    }

    /// Makes a creation call, unless a fault is injected in its place.
    pub(crate) fn create<T>(&self, call: &'static str, create: impl FnOnce() -> VkResult<T>) -> Result<T, DeviceError> {
        self.options.faults.before_creation().and_then(|()| create()).map_err(DeviceError::of(call))
    }

    /// Makes a call that can report the loss of the device, and remembers if it does.
    pub(crate) fn watch<T>(&self, call: &'static str, run: impl FnOnce() -> VkResult<T>) -> Result<T, DeviceError> {
        if self.is_lost() {
            return Err(DeviceError::Lost);
        }
        run().map_err(DeviceError::of(call)).inspect_err(|error| {
            self.lost.fetch_or(*error == DeviceError::Lost, Relaxed);
        })
    }

    /// Gives an object that the caller has just created its name in debuggers and validation messages.
    pub(crate) fn name(&self, object: impl vk::Handle, name: &str) {
        let (Some(debug_utils), Ok(name)) = (&self.debug_utils, CString::new(name)) else { return };
        let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object).object_name(&name);
        // SAFETY: the object is alive and no other thread has it yet. A missing name harms nothing.
        let _ = unsafe { debug_utils.set_debug_utils_object_name(&info) };
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every object made from the device holds it, and unfinished submissions hold
        // those, so nothing else is left and no work of ours is running.
        unsafe {
            self.queues.destroy(&self.raw);
            self.samplers.destroy(&self.raw);
            if let Some(allocator) = self.allocator.get_mut().take() {
                allocator.destroy(&self.raw);
            }
            if self.options.host.is_none() {
                let _lifecycle = LIFECYCLE.lock();
                self.raw.destroy_device(None);
            }
        }
    }
}

/// A device with nothing made from it yet, and its queues: the main one first.
type Opened = (Instance, Adapter, ash::Device, Vec<Queue>);

fn create_device(options: &DeviceOptions) -> Result<Opened, DeviceError> {
    let instance = Instance::new(LayerUse { validation: options.validation, printf: options.debug }, &options.log)?;
    let allowed = |name: &str| !options.disabled.iter().any(|disabled| disabled == name);
    let mut adapter = Adapter::choose(&instance, &options.choice, &allowed)?;
    if !adapter.info.supports("timelineSemaphore") {
        return Err(adapter.info.lacks("timelineSemaphore"));
    }

    let mut extensions: Vec<CString> = adapter.features.extensions.iter().map(|&name| name.to_owned()).collect();
    for name in &options.extensions {
        let listed = CString::new(name.as_str()).ok().filter(|_| adapter.listed_extensions.contains(name));
        let listed = listed.ok_or_else(|| adapter.info.lacks(name))?;
        if CLASHING_EXTENSIONS.contains(&name.as_str()) {
            return Err(adapter.info.lacks(format!("{name} beside the features that tickgraph enables")));
        }
        if adapter.info.features.insert(name.clone()) {
            extensions.push(listed);
        }
    }
    let extensions: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();

    let priorities = [1.0; crate::COMPUTE_LANES];
    let mut families = vec![(adapter.compute_family, adapter.info.compute_queues)];
    families.extend(adapter.transfer_family.map(|family| (family, 1)));
    let queue_infos: Vec<_> = (families.iter())
        .map(|&(family, count)| {
            vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&priorities[..count])
        })
        .collect();
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queue_infos).enabled_extension_names(&extensions);
    let info = adapter.features.chain(info);
    let raw = {
        let _lifecycle = LIFECYCLE.lock();
        // SAFETY: the queues, extensions and features were all read from this physical device.
        let create = |()| unsafe { instance.raw.create_device(adapter.physical, &info, None) };
        options.faults.before_creation().and_then(create).map_err(DeviceError::of("vkCreateDevice"))?
    };

    let places = families.iter().flat_map(|&(family, count)| (0..count as u32).map(move |index| (family, index)));
    let queues = places
        // SAFETY: the device was created with this queue.
        .map(|(family, index)| (unsafe { raw.get_device_queue(family, index) }, family))
        .map(|(queue, family)| Queue::new(Arc::new(Mutex::new(queue)), family, &adapter))
        .collect();
    Ok((instance, adapter, raw, queues))
}
