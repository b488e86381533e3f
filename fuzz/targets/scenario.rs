#![no_main]

use tickgraph_fuzz::{plant, scenario};

libfuzzer_sys::fuzz_target!(init: plant("scenario", scenario::seeds), |input: &[u8]| {
    scenario::run(input);
});
