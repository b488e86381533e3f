//! SPIR-V that is given, whole or damaged.

use std::fs;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_shader::{BindingKind, Compiler, Module, Shader, ShaderError, Value};

use crate::{assemble, assemble_as, compile, entry, module};

const RICH: &str = "layout(local_size_x_id = 0) in;
    layout(constant_id = 1) const int N = 4;
    struct Body { vec3 at; mat2 turn; };
    layout(binding = 0) buffer Bodies { Body bodies[]; };
    layout(binding = 1) uniform Params { vec4 weights[N * 2]; } params[2];
    layout(binding = 2, r32ui) uniform uimage2D counts;
    layout(push_constant) uniform Push { uint count; float rate; };
    shared float tile[gl_WorkGroupSize.x + N / 2];
    float weigh(uint i) { return params[1].weights[i].x * rate; }
    void main() {
        for (uint i = 0; i < count; i++) { tile[i] = weigh(i); bodies[i].at.y += tile[0]; }
        imageAtomicAdd(counts, ivec2(0), 1);
    }";

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn words_bytes_and_files_give_the_same_module() {
    let original = module(RICH);
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("rich.SPV");
    fs::write(&path, bytes(original.words())).unwrap();

    for shader in [Shader::spirv(original.words()), Shader::spirv_bytes(&bytes(original.words())), Shader::file(&path)]
    {
        let module = compile(&shader).unwrap();
        assert_eq!((module.id(), module.specialize(&[])), (original.id(), original.specialize(&[])));
    }
    assert_eq!(compile(&Shader::file(&path)).unwrap().files(), [path]);
}

