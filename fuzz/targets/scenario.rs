#![no_main]

use tickgraph_fuzz::{overwrite, plant, scenario};

libfuzzer_sys::fuzz_target!(init: plant("scenario", scenario::seeds), |input: &[u8]| {
    scenario::run(input);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(4) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let mutant = scenario::mutate(&data[..size], seed);
    overwrite(&mut data[..max_size], &mutant)
});
