//! The device limits that compute work meets.

use ash::vk;

/// No device needs a binding, or a robust range, aligned to more than this.
pub(crate) const UNIT: u64 = 256;

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a device allows. Work that passes a limit fails with an error that names both.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Limits {
            /// Workgroups in one dispatch, along x, y and z.
            pub workgroups: [u32; 3],
            /// A shader's local size, along x, y and z.
            pub local_size: [u32; 3],
            /// A storage binding starts at a multiple of this many bytes.
            pub storage_alignment: u64,
            /// A uniform binding starts at a multiple of this many bytes.
            pub uniform_alignment: u64,
            /// A texel buffer starts at a multiple of this many bytes.
            pub texel_buffer_alignment: u64,
            $($(#[$doc])* pub $name: u64,)*
        }

        /// No limit at all.
        pub const NO_LIMITS: Limits = Limits {
            workgroups: [u32::MAX; 3],
            local_size: [u32::MAX; 3],
            storage_alignment: 1,
            uniform_alignment: 1,
            texel_buffer_alignment: 1,
            $($name: u64::MAX,)*
        };

        impl Limits {
            /// The stricter of each pair of limits.
            pub(crate) fn lowered_to(&self, other: &Self) -> Self {
                Self {
                    workgroups: std::array::from_fn(|axis| self.workgroups[axis].min(other.workgroups[axis])),
                    local_size: std::array::from_fn(|axis| self.local_size[axis].min(other.local_size[axis])),
                    storage_alignment: self.storage_alignment.max(other.storage_alignment),
                    uniform_alignment: self.uniform_alignment.max(other.uniform_alignment),
                    texel_buffer_alignment: self.texel_buffer_alignment.max(other.texel_buffer_alignment),
                    $($name: self.$name.min(other.$name),)*
                }
            }
        }
    };
}

limits! {
    /// Invocations in one workgroup.
    invocations,
    /// Bytes of shared memory in one workgroup.
    shared_bytes,
    /// Bytes of push constants.
    push_bytes,
    /// Descriptor sets in one shader.
    sets,
    /// Storage buffers in one shader.
    storage_buffers,
    /// Uniform blocks in one shader.
    uniform_buffers,
    /// Storage images and storage texel buffers in one shader.
    storage_images,
    /// Sampled images and uniform texel buffers in one shader.
    sampled_images,
    /// Samplers in one shader, alone or combined with an image.
    samplers,
    /// Buffers and images together in one shader.
    resources,
    /// Bytes in one storage binding.
    storage_binding_bytes,
    /// Bytes in one uniform binding.
    uniform_binding_bytes,
    /// Bytes in one tensor.
    tensor_bytes,
    /// Texels along a side of a 2D image.
    image_side_2d,
    /// Texels along a side of a 3D image.
    image_side_3d,
    /// Layers of an image array.
    image_layers,
    /// Texels in one texel buffer.
    texel_buffer_texels,
}

impl Limits {
    pub(crate) fn new(limits: &vk::PhysicalDeviceLimits, tensor_bytes: u64, descriptors_in_a_set: u32) -> Self {
        let least = |in_stage: u32, in_layout: u32| in_stage.min(in_layout).into();
        Self {
            workgroups: limits.max_compute_work_group_count,
            local_size: limits.max_compute_work_group_size,
            storage_alignment: limits.min_storage_buffer_offset_alignment,
            uniform_alignment: limits.min_uniform_buffer_offset_alignment,
            invocations: limits.max_compute_work_group_invocations.into(),
            shared_bytes: limits.max_compute_shared_memory_size.into(),
            push_bytes: limits.max_push_constants_size.into(),
            sets: limits.max_bound_descriptor_sets.into(),
            storage_buffers: least(
                limits.max_per_stage_descriptor_storage_buffers,
                limits.max_descriptor_set_storage_buffers,
            ),
            uniform_buffers: least(
                limits.max_per_stage_descriptor_uniform_buffers,
                limits.max_descriptor_set_uniform_buffers,
            ),
            storage_images: least(
                limits.max_per_stage_descriptor_storage_images,
                limits.max_descriptor_set_storage_images,
            ),
            sampled_images: least(
                limits.max_per_stage_descriptor_sampled_images,
                limits.max_descriptor_set_sampled_images,
            ),
            samplers: least(limits.max_per_stage_descriptor_samplers, limits.max_descriptor_set_samplers),
            resources: least(limits.max_per_stage_resources, descriptors_in_a_set),
            storage_binding_bytes: limits.max_storage_buffer_range.into(),
            uniform_binding_bytes: limits.max_uniform_buffer_range.into(),
            tensor_bytes,
            image_side_2d: limits.max_image_dimension2_d.into(),
            image_side_3d: limits.max_image_dimension3_d.into(),
            image_layers: limits.max_image_array_layers.into(),
            texel_buffer_texels: limits.max_texel_buffer_elements.into(),
            texel_buffer_alignment: limits.min_texel_buffer_offset_alignment,
        }
    }
}

/// What a device says of its subgroup sizes. All is 0 if it lacks `VK_EXT_subgroup_size_control`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SubgroupSizes {
    pub least: u32,
    pub most: u32,
    pub most_in_workgroup: u32,
    pub is_for_compute: bool,
}

impl SubgroupSizes {
    pub fn new(properties: &vk::PhysicalDeviceSubgroupSizeControlProperties<'_>) -> Self {
        Self {
            least: properties.min_subgroup_size,
            most: properties.max_subgroup_size,
            most_in_workgroup: properties.max_compute_workgroup_subgroups,
            is_for_compute: properties.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE),
        }
    }
}
