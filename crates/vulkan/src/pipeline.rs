//! Compute pipelines and their layouts.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk;

use crate::{Device, DeviceError};

/// Every device with push descriptors takes at least this many.
const MOST_PUSH_DESCRIPTORS: u32 = 32;

/// What a shader expects at a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DescriptorKind {
    /// A storage buffer.
    Storage,
    /// A uniform buffer.
    Uniform,
    /// A storage image.
    Image,
}

impl DescriptorKind {
    pub(crate) const ALL: [Self; 3] = [Self::Storage, Self::Uniform, Self::Image];

    pub(crate) fn raw(self) -> vk::DescriptorType {
        match self {
            Self::Storage => vk::DescriptorType::STORAGE_BUFFER,
            Self::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
            Self::Image => vk::DescriptorType::STORAGE_IMAGE,
        }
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

/// All that a pipeline is made from.
pub struct PipelineSource<'a> {
    /// Validated SPIR-V, whose features the device has.
    pub words: &'a [u32],
    /// The entry point's name.
    pub entry_point: &'a str,
    /// The id and bytes of each specialization constant that is set.
    pub constants: &'a [(u32, Vec<u8>)],
    /// The bindings that the shader uses, in order of set and number.
    pub slots: &'a [Slot],
    /// The size of its push constants, a multiple of 4.
    pub push_bytes: u32,
    /// Whether the shader keeps within its buffers by itself, so that the device need not check.
    pub unchecked: bool,
    /// Whether every subgroup must be full. The device can promise that, and the local size allows it.
    pub full_subgroups: bool,
    /// Its name in debuggers.
    pub name: &'a str,
}

/// A shader, ready to dispatch.
pub struct Pipeline {
    device: Arc<Device>,
    pub(crate) raw: vk::Pipeline,
    pub(crate) layout: vk::PipelineLayout,
    pub(crate) set_layouts: Vec<vk::DescriptorSetLayout>,
    pub(crate) slots: Vec<Slot>,
    pub(crate) push_bytes: u32,
    /// Whether its descriptors go in the command buffer, with no pool.
    pub(crate) pushes_descriptors: bool,
}

impl Device {
    /// Creates a pipeline, and returns it with the driver's cache for it.
    ///
    /// `cache` is empty, or what an earlier call returned under the same [`Self::pipeline_cache_id`].
    pub fn create_pipeline(
        self: &Arc<Self>,
        source: &PipelineSource<'_>,
        cache: &[u8],
    ) -> Result<(Pipeline, Vec<u8>), DeviceError> {
        let mut pipeline = Pipeline::with_layout(self, source)?;
        let entry_point = CString::new(source.entry_point).unwrap_or_default();
        let (mut entries, mut data) = (Vec::new(), Vec::new());
        for (id, bytes) in source.constants {
            entries.push(vk::SpecializationMapEntry { constant_id: *id, offset: data.len() as u32, size: bytes.len() });
            data.extend_from_slice(bytes);
            data.resize(data.len().next_multiple_of(8), 0);
        }
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);

        // SAFETY: the caller vouches for the SPIR-V and the cache, and the layout was made from the
        // same source. The module and the cache are destroyed after their only use.
        unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(source.words);
            let module = self.create("vkCreateShaderModule", || self.raw.create_shader_module(&info, None))?;
            // The pipeline does not depend on a cache, so a null one will do.
            let cache =
                self.raw.create_pipeline_cache(&vk::PipelineCacheCreateInfo::default().initial_data(cache), None).ok();
            let mut stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(&entry_point)
                .specialization_info(&constants);
            if source.full_subgroups {
                stage.flags |= vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
            }
            let mut infos = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(pipeline.layout)];
            let mut unchecked = vk::PipelineRobustnessCreateInfoEXT::default()
                .storage_buffers(vk::PipelineRobustnessBufferBehaviorEXT::DISABLED);
            if source.unchecked && self.info().supports("pipelineRobustness") {
                infos[0] = infos[0].push_next(&mut unchecked);
            }
            let created = self.create("vkCreateComputePipelines", || {
                self.raw.create_compute_pipelines(cache.unwrap_or_default(), &infos, None).map_err(|(_, result)| result)
            });
            let cached = cache.and_then(|cache| self.raw.get_pipeline_cache_data(cache).ok());
            self.raw.destroy_pipeline_cache(cache.unwrap_or_default(), None);
            self.raw.destroy_shader_module(module, None);
            pipeline.raw = created?[0];
            self.name(pipeline.raw, source.name);
            Ok((pipeline, cached.unwrap_or_default()))
        }
    }
}

impl Pipeline {
    fn with_layout(device: &Arc<Device>, source: &PipelineSource<'_>) -> Result<Self, DeviceError> {
        let slots = source.slots;
        let sets = slots.last().map_or(0, |slot| slot.set + 1);
        let descriptors: u32 = slots.iter().map(|slot| slot.count).sum();
        // From here on, `Drop` destroys whatever has been made.
        let mut pipeline = Self {
            device: device.clone(),
            raw: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layouts: Vec::new(),
            slots: slots.to_vec(),
            push_bytes: source.push_bytes,
            pushes_descriptors: device.push_descriptors.is_some() && sets == 1 && descriptors <= MOST_PUSH_DESCRIPTORS,
        };
        for set in 0..sets {
            let bindings: Vec<_> = (slots.iter().filter(|slot| slot.set == set))
                .map(|slot| {
                    vk::DescriptorSetLayoutBinding::default()
                        .binding(slot.binding)
                        .descriptor_type(slot.kind.raw())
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
        let push =
            [vk::PushConstantRange { stage_flags: vk::ShaderStageFlags::COMPUTE, offset: 0, size: source.push_bytes }];
        let push = if source.push_bytes > 0 { &push[..] } else { &[] };
        let info =
            vk::PipelineLayoutCreateInfo::default().set_layouts(&pipeline.set_layouts).push_constant_ranges(push);
        // SAFETY: the set layouts are alive, and the caller has kept to the limits.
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
