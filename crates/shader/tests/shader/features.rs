//! The device features that a shader asks for.

use tickgraph_shader::Shader;

use crate::{assemble_as, assembled, compile, interface};

fn with_extensions(extensions: &str, code: &str) -> tickgraph_shader::Interface {
    let lines: String = extensions.split_whitespace().map(|name| format!("#extension GL_{name} : require\n")).collect();
    interface(&format!("{lines}{code}"))
}

/// The features of a shader with one buffer of `members`.
fn features(extensions: &str, members: &str, statements: &str) -> String {
    let code = format!("layout(binding = 0) buffer Data {{ {members} }};\nvoid main() {{ {statements} }}");
    with_extensions(extensions, &code).features.join(" ")
}

const TYPES: &str = "EXT_shader_explicit_arithmetic_types";

#[test]
fn a_plain_shader_needs_nothing() {
    assert_eq!(features("", "uint x;", "atomicAdd(x, 1); barrier();"), "");
}

#[test]
fn wide_and_narrow_types() {
    assert_eq!(features("", "double x;", "x *= x;"), "shaderFloat64");
    assert_eq!(features(TYPES, "int64_t x;", "x *= x;"), "shaderInt64");
    assert_eq!(features(TYPES, "float16_t x;", "x *= x;"), "shaderFloat16 storageBuffer16BitAccess");
    assert_eq!(features(TYPES, "int16_t x;", "x *= x;"), "shaderInt16 storageBuffer16BitAccess");
    let bytes =
        with_extensions(TYPES, "layout(push_constant) uniform P { uint8_t x; }; void main() { uint8_t y = x * x; }");
    assert_eq!(bytes.features, ["shaderInt8", "storagePushConstant8"]);
}

#[test]
fn atomics_name_the_memory_the_type_and_the_operation() {
    let float = "EXT_shader_atomic_float EXT_shader_atomic_float2";
    assert_eq!(features(float, "float x;", "atomicAdd(x, 1.0);"), "shaderBufferFloat32AtomicAdd");
    assert_eq!(features(float, "float x;", "atomicExchange(x, 1.0);"), "shaderBufferFloat32Atomics");
    assert_eq!(features(float, "float x;", "atomicMax(x, 1.0);"), "shaderBufferFloat32AtomicMinMax");
    let shared = with_extensions(float, "shared double x; void main() { atomicAdd(x, 1.0lf); }");
    assert_eq!(shared.features, ["shaderFloat64", "shaderSharedFloat64AtomicAdd"]);
    let image = "layout(binding = 0, r32f) uniform image2D x; void main() { imageAtomicAdd(x, ivec2(0), 1.0); }";
    assert_eq!(with_extensions(float, image).features, ["shaderImageFloat32AtomicAdd"]);

    let long = format!("{TYPES} EXT_shader_atomic_int64");
    assert_eq!(features(&long, "uint64_t x;", "atomicAdd(x, 1ul);"), "shaderBufferInt64Atomics shaderInt64");
    let shared = with_extensions(&long, "shared int64_t x; void main() { atomicMin(x, 1l); }");
    assert_eq!(shared.features, ["shaderInt64", "shaderSharedInt64Atomics"]);
}

#[test]
fn subgroup_operations() {
    let of = |family: &str, call: &str| features(&format!("KHR_shader_subgroup_{family}"), "uint x;", call);
    assert_eq!(of("arithmetic", "x = subgroupAdd(x);"), "subgroupArithmetic subgroupBasic");
    assert_eq!(of("ballot", "x = subgroupBallot(x > 0).x;"), "subgroupBallot subgroupBasic");
    assert_eq!(of("vote", "x = uint(subgroupAny(x > 0));"), "subgroupBasic subgroupVote");
    assert_eq!(of("shuffle", "x = subgroupShuffle(x, 1);"), "subgroupBasic subgroupShuffle");
    assert_eq!(of("shuffle_relative", "x = subgroupShuffleUp(x, 1);"), "subgroupBasic subgroupShuffleRelative");
    assert_eq!(of("clustered", "x = subgroupClusteredAdd(x, 2);"), "subgroupBasic subgroupClustered");
    assert_eq!(of("quad", "x = subgroupQuadSwapVertical(x);"), "subgroupBasic subgroupQuad");

    let long = format!("{TYPES} KHR_shader_subgroup_vote EXT_shader_subgroup_extended_types_int64");
    assert_eq!(
        features(&long, "i64vec2 x; bool same;", "same = subgroupAllEqual(x);"),
        "shaderInt64 shaderSubgroupExtendedTypes subgroupBasic subgroupVote"
    );
}

#[test]
fn a_layout_feature_is_needed_only_if_the_offsets_need_it() {
    let of = |layout: &str, members: &str| {
        let code = format!("layout(binding = 0, {layout} Data {{ {members} }}; void main() {{ vec3 y = vec3(x[1]); }}");
        with_extensions("EXT_scalar_block_layout", &code).features.join(" ")
    };
    assert_eq!(of("scalar) buffer", "float x[];"), "");
    assert_eq!(of("scalar) buffer", "vec3 x[];"), "scalarBlockLayout");
    assert_eq!(of("std140) uniform", "float x[4];"), "");
    assert_eq!(of("std430) uniform", "float x[4];"), "uniformBufferStandardLayout");
}

