//! The physical devices: what each offers, and which one to open.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use ash::vk;

use crate::features::{Features, IMPLIED_BY_1_3};
use crate::instance::{Instance, LayerUse};
use crate::limits::SubgroupSizes;
use crate::limits::UNIT;
use crate::{DeviceError, Limits, ValidationLog};

/// Which device to open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// A discrete GPU before an integrated one before the CPU; among equals, the most memory,
    /// and then the newest Vulkan.
    #[default]
    Best,
    /// The device with this [`DeviceInfo::index`].
    Index(usize),
    /// The best device whose name contains this text, in any letter case.
    Name(String),
}

impl From<usize> for DeviceChoice {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl From<&str> for DeviceChoice {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl FromStr for DeviceChoice {
    type Err = Infallible;

    /// One or two digits are an index. Anything else, such as `4090`, is part of a name.
    fn from_str(text: &str) -> Result<Self, Infallible> {
        let text = text.trim();
        Ok(text.parse().ok().filter(|&index| index < 100).map_or_else(|| text.into(), Self::Index))
    }
}

/// What sort of hardware a device is, from the least to the most preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// None of the others.
    Other,
    /// A software driver, such as lavapipe.
    Cpu,
    /// A share of a GPU in a virtual machine.
    Virtual,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A GPU with its own memory.
    Discrete,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Other => "other",
            Self::Cpu => "CPU",
            Self::Virtual => "virtual GPU",
            Self::Integrated => "integrated GPU",
            Self::Discrete => "discrete GPU",
        })
    }
}

/// A device and what it offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in the list of usable devices.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// What sort of hardware it is.
    pub kind: DeviceKind,
    /// The driver's name and version.
    pub driver: String,
    /// The Vulkan version: major, minor and patch.
    pub vulkan_version: [u32; 3],
    /// The size of its largest heap of device memory.
    pub memory_bytes: u64,
    /// Invocations in a subgroup.
    pub subgroup_size: u32,
    pub(crate) subgroup_sizes: SubgroupSizes,
    matrix_shapes: Vec<[u32; 3]>,
    has_ptx_matrix_layout: bool,
    processors: Option<u32>,
    /// The hardware queues that sequences can be spread over, the main one included.
    pub compute_queues: usize,
    /// Whether it has a queue for copies alone.
    pub has_transfer_queue: bool,
    /// Its limits.
    pub limits: Limits,
    /// The features and extensions that are on, by their names in the Vulkan specification.
    pub features: BTreeSet<String>,
}

impl DeviceInfo {
    /// Whether a feature or extension is on, such as `"shaderFloat64"`.
    pub fn supports(&self, feature: &str) -> bool {
        self.features.contains(feature)
    }

    pub(crate) fn lacks(&self, feature: impl Into<String>) -> DeviceError {
        DeviceError::Unsupported { feature: feature.into(), device: self.name.clone() }
    }
}

/// M, N and K of each cooperative-matrix product of f16 into f32 that a subgroup of `device` can do.
pub fn matrix_shapes(device: &DeviceInfo) -> &[[u32; 3]] {
    &device.matrix_shapes
}

/// Whether `device` should spread a matrix over a subgroup as NVIDIA's PTX manual says of the instruction `mma`.
pub fn has_ptx_matrix_layout(device: &DeviceInfo) -> bool {
    device.has_ptx_matrix_layout
}

/// The multiprocessors or compute units of `device`, where the driver tells.
pub fn processors(device: &DeviceInfo) -> Option<u32> {
    device.processors
}

/// Whether `device` is a lavapipe so old that it silently ends an invocation's loops after 65,535 rounds.
pub fn cuts_loops_short(device: &DeviceInfo) -> bool {
    let version = device.driver.strip_prefix("llvmpipe Mesa ");
    version.is_some_and(|version| version.split('.').next().and_then(|major| major.parse::<u32>().ok()) < Some(26))
}

/// Lists the devices that can run tickgraph: those with Vulkan 1.2 and a compute queue.
pub fn list_devices() -> Result<Vec<DeviceInfo>, DeviceError> {
    let instance = Instance::new(LayerUse::default(), &ValidationLog::default())?;
    Ok(Adapter::all(&instance, &|_| true)?.into_iter().map(|adapter| adapter.info).collect())
}

pub(crate) struct Adapter {
    pub physical: vk::PhysicalDevice,
    pub info: DeviceInfo,
    pub features: Features,
    pub listed_extensions: BTreeSet<String>,
    pub families: Vec<vk::QueueFamilyProperties>,
    pub compute_family: u32,
    pub transfer_family: Option<u32>,
    pub properties: vk::PhysicalDeviceProperties,
}

