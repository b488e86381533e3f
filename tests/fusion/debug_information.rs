//! A module that describes its variables for a debugger, push constants among them, is batched and fused too.

use tickgraph::{Algorithm, Op, Options, Sequence, Shader};

use crate::devices::{fused, manager, unfused};

const INSTANCES: u32 = 9;

/// Runs `rounds` of `value = gain * value + 1` on each of several tensors, and gives the dispatches that this took.
fn dispatches(options: Options, len: usize, rounds: usize) -> u64 {
    let gpu = manager(options);
    let shader = Shader::spirv_bytes(include_bytes!("shaders/with_debug_information.spv").as_slice());
    let tensors: Vec<_> = (0..INSTANCES).map(|_| gpu.tensor(&vec![1.0_f32; len]).unwrap()).collect();
    let scale = |(tensor, gain): (_, u32)| {
        gpu.algorithm(Algorithm::new(shader.clone()).bind(tensor).push("gain", gain).push("count", len as u32)).unwrap()
    };
    let algorithms: Vec<_> = tensors.iter().zip(0..).map(scale).collect();
    gpu.eval(algorithms.iter().flat_map(|it| vec![Op::dispatch(it); rounds]).collect::<Sequence>()).unwrap();
    for (gain, tensor) in tensors.iter().enumerate() {
        let expected = (0..rounds).fold(1.0, |value, _| gain as f32 * value + 1.0);
        assert!(tensor.read().unwrap() == vec![expected; len], "gain {gain}");
    }
    gpu.stats().unwrap().dispatches
}

#[test]
fn it_is_batched() {
    assert_eq!(dispatches(unfused(), 100, 3), 3);
}

#[test]
fn it_is_fused_and_then_batched() {
    assert_eq!([100, 6000].map(|len| dispatches(fused(), len, 3)), [1, 1]);
}
