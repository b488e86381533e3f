//! Names the Vulkan features and extensions that a module needs beyond Vulkan 1.2.
//!
//! Vulkan judges the whole module, so this looks at every function and not only at the entry point's.

use std::collections::BTreeSet;

use rspirv::spirv::{Capability, ExecutionMode, Op, Scope, StorageClass};
use rustc_hash::FxHashMap;

use super::Declarations;
use super::instruction::{Id, Instruction, instructions};
use crate::{Result, Scalar, ShaderError};

/// SPIR-V extensions that are part of Vulkan 1.2, or for whose capabilities a feature stands.
const COVERED_EXTENSIONS: &[&str] = &[
    "SPV_EXT_descriptor_indexing",
    "SPV_EXT_physical_storage_buffer",
    "SPV_EXT_shader_atomic_float16_add",
    "SPV_EXT_shader_atomic_float_add",
    "SPV_EXT_shader_atomic_float_min_max",
    "SPV_EXT_shader_image_int64",
    "SPV_KHR_16bit_storage",
    "SPV_KHR_8bit_storage",
    "SPV_KHR_cooperative_matrix",
    "SPV_KHR_device_group",
    "SPV_KHR_float_controls",
    "SPV_KHR_integer_dot_product",
    "SPV_KHR_multiview",
    "SPV_KHR_no_integer_wrap_decoration",
    "SPV_KHR_physical_storage_buffer",
    "SPV_KHR_shader_clock",
    "SPV_KHR_shader_draw_parameters",
    "SPV_KHR_storage_buffer_storage_class",
    "SPV_KHR_variable_pointers",
    "SPV_KHR_vulkan_memory_model",
    "SPV_KHR_workgroup_memory_explicit_layout",
];

type Types = FxHashMap<Id, Id>;

pub(crate) fn features(words: &[u32], declarations: &Declarations) -> Result<BTreeSet<&'static str>> {
    let mut features = BTreeSet::new();
    let mut types = Types::default();
    for instruction in instructions(words) {
        if instruction.ty != 0 {
            types.insert(instruction.result, instruction.ty);
        }
        if instruction.op == Some(Op::Extension) {
            let name = instruction.string(0);
            // Nothing shows that a device has an extension that is unknown here, so it must not reach the driver.
            if vulkan_extension(&name).is_none() && !COVERED_EXTENSIONS.contains(&name.as_str()) {
                return Err(ShaderError::Unsupported { what: format!("the SPIR-V extension {name:?}") });
            }
        }
        features.extend(feature_of(&instruction, declarations, &types));
    }
    let mut variables = declarations.variables.iter();
    if variables.any(|variable| variable.class == StorageClass::Workgroup && variable.initializer.is_some()) {
        features.insert("shaderZeroInitializeWorkgroupMemory");
    }
    Ok(features)
}

/// `types` has the type of each value so far.
fn feature_of(instruction: &Instruction, declarations: &Declarations, types: &Types) -> Option<&'static str> {
    let operand_type = |index| types.get(&instruction.operand(index)).copied().unwrap_or(0);
    let scalar = |ty| declarations.scalar(declarations.component(ty));
    match instruction.op? {
        Op::Extension => vulkan_extension(&instruction.string(0)),
        Op::Capability => capability_feature(Capability::from_u32(instruction.operand(0))?),
        Op::ExecutionModeId if instruction.operand(1) == ExecutionMode::LocalSizeId as u32 => Some("maintenance4"),
        Op::ExecutionMode => float_control(ExecutionMode::from_u32(instruction.operand(1))?, instruction.operand(2)),
        Op::ReadClockKHR => {
            let scope = declarations.get(instruction.operand(0))?.operand(0);
            Some(if scope == Scope::Subgroup as u32 { "shaderSubgroupClock" } else { "shaderDeviceClock" })
        }
        op if is_atomic(op) => {
            let value_type = if op == Op::AtomicStore { operand_type(3) } else { instruction.ty };
            atomic_feature(op, declarations.storage_class(operand_type(0))?, declarations.scalar(value_type)?)
        }
        op if is_subgroup_operation(op) => {
            let value_type = if op == Op::GroupNonUniformAllEqual { operand_type(1) } else { instruction.ty };
            let is_basic = matches!(scalar(value_type)?, Scalar::F32 | Scalar::F64 | Scalar::I32 | Scalar::U32);
            (!is_basic).then_some("shaderSubgroupExtendedTypes")
        }
        _ => None,
    }
}

