//! The rewriting for batches. That its results compute the same is tested on a device, in the engine's tests.

use tickgraph_shader::{Arrangement, BindingKind, Count, Module, Shader, Unbatchable};

use crate::{assemble_as, compile, module};

fn batch(module: &Module) -> Result<tickgraph_shader::Batched, Unbatchable> {
    let interface = module.specialize(&[]).unwrap();
    module.batched(&interface, 5, Arrangement::Stacked).and(module.batched(&interface, 5, Arrangement::Listed))
}

#[test]
fn each_used_binding_becomes_an_array_that_is_accessed_as_before() {
    let batched = batch(&module(
        "layout(binding = 0) buffer Source { float source[]; };
         layout(binding = 0) buffer Quads { vec4 quads[]; };
         layout(binding = 1) buffer Unused { float unused[]; };
         layout(binding = 3) uniform Params { float gain; };
         layout(set = 1, binding = 0, r32f) uniform image2D target;
         layout(push_constant) uniform Push { dvec4 wide; mat3 turn; float at[3]; };
         void put(float value) { imageStore(target, ivec2(gl_GlobalInvocationID.xy), vec4(value)); }
         void main() { put(gain * source[source.length() - 1] + quads[gl_WorkGroupID.x].y + at[gl_NumWorkGroups.z]); }",
    ))
    .unwrap();
    let interface = batched.module.specialize(&[]).unwrap();
    let used = interface.bindings.iter().filter(|binding| binding.used);
    assert_eq!(
        used.map(|each| (each.set, each.binding, each.count, each.reads, each.writes)).collect::<Vec<_>>(),
        [
            (0, 0, Count::Array(5), true, false),
            (0, 2, Count::One, true, false),
            (0, 3, Count::Array(5), true, false),
            (1, 0, Count::Array(5), false, true),
        ]
    );
    assert_eq!((batched.table.binding(), interface.push), (2, None));
    assert!(interface.features.contains(&"shaderUniformBufferArrayDynamicIndexing"));
}

#[test]
fn narrow_push_constants_need_narrow_buffers() {
    let batched = batch(&module(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
         layout(binding = 0) buffer Target { float target[]; };
         layout(push_constant) uniform Push { float16_t half_; uint8_t byte; };
         void main() { target[0] = float(half_) + float(byte); }",
    ));
    let features = batched.unwrap().module.features().to_vec();
    assert!(features.contains(&"storageBuffer16BitAccess") && features.contains(&"storageBuffer8BitAccess"));
}

/// Signed ids, a push block loaded whole, and a second entry point, as compilers other than glslang give.
const HAND_WRITTEN: &str = r#"OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main" %id
    OpEntryPoint GLCompute %other "other"
    OpExecutionMode %main LocalSize 2 1 1
    OpExecutionMode %other LocalSize 7 1 1
    OpDecorate %id BuiltIn GlobalInvocationId
    OpDecorate %Push Block
    OpMemberDecorate %Push 0 Offset 0
    OpDecorate %Data BufferBlock
    OpMemberDecorate %Data 0 Offset 0
    OpDecorate %data DescriptorSet 0
    OpDecorate %data Binding 0
    %void = OpTypeVoid
    %fn = OpTypeFunction %void
    %int = OpTypeInt 32 1
    %zero = OpConstant %int 0
    %ivec3 = OpTypeVector %int 3
    %Push = OpTypeStruct %int
    %Data = OpTypeStruct %int
    %to_id = OpTypePointer Input %ivec3
    %to_push = OpTypePointer PushConstant %Push
    %to_data = OpTypePointer Uniform %Data
    %to_int = OpTypePointer Uniform %int
    %id = OpVariable %to_id Input
    %push = OpVariable %to_push PushConstant
    %data = OpVariable %to_data Uniform
    %main = OpFunction %void None %fn
    %a = OpLabel
    %ids = OpLoad %ivec3 %id
    %x = OpCompositeExtract %int %ids 0
    %all = OpLoad %Push %push
    %y = OpCompositeExtract %int %all 0
    %sum = OpIAdd %int %x %y
    %at = OpAccessChain %to_int %data %zero
    OpStore %at %sum
    OpReturn
    OpFunctionEnd
    %other = OpFunction %void None %fn
    %b = OpLabel
    OpReturn
    OpFunctionEnd"#;

