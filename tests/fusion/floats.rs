//! Fused and unfused floats have the same bits, so that a result does not depend on when its fused pipeline arrives.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::ops::{Multiply, Reduce};
use tickgraph::{Algorithm, AlgorithmHandle, Manager, Memory, Op, Sequence, Shader, Tensor, TensorHandle};
use tickgraph_shader::Compiler;

use crate::devices::{fused, manager, not_yet_fused, seeds, unfused};
use crate::support::glsl;

/// Of both signs and many sizes, so that any other order of additions rounds differently.
fn noise(gpu: &Manager, seed: u64, len: usize) -> TensorHandle<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values: Vec<f32> =
        (0..len).map(|_| rng.random_range(-1.0..1.0) * rng.random_range(0.01_f32..2.0).powi(3)).collect();
    gpu.tensor(&values).unwrap()
}

fn scratch(gpu: &Manager, len: usize) -> TensorHandle<f32> {
    gpu.add_tensor(Tensor::zeros::<f32>(len as u64).with_memory(Memory::Scratch)).unwrap()
}

/// `result[i] = expression`, over the arrays `a` and `b`.
fn stage(gpu: &Manager, expression: &str, tensors: [&TensorHandle<f32>; 3]) -> AlgorithmHandle {
    let shader = glsl(&format!(
        "layout(local_size_x = 256) in;
         layout(binding = 0) buffer Result {{ float result[]; }};
         layout(binding = 1) buffer A {{ float a[]; }};
         layout(binding = 2) buffer B {{ float b[]; }};
         void main() {{
             uint i = gl_GlobalInvocationID.x;
             if (i < result.length()) result[i] = {expression};
         }}"
    ));
    gpu.algorithm(Algorithm::new(shader).bind_all(tensors)).unwrap()
}

/// Runs the sequence twice, and gives the bits of `result` and whether any of the sequence was fused.
fn bits_after(gpu: &Manager, sequence: impl Into<Sequence>, result: &TensorHandle<f32>) -> (Vec<u32>, bool) {
    let sequence = gpu.sequence(sequence).unwrap();
    sequence.eval().unwrap();
    sequence.eval().unwrap();
    let bits = result.read().unwrap().into_iter().map(f32::to_bits).collect();
    (bits, !gpu.plan([&sequence]).unwrap().fused.is_empty())
}

/// Each pair invites the compiler to contract, reassociate or cancel across the two dispatches.
#[test]
fn arithmetic_is_not_rearranged_across_dispatches() {
    let pairs = [
        ("a[i] * b[i]", "a[i] + b[i]"),
        ("a[i] * 1.1", "a[i] * 0.7"),
        ("a[i] + 0.1", "a[i] + 1000.3"),
        ("a[i] + b[i]", "a[i] - b[i]"),
        ("a[i] / b[i]", "a[i] * b[i]"),
        ("sqrt(abs(a[i]))", "1.0 / a[i]"),
    ];
    let managers = [manager(fused()), manager(not_yet_fused())];
    for (first, second) in pairs {
        for (len, is_scratch) in [(500, false), (10_000, true)] {
            let [with, without] = managers.each_ref().map(|gpu| {
                let [a, b, result] = [1, 2, 3].map(|seed| noise(gpu, seed, len));
                let between = if is_scratch { scratch(gpu, len) } else { noise(gpu, 4, len) };
                let stages = [stage(gpu, first, [&between, &a, &b]), stage(gpu, second, [&result, &between, &b])];
                bits_after(gpu, stages.iter().map(Op::dispatch).collect::<Sequence>(), &result)
            });
            assert!(with.1, "`{first}` and `{second}` on {len} floats were not fused");
            assert!(with.0 == without.0, "`{first}` and then `{second}` differ on {len} floats");
        }
    }
}

#[test]
fn the_rounds_of_a_loop_are_not_folded() {
    let managers = [manager(fused()), manager(not_yet_fused())];
    for expression in ["result[i] + 0.1", "result[i] * 0.99 + a[i] * b[i]"] {
        let [with, without] = managers.each_ref().map(|gpu| {
            let [a, b, result] = [1, 2, 3].map(|seed| noise(gpu, seed, 6000));
            let round = stage(gpu, expression, [&result, &a, &b]);
            bits_after(gpu, Op::repeat(8, [Op::dispatch(&round)]), &result)
        });
        assert!(with.1 && with.0 == without.0, "{expression}");
    }
}

#[test]
fn a_dot_product_adds_in_the_same_order_at_every_length() {
    let managers = [manager(fused()), manager(unfused())];
    let lengths = [1, 2, 3, 31, 255, 256, 257, 1000, 1024, 4095, 4096, 4097, 8191, 8192, 8193, 20_000, 65_536, 300_001];
    for len in lengths {
        let [with, without] = managers.each_ref().map(|gpu| {
            let [a, b, total] = [noise(gpu, 1, len), noise(gpu, 2, len), noise(gpu, 3, 1)];
            let products = scratch(gpu, len);
            let multiply = gpu.algorithm(Algorithm::operator(Multiply).bind_all([&a, &b, &products])).unwrap();
            let sum = gpu.algorithm(Algorithm::operator(Reduce::sum()).bind_all([&products, &total])).unwrap();
            bits_after(gpu, Sequence::new().dispatch(&multiply).dispatch(&sum), &total)
        });
        assert!(with.1, "a dot product of {len} was not fused");
        assert_eq!(with.0, without.0, "{len} floats");
    }
}