/// The property that a device must have for an execution mode on floats of `width` bits.
fn float_control(mode: ExecutionMode, width: u32) -> Option<&'static str> {
    macro_rules! by_width {
        ($name:literal) => {
            [concat!($name, "Float16"), concat!($name, "Float32"), concat!($name, "Float64")]
        };
    }
    let names = match mode {
        ExecutionMode::DenormPreserve => by_width!("shaderDenormPreserve"),
        ExecutionMode::DenormFlushToZero => by_width!("shaderDenormFlushToZero"),
        ExecutionMode::SignedZeroInfNanPreserve => by_width!("shaderSignedZeroInfNanPreserve"),
        ExecutionMode::RoundingModeRTE => by_width!("shaderRoundingModeRTE"),
        ExecutionMode::RoundingModeRTZ => by_width!("shaderRoundingModeRTZ"),
        _ => return None,
    };
    [16, 32, 64].into_iter().zip(names).find_map(|(bits, name)| (bits == width).then_some(name))
}

pub(super) fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad..=Op::AtomicXor).contains(&op)
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

fn is_subgroup_operation(op: Op) -> bool {
    (Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap).contains(&op) || op == Op::GroupNonUniformRotateKHR
}

/// One capability covers all memory, but Vulkan has a feature for each kind of memory, type and operation.
fn atomic_feature(op: Op, class: StorageClass, scalar: Scalar) -> Option<&'static str> {
    macro_rules! by_operation {
        ($stem:literal) => {
            match op {
                Op::AtomicFAddEXT => concat!($stem, "AtomicAdd"),
                Op::AtomicFMinEXT | Op::AtomicFMaxEXT => concat!($stem, "AtomicMinMax"),
                _ => concat!($stem, "Atomics"),
            }
        };
    }
    Some(match (class, scalar) {
        (StorageClass::Image, Scalar::F32) => by_operation!("shaderImageFloat32"),
        (StorageClass::Image, Scalar::I64 | Scalar::U64) => "shaderImageInt64Atomics",
        (StorageClass::Image, _) => return None,
        (StorageClass::Workgroup, Scalar::F16) => by_operation!("shaderSharedFloat16"),
        (StorageClass::Workgroup, Scalar::F32) => by_operation!("shaderSharedFloat32"),
        (StorageClass::Workgroup, Scalar::F64) => by_operation!("shaderSharedFloat64"),
        (StorageClass::Workgroup, Scalar::I64 | Scalar::U64) => "shaderSharedInt64Atomics",
        (_, Scalar::F16) => by_operation!("shaderBufferFloat16"),
        (_, Scalar::F32) => by_operation!("shaderBufferFloat32"),
        (_, Scalar::F64) => by_operation!("shaderBufferFloat64"),
        (_, Scalar::I64 | Scalar::U64) => "shaderBufferInt64Atomics",
        _ => return None,
    })
}

