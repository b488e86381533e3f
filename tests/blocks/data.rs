//! Devices, random data and comparisons.

use std::fmt::Debug;

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut};
use tickgraph::ops::cpu::Array;
use tickgraph::testing::{NO_LIMITS, Testing};
use tickgraph::{Algorithm, Manager, Op, Options, Result, TensorHandle};

use crate::support::{Checked, manager_with, weakened_manager};

/// Around the sizes of a quad, a workgroup, and the tiles of every kernel.
pub const LENGTHS: [usize; 16] = [0, 1, 2, 3, 5, 255, 1024, 1025, 1344, 1345, 5376, 5377, 8191, 8192, 8193, 20_001];

pub fn device() -> Checked<Manager> {
    manager_with(Options::default().poison_scratch(true))
}

/// A device with low limits, no subgroup operations and no 64-bit arithmetic.
pub fn lesser_device() -> Checked<Manager> {
    let mut limits = NO_LIMITS;
    (limits.invocations, limits.shared_bytes) = (256, 16 << 10);
    let missing = ["subgroupBallot", "subgroupBasic", "subgroupArithmetic", "shaderInt64", "shaderFloat64"];
    let options = missing.into_iter().fold(Options::default().poison_scratch(true), Options::without_feature);
    weakened_manager(options, Testing { limits: Some(limits), ..Testing::default() })
}

/// Elements of random bits.
pub fn random<T: Pod>(len: usize, seed: u64) -> Vec<T> {
    let mut elements = vec![T::zeroed(); len];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(cast_slice_mut(&mut elements));
    elements
}

pub fn list<T: Pod>(elements: &[T]) -> Array<T> {
    Array::new([elements.len() as u64], elements).unwrap()
}

pub fn run(gpu: &Manager, algorithm: Algorithm) -> Result {
    gpu.eval(Op::dispatch(&gpu.algorithm(algorithm)?))
}

/// Runs it with `count` in a tensor, if there is one.
pub fn run_counted(gpu: &Manager, algorithm: Algorithm, count: Option<u32>) {
    let count: Option<TensorHandle<u32>> = count.map(|count| gpu.tensor(&[count]).unwrap());
    run(gpu, count.iter().fold(algorithm, |algorithm, count| algorithm.bind_to("count", count))).unwrap();
}

pub fn live_len(len: usize, count: Option<u32>) -> usize {
    count.map_or(len, |count| len.min(count as usize))
}

/// Asserts that `tensor` starts with the bits of `live`, and goes on as it did `before`.
#[track_caller]
pub fn assert_front<T: Pod + Debug>(tensor: &TensorHandle<T>, live: &[T], before: &[T]) {
    let (got, wanted) = (tensor.read().unwrap(), [live, &before[live.len()..]].concat());
    if cast_slice::<T, u8>(&got) != cast_slice::<T, u8>(&wanted) {
        let at = got.iter().zip(&wanted).position(|(got, wanted)| bytes_of(got) != bytes_of(wanted)).unwrap();
        panic!("element {at} of {}, with {} live, is {:?}, not {:?}", got.len(), live.len(), got[at], wanted[at]);
    }
}