#[test]
fn bytes_that_are_not_spirv_say_why() {
    let words = module(RICH).words().to_vec();
    let swapped: Vec<u32> = words.iter().map(|word| word.swap_bytes()).collect();
    for (bytes, expected) in [
        (vec![], "it is empty"),
        (b"#version 450".to_vec(), "it starts with 0x72657623"),
        (bytes(&swapped), "big-endian"),
        (bytes(&words)[..21].to_vec(), "21 bytes is not a multiple of 4"),
        (bytes(&words[..3]), "the header alone takes 20"),
    ] {
        let Err(ShaderError::InvalidSpirv { reason }) = compile(&Shader::spirv_bytes(&bytes)) else {
            panic!("{expected}")
        };
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn every_truncation_is_invalid() {
    let module = module("layout(binding = 0) buffer B { uint x; }; void main() { x = 1; }");
    for len in 0..module.words().len() {
        let result = compile(&Shader::spirv(&module.words()[..len]));
        assert!(matches!(result, Err(ShaderError::InvalidSpirv { .. })), "{len} words: {result:?}");
    }
}

/// Empty functions `%a` and `%b` under these entry points, and a buffer that only `%b` writes.
fn with_entry_points(header: &str) -> Shader {
    let text = format!(
        "OpCapability Shader
        OpMemoryModel Logical GLSL450
        {header}
        OpDecorate %block BufferBlock
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %group DescriptorSet 1
        %group = OpDecorationGroup
        OpGroupDecorate %group %buffer
        OpDecorate %buffer Binding 2
        %void = OpTypeVoid
        %uint = OpTypeInt 32 0
        %block = OpTypeStruct %uint
        %pointer = OpTypePointer Uniform %block
        %buffer = OpVariable %pointer Uniform
        %null = OpConstantNull %block
        %type = OpTypeFunction %void
        %a = OpFunction %void None %type
        %start_a = OpLabel
        OpReturn
        OpFunctionEnd
        %b = OpFunction %void None %type
        %start_b = OpLabel
        OpStore %buffer %null
        OpReturn
        OpFunctionEnd"
    );
    Shader::spirv(&assemble_as(0, &text))
}

#[test]
fn another_stage_is_refused() {
    let error = compile(&with_entry_points(r#"OpEntryPoint Vertex %a "main""#)).unwrap_err();
    assert_eq!(error.to_string(), "not a compute shader: its entry points are `main` (Vertex)");
}

#[test]
fn each_entry_point_has_its_own_interface() {
    let shader = with_entry_points(
        r#"OpEntryPoint GLCompute %a "idle"
        OpEntryPoint GLCompute %b "clear"
        OpExecutionMode %a LocalSize 2 1 1
        OpExecutionMode %b LocalSize 3 1 1"#,
    );
    let error = compile(&shader).unwrap_err();
    assert_eq!(error.to_string(), "no compute entry point is named `main`; the shader has `idle`, `clear`");

    let [idle, clear] = ["idle", "clear"].map(|name| compile(&shader.clone().entry_point(name)).unwrap());
    assert_ne!(idle.id(), clear.id());
    let [idle, clear] = [idle, clear].map(|module| module.specialize(&[]).unwrap());
    assert_eq!((idle.local_size[0], idle.bindings.len(), clear.local_size[0]), (2, 0, 3));
    assert_eq!(clear.bindings[0].to_string(), "set 1, binding 2");
    assert!(clear.bindings[0].writes && matches!(clear.bindings[0].kind, BindingKind::Storage(_)));
}

#[test]
fn the_only_entry_point_may_have_any_name() {
    let shader = with_entry_points("OpEntryPoint GLCompute %a \"kernel\"\nOpExecutionMode %a LocalSize 1 1 1");
    assert_eq!(compile(&shader).unwrap().entry_point(), "kernel");
}

#[test]
fn stripped_spirv_works_by_position() {
    const NAMES: [u32; 2] = [5, 6];
    let module = module(RICH);
    let (header, mut rest) = module.words().split_at(5);
    let mut stripped = header.to_vec();
    while let Some(first) = rest.first() {
        let instruction = rest.split_off(..(first >> 16) as usize).unwrap();
        stripped.extend(instruction.iter().filter(|_| !NAMES.contains(&(first & 0xffff))));
    }

    let module = compile(&Shader::spirv(&stripped)).unwrap();
    let interface = module.specialize(&[entry(0, 8), entry(1, 6)]).unwrap();
    assert_eq!((interface.shared_bytes, interface.bindings[0].names.len()), (44, 0));
    let push = interface.push.unwrap();
    assert_eq!(push.pack(&Value::Members(vec![entry(1, 0), entry(0, 3)])).unwrap(), [3, 0, 0, 0, 0, 0, 0, 0]);
    assert!(matches!(module.specialize(&[entry("", 1)]), Err(ShaderError::UnknownConstant { .. })));
}

#[test]
fn a_length_that_only_specialization_makes_wrong_is_caught() {
    let words = assemble(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %int = OpTypeInt 32 1
        %min = OpConstant %int -2147483648
        %minus_one = OpConstant %int -1
        %len = OpSpecConstantOp %int SDiv %min %minus_one
        %array = OpTypeArray %int %len
        %type = OpTypeFunction %void
        %main = OpFunction %void None %type
        %start = OpLabel
        OpReturn
        OpFunctionEnd"#,
    );
    let result = compile(&Shader::spirv(&words)).unwrap().specialize(&[]);
    assert!(matches!(result, Err(ShaderError::BadSize { value: -2_147_483_648, .. })), "{result:?}");
}

#[test]
fn mutated_spirv_never_panics() {
    let original = module(RICH);
    let compiler = Compiler::new(None);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let (mut accepted, mut refused) = (0, 0);

    for round in 0..3000 {
        let mut words = original.words().to_vec();
        for _ in 0..random.random_range(1..=2) {
            let [at, other] = [(); 2].map(|()| random.random_range(0..words.len()));
            match random.random_range(0..6) {
                0 => words[at] ^= 1 << random.random_range(0..32),
                1 => words[at] = random.random_range(0..100),
                2 => words[at] = [0, 1 << 31, u32::MAX][random.random_range(0..3)],
                3 => words[at] = words[at].wrapping_add(1),
                4 => words.swap(at, other),
                _ => _ = words.remove(at),
            }
        }
        match compiler.compile(&Shader::spirv(&words)) {
            Ok(module) => {
                accepted += 1;
                let values = [entry(1, random.random_range(-1..9))];
                if let Some(push) = module.specialize(&values).ok().and_then(|interface| interface.push) {
                    assert!(push.pack(&[1, 2].into()).ok().is_none_or(|bytes| bytes.len() as u64 == push.size()));
                }
            }
            // This is what a panic during the analysis would become.
            Err(error @ ShaderError::Compiler { .. }) => panic!("round {round}: {error}"),
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted, {refused} refused");
}

const MAIN: &str = "OpEntryPoint GLCompute %b \"main\"\nOpExecutionMode %b LocalSize 1 1 1";

#[test]
fn what_a_driver_could_read_in_another_way_is_invalid() {
    for second in
        ["OpDecorate %buffer Binding 3", "OpDecorate %buffer DescriptorSet 0", "OpExecutionMode %b LocalSize 2 1 1"]
    {
        let result = compile(&with_entry_points(&format!("{MAIN}\n{second}")));
        assert!(matches!(result, Err(ShaderError::InvalidSpirv { .. })), "{second}: {result:?}");
    }
    let mut words = compile(&with_entry_points(MAIN)).unwrap().words().to_vec();
    *words.iter_mut().find(|word| word.to_le_bytes() == *b"main").unwrap() = u32::from_le_bytes(*b"m\xe9in");
    assert!(compile(&Shader::spirv(&words)).unwrap_err().to_string().contains("not UTF-8"));
}

#[test]
fn a_vast_binding_number_is_refused() {
    let mut words = module("layout(binding = 12345) buffer B { uint x; }; void main() { x = 1; }").words().to_vec();
    *words.iter_mut().find(|word| **word == 12345).unwrap() = u32::MAX;
    assert!(matches!(compile(&Shader::spirv(&words)), Err(ShaderError::Limit { limit: 65_535, .. })));
}

/// A module with an empty `main`, `extensions`, and `declarations` that may use `%uint`.
fn declaring(extensions: &str, declarations: &str) -> Result<Module, ShaderError> {
    compile(&Shader::spirv(&assemble(&format!(
        "OpCapability Shader
        {extensions}
        OpMemoryModel Logical GLSL450
        {MAIN}
        %void = OpTypeVoid
        %uint = OpTypeInt 32 0
        {declarations}
        %type = OpTypeFunction %void
        %b = OpFunction %void None %type
        %start = OpLabel
        OpReturn
        OpFunctionEnd"
    ))))
}

#[test]
fn types_that_double_at_each_level_never_reach_the_validator() {
    let structs: String = (0..60).map(|n| format!("%s{} = OpTypeStruct %s{n} %s{n}\n", n + 1)).collect();
    let variable = "%pointer = OpTypePointer Private %s60\n%variable = OpVariable %pointer Private";
    let result = declaring("", &format!("%s0 = OpTypeStruct %uint\n{structs}{variable}"));
    assert!(matches!(result, Err(ShaderError::Limit { limit: 0x10_0000, .. })), "{result:?}");
}

#[test]
fn what_no_device_was_asked_for_never_reaches_the_driver() {
    let error = declaring("OpExtension \"SPV_KHR_ray_tracing\"", "").unwrap_err();
    assert!(matches!(&error, ShaderError::Unsupported { what } if what.contains("SPV_KHR_ray_tracing")), "{error}");
    assert_eq!(declaring("OpCapability Geometry", "").unwrap().specialize(&[]).unwrap().features, ["geometryShader"]);
}

#[test]
fn one_id_cannot_set_constants_of_two_sizes() {
    let module = module(
        "layout(local_size_x_id = 0) in; layout(constant_id = 0) const double D = 1; void main() { double d = D; }",
    );
    assert!(module.specialize(&[]).is_ok());
    assert!(matches!(module.specialize(&[entry("D", 2)]), Err(ShaderError::Unsupported { .. })));
}

#[test]
fn aliases_cannot_disagree_on_whether_their_length_is_open() {
    let interface = crate::interface(
        "layout(binding = 0) buffer A { uint x; } fixed_length[4];
        #extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0) buffer B { uint x; } open[];
        void main() { open[gl_WorkGroupID.x].x = fixed_length[3].x; }",
    );
    assert!(matches!(interface.bindings[0].kind, BindingKind::Unsupported(_)));
}