#[test]
fn modules_of_old_versions_and_other_compilers_are_rewritten() {
    for minor in 0..=3 {
        let batched = batch(&compile(&Shader::spirv(&assemble_as(minor, HAND_WRITTEN))).unwrap()).unwrap();
        let interface = batched.module.specialize(&[]).unwrap();
        assert_eq!((interface.local_size, interface.bindings[0].count), ([2, 1, 1], Count::Array(5)));
        assert!(matches!(interface.bindings[0].kind, BindingKind::Storage(_)) && interface.bindings[0].writes);
    }
}

#[test]
fn what_cannot_be_rewritten_is_declined() {
    let arrays = module("layout(binding = 0) buffer B { float at[]; } many[2]; void main() { many[1].at[0] = 1.0; }");
    assert_eq!(batch(&arrays).unwrap_err().to_string(), "the shader has an array of descriptors");

    let pointer = "OpCapability Shader
        OpCapability VariablePointersStorageBuffer
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main \"main\"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %Data Block
        OpMemberDecorate %Data 0 Offset 0
        OpDecorate %data DescriptorSet 0
        OpDecorate %data Binding 0
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %Data = OpTypeStruct %int
        %to_data = OpTypePointer StorageBuffer %Data
        %to_pointer = OpTypePointer Private %to_data
        %data = OpVariable %to_data StorageBuffer
        %kept = OpVariable %to_pointer Private %data
        %main = OpFunction %void None %fn
        %a = OpLabel
        OpReturn
        OpFunctionEnd";
    // Capability 4441 is newer than the assembler.
    let pointer = assemble_as(3, &pointer.replace("VariablePointersStorageBuffer", "!4441"));
    let refusal = batch(&compile(&Shader::spirv(&pointer)).unwrap()).unwrap_err();
    assert_eq!(refusal, Unbatchable::Has("a pointer as an initializer"));

    // The push block stops being a block, which a uniform of the same type needs it to be.
    let shared_type = HAND_WRITTEN
        .replace(
            "%id = OpVariable",
            "%to_same = OpTypePointer Uniform %Push\n%same = OpVariable %to_same Uniform\n%id = OpVariable",
        )
        .replace(
            "OpDecorate %Push Block",
            "OpDecorate %Push Block\nOpDecorate %same DescriptorSet 0\nOpDecorate %same Binding 1",
        );
    let shared_type = compile(&Shader::spirv(&assemble_as(0, &shared_type))).unwrap();
    assert!(matches!(batch(&shared_type), Err(Unbatchable::Invalid(_))));
}

#[test]
#[expect(unsafe_code, reason = "it tests the call that switches bounds checks off")]
fn only_a_shader_that_asks_loses_its_bounds_checks_and_so_does_its_batch() {
    let shader =
        Shader::glsl("#version 450\nlayout(binding = 0) buffer Word { uint word; }; void main() { word = 1; }");
    // SAFETY: it is never dispatched.
    let unchecked = unsafe { tickgraph_shader::without_bounds_checks(shader.clone()) };
    let modules = [shader, unchecked].map(|shader| compile(&shader).unwrap());
    assert_ne!(modules[0].id(), modules[1].id());
    for (module, expected) in modules.iter().zip([false, true]) {
        let batched = module.batched(&module.specialize(&[]).unwrap(), 8, Arrangement::Stacked).unwrap();
        assert_eq!([module.is_unchecked(), batched.module.is_unchecked()], [expected; 2]);
    }
}
