//! The features that are switched on wherever the device has them, by their names in the specification.

use std::collections::BTreeSet;
use std::ffi::CStr;

use ash::vk::SubgroupFeatureFlags as Operation;
use ash::{ext, khr, vk};

/// Extensions that have no feature structure here and are always wanted.
const PLAIN_EXTENSIONS: [&CStr; 3] =
    [khr::push_descriptor::NAME, khr::portability_subset::NAME, khr::shader_non_semantic_info::NAME];

/// Features and extensions that may be on only if another is.
const DEPENDENCIES: [(&str, &str); 4] = [
    ("robustBufferAccess2", "robustBufferAccess"),
    ("variablePointers", "variablePointersStorageBuffer"),
    ("VK_EXT_shader_atomic_float2", "VK_EXT_shader_atomic_float"),
    // Without the scope, the model forbids what every GLSL atomic compiles to.
    ("vulkanMemoryModel", "vulkanMemoryModelDeviceScope"),
];

/// These are part of Vulkan 1.3, whether or not a driver lists them.
pub(crate) const IMPLIED_BY_1_3: [&str; 2] = ["spirv1.6", "VK_KHR_shader_non_semantic_info"];

const SUBGROUP_OPERATIONS: [(Operation, &str); 8] = [
    (Operation::BASIC, "subgroupBasic"),
    (Operation::VOTE, "subgroupVote"),
    (Operation::ARITHMETIC, "subgroupArithmetic"),
    (Operation::BALLOT, "subgroupBallot"),
    (Operation::SHUFFLE, "subgroupShuffle"),
    (Operation::SHUFFLE_RELATIVE, "subgroupShuffleRelative"),
    (Operation::CLUSTERED, "subgroupClustered"),
    (Operation::QUAD, "subgroupQuad"),
];

fn float_controls(it: &vk::PhysicalDeviceVulkan12Properties) -> [(vk::Bool32, &'static str); 15] {
    [
        (it.shader_denorm_preserve_float16, "shaderDenormPreserveFloat16"),
        (it.shader_denorm_preserve_float32, "shaderDenormPreserveFloat32"),
        (it.shader_denorm_preserve_float64, "shaderDenormPreserveFloat64"),
        (it.shader_denorm_flush_to_zero_float16, "shaderDenormFlushToZeroFloat16"),
        (it.shader_denorm_flush_to_zero_float32, "shaderDenormFlushToZeroFloat32"),
        (it.shader_denorm_flush_to_zero_float64, "shaderDenormFlushToZeroFloat64"),
        (it.shader_signed_zero_inf_nan_preserve_float16, "shaderSignedZeroInfNanPreserveFloat16"),
        (it.shader_signed_zero_inf_nan_preserve_float32, "shaderSignedZeroInfNanPreserveFloat32"),
        (it.shader_signed_zero_inf_nan_preserve_float64, "shaderSignedZeroInfNanPreserveFloat64"),
        (it.shader_rounding_mode_rte_float16, "shaderRoundingModeRTEFloat16"),
        (it.shader_rounding_mode_rte_float32, "shaderRoundingModeRTEFloat32"),
        (it.shader_rounding_mode_rte_float64, "shaderRoundingModeRTEFloat64"),
        (it.shader_rounding_mode_rtz_float16, "shaderRoundingModeRTZFloat16"),
        (it.shader_rounding_mode_rtz_float32, "shaderRoundingModeRTZFloat32"),
        (it.shader_rounding_mode_rtz_float64, "shaderRoundingModeRTZFloat64"),
    ]
}

/// Every name that a device can support, apart from those of extensions.
pub fn known_features() -> impl Iterator<Item = &'static str> {
    let floats = float_controls(&vk::PhysicalDeviceVulkan12Properties::default()).map(|(_, name)| name);
    let subgroups = SUBGROUP_OPERATIONS.map(|(_, name)| name);
    let implied = IMPLIED_BY_1_3.into_iter().filter(|name| !name.starts_with("VK_"));
    SWITCHED.iter().copied().chain(floats).chain(subgroups).chain(implied)
}

