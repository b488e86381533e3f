//! Bindings, uniforms and constants go by the names and the shapes of the source.

use tickgraph::{Algorithm, Manager, Op, Shader, Uniform, Value};

use crate::file;
use crate::support::{fails_with, manager};

/// Runs one workgroup, and gives the `len` floats at `result`.
fn result(gpu: &Manager, algorithm: Algorithm, len: u64) -> Vec<f32> {
    let result = gpu.zeros::<f32>(len).unwrap();
    let algorithm = gpu.algorithm(algorithm.bind_to("result", &result).workgroups(1)).unwrap();
    gpu.eval(Op::dispatch(&algorithm)).unwrap();
    result.read().unwrap()
}

fn wgsl(declarations: &str, body: &str) -> Algorithm {
    Algorithm::new(Shader::wgsl(format!(
        "@group(1) @binding(0) var<storage, read_write> result: array<f32>;\n{declarations}
         @compute @workgroup_size(1) fn main() {{ {body} }}"
    )))
}

fn members<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Members(entries.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

#[test]
fn a_wgsl_uniform_takes_its_members_with_or_without_the_wrapper() {
    let gpu = manager();
    let shader = wgsl("struct P { a: f32, b: f32 } @group(0) @binding(0) var<uniform> p: P;", "result[0] = p.a - p.b;");
    let wrapped = Uniform::new().set(0, members([("a", 5.into()), ("b", 2.into())]));
    for uniform in [Uniform::new().set("a", 5).set("b", 2), Uniform::new().set(0, 5).set(1, 2), wrapped] {
        assert_eq!(result(&gpu, shader.clone().bind_to("p", uniform), 1), [3.0]);
    }
    let unread = gpu.zeros::<f32>(1).unwrap();
    let misspelt = shader.bind_to("p", Uniform::new().set("aa", 5)).bind_to("result", &unread);
    fails_with(gpu.algorithm(misspelt), &["`P` has no member `aa`", "`a` (float), `b` (float)"]);
}

#[test]
fn wgsl_matrices_of_two_rows_go_column_by_column() {
    let shader = wgsl(
        "struct P { m: mat3x2f, after: f32, list: array<mat2x2f, 2> }
         @group(0) @binding(0) var<uniform> p: P;
         @group(0) @binding(1) var<uniform> lone: mat2x2f;",
        "result[0] = p.m[2][0]; result[1] = p.after; result[2] = p.list[1][0][1]; result[3] = lone[1][0];",
    );
    let p = Uniform::new().set("m", [1, 2, 3, 4, 5, 6]).set("after", 7).set("list", [[0; 4], [8, 9, 10, 11]]);
    let shader = shader.bind_to("p", p).bind_to("lone", Uniform::new().set("lone", [[12, 13], [14, 15]]));
    assert_eq!(result(&manager(), shader, 4), [5.0, 7.0, 9.0, 14.0]);
}

#[test]
fn wgsl_overrides_are_constants() {
    let gpu = manager();
    let shader = wgsl(
        "override gain: f32; @id(7) override count = 2u; override twice = 2 * count; override negate = false;
         override unused: i32; var<workgroup> room: array<f32, count>;
         @group(0) @binding(0) var<storage> ignored: array<f32>;",
        "result[0] = select(gain, -gain, negate) + room[count - 1]; result[1] = f32(twice);",
    );
    let ignored = gpu.zeros::<f32>(1).unwrap();
    assert_eq!(result(&gpu, shader.clone().constant("gain", 3).bind_to("ignored", &ignored), 2), [3.0, 4.0]);
    let all = shader.clone().constant("gain", 0.5).constant(7, 5).constant("negate", true).constant("unused", 1);
    assert_eq!(result(&gpu, all, 2), [-0.5, 10.0]);

    let shader = shader.bind_to("result", &ignored);
    fails_with(gpu.algorithm(shader.clone()), &["<inline>:2:", "`gain` has no default"]);
    fails_with(gpu.algorithm(shader.clone().constant("gian", 1)), &["did you mean `gain`", "`count` (#7)"]);
    fails_with(gpu.algorithm(shader.clone().constant("count", 1.5)), &["`count`", "a whole number"]);
    fails_with(gpu.algorithm(shader.constant("count", -1)), &["`count`", "out of range"]);
}

#[test]
fn hlsl_registers_of_one_number_are_bound_by_letter_or_by_name() {
    let gpu = manager();
    let shader = Shader::hlsl(
        "#define INPUT(n) register(t##n)
         RWStructuredBuffer<float> result : register(u0);
         StructuredBuffer<float> second : INPUT(1);
         StructuredBuffer<float> first : INPUT(0);
         cbuffer Knobs : register(b0) { float bias; float3 weights; };
         [[vk::binding(1)]] StructuredBuffer<float> placed : register(t0);
         [numthreads(1, 1, 1)] void CSMain() { result[0] = bias + dot(weights, float3(placed[0], second[0], first[0])); }",
    );
    let [placed, first, second, sum] = [1.0_f32, 2.0, 3.0, 0.0].map(|value| gpu.tensor(&[value]).unwrap());
    let knobs = Uniform::new().set("bias", 4000).set("weights", [100, 1, 10]);
    let in_order = Algorithm::new(shader.clone()).bind(&placed).bind(knobs.clone()).bind_all([&first, &second, &sum]);
    gpu.eval(Op::dispatch(&gpu.algorithm(in_order).unwrap())).unwrap();
    assert_eq!(sum.read().unwrap(), [4123.0]);

    let named = Algorithm::new(shader).bind_to("Knobs", knobs).bind_to("placed", &placed);
    assert_eq!(result(&gpu, named.bind_to("first", &first).bind_to("second", &second), 1), [4123.0]);
}

#[test]
fn hlsl_matrices_go_column_by_column_however_they_are_stored() {
    let shader = Shader::hlsl(
        "RWStructuredBuffer<float> result;
         cbuffer P { float2x3 wide; row_major float2x2 square; };
         [[vk::constant_id(0)]] const float extra = 1;
         [numthreads(1, 1, 1)] void main() { result[0] = wide[0][2]; result[1] = square[1][0]; result[2] = extra; }",
    );
    let uniform = Uniform::new().set("wide", [[1, 2], [3, 4], [5, 6]]).set("square", [7, 8, 9, 10]);
    let algorithm = Algorithm::new(shader).bind_to("P", uniform).constant("extra", 11);
    assert_eq!(result(&manager(), algorithm, 3), [5.0, 8.0, 11.0]);
}

#[test]
fn slang_takes_arrays_and_matrices_in_either_spelling() {
    let gpu = manager();
    let bodies = gpu.zeros::<f32>(8).unwrap();
    let square = Uniform::new().set("square", [[3, 4], [5, 6]]);
    let plain = square.clone().set("weights", [1, 2]).set("wide", [[7, 8], [9, 10], [11, 12]]);
    let wrapped = square.set("weights", members([("data", [1, 2].into())])).set("wide", [[7, 9, 11], [8, 10, 12]]);
    for uniform in [plain, wrapped] {
        let algorithm = Algorithm::new(file("values.spv")).bind_to("params", uniform).bind_to("bodies", &bodies);
        assert_eq!(result(&gpu, algorithm, 6)[..4], [2.0, 5.0, 9.0, 12.0]);
    }
}

#[test]
fn a_slang_parameter_is_bound_with_or_without_its_prefix() {
    let gpu = manager();
    for [now_key, next_key] in [["now", "next"], ["entryPointParams.now", "entryPointParams.next"]] {
        let [now, next] = [5_u32, 0].map(|value| gpu.tensor(&[value]).unwrap());
        let step = Algorithm::new(file("step.spv")).bind_to(next_key, &next).bind_to(now_key, &now).push("salt", 1);
        gpu.eval(Op::dispatch(&gpu.algorithm(step).unwrap())).unwrap();
        assert_eq!(next.read().unwrap(), [16]);
    }
}

#[test]
fn assembly_runs() {
    let gpu = manager();
    let value = gpu.zeros::<u32>(1).unwrap();
    gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(file("seven.spvasm")).bind(&value)).unwrap())).unwrap();
    assert_eq!(value.read().unwrap(), [7]);
}
