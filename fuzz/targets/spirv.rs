#![no_main]

use libfuzzer_sys::Corpus;
use tickgraph_fuzz::{overwrite, plant, spirv};

libfuzzer_sys::fuzz_target!(init: plant("spirv", spirv::seeds), |input: &[u8]| -> Corpus {
    // Changing a module that is invalid already leads nowhere.
    if spirv::run(input) { Corpus::Keep } else { Corpus::Reject }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mutant = spirv::mutate(&data[..size], seed);
    overwrite(&mut data[..max_size], &mutant)
});