macro_rules! features {
    (
        core { $($core_field:ident: $core_name:literal,)* }
        $($group:ident: $structure:ident in $extension:expr => { $($field:ident: $name:literal,)* })*
    ) => {
        const SWITCHED: &[&str] = &[$($core_name,)* $($($name,)*)*];

        /// The feature structures for creating a device.
        #[derive(Default)]
        pub(crate) struct Features {
            core: vk::PhysicalDeviceFeatures,
            $($group: Option<vk::$structure<'static>>,)*
            /// The extensions to enable.
            pub extensions: Vec<&'static CStr>,
            /// The features and extensions that are on.
            pub names: BTreeSet<String>,
        }

        impl Features {
            /// All that the device offers and `allowed` lets through.
            ///
            /// # Safety
            /// `physical` belongs to `instance`, supports Vulkan 1.2 and lists `listed`.
            pub unsafe fn query(
                instance: &ash::Instance,
                physical: vk::PhysicalDevice,
                listed: &BTreeSet<String>,
                allowed: &dyn Fn(&str) -> bool,
            ) -> Self {
                let mut features = Self::default();
                let allowed = &|name: &str| {
                    let mut needed = DEPENDENCIES.iter().filter(|(dependent, _)| *dependent == name);
                    // A device that lists the subset cannot be created without it.
                    name == "VK_KHR_portability_subset" || (allowed(name) && needed.all(|(_, other)| allowed(other)))
                };
                for extension in PLAIN_EXTENSIONS {
                    features.enable(extension, listed, allowed);
                }
                // SAFETY: the caller vouches for the handles.
                let offered = unsafe { instance.get_physical_device_features(physical) };
                $(features.core.$core_field = features.keep(offered.$core_field, $core_name, allowed);)*
                $(
                    let extension: Option<&'static CStr> = $extension;
                    if extension.is_none_or(|extension| features.enable(extension, listed, allowed)) {
                        let mut offered = vk::$structure::default();
                        let mut chain = vk::PhysicalDeviceFeatures2::default().push_next(&mut offered);
                        // SAFETY: the device has the version or extension that defines the structure.
                        unsafe { instance.get_physical_device_features2(physical, &mut chain) };
                        features.$group = Some(vk::$structure {
                            $($field: features.keep(offered.$field, $name, allowed),)*
                            ..Default::default()
                        });
                    }
                )*
                features.drop_model_without_scope();
                features
            }

            /// Adds the structures to `info`.
            pub fn chain<'a>(&'a mut self, mut info: vk::DeviceCreateInfo<'a>) -> vk::DeviceCreateInfo<'a> {
                $(if let Some(group) = &mut self.$group {
                    info = info.push_next(group);
                })*
                info.enabled_features(&self.core)
            }
        }
    };
}

impl Features {
    fn enable(&mut self, extension: &'static CStr, listed: &BTreeSet<String>, allowed: &dyn Fn(&str) -> bool) -> bool {
        let name = extension.to_string_lossy();
        let on = listed.contains(&*name) && allowed(&name);
        if on {
            self.extensions.push(extension);
            self.names.insert(name.into_owned());
        }
        on
    }

    fn keep(&mut self, offered: vk::Bool32, name: &str, allowed: &dyn Fn(&str) -> bool) -> vk::Bool32 {
        let on = offered == vk::TRUE && allowed(name);
        if on {
            self.names.insert(name.to_owned());
        }
        on.into()
    }

    fn drop_model_without_scope(&mut self) {
        if let Some(group) =
            self.vulkan_1_2.as_mut().filter(|group| group.vulkan_memory_model_device_scope == vk::FALSE)
        {
            group.vulkan_memory_model = vk::FALSE;
            self.names.remove("vulkanMemoryModel");
        }
    }

    /// Adds the controls of denormals and rounding, which need no switching on.
    pub fn add_float_controls(&mut self, it: &vk::PhysicalDeviceVulkan12Properties, allowed: &dyn Fn(&str) -> bool) {
        for (offered, name) in float_controls(it) {
            self.keep(offered, name, allowed);
        }
    }

    /// Adds the subgroup operations of compute shaders, which need no switching on.
    pub fn add_subgroups(&mut self, properties: &vk::PhysicalDeviceVulkan11Properties, allowed: &dyn Fn(&str) -> bool) {
        let in_compute = properties.subgroup_supported_stages.contains(vk::ShaderStageFlags::COMPUTE);
        for (operation, name) in SUBGROUP_OPERATIONS {
            self.keep(
                (in_compute && properties.subgroup_supported_operations.contains(operation)).into(),
                name,
                allowed,
            );
        }
    }
}

features! {
    core {
        robust_buffer_access: "robustBufferAccess",
        shader_float64: "shaderFloat64",
        shader_image_gather_extended: "shaderImageGatherExtended",
        shader_int16: "shaderInt16",
        shader_int64: "shaderInt64",
        shader_sampled_image_array_dynamic_indexing: "shaderSampledImageArrayDynamicIndexing",
        shader_storage_buffer_array_dynamic_indexing: "shaderStorageBufferArrayDynamicIndexing",
        shader_storage_image_array_dynamic_indexing: "shaderStorageImageArrayDynamicIndexing",
        shader_storage_image_extended_formats: "shaderStorageImageExtendedFormats",
        shader_storage_image_read_without_format: "shaderStorageImageReadWithoutFormat",
        shader_storage_image_write_without_format: "shaderStorageImageWriteWithoutFormat",
        shader_uniform_buffer_array_dynamic_indexing: "shaderUniformBufferArrayDynamicIndexing",
    }
    vulkan_1_1: PhysicalDeviceVulkan11Features in None => {
        storage_buffer16_bit_access: "storageBuffer16BitAccess",
        storage_push_constant16: "storagePushConstant16",
        uniform_and_storage_buffer16_bit_access: "uniformAndStorageBuffer16BitAccess",
        variable_pointers: "variablePointers",
        variable_pointers_storage_buffer: "variablePointersStorageBuffer",
    }
    vulkan_1_2: PhysicalDeviceVulkan12Features in None => {
        buffer_device_address: "bufferDeviceAddress",
        runtime_descriptor_array: "runtimeDescriptorArray",
        scalar_block_layout: "scalarBlockLayout",
        shader_buffer_int64_atomics: "shaderBufferInt64Atomics",
        shader_float16: "shaderFloat16",
        shader_int8: "shaderInt8",
        shader_sampled_image_array_non_uniform_indexing: "shaderSampledImageArrayNonUniformIndexing",
        shader_shared_int64_atomics: "shaderSharedInt64Atomics",
        shader_storage_buffer_array_non_uniform_indexing: "shaderStorageBufferArrayNonUniformIndexing",
        shader_storage_image_array_non_uniform_indexing: "shaderStorageImageArrayNonUniformIndexing",
        shader_storage_texel_buffer_array_dynamic_indexing: "shaderStorageTexelBufferArrayDynamicIndexing",
        shader_storage_texel_buffer_array_non_uniform_indexing: "shaderStorageTexelBufferArrayNonUniformIndexing",
        shader_subgroup_extended_types: "shaderSubgroupExtendedTypes",
        shader_uniform_buffer_array_non_uniform_indexing: "shaderUniformBufferArrayNonUniformIndexing",
        shader_uniform_texel_buffer_array_dynamic_indexing: "shaderUniformTexelBufferArrayDynamicIndexing",
        shader_uniform_texel_buffer_array_non_uniform_indexing: "shaderUniformTexelBufferArrayNonUniformIndexing",
        storage_buffer8_bit_access: "storageBuffer8BitAccess",
        storage_push_constant8: "storagePushConstant8",
        subgroup_broadcast_dynamic_id: "subgroupBroadcastDynamicId",
        timeline_semaphore: "timelineSemaphore",
        uniform_and_storage_buffer8_bit_access: "uniformAndStorageBuffer8BitAccess",
        uniform_buffer_standard_layout: "uniformBufferStandardLayout",
        vulkan_memory_model: "vulkanMemoryModel",
        vulkan_memory_model_device_scope: "vulkanMemoryModelDeviceScope",
    }
    robustness: PhysicalDeviceRobustness2FeaturesEXT in Some(ext::robustness2::NAME) => {
        robust_buffer_access2: "robustBufferAccess2",
        robust_image_access2: "robustImageAccess2",
    }
    image_robustness: PhysicalDeviceImageRobustnessFeatures in Some(ext::image_robustness::NAME) => {
        robust_image_access: "robustImageAccess",
    }
    subgroup_size: PhysicalDeviceSubgroupSizeControlFeatures in Some(ext::subgroup_size_control::NAME) => {
        compute_full_subgroups: "computeFullSubgroups",
        subgroup_size_control: "subgroupSizeControl",
    }
    pipeline_robustness: PhysicalDevicePipelineRobustnessFeaturesEXT in Some(ext::pipeline_robustness::NAME) => {
        pipeline_robustness: "pipelineRobustness",
    }
    atomic_float: PhysicalDeviceShaderAtomicFloatFeaturesEXT in Some(ext::shader_atomic_float::NAME) => {
        shader_buffer_float32_atomic_add: "shaderBufferFloat32AtomicAdd",
        shader_buffer_float32_atomics: "shaderBufferFloat32Atomics",
        shader_buffer_float64_atomic_add: "shaderBufferFloat64AtomicAdd",
        shader_buffer_float64_atomics: "shaderBufferFloat64Atomics",
        shader_image_float32_atomic_add: "shaderImageFloat32AtomicAdd",
        shader_image_float32_atomics: "shaderImageFloat32Atomics",
        shader_shared_float32_atomic_add: "shaderSharedFloat32AtomicAdd",
        shader_shared_float32_atomics: "shaderSharedFloat32Atomics",
        shader_shared_float64_atomic_add: "shaderSharedFloat64AtomicAdd",
        shader_shared_float64_atomics: "shaderSharedFloat64Atomics",
    }
    atomic_float_2: PhysicalDeviceShaderAtomicFloat2FeaturesEXT in Some(ext::shader_atomic_float2::NAME) => {
        shader_buffer_float16_atomic_add: "shaderBufferFloat16AtomicAdd",
        shader_buffer_float16_atomic_min_max: "shaderBufferFloat16AtomicMinMax",
        shader_buffer_float16_atomics: "shaderBufferFloat16Atomics",
        shader_buffer_float32_atomic_min_max: "shaderBufferFloat32AtomicMinMax",
        shader_buffer_float64_atomic_min_max: "shaderBufferFloat64AtomicMinMax",
        shader_image_float32_atomic_min_max: "shaderImageFloat32AtomicMinMax",
        shader_shared_float16_atomic_add: "shaderSharedFloat16AtomicAdd",
        shader_shared_float16_atomic_min_max: "shaderSharedFloat16AtomicMinMax",
        shader_shared_float16_atomics: "shaderSharedFloat16Atomics",
        shader_shared_float32_atomic_min_max: "shaderSharedFloat32AtomicMinMax",
        shader_shared_float64_atomic_min_max: "shaderSharedFloat64AtomicMinMax",
    }
    cooperative_matrix: PhysicalDeviceCooperativeMatrixFeaturesKHR in Some(khr::cooperative_matrix::NAME) => {
        cooperative_matrix: "cooperativeMatrix",
        cooperative_matrix_robust_buffer_access: "cooperativeMatrixRobustBufferAccess",
    }
    clock: PhysicalDeviceShaderClockFeaturesKHR in Some(khr::shader_clock::NAME) => {
        shader_device_clock: "shaderDeviceClock",
        shader_subgroup_clock: "shaderSubgroupClock",
    }
    dot_product: PhysicalDeviceShaderIntegerDotProductFeatures in Some(khr::shader_integer_dot_product::NAME) => {
        shader_integer_dot_product: "shaderIntegerDotProduct",
    }
    maintenance_4: PhysicalDeviceMaintenance4Features in Some(khr::maintenance4::NAME) => {
        maintenance4: "maintenance4",
    }
    zeroed_shared: PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures
        in Some(khr::zero_initialize_workgroup_memory::NAME) => {
        shader_zero_initialize_workgroup_memory: "shaderZeroInitializeWorkgroupMemory",
    }
    shared_layout: PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR
        in Some(khr::workgroup_memory_explicit_layout::NAME) => {
        workgroup_memory_explicit_layout: "workgroupMemoryExplicitLayout",
        workgroup_memory_explicit_layout16_bit_access: "workgroupMemoryExplicitLayout16BitAccess",
        workgroup_memory_explicit_layout8_bit_access: "workgroupMemoryExplicitLayout8BitAccess",
        workgroup_memory_explicit_layout_scalar_block_layout: "workgroupMemoryExplicitLayoutScalarBlockLayout",
    }
}