impl Adapter {
    pub fn choose(
        instance: &Instance,
        choice: &DeviceChoice,
        allowed: &dyn Fn(&str) -> bool,
    ) -> Result<Self, DeviceError> {
        let adapters = Self::all(instance, allowed)?;
        let available = adapters.iter().map(|a| format!("{}: {}", a.info.index, a.info.name)).collect();
        let matching = adapters.into_iter().filter(|adapter| match choice {
            DeviceChoice::Best => true,
            DeviceChoice::Index(index) => adapter.info.index == *index,
            DeviceChoice::Name(name) => {
                // lavapipe calls its device llvmpipe.
                adapter.info.name.to_lowercase().contains(&name.to_lowercase().replace("lavapipe", "llvmpipe"))
            }
        });
        // Software drivers all have the host's memory, whatever they report.
        let best = matching.rev().max_by_key(|a| {
            (a.info.kind, a.info.memory_bytes * u64::from(a.info.kind != DeviceKind::Cpu), a.info.vulkan_version)
        });
        best.ok_or_else(|| {
            let wanted = match choice {
                DeviceChoice::Index(index) => format!("index {index}"),
                DeviceChoice::Name(name) => format!("the name `{name}`"),
                DeviceChoice::Best => "any".to_owned(),
            };
            DeviceError::NoSuchDevice { wanted, available }
        })
    }

    fn all(instance: &Instance, allowed: &dyn Fn(&str) -> bool) -> Result<Vec<Self>, DeviceError> {
        // SAFETY: the instance is alive.
        let physicals = unsafe { instance.raw.enumerate_physical_devices() }.map_err(|result| {
            DeviceError::NoDriver { reason: format!("vkEnumeratePhysicalDevices failed with {result:?}") }
        })?;
        let (mut usable, mut refusals) = (Vec::new(), Vec::new());
        for physical in physicals {
            // SAFETY: the instance has just listed this device.
            match unsafe { Self::query(&instance.entry, &instance.raw, physical, usable.len(), allowed) } {
                Ok(adapter) => usable.push(adapter),
                Err(reason) => refusals.push(reason),
            }
        }
        if usable.is_empty() {
            let reason = if refusals.is_empty() { "no driver lists a device".to_owned() } else { refusals.join("; ") };
            return Err(DeviceError::NoDriver { reason });
        }
        Ok(usable)
    }

    /// Describes a device, or says why it cannot be used.
    ///
    /// # Safety
    /// `physical` belongs to `instance`, which `entry` created for Vulkan 1.2 or later.
    pub unsafe fn query(
        entry: &ash::Entry,
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        index: usize,
        allowed: &dyn Fn(&str) -> bool,
    ) -> Result<Self, String> {
        // SAFETY: Vulkan 1.0 queries on handles that the caller vouches for.
        let (properties, families, memory, extensions) = unsafe {
            (
                instance.get_physical_device_properties(physical),
                instance.get_physical_device_queue_family_properties(physical),
                instance.get_physical_device_memory_properties(physical),
                instance.enumerate_device_extension_properties(physical).unwrap_or_default(),
            )
        };
        let name = text(properties.device_name_as_c_str());
        let version = properties.api_version;
        let vulkan_version =
            [vk::api_version_major(version), vk::api_version_minor(version), vk::api_version_patch(version)];
        if version < vk::API_VERSION_1_2 {
            return Err(format!("`{name}` has Vulkan {}.{}", vulkan_version[0], vulkan_version[1]));
        }
        let family = |with: vk::QueueFlags, without: vk::QueueFlags| {
            (0..).zip(&families).find(|(_, f)| f.queue_flags.contains(with) && !f.queue_flags.intersects(without))
        };
        let (compute_family, compute) =
            compute_family(&families).ok_or_else(|| format!("`{name}` has no compute queue"))?;
        let transfer_family = family(vk::QueueFlags::TRANSFER, vk::QueueFlags::COMPUTE | vk::QueueFlags::GRAPHICS)
            .map(|(index, _)| index);

        let listed_extensions: BTreeSet<_> = extensions.iter().map(|e| text(e.extension_name_as_c_str())).collect();
        let mut v1_1 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut v1_2 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut maintenance = vk::PhysicalDeviceMaintenance4Properties::default();
        let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        let mut amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
        let mut subgroups = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut v1_1).push_next(&mut v1_2);
        if listed_extensions.contains("VK_KHR_maintenance4") {
            chain = chain.push_next(&mut maintenance);
        }
        if listed_extensions.contains("VK_EXT_subgroup_size_control") {
            chain = chain.push_next(&mut subgroups);
        }
        if listed_extensions.contains("VK_NV_shader_sm_builtins") {
            chain = chain.push_next(&mut nvidia);
        }
        if listed_extensions.contains("VK_AMD_shader_core_properties2") {
            chain = chain.push_next(&mut amd);
        }
        // SAFETY: the device has Vulkan 1.2, and the extension of each structure in the chain.
        let mut features = unsafe {
            instance.get_physical_device_properties2(physical, &mut chain);
            Features::query(instance, physical, &listed_extensions, allowed)
        };
        features.add_subgroups(&v1_1, allowed);
        features.add_float_controls(&v1_2, allowed);
        if version >= vk::API_VERSION_1_3 {
            features.names.extend(IMPLIED_BY_1_3.into_iter().filter(|name| allowed(name)).map(str::to_owned));
        }