fn capability_feature(capability: Capability) -> Option<&'static str> {
    use Capability::*;
    Some(match capability {
        Float16 => "shaderFloat16",
        Float64 => "shaderFloat64",
        Int8 => "shaderInt8",
        Int16 => "shaderInt16",
        Int64 => "shaderInt64",
        StorageBuffer8BitAccess => "storageBuffer8BitAccess",
        UniformAndStorageBuffer8BitAccess => "uniformAndStorageBuffer8BitAccess",
        StoragePushConstant8 => "storagePushConstant8",
        StorageBuffer16BitAccess => "storageBuffer16BitAccess",
        UniformAndStorageBuffer16BitAccess => "uniformAndStorageBuffer16BitAccess",
        StoragePushConstant16 => "storagePushConstant16",
        CooperativeMatrixKHR => "cooperativeMatrix",
        PhysicalStorageBufferAddresses => "bufferDeviceAddress",
        VulkanMemoryModel => "vulkanMemoryModel",
        VulkanMemoryModelDeviceScope => "vulkanMemoryModelDeviceScope",
        VariablePointers => "variablePointers",
        VariablePointersStorageBuffer => "variablePointersStorageBuffer",
        RuntimeDescriptorArray => "runtimeDescriptorArray",
        UniformBufferArrayDynamicIndexing => "shaderUniformBufferArrayDynamicIndexing",
        SampledImageArrayDynamicIndexing => "shaderSampledImageArrayDynamicIndexing",
        StorageBufferArrayDynamicIndexing => "shaderStorageBufferArrayDynamicIndexing",
        StorageImageArrayDynamicIndexing => "shaderStorageImageArrayDynamicIndexing",
        UniformTexelBufferArrayDynamicIndexing => "shaderUniformTexelBufferArrayDynamicIndexing",
        StorageTexelBufferArrayDynamicIndexing => "shaderStorageTexelBufferArrayDynamicIndexing",
        UniformBufferArrayNonUniformIndexing => "shaderUniformBufferArrayNonUniformIndexing",
        SampledImageArrayNonUniformIndexing => "shaderSampledImageArrayNonUniformIndexing",
        StorageBufferArrayNonUniformIndexing => "shaderStorageBufferArrayNonUniformIndexing",
        StorageImageArrayNonUniformIndexing => "shaderStorageImageArrayNonUniformIndexing",
        UniformTexelBufferArrayNonUniformIndexing => "shaderUniformTexelBufferArrayNonUniformIndexing",
        StorageTexelBufferArrayNonUniformIndexing => "shaderStorageTexelBufferArrayNonUniformIndexing",
        StorageImageExtendedFormats => "shaderStorageImageExtendedFormats",
        StorageImageReadWithoutFormat => "shaderStorageImageReadWithoutFormat",
        StorageImageWriteWithoutFormat => "shaderStorageImageWriteWithoutFormat",
        StorageImageMultisample | ImageMSArray => "shaderStorageImageMultisample",
        ImageCubeArray | SampledCubeArray => "imageCubeArray",
        ImageGatherExtended => "shaderImageGatherExtended",
        SparseResidency => "shaderResourceResidency",
        MinLod => "shaderResourceMinLod",
        Int64ImageEXT => "shaderImageInt64Atomics",
        DotProduct | DotProductInputAll | DotProductInput4x8Bit | DotProductInput4x8BitPacked => {
            "shaderIntegerDotProduct"
        }
        WorkgroupMemoryExplicitLayoutKHR => "workgroupMemoryExplicitLayout",
        WorkgroupMemoryExplicitLayout8BitAccessKHR => "workgroupMemoryExplicitLayout8BitAccess",
        WorkgroupMemoryExplicitLayout16BitAccessKHR => "workgroupMemoryExplicitLayout16BitAccess",
        GroupNonUniform => "subgroupBasic",
        GroupNonUniformVote => "subgroupVote",
        GroupNonUniformArithmetic => "subgroupArithmetic",
        GroupNonUniformBallot => "subgroupBallot",
        GroupNonUniformShuffle => "subgroupShuffle",
        GroupNonUniformShuffleRelative => "subgroupShuffleRelative",
        GroupNonUniformClustered => "subgroupClustered",
        GroupNonUniformQuad => "subgroupQuad",
        // A module may hold other stages beside ours.
        Geometry | GeometryPointSize => "geometryShader",
        Tessellation | TessellationPointSize => "tessellationShader",
        ClipDistance => "shaderClipDistance",
        CullDistance => "shaderCullDistance",
        SampleRateShading | InterpolationFunction => "sampleRateShading",
        MultiViewport => "multiViewport",
        MultiView => "multiview",
        DrawParameters => "shaderDrawParameters",
        StorageInputOutput16 => "storageInputOutput16",
        ShaderLayer => "shaderOutputLayer",
        ShaderViewportIndex => "shaderOutputViewportIndex",
        TransformFeedback | GeometryStreams => "transformFeedback",
        DemoteToHelperInvocation => "shaderDemoteToHelperInvocation",
        InputAttachmentArrayDynamicIndexing => "shaderInputAttachmentArrayDynamicIndexing",
        InputAttachmentArrayNonUniformIndexing => "shaderInputAttachmentArrayNonUniformIndexing",
        _ => return None,
    })
}