#[test]
fn a_nan_anywhere_reaches_the_result_of_a_fused_reduction() {
    let gpu = manager(fused());
    for reduce in [Reduce::sum(), Reduce::min(), Reduce::max()] {
        for len in [700, 20_000] {
            let [a, total] = [noise(&gpu, 1, len), noise(&gpu, 2, 1)];
            let doubled = scratch(&gpu, len);
            a.write_at(len as u64 - 5, &[f32::NAN]).unwrap();
            let double = stage(&gpu, "a[i] + b[i]", [&doubled, &a, &a]);
            let combine = gpu.algorithm(Algorithm::operator(reduce).bind_all([&doubled, &total])).unwrap();
            let (bits, is_fused) = bits_after(&gpu, Sequence::new().dispatch(&double).dispatch(&combine), &total);
            assert!(is_fused && f32::from_bits(bits[0]).is_nan(), "{reduce:?} of {len}");
        }
    }
}

/// Arithmetic of depth `depth` over the arrays, some values that are the same for all invocations, and the index.
fn random_expression(rng: &mut ChaCha8Rng, depth: u32) -> String {
    let leaves = ["result[i]", "a[i]", "b[i]", "a[i]", "b[i]", "b[0]", "b[1]", "0.37", "1.9", "float(i % 7)"];
    if depth == 0 {
        return leaves[rng.random_range(0..leaves.len())].to_owned();
    }
    let [x, y] = [depth - 1, rng.random_range(0..depth)].map(|depth| random_expression(rng, depth));
    match rng.random_range(0..12) {
        0..3 => format!("({x} + {y})"),
        3..5 => format!("({y} - {x})"),
        5..9 => format!("({x} * {y})"),
        9 => format!("({x} / (1.5 + abs({y})))"),
        10 => format!("mix({x}, {y}, 0.3)"),
        _ => format!("sqrt(abs({x}))"),
    }
}

#[test]
fn random_arithmetic_has_the_same_bits() {
    let managers = [manager(fused()), manager(not_yet_fused())];
    let mut differing = Vec::new();
    for seed in seeds(9, 12) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // The bounds keep the values finite through the rounds.
        let expressions = [(); 2].map(|()| format!("clamp({}, -50.0, 50.0)", random_expression(&mut rng, 4)));
        let len = [700, 3000, 20_000][seed as usize % 3];
        let [with, without] = managers.each_ref().map(|gpu| {
            let [a, b, result, other] = [1, 2, 3, 4].map(|seed| noise(gpu, seed, len));
            let total = gpu.zeros::<f32>(1).unwrap();
            let sum = gpu.algorithm(Algorithm::operator(Reduce::sum()).bind_all([&result, &total])).unwrap();
            let round =
                [stage(gpu, &expressions[0], [&other, &a, &b]), stage(gpu, &expressions[1], [&result, &other, &b])];
            let mut round: Vec<_> = round.iter().map(Op::dispatch).collect();
            round.extend((seed % 2 == 0).then(|| Op::dispatch(&sum)));
            bits_after(gpu, Op::repeat(3, round), &result)
        });
        assert!(with.1, "{expressions:?} were not fused");
        differing.extend((with.0 != without.0).then_some(expressions));
    }
    assert!(differing.is_empty(), "{} differ: {differing:#?}", differing.len());
}

/// A CPU device contracts nothing, so the contracted module is run here as a user's shader. Small integers are exact.
#[test]
fn contracted_arithmetic_means_the_same() {
    let shader = glsl(
        "layout(local_size_x = 1) in;
         layout(binding = 0) buffer Result { float result[]; };
         layout(binding = 1) buffer Given { vec4 u, v; float a, b, c; };
         void main() {
             result[0] = a * b + c;
             result[1] = c + a * b;
             result[2] = a * b - c;
             result[3] = c - a * b;
             result[4] = a * b - b * c;
             result[5] = dot(u, v);
             result[6] = dot(u.xy, v.zw);
             result[7] = (u * a - v).w;
             result[8] = (mat2(u) * v.xy + v.zw).y;
         }",
    );
    let module = Compiler::new(None).compile(&shader).unwrap();
    let contracted = module.pinned(true).unwrap().unwrap();
    assert!(contracted.words() != module.pinned(false).unwrap().unwrap().words());
    assert!(contracted.pinned(true).unwrap().is_none(), "some arithmetic is still free to change");

    let gpu = manager(unfused());
    let given = gpu.tensor(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 2.0, 3.0, 11.0, 0.0]).unwrap();
    let result = gpu.zeros::<f32>(9).unwrap();
    let algorithm = Algorithm::new(Shader::spirv(contracted.words())).bind_all([&result, &given]).workgroups([1, 1, 1]);
    gpu.sequence(Op::dispatch(&gpu.algorithm(algorithm).unwrap())).unwrap().eval().unwrap();
    assert_eq!(result.read().unwrap(), [17.0, 17.0, -5.0, 5.0, -27.0, 70.0, 23.0, 0.0, 42.0]);
}

#[test]
fn long_arithmetic_is_left_as_it_was_written_and_so_is_not_fused() {
    let gpu = manager(fused());
    let x = gpu.tensor(&[1.0_f32]).unwrap();
    let shader = glsl(
        "layout(binding = 0) buffer X { float x; };
         layout(push_constant) uniform Push { uint rounds; };
         void main() { for (uint round = 0; round < rounds; round++) x = 0.5 * x + 1.0; }",
    );
    for (rounds, is_fused) in [(30, true), (10_000, false)] {
        let step = gpu.algorithm(Algorithm::new(shader.clone()).bind(&x).push("rounds", rounds)).unwrap();
        assert_eq!(bits_after(&gpu, Op::repeat(2, [Op::dispatch(&step)]), &x), (vec![2.0_f32.to_bits()], is_fused));
    }
}
