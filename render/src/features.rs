//! Reads which Vulkan features wgpu has switched on, and names them for tickgraph.
//!
//! tickgraph uses whatever is named, so a name may be missing here, but must never be wrong.

#![expect(unsafe_code, reason = "Vulkan keeps features in a list of structures of different types")]

use tickgraph::ash::vk;
use wgpu::hal::vulkan::PhysicalDeviceFeatures;

/// The names of the features in `features` that tickgraph can use.
pub(crate) fn names(mut features: PhysicalDeviceFeatures) -> Vec<&'static str> {
    let core = features.get_core();
    let mut switches = vec![
        (core.robust_buffer_access, "robustBufferAccess"),
        (core.shader_float64, "shaderFloat64"),
        (core.shader_int16, "shaderInt16"),
        (core.shader_int64, "shaderInt64"),
        (core.shader_storage_buffer_array_dynamic_indexing, "shaderStorageBufferArrayDynamicIndexing"),
        (core.shader_storage_image_array_dynamic_indexing, "shaderStorageImageArrayDynamicIndexing"),
        (core.shader_uniform_buffer_array_dynamic_indexing, "shaderUniformBufferArrayDynamicIndexing"),
    ];

    let info = features.add_to_device_create(vk::DeviceCreateInfo::default());
    macro_rules! read {
        ($($structure:ident { $($field:ident: $name:literal,)* })*) => {$(
            // SAFETY: wgpu has made the list from the fields of `features`, which `info` borrows.
            if let Some(found) = unsafe { find::<vk::$structure>(&info) } {
                switches.extend([$((found.$field, $name)),*]);
            }
        )*};
    }
    read! {
        PhysicalDeviceTimelineSemaphoreFeatures { timeline_semaphore: "timelineSemaphore", }
        PhysicalDeviceBufferDeviceAddressFeatures { buffer_device_address: "bufferDeviceAddress", }
        PhysicalDeviceImageRobustnessFeatures { robust_image_access: "robustImageAccess", }
        PhysicalDeviceMaintenance4Features { maintenance4: "maintenance4", }
        PhysicalDeviceShaderIntegerDotProductFeatures { shader_integer_dot_product: "shaderIntegerDotProduct", }
        PhysicalDeviceRobustness2FeaturesEXT {
            robust_buffer_access2: "robustBufferAccess2",
            robust_image_access2: "robustImageAccess2",
        }
        PhysicalDeviceShaderFloat16Int8Features {
            shader_float16: "shaderFloat16",
            shader_int8: "shaderInt8",
        }
        PhysicalDevice16BitStorageFeatures {
            storage_buffer16_bit_access: "storageBuffer16BitAccess",
            uniform_and_storage_buffer16_bit_access: "uniformAndStorageBuffer16BitAccess",
        }
        PhysicalDeviceShaderAtomicInt64Features {
            shader_buffer_int64_atomics: "shaderBufferInt64Atomics",
            shader_shared_int64_atomics: "shaderSharedInt64Atomics",
        }
        PhysicalDeviceShaderAtomicFloatFeaturesEXT {
            shader_buffer_float32_atomics: "shaderBufferFloat32Atomics",
            shader_buffer_float32_atomic_add: "shaderBufferFloat32AtomicAdd",
        }
        PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures {
            shader_zero_initialize_workgroup_memory: "shaderZeroInitializeWorkgroupMemory",
        }
    }
    switches.into_iter().filter(|&(switch, _)| switch == vk::TRUE).map(|(_, name)| name).collect()
}

/// # Safety
/// `info.p_next` starts a list of valid Vulkan structures, which live as long as `info`.
unsafe fn find<'a, T: vk::TaggedStructure>(info: &'a vk::DeviceCreateInfo<'_>) -> Option<&'a T> {
    let mut next = info.p_next.cast::<vk::BaseInStructure<'_>>();
    // SAFETY: every structure starts with these two members, and the first tells its type.
    unsafe {
        while let Some(header) = next.as_ref() {
            if header.s_type == T::STRUCTURE_TYPE {
                return next.cast::<T>().as_ref();
            }
            next = header.p_next;
        }
    }
    None
}
