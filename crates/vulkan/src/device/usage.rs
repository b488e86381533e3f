//! Which usage flags a buffer may have. A flag that is not listed here never reaches the driver.

use ash::vk::BufferUsageFlags as Usage;

use crate::{DeviceError, DeviceInfo};

/// The flags of Vulkan 1.0, which every device takes.
const CORE: Usage = Usage::from_raw(0x1ff);

/// Each other flag, with a feature or extension that admits it. The flags for video are left out: they also need
/// a list of video profiles, which a tensor does not have.
const ADMITTED_BY: [(Usage, &str); 14] = [
    (Usage::SHADER_DEVICE_ADDRESS, "bufferDeviceAddress"),
    (Usage::CONDITIONAL_RENDERING_EXT, "VK_EXT_conditional_rendering"),
    (Usage::TRANSFORM_FEEDBACK_BUFFER_EXT, "VK_EXT_transform_feedback"),
    (Usage::TRANSFORM_FEEDBACK_COUNTER_BUFFER_EXT, "VK_EXT_transform_feedback"),
    (Usage::SHADER_BINDING_TABLE_KHR, "VK_KHR_ray_tracing_pipeline"),
    (Usage::RAY_TRACING_NV, "VK_NV_ray_tracing"),
    (Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR, "VK_KHR_acceleration_structure"),
    (Usage::ACCELERATION_STRUCTURE_STORAGE_KHR, "VK_KHR_acceleration_structure"),
    (Usage::MICROMAP_BUILD_INPUT_READ_ONLY_EXT, "VK_EXT_opacity_micromap"),
    (Usage::MICROMAP_STORAGE_EXT, "VK_EXT_opacity_micromap"),
    (Usage::SAMPLER_DESCRIPTOR_BUFFER_EXT, "VK_EXT_descriptor_buffer"),
    (Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT, "VK_EXT_descriptor_buffer"),
    (Usage::PUSH_DESCRIPTORS_DESCRIPTOR_BUFFER_EXT, "descriptorBufferPushDescriptors"),
    (Usage::EXECUTION_GRAPH_SCRATCH_AMDX, "VK_AMDX_shader_enqueue"),
];

/// Fails for the first flag of `usage` that nothing on the device admits.
pub(super) fn check(device: &DeviceInfo, usage: Usage) -> Result<(), DeviceError> {
    let flags = (0..u32::BITS).map(|bit| Usage::from_raw(1 << bit));
    for flag in flags.filter(|&flag| (usage & !CORE).contains(flag)) {
        let mut needs = ADMITTED_BY.iter().filter(|row| row.0 == flag).map(|row| row.1).peekable();
        let missing = needs.peek().copied().unwrap_or("tickgraph's support");
        if !needs.any(|name| device.supports(name)) {
            return Err(device.lacks(format!("{missing} for the buffer usage {flag:?} ({:#x})", flag.as_raw())));
        }
    }
    Ok(())
}