        let mut matrix_shapes = Vec::new();
        if features.names.contains("cooperativeMatrix") {
            let functions = ash::khr::cooperative_matrix::Instance::new(entry, instance);
            // SAFETY: the device has the extension.
            let products = unsafe { functions.get_physical_device_cooperative_matrix_properties(physical) };
            matrix_shapes.extend(products.unwrap_or_default().iter().filter_map(f16_into_f32));
        }

        let heaps = memory.memory_heaps_as_slice().iter();
        let local_heaps = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let memory_bytes = local_heaps.map(|heap| heap.size).max().unwrap_or(0);
        let tensor_bytes = largest_tensor(memory_bytes, v1_1.max_memory_allocation_size, maintenance.max_buffer_size);
        let info = DeviceInfo {
            index,
            name,
            kind: kind(properties.device_type),
            driver: format!("{} {}", text(v1_2.driver_name_as_c_str()), text(v1_2.driver_info_as_c_str())),
            vulkan_version,
            memory_bytes,
            subgroup_size: v1_1.subgroup_size,
            subgroup_sizes: SubgroupSizes::new(&subgroups),
            matrix_shapes,
            // NVIDIA's driver lists this from Turing on. Volta's matrices have another layout.
            has_ptx_matrix_layout: v1_2.driver_id == vk::DriverId::NVIDIA_PROPRIETARY
                && listed_extensions.contains("VK_NV_cooperative_matrix2"),
            processors: [nvidia.shader_sm_count, amd.active_compute_unit_count].into_iter().find(|&count| count > 0),
            compute_queues: crate::COMPUTE_LANES.min(compute.queue_count as usize),
            has_transfer_queue: transfer_family.is_some(),
            limits: Limits::new(&properties.limits, tensor_bytes, v1_1.max_per_set_descriptors),
            features: std::mem::take(&mut features.names),
        };
        Ok(Self { physical, info, features, listed_extensions, families, compute_family, transfer_family, properties })
    }
}

/// The first family with the most compute queues that can be used. AMD's graphics family has one, and its next has four.
fn compute_family(families: &[vk::QueueFamilyProperties]) -> Option<(u32, &vk::QueueFamilyProperties)> {
    let computing = (0..).zip(families).filter(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
    computing.min_by_key(|(_, family)| Reverse(crate::COMPUTE_LANES.min(family.queue_count as usize)))
}

/// `buffer` is 0 where the driver does not tell. It is the firm limit: NVIDIA's drivers give just under
/// 4 GiB for `allocation` and then allocate far more, and a driver that cannot must report a lack of memory.
fn largest_tensor(heap: u64, allocation: u64, buffer: u64) -> u64 {
    heap.min(if buffer > 0 { buffer } else { allocation }) / UNIT * UNIT
}

fn f16_into_f32(product: &vk::CooperativeMatrixPropertiesKHR<'_>) -> Option<[u32; 3]> {
    let fits = [product.a_type, product.b_type] == [vk::ComponentTypeKHR::FLOAT16; 2]
        && [product.c_type, product.result_type] == [vk::ComponentTypeKHR::FLOAT32; 2]
        && product.scope == vk::ScopeKHR::SUBGROUP;
    fits.then_some([product.m_size, product.n_size, product.k_size])
}

fn text<E>(name: Result<&std::ffi::CStr, E>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

fn kind(raw: vk::PhysicalDeviceType) -> DeviceKind {
    match raw {
        vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
        vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
        vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceKind::Virtual,
        vk::PhysicalDeviceType::CPU => DeviceKind::Cpu,
        _ => DeviceKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use ash::vk::{self, QueueFlags};

    use super::{compute_family, largest_tensor};

    #[test]
    fn work_goes_to_the_compute_family_where_the_graphics_family_has_too_few_queues() {
        let (all, compute) = (QueueFlags::GRAPHICS | QueueFlags::COMPUTE, QueueFlags::COMPUTE);
        let chosen = |families: &[(QueueFlags, u32)]| {
            let family = |&(flags, count)| vk::QueueFamilyProperties::default().queue_flags(flags).queue_count(count);
            compute_family(&families.iter().map(family).collect::<Vec<_>>()).map(|(index, _)| index)
        };
        assert_eq!(chosen(&[(all, 1), (compute, 4), (QueueFlags::TRANSFER, 2)]), Some(1), "AMD");
        assert_eq!(chosen(&[(all, 16), (QueueFlags::TRANSFER, 2), (compute, 8)]), Some(0), "NVIDIA");
        assert_eq!(chosen(&[(all, 1), (compute, 1)]), Some(0), "Intel");
        assert_eq!(chosen(&[(QueueFlags::TRANSFER, 2)]), None);
    }

    #[test]
    fn a_tensor_with_its_padding_may_be_as_large_as_a_buffer_and_the_heap() {
        assert_eq!(largest_tensor(80 << 30, 0xffe0_0000, 1 << 40), 80 << 30);
        assert_eq!(largest_tensor(80 << 30, 0xffe0_0000, 0), 0xffe0_0000);
        assert_eq!(largest_tensor(80 << 30, 1 << 31, 0xffff_ffff), 0xffff_ff00);
    }
}