/// For SPIR-V extensions that no feature above stands for. The validator has made sure that a module declares the
/// extension of each capability that it uses.
fn vulkan_extension(spirv_extension: &str) -> Option<&'static str> {
    Some(match spirv_extension.strip_prefix("SPV_")? {
        "AMD_gcn_shader" => "VK_AMD_gcn_shader",
        "AMD_gpu_shader_half_float" => "VK_AMD_gpu_shader_half_float",
        "AMD_gpu_shader_int16" => "VK_AMD_gpu_shader_int16",
        "AMD_shader_ballot" => "VK_AMD_shader_ballot",
        "AMD_shader_image_load_store_lod" => "VK_AMD_shader_image_load_store_lod",
        "AMD_shader_trinary_minmax" => "VK_AMD_shader_trinary_minmax",
        "ARM_core_builtins" => "VK_ARM_shader_core_builtins",
        "ARM_tensors" => "VK_ARM_tensors",
        "EXT_descriptor_heap" => "VK_EXT_descriptor_heap",
        "EXT_float8" => "VK_EXT_shader_float8",
        "EXT_long_vector" => "VK_EXT_shader_long_vector",
        "EXT_replicated_composites" => "VK_EXT_shader_replicated_composites",
        "EXT_shader_64bit_indexing" => "VK_EXT_shader_64bit_indexing",
        "EXT_shader_subgroup_partitioned" => "VK_EXT_shader_subgroup_partitioned",
        "GOOGLE_decorate_string" => "VK_GOOGLE_decorate_string",
        "GOOGLE_hlsl_functionality1" => "VK_GOOGLE_hlsl_functionality1",
        "GOOGLE_user_type" => "VK_GOOGLE_user_type",
        "INTEL_shader_integer_functions2" => "VK_INTEL_shader_integer_functions2",
        "KHR_bfloat16" => "VK_KHR_shader_bfloat16",
        "KHR_compute_shader_derivatives" => "VK_KHR_compute_shader_derivatives",
        "KHR_expect_assume" => "VK_KHR_shader_expect_assume",
        "KHR_float_controls2" => "VK_KHR_shader_float_controls2",
        "KHR_fma" => "VK_KHR_shader_fma",
        "KHR_maximal_reconvergence" => "VK_KHR_shader_maximal_reconvergence",
        "KHR_non_semantic_info" => "VK_KHR_shader_non_semantic_info",
        "KHR_quad_control" => "VK_KHR_shader_quad_control",
        "KHR_ray_query" => "VK_KHR_ray_query",
        "KHR_relaxed_extended_instruction" => "VK_KHR_shader_relaxed_extended_instruction",
        "KHR_shader_ballot" => "VK_EXT_shader_subgroup_ballot",
        "KHR_subgroup_rotate" => "VK_KHR_shader_subgroup_rotate",
        "KHR_subgroup_uniform_control_flow" => "VK_KHR_shader_subgroup_uniform_control_flow",
        "KHR_subgroup_vote" => "VK_EXT_shader_subgroup_vote",
        "KHR_untyped_pointers" => "VK_KHR_shader_untyped_pointers",
        "NV_compute_shader_derivatives" => "VK_NV_compute_shader_derivatives",
        "NV_cooperative_matrix" => "VK_NV_cooperative_matrix",
        "NV_cooperative_matrix2" | "NV_tensor_addressing" => "VK_NV_cooperative_matrix2",
        "NV_cooperative_vector" => "VK_NV_cooperative_vector",
        "NV_raw_access_chains" => "VK_NV_raw_access_chains",
        "NV_shader_atomic_fp16_vector" => "VK_NV_shader_atomic_float16_vector",
        "NV_shader_sm_builtins" => "VK_NV_shader_sm_builtins",
        "NV_shader_subgroup_partitioned" => "VK_NV_shader_subgroup_partitioned",
        _ => return None,
    })
}
