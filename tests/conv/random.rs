//! Seeded random shapes and data: fast and simulated, f32 and f16, against the CPU.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::half::f16;
use tickgraph::ops::{Approximation, Conv2d};

use crate::problem::{Problem, device, device_without_matrices, is_software};

/// Exact, rows, columns and sampling in turn.
pub fn approximation(turn: u32, rng: &mut impl Rng) -> Approximation {
    let rate = rng.random_range(2..=5);
    let offset = rng.random_range(0..rate);
    match turn % 4 {
        0 => Approximation::Exact,
        1 => Approximation::PerforateRows { rate, offset },
        2 => Approximation::PerforateColumns { rate, offset },
        _ => Approximation::Sample { rate, offset },
    }
}

/// It has at least two output rows and columns, so that any approximation is valid.
pub fn problem(approximation: Approximation, rng: &mut impl Rng) -> Problem {
    let [window, stride, pad] = [1..=4, 1..=3, 0..=2].map(|range| [(); 2].map(|()| rng.random_range(range.clone())));
    let [height, width] = [0, 1].map(|axis| u64::from(window[axis] + stride[axis] + rng.random_range(0..12_u32)));
    let groups = rng.random_range(1..=3);
    let [images, channels, filters] = [3, 12, 24].map(|most| rng.random_range(1..=most));
    let conv = Conv2d::new().pad(pad).stride(stride).groups(groups).approximate(approximation);
    let x = [images, u64::from(groups) * channels, height, width];
    Problem::random(conv, x, [u64::from(groups) * filters, channels, window[0].into(), window[1].into()], rng)
}

#[test]
fn every_form_agrees_with_the_cpu() {
    let (gpu, plain) = (device(), device_without_matrices());
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for turn in 0..if is_software(&gpu) { 24 } else { 200 } {
        let fast = problem(approximation(turn, rng), rng);
        let (simulated, want) = (fast.with(|conv| conv.simulate(true)), fast.on_cpu().unwrap());
        fast.check::<f32>(&gpu, &want);
        fast.check::<f16>(&gpu, &want);
        fast.check::<f16>(&plain, &want);
        simulated.check::<f32>(&gpu, &want);
        simulated.check::<f16>(&gpu, &want);
    }
}
