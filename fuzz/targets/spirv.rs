#![no_main]

use tickgraph_fuzz::{plant, spirv};

libfuzzer_sys::fuzz_target!(init: plant("spirv", spirv::seeds), |input: &[u8]| _ = spirv::run(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mutant = spirv::mutate(&data[..size], seed);
    let size = mutant.len().min(max_size);
    data[..size].copy_from_slice(&mutant[..size]);
    size
});
