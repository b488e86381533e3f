//! Specialization constants, and all that depends on them.

use tickgraph_shader::{Count, ShaderError};

use crate::{assembled, block, entry, module};

const MIXED: &str = "#extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(constant_id = 4) const float rate = 0.5;
    layout(constant_id = 1) const bool enabled = false;
    layout(constant_id = 2) const int16_t shift = 3s;
    layout(constant_id = 9) const double scale = 1.0;
    layout(binding = 0) buffer B { double x; };
    void main() { if (enabled) x = rate * scale * shift; }";

#[test]
fn constants_are_set_by_name_or_id_and_the_last_entry_wins() {
    let module = module(MIXED);
    let values = [entry("rate", [0]), entry(2, -2), entry("enabled", true), entry(4, 1)];
    let expected = [(1, vec![1, 0, 0, 0]), (2, vec![0xfe, 0xff]), (4, vec![0, 0, 0x80, 0x3f])];
    assert_eq!(module.specialize(&values).unwrap().constants, expected);
    assert_eq!(module.specialize(&[]).unwrap().constants, []);
}

#[test]
fn mistakes_name_both_sides() {
    let module = module(MIXED);
    let error = |entry| module.specialize(&[entry]).unwrap_err().to_string();
    let has = "it has `enabled` (#1), `shift` (#2), `rate` (#4), `scale` (#9)";
    assert_eq!(
        error(entry("RATE", 1)),
        format!("the shader has no specialization constant `RATE` (did you mean `rate`?); {has}")
    );
    assert_eq!(error(entry(3, 1)), format!("the shader has no specialization constant #3; {has}"));
    assert_eq!(error(entry("shift", 40_000)), "`shift`: 40000 is out of range for i16, whose limit is 32767");
    assert_eq!(error(entry("enabled", 2)), "`enabled`: expected a bool, found 2");
}

#[test]
fn local_size_comes_from_literals_and_constants() {
    assert_eq!(module("void main() {}").specialize(&[]).unwrap().local_size, [1, 1, 1]);

    let module = module(
        "layout(local_size_x = 8, local_size_x_id = 0, local_size_y = 4, local_size_z_id = 1) in;
        shared float tile[gl_WorkGroupSize.x * gl_WorkGroupSize.y + 1];
        void main() { tile[0] = 0; }",
    );
    let sizes =
        |values: &[_]| module.specialize(values).map(|interface| (interface.local_size, interface.shared_bytes));
    assert_eq!(sizes(&[]), Ok(([8, 4, 1], 33 * 4)));
    assert_eq!(sizes(&[entry(0, 16), entry(1, 2)]), Ok(([16, 4, 2], 65 * 4)));
    assert_eq!(
        sizes(&[entry(1, 0)]).unwrap_err().to_string(),
        "the local size in z is 0 after specialization; it must be from 1 to 4294967295"
    );
}

#[test]
fn a_local_size_can_share_its_id_with_a_named_constant() {
    let module = module(
        "layout(local_size_x_id = 0) in;
        layout(constant_id = 0) const uint WIDTH = 1;
        shared uint sums[WIDTH];
        void main() { sums[0] = 0; }",
    );
    let interface = module.specialize(&[entry("WIDTH", 64)]).unwrap();
    assert_eq!((interface.local_size, interface.shared_bytes), ([64, 1, 1], 256));
}

/// The length of a shared array, with `A` and `B` set.
fn length(expression: &str, a: i32, b: i32) -> Result<u64, ShaderError> {
    let module = module(&format!(
        "layout(constant_id = 0) const int A = 8;
        layout(constant_id = 1) const int B = 2;
        shared float cells[{expression}];
        void main() {{ cells[0] = A + B; }}"
    ));
    Ok(module.specialize(&[entry("A", a), entry("B", b)])?.shared_bytes / 4)
}

