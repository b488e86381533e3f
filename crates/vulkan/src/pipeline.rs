//! Compute pipelines and their layouts.
//!
//! The code comes from a [`Module`], which only the validator makes. All that Vulkan needs to know of it is read from
//! that module here, or checked against it.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk;
use tickgraph_shader::{Binding, Count, DiskCache, Interface, Key, Module, Value};

use crate::error::require;
use crate::{DescriptorKind, Device, DeviceError, Limits};

/// Every device with push descriptors takes at least this many.
const MOST_PUSH_DESCRIPTORS: u32 = 32;

/// In the order of their discriminants.
pub(crate) const DESCRIPTOR_KINDS: [DescriptorKind; 8] = {
    use DescriptorKind::*;
    [Storage, Uniform, Image, Sampled, Combined, Sampler, UniformTexels, StorageTexels]
};

pub(crate) fn raw_kind(kind: DescriptorKind) -> vk::DescriptorType {
    match kind {
        DescriptorKind::Storage => vk::DescriptorType::STORAGE_BUFFER,
        DescriptorKind::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
        DescriptorKind::Image => vk::DescriptorType::STORAGE_IMAGE,
        DescriptorKind::Sampled => vk::DescriptorType::SAMPLED_IMAGE,
        DescriptorKind::Combined => vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
        DescriptorKind::Sampler => vk::DescriptorType::SAMPLER,
        DescriptorKind::UniformTexels => vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
        DescriptorKind::StorageTexels => vk::DescriptorType::STORAGE_TEXEL_BUFFER,
    }
}

/// A binding that a shader uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// Its descriptor set.
    pub set: u32,
    /// Its number in the set.
    pub binding: u32,
    /// What goes there.
    pub kind: DescriptorKind,
    /// How many go there.
    pub count: u32,
}

impl Slot {
    fn suits(&self, binding: &Binding) -> bool {
        let Some(kind) = binding.kind.descriptor() else { return false };
        let fewest = if let Count::Array(len) = binding.count { len } else { 1 };
        (self.set, self.binding, self.kind) == (binding.set, binding.binding, kind) && self.count >= fewest
    }
}

/// A [`Slot`], with what the shader does to it.
pub(crate) struct UsedSlot {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    pub count: u32,
    pub reads: bool,
    pub writes: bool,
    /// As [`Binding::samplers`].
    pub samplers: Vec<(u32, u32)>,
}

/// All that a pipeline is made from.
pub struct PipelineSource<'a> {
    /// The code.
    pub module: &'a Module,
    /// Its specialization constants.
    pub constants: &'a [(Key, Value)],
    /// The bindings that the shader uses, in order of set and number. They give open arrays their lengths.
    pub slots: &'a [Slot],
    /// The invocations that each subgroup must have, if that matters.
    pub subgroup_size: Option<u32>,
    /// Its name in debuggers.
    pub name: &'a str,
}

/// A shader, ready to dispatch.
pub struct Pipeline {
    pub(crate) device: Arc<Device>,
    pub(crate) raw: vk::Pipeline,
    pub(crate) layout: vk::PipelineLayout,
    pub(crate) set_layouts: Vec<vk::DescriptorSetLayout>,
    pub(crate) slots: Vec<UsedSlot>,
    /// The descriptors of all slots together.
    pub(crate) descriptors: u32,
    pub(crate) push_bytes: u32,
    /// Whether its descriptors go in the command buffer, with no pool.
    pub(crate) pushes_descriptors: bool,
}

impl Device {
    /// Creates a pipeline, and says whether `cache` had the driver's data for it. If not, that is put there.
    pub fn create_pipeline(
        self: &Arc<Self>,
        source: &PipelineSource<'_>,
        cache: Option<&DiskCache>,
    ) -> Result<(Pipeline, bool), DeviceError> {
        let PipelineSource { module, constants, slots, subgroup_size, .. } = source;
        let interface =
            module.specialize(constants).map_err(|_| DeviceError::Misuse { rule: "constants suit the shader" })?;
        if let Some(name) = module.features().iter().find(|it| !self.info().supports(it) || self.lacks_features_of(it))
        {
            return Err(self.info().lacks(*name));
        }
        require(keeps_to(&self.hardware_limits, &interface, slots), "a pipeline keeps to the limits")?;
        if let Some(size) = *subgroup_size {
            let invocations: u64 = interface.local_size.map(u64::from).iter().product();
            require(invocations <= self.check_subgroup_size(size)?, "a workgroup keeps to the most subgroups")?;
        }
        let mut pipeline = Pipeline::with_layout(self, &interface, slots)?;

        // The key names the driver, so that none is given another's data.
        let driver = (self.pipeline_cache_id, &self.info().name, &self.info().driver);
        let key = format!("{driver:?} {:x} {:?} {slots:?} {subgroup_size:?}", module.id(), interface.constants);
        let cached = cache.and_then(|cache| cache.get(key.as_bytes()));
        // SAFETY: the interface is the module's own, and suits the device. The data is what this driver gave.
        let data = unsafe { pipeline.compile(source, &interface, cached.as_deref().unwrap_or_default()) }?;
        if let Some(cache) = cache.filter(|_| cached.as_ref() != Some(&data)) {
            cache.put(key.as_bytes(), &data);
        }
        Ok((pipeline, cached.is_some()))
    }

