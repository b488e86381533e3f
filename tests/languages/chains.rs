//! Chains of dispatches are fused and batched in every language, and equal a model on the CPU.

use tickgraph::{Algorithm, Fusion, Op, Options, Sequence, Shader};

use crate::file;
use crate::support::manager_with;

const CHAINS: u32 = 4;
const ROUNDS: usize = 6;

/// Runs several chains of `next[i] = now[source(i)] * 3 + salt`, whose steps take turns among `shaders`. Gives the
/// dispatches that the device got.
fn dispatches(shaders: &[Shader], fusion: Fusion, len: u32, source: fn(usize) -> usize) -> u64 {
    let gpu = manager_with(Options::default().fusion(fusion).batching(tickgraph::Batching::Always));
    let first = |salt: u32| (salt..salt + len).collect::<Vec<u32>>();
    let pairs: Vec<_> = (0..CHAINS).map(|salt| [(); 2].map(|()| gpu.tensor(&first(salt)).unwrap())).collect();
    let mut algorithms = Vec::new();
    for (pair, salt) in pairs.iter().zip(0_u32..) {
        for (round, shader) in shaders.iter().cycle().take(ROUNDS).enumerate() {
            let step = Algorithm::new(shader.clone()).bind_all([&pair[round % 2], &pair[1 - round % 2]]);
            algorithms.push(gpu.algorithm(step.push("salt", salt)).unwrap());
        }
    }
    gpu.eval(algorithms.iter().map(Op::dispatch).collect::<Sequence>()).unwrap();

    for ([result, _], salt) in pairs.iter().zip(0..) {
        let step = |now: Vec<u32>| (0..now.len()).map(|i| now[source(i)] * 3 + salt).collect();
        assert!(result.read().unwrap() == (0..ROUNDS).fold(first(salt), |now, _| step(now)), "chain {salt}");
    }
    gpu.stats().unwrap().dispatches
}

/// The longer chain is too long for one workgroup, so it is fused only if each index is proved to be the invocation's own.
fn assert_fused_and_batched(shaders: &[Shader]) {
    assert_eq!(dispatches(shaders, Fusion::Off, 100, |i| i), ROUNDS as u64);
    assert_eq!([100, 100_000].map(|len| dispatches(shaders, Fusion::Always, len, |i| i)), [1, 1]);
}

#[test]
fn wgsl_is_fused_and_batched() {
    assert_fused_and_batched(&[file("step.wgsl")]);
}

#[test]
fn hlsl_is_fused_and_batched() {
    assert_fused_and_batched(&[file("step.hlsl")]);
}

#[test]
fn slang_is_fused_and_batched() {
    assert_fused_and_batched(&[file("step.spv")]);
}

#[test]
fn languages_are_fused_with_each_other() {
    assert_fused_and_batched(&["step.wgsl", "step.hlsl", "step.spv"].map(file));
}

#[test]
fn wgsl_with_workgroup_arrays_is_fused_and_batched() {
    let shaders = [file("reverse.wgsl")];
    assert_eq!(dispatches(&shaders, Fusion::Off, 256, |i| i ^ 63), ROUNDS as u64);
    assert_eq!(dispatches(&shaders, Fusion::Always, 64, |i| i ^ 63), 1);
}

#[test]
fn what_naga_compiled_elsewhere_runs_with_its_workgroup_arrays() {
    use naga::back::spv::{Options, WriterFlags, write_vec};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    let source = include_str!("shaders/reverse.wgsl")
        .replace("var<immediate> salt: u32;", "struct Knobs { salt: u32 } var<immediate> knobs: Knobs;")
        .replace("+ salt", "+ knobs.salt");
    let module = naga::front::wgsl::parse_str(&source).unwrap();
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
    let words = write_vec(&module, &info, &Options { flags: WriterFlags::DEBUG, ..Options::default() }, None).unwrap();
    assert_eq!(dispatches(&[Shader::spirv(&words)], Fusion::Off, 128, |i| i ^ 63), ROUNDS as u64);
}