#[test]
fn expressions_of_constants_are_worked_out() {
    for (expression, a, b, expected) in [
        ("(A + B - 1) / B * B", 10, 4, 12),
        ("A / B + 10", -7, 2, 7),
        ("A % B + 1", -7, 3, 3),
        ("uint(A) / uint(B)", -2, 1 << 30, 3),
        ("uint(A) % uint(B) + 1", -1, 10, 6),
        ("(A << B) | 1", 3, 4, 49),
        ("(A >> B) + 10", -16, 2, 6),
        ("uint(A) >> B", -1, 28, 15),
        ("(A ^ B) & ~1", 12, 7, 10),
        ("20 + -A", 5, 0, 15),
        ("A > B ? A : B", -9, 3, 3),
        ("uint(A) > uint(B) ? 5 : 6", -9, 3, 5),
        ("!(A == B) ? 5 : 6", 3, 3, 6),
        ("ivec3(A, B, 7).zyx.y", 1, 9, 9),
        ("A * B + 5", 1 << 16, 1 << 16, 5),
    ] {
        assert_eq!(length(expression, a, b), Ok(expected), "{expression}");
    }
}

#[test]
fn lengths_that_make_no_sense_are_refused() {
    let what = "the length of `cells`".to_owned();
    assert_eq!(length("A / B", 1, 0), Err(ShaderError::UndefinedSize { what: what.clone() }));
    assert_eq!(length("A << B", 1, 32), Err(ShaderError::UndefinedSize { what: what.clone() }));
    assert_eq!(length("A - B", 1, 3), Err(ShaderError::BadSize { what, value: -2, limit: u64::MAX }));

    let local = module("layout(constant_id = 0) const uint N = 1; void main() { float x[N]; x[0] = 1; }");
    assert!(matches!(local.specialize(&[entry("N", 0)]), Err(ShaderError::BadSize { value: 0, .. })));
}

#[test]
fn a_vast_shared_array_saturates() {
    let module =
        module("layout(constant_id = 0) const uint N = 1; shared vec4 x[N][N]; void main() { x[0][0].x = 1; }");
    assert_eq!(module.specialize(&[entry("N", u32::MAX)]).unwrap().shared_bytes, u64::MAX);
}

#[test]
fn blocks_and_descriptor_counts_follow_the_constants() {
    let module = module(
        "layout(constant_id = 0) const uint N = 2;
        layout(binding = 0) buffer B { uint head; vec2 tail[N]; } b[N + 1];
        layout(push_constant) uniform P { float weights[N * 2]; };
        void main() { b[0].tail[0].x = weights[0]; }",
    );
    let interface = module.specialize(&[entry("N", 5)]).unwrap();
    assert_eq!((interface.bindings[0].count, block(&interface.bindings[0]).size()), (Count::Array(6), 8 + 5 * 8));
    assert_eq!(interface.push.unwrap().size(), 40);
}

#[test]
fn an_array_may_not_grow_over_the_next_member() {
    let module = module(
        "layout(constant_id = 0) const uint N = 2;
        layout(binding = 0) buffer B { float head[N]; uint after; };
        void main() { after = 1; }",
    );
    assert!(module.specialize(&[entry("N", 2)]).is_ok());
    let overlap = ShaderError::Overlap { what: "`head`".to_owned(), size: 12, room: 8 };
    assert_eq!(module.specialize(&[entry("N", 3)]), Err(overlap));
}

#[test]
fn composites_are_taken_apart_and_put_together() {
    let module = assembled(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionModeId %main LocalSizeId %x %y %z
        OpDecorate %n SpecId 0
        %void = OpTypeVoid
        %uint = OpTypeInt 32 0
        %two = OpConstant %uint 2
        %uvec2 = OpTypeVector %uint 2
        %pairs = OpTypeArray %uvec2 %two
        %n = OpSpecConstant %uint 1
        %twos = OpConstantComposite %uvec2 %two %two
        %mixed = OpSpecConstantOp %uvec2 CompositeInsert %n %twos 1
        %product = OpSpecConstantOp %uvec2 IMul %mixed %twos
        %both = OpSpecConstantComposite %pairs %mixed %product
        %x = OpSpecConstantOp %uint CompositeExtract %both 1 1
        %y = OpSpecConstantOp %uint CompositeExtract %both 1 0
        %z = OpSpecConstantOp %uint CompositeExtract %both 0 1
        %type = OpTypeFunction %void
        %main = OpFunction %void None %type
        %start = OpLabel
        OpReturn
        OpFunctionEnd"#,
    );
    assert_eq!(module.specialize(&[entry(0, 7)]).unwrap().local_size, [14, 4, 7]);
}
