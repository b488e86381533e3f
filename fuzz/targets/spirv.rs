#![no_main]

use libfuzzer_sys::Corpus;
use tickgraph_fuzz::{plant, spirv};

libfuzzer_sys::fuzz_target!(init: plant("spirv", spirv::seeds), |input: &[u8]| -> Corpus {
    // Changing a module that is invalid already leads nowhere.
    if spirv::run(input) { Corpus::Keep } else { Corpus::Reject }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mutant = spirv::mutate(&data[..size], seed);
    let size = mutant.len().min(max_size);
    data[..size].copy_from_slice(&mutant[..size]);
    size
});