#[test]
fn cooperative_matrices_compile_and_are_traced() {
    let interface = with_extensions(
        &format!("{TYPES} KHR_cooperative_matrix KHR_memory_scope_semantics"),
        "layout(local_size_x = 32) in;
        layout(constant_id = 0) const uint N = 16;
        layout(binding = 0) buffer A { float16_t a[]; };
        layout(binding = 1) buffer C { float c[]; };
        void main() {
            coopmat<float16_t, gl_ScopeSubgroup, N, N, gl_MatrixUseA> left;
            coopmat<float16_t, gl_ScopeSubgroup, N, N, gl_MatrixUseB> right;
            coopMatLoad(left, a, 0, N, gl_CooperativeMatrixLayoutRowMajor);
            coopMatLoad(right, a, 256, N, gl_CooperativeMatrixLayoutRowMajor);
            coopmat<float, gl_ScopeSubgroup, N, N, gl_MatrixUseAccumulator> sum =
                coopmat<float, gl_ScopeSubgroup, N, N, gl_MatrixUseAccumulator>(0.0);
            coopMatStore(coopMatMulAdd(left, right, sum), c, 0, N, gl_CooperativeMatrixLayoutRowMajor);
        }",
    );
    for feature in ["cooperativeMatrix", "shaderFloat16", "storageBuffer16BitAccess", "vulkanMemoryModel"] {
        assert!(interface.features.contains(&feature), "{feature} is not in {:?}", interface.features);
    }
    let accesses: Vec<_> = interface.bindings.iter().map(|binding| (binding.reads, binding.writes)).collect();
    assert_eq!(accesses, [(true, false), (false, true)]);
}

#[test]
fn addresses_printing_and_clocks() {
    let reference = "layout(buffer_reference) buffer R { uint y; }; layout(push_constant) uniform P { R r; };
        void main() { r.y = 1; }";
    assert_eq!(with_extensions("EXT_buffer_reference", reference).features, ["bufferDeviceAddress"]);
    let print = r#"debugPrintfEXT("%u", x);"#;
    assert_eq!(features("EXT_debug_printf", "uint x;", print), "VK_KHR_shader_non_semantic_info");
    assert_eq!(features("ARB_shader_clock", "uvec2 x;", "x = clock2x32ARB();"), "shaderSubgroupClock");
    assert_eq!(features("EXT_shader_realtime_clock", "uvec2 x;", "x = clockRealtime2x32EXT();"), "shaderDeviceClock");
}

#[test]
fn descriptor_arrays_and_image_formats() {
    let arrays = "layout(binding = 0) buffer B { uint x; } b[];
        void main() { b[nonuniformEXT(gl_LocalInvocationIndex)].x = 1; }";
    assert_eq!(
        with_extensions("EXT_nonuniform_qualifier", arrays).features,
        ["runtimeDescriptorArray", "shaderStorageBufferArrayNonUniformIndexing"]
    );
    let image = |format: &str| {
        let declaration = format!("layout(binding = 0{format}) writeonly uniform image2D x;");
        interface(&(declaration + "void main() { imageStore(x, ivec2(0), vec4(0)); }")).features.join(" ")
    };
    assert_eq!(image(", rgba8"), "");
    assert_eq!(image(", rg16f"), "shaderStorageImageExtendedFormats");
    assert_eq!(image(""), "shaderStorageImageWriteWithoutFormat");
}

#[test]
fn shared_memory_extensions() {
    let zeroed = with_extensions("EXT_null_initializer", "shared uint x = {}; void main() { x += 1; }");
    assert_eq!(zeroed.features, ["shaderZeroInitializeWorkgroupMemory"]);

    let blocks = "shared A { float a[10]; }; shared B { vec4 b[4]; }; void main() { a[0] = b[1].x; }";
    let blocks = with_extensions("EXT_shared_memory_block", blocks);
    assert_eq!((blocks.features, blocks.shared_bytes), (vec!["workgroupMemoryExplicitLayout"], 64));
}

#[test]
fn local_size_by_id_and_newer_spirv() {
    let text = r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionModeId %main LocalSizeId %x %two %two
        OpDecorate %x SpecId 5
        %void = OpTypeVoid
        %uint = OpTypeInt 32 0
        %x = OpSpecConstant %uint 8
        %two = OpConstant %uint 2
        %type = OpTypeFunction %void
        %main = OpFunction %void None %type
        %start = OpLabel
        OpReturn
        OpFunctionEnd"#;
    let interface = assembled(text).specialize(&[crate::entry(5, 32)]).unwrap();
    assert_eq!((interface.features, interface.local_size), (vec!["maintenance4"], [32, 2, 2]));

    let newer = compile(&Shader::spirv(&assemble_as(6, text))).unwrap();
    assert_eq!(newer.specialize(&[]).unwrap().features, ["maintenance4", "spirv1.6"]);
}