    /// Whether a shader must be told that each of its subgroups is full. From SPIR-V 1.6 on, that is implied.
    fn needs_full_subgroups(&self, interface: &Interface, size: Option<u32>) -> Result<bool, DeviceError> {
        let is_implied = interface.features.contains(&"spirv1.6");
        let are_full = interface.local_size[0].is_multiple_of(size.unwrap_or(self.info().subgroup_size))
            && (is_implied || self.info().supports("computeFullSubgroups"));
        require(are_full || !interface.features.contains(&"cooperativeMatrix"), "matrices have full subgroups")?;
        Ok(are_full && !is_implied && interface.uses_subgroups())
    }
}

/// For each limit on descriptors: what it counts, how many of those `slots` have, and the limit.
pub fn descriptor_counts(slots: &[Slot], limits: &Limits) -> [(&'static str, u64, u64); 6] {
    let mut counts = [0; DESCRIPTOR_KINDS.len()];
    for slot in slots {
        counts[slot.kind as usize] += u64::from(slot.count);
    }
    let [storage, uniform, images, sampled, combined, samplers, uniform_texels, storage_texels] = counts;
    [
        ("the number of storage buffers", storage, limits.storage_buffers),
        ("the number of uniform blocks", uniform, limits.uniform_buffers),
        ("the number of images", images + storage_texels, limits.storage_images),
        ("the number of sampled images", sampled + combined + uniform_texels, limits.sampled_images),
        ("the number of samplers", samplers + combined, limits.samplers),
        ("the number of buffers and images", counts.iter().sum(), limits.resources),
    ]
}

fn keeps_to(limits: &Limits, interface: &Interface, slots: &[Slot]) -> bool {
    interface.local_size.iter().zip(limits.local_size).all(|(&size, most)| size <= most)
        && interface.local_size.map(u128::from).iter().product::<u128>() <= limits.invocations.into()
        && interface.shared_bytes <= limits.shared_bytes
        && push_bytes(interface) <= limits.push_bytes
        && slots.iter().all(|slot| u64::from(slot.set) < limits.sets)
        && descriptor_counts(slots, limits).iter().all(|(_, count, most)| count <= most)
}

fn push_bytes(interface: &Interface) -> u64 {
    interface.push.as_ref().filter(|_| interface.push_used).map_or(0, |push| push.size().next_multiple_of(4))
}

impl Pipeline {
    /// Compiles the shader for this layout, and returns the driver's cache data for it.
    ///
    /// # Safety
    /// `interface` is that of `source` and suits the device. `cached` is empty, or came from the same driver.
    unsafe fn compile(
        &mut self,
        source: &PipelineSource<'_>,
        interface: &Interface,
        cached: &[u8],
    ) -> Result<Vec<u8>, DeviceError> {
        let device = &*self.device;
        let full_subgroups = device.needs_full_subgroups(interface, source.subgroup_size)?;
        let entry_point = CString::new(source.module.entry_point()).unwrap_or_default();
        let (mut entries, mut data) = (Vec::new(), Vec::new());
        for (id, bytes) in &interface.constants {
            entries.push(vk::SpecializationMapEntry { constant_id: *id, offset: data.len() as u32, size: bytes.len() });
            data.extend_from_slice(bytes);
            data.resize(data.len().next_multiple_of(8), 0);
        }
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);

        // SAFETY: the SPIR-V is valid, the layout was made from its interface, and the caller vouches
        // for the rest. The module and the cache are destroyed after their only use.
        unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(source.module.words());
            let module = device.create("vkCreateShaderModule", || device.raw.create_shader_module(&info, None))?;
            // The pipeline does not depend on a cache, so a null one will do.
            let cache = device
                .raw
                .create_pipeline_cache(&vk::PipelineCacheCreateInfo::default().initial_data(cached), None)
                .ok();
            let mut stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(&entry_point)
                .specialization_info(&constants);
            if full_subgroups {
                stage.flags |= vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
            }
            let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
            if let Some(size) = source.subgroup_size.filter(|_| device.sets_subgroup_size()) {
                required.required_subgroup_size = size;
                stage = stage.push_next(&mut required);
            }
            let mut infos = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout)];
            let mut unchecked = vk::PipelineRobustnessCreateInfoEXT::default()
                .storage_buffers(vk::PipelineRobustnessBufferBehaviorEXT::DISABLED);
            if source.module.is_unchecked() && device.info().supports("pipelineRobustness") {
                infos[0] = infos[0].push_next(&mut unchecked);
            }
            let created = device.create("vkCreateComputePipelines", || {
                device
                    .raw
                    .create_compute_pipelines(cache.unwrap_or_default(), &infos, None)
                    .map_err(|(_, result)| result)
            });
            let data = cache.and_then(|cache| device.raw.get_pipeline_cache_data(cache).ok());
            device.raw.destroy_pipeline_cache(cache.unwrap_or_default(), None);
            device.raw.destroy_shader_module(module, None);
            self.raw = created?[0];
            device.name(self.raw, source.name);
            Ok(data.unwrap_or_default())
        }
    }

    /// A pipeline with its layout and no code yet. `slots` keep to the limits.
    fn with_layout(device: &Arc<Device>, interface: &Interface, slots: &[Slot]) -> Result<Self, DeviceError> {
        let used = || interface.bindings.iter().filter(|binding| binding.used);
        let is_sorted = slots.is_sorted_by(|a, b| (a.set, a.binding) < (b.set, b.binding));
        let are_complete = used().all(|binding| slots.iter().any(|slot| slot.suits(binding)));
        require(is_sorted && are_complete && slots.iter().all(|slot| slot.count > 0), "slots suit the shader")?;
        let with_use = |slot: &Slot| {
            let Slot { set, binding, kind, count } = *slot;
            let (reads, writes) = used().find(|it| slot.suits(it)).map_or((false, false), |it| (it.reads, it.writes));
            let samplers = used().find(|it| slot.suits(it)).map_or_else(Vec::new, |it| it.samplers.clone());
            UsedSlot { set, binding, kind, count, reads, writes, samplers }
        };
        let sets = slots.last().map_or(0, |slot| slot.set + 1);
        let descriptors: u32 = slots.iter().map(|slot| slot.count).sum();
        // From here on, `Drop` destroys whatever has been made.
        let mut pipeline = Self {
            device: device.clone(),
            raw: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layouts: Vec::new(),
            slots: slots.iter().map(with_use).collect(),
            descriptors,
            push_bytes: push_bytes(interface) as u32,
            pushes_descriptors: device.push_descriptors.is_some() && sets == 1 && descriptors <= MOST_PUSH_DESCRIPTORS,
        };
        for set in 0..sets {
            let bindings: Vec<_> = (slots.iter().filter(|slot| slot.set == set))
                .map(|slot| {
                    vk::DescriptorSetLayoutBinding::default()
                        .binding(slot.binding)
                        .descriptor_type(raw_kind(slot.kind))
                        .descriptor_count(slot.count)
                        .stage_flags(vk::ShaderStageFlags::COMPUTE)
                })
                .collect();
            let mut info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            if pipeline.pushes_descriptors {
                info = info.flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
            }
            // SAFETY: binding numbers are distinct, and the flag is set only with its extension.
            let create = || unsafe { device.raw.create_descriptor_set_layout(&info, None) };
            pipeline.set_layouts.push(device.create("vkCreateDescriptorSetLayout", create)?);
        }
        let push = [vk::PushConstantRange {
            stage_flags: vk::ShaderStageFlags::COMPUTE,
            offset: 0,
            size: pipeline.push_bytes,
        }];
        let push = if pipeline.push_bytes > 0 { &push[..] } else { &[] };
        let info =
            vk::PipelineLayoutCreateInfo::default().set_layouts(&pipeline.set_layouts).push_constant_ranges(push);
        // SAFETY: the set layouts are alive, and they and the push constants keep to the limits.
        pipeline.layout =
            device.create("vkCreatePipelineLayout", || unsafe { device.raw.create_pipeline_layout(&info, None) })?;
        Ok(pipeline)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let device = &self.device.raw;
        // SAFETY: recordings hold their pipelines until they have finished. Null handles are ignored.
        unsafe {
            device.destroy_pipeline(self.raw, None);
            device.destroy_pipeline_layout(self.layout, None);
            self.set_layouts.iter().for_each(|&layout| device.destroy_descriptor_set_layout(layout, None));
        }
    }
}
