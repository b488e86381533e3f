#![no_main]

use tickgraph_fuzz::{data_file, plant};

libfuzzer_sys::fuzz_target!(init: plant("data_file", data_file::seeds), |input: &[u8]| {
    data_file::run(input);
});
