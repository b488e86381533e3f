//! Every tile, whatever the rule would pick, and the paths and limits of the tiled kernel.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tickgraph::half::f16;
use tickgraph::ops::Approximation::{Exact, PerforateColumns, PerforateRows, Sample};
use tickgraph::ops::{Conv2d, Knob};
use tickgraph::testing::SharedTile;
use tickgraph::{Algorithm, Manager, Op};

use crate::problem::{
    Element, Problem, device, device_with_matrices, device_without_matrices, first_tile, is_software,
};
use crate::random::approximation;
use crate::support::skip;

/// Several tiles' worth of pixels, filters and terms, none of which divides evenly, in these turns of `approximation`.
fn check_tile<T: Element>(gpu: &Manager, tile: SharedTile, turns: &[u32]) {
    let rng = &mut ChaCha8Rng::seed_from_u64(tile.filters + tile.pixels + tile.depth);
    for &turn in turns {
        let conv = Conv2d::new().pad([1, 1]).approximate(approximation(turn, rng)).in_tile(tile);
        let problem = Problem::random(conv, [2 + tile.pixels / 100, 17, 8, 12], [tile.filters + 3, 17, 3, 3], rng);
        problem.check::<T>(gpu, &problem.on_cpu().unwrap());
    }
}

fn check_runs_of_pixels<T: Element>(gpu: &Manager, tile: SharedTile) {
    let rng = &mut ChaCha8Rng::seed_from_u64(tile.pixels);
    for approximation in [Exact, Sample { rate: 3, offset: 1 }] {
        let conv = Conv2d::new().groups(2).approximate(approximation).in_tile(tile);
        let problem = Problem::random(conv, [7, 2 * 75, 5, 8], [2 * 5, 75, 1, 1], rng);
        problem.check::<T>(gpu, &problem.on_cpu().unwrap());
    }
}

fn tiles(matrices: bool) -> impl Iterator<Item = SharedTile> {
    SharedTile::all().filter(move |tile| tile.matrices == matrices)
}

/// Every form in every tile of a kind. In software, the tiles take turns at the axis that they interpolate themselves.
fn check_tiles<T: Element>(gpu: &Manager, matrices: bool) {
    tiles(matrices).filter(|tile| !tile.interpolates).for_each(|tile| check_tile::<T>(gpu, tile, &[0, 1, 2, 3]));
    for (turn, tile) in (0..).zip(tiles(matrices).filter(|tile| tile.interpolates)) {
        let axes = [1 + turn % 2, 2 - turn % 2];
        check_tile::<T>(gpu, tile, &axes[..if is_software(gpu) { 1 } else { 2 }]);
        if !tile.packs && (turn % 3 == 0 || !is_software(gpu)) {
            check_runs_of_pixels::<T>(gpu, tile);
        }
    }
}

#[test]
fn every_scalar_tile_agrees_with_the_cpu_in_f32() {
    check_tiles::<f32>(&device(), false);
}

#[test]
fn every_scalar_tile_agrees_with_the_cpu_in_f16() {
    check_tiles::<f16>(&device_without_matrices(), false);
}

#[test]
fn every_matrix_tile_agrees_with_the_cpu() {
    let Some(gpu) = device_with_matrices() else { return skip("the device has no cooperative matrices") };
    check_tiles::<f16>(&gpu, true);
}

fn smallest(packs: bool) -> SharedTile {
    SharedTile { packs, ..first_tile(false) }
}

#[test]
fn lines_are_interpolated_across_tiles_at_every_rate_and_offset() {
    let (gpu, rng) = (device(), &mut ChaCha8Rng::seed_from_u64(2));
    // Stores of 4, 2 and 1; lines that are longer than a tile, that fill no whole strip, and that are two short.
    for [height, width] in [[5, 148], [150, 4], [7, 14], [2, 2], [9, 37], [67, 3]] {
        let exact = Problem::random(Conv2d::new().in_tile(smallest(false)), [3, 2, height, width], [3, 2, 1, 1], rng);
        for (rate, offset) in [2, 3, 4, 7].into_iter().flat_map(|rate| (0..rate).map(move |offset| (rate, offset))) {
            for approximation in [PerforateRows { rate, offset }, PerforateColumns { rate, offset }] {
                let problem = exact.with(|conv| conv.approximate(approximation));
                let (expanded, want) =
                    (SharedTile { interpolates: false, ..smallest(false) }, problem.on_cpu().unwrap());
                problem.check::<f32>(&gpu, &want);
                problem.with(|conv| conv.in_tile(expanded)).check::<f32>(&gpu, &want);
            }
        }
    }
}

#[test]
fn sampling_drops_the_same_weights_whether_or_not_channels_are_bundled() {
    let (gpu, rng) = (device(), &mut ChaCha8Rng::seed_from_u64(3));
    for [height, width] in [[1, 1], [2, 2], [3, 3], [3, 2]] {
        for (rate, offset) in [(2, 0), (2, 1), (3, 0), (3, 2), (4, 1), (4, 3), (9, 5)] {
            let conv = Conv2d::new().groups(2).approximate(Sample { rate, offset });
            let problem = Problem::random(conv, [1, 74, height + 1, width + 1], [6, 37, height, width], rng);
            let want = problem.on_cpu().unwrap();
            for bundled in [false, true].map(|packs| problem.with(|conv| conv.in_tile(smallest(packs)))) {
                bundled.check::<f32>(&gpu, &want);
                bundled.check::<f16>(&gpu, &want);
            }
        }
    }
}

#[test]
fn long_windows_and_wide_padding_stay_within_the_image() {
    let (gpu, rng) = (device(), &mut ChaCha8Rng::seed_from_u64(4));
    for (window, pad) in [([15, 15], [7, 8]), ([16, 2], [9, 0]), ([1, 40], [2, 21]), ([2, 3], [19, 20])] {
        let conv = Conv2d::new().pad(pad).stride([2, 1]).in_tile(smallest(false));
        let problem = Problem::random(conv, [2, 2, 9, 17], [3, 2, window[0], window[1]], rng);
        problem.check::<f32>(&gpu, &problem.on_cpu().unwrap());
    }
}

#[test]
fn a_dropped_weight_and_a_pixel_outside_the_window_are_never_read() {
    let (gpu, rng) = (device(), &mut ChaCha8Rng::seed_from_u64(5));
    let conv = Conv2d::new().pad([1, 1]).stride([3, 3]).approximate(Sample { rate: 2, offset: 1 });
    // Windows see rows and columns -1, 2 and 5, so none sees the first pixel.
    let mut problem = Problem::random(conv, [2, 6, 4, 4], [4, 6, 1, 1], rng);
    let want = problem.on_cpu().unwrap();
    problem.w.data.iter_mut().skip(1).step_by(2).for_each(|dropped| *dropped = f32::NAN);
    problem.x.data.iter_mut().step_by(16).for_each(|unseen| *unseen = f32::NAN);
    for packs in [false, true] {
        problem.with(|conv| conv.in_tile(smallest(packs))).check::<f32>(&gpu, &want);
    }
}

#[test]
fn scratch_memory_stays_within_twice_the_operands() {
    let gpu = device();
    let layers = [
        ([8, 64, 28, 28], [64, 64, 3, 3]),
        ([4, 3, 64, 64], [32, 3, 7, 7]),
        ([1, 512, 4, 4], [9, 512, 3, 3]),
        ([1, 512, 4, 4], [65, 512, 3, 3]),
        ([16, 9, 32, 32], [8, 9, 3, 3]),
    ];
    for (x, w) in layers {
        let (x, w) = (gpu.zeros::<f32>(x).unwrap(), gpu.zeros::<f32>(w).unwrap());
        let knobs = [11, 124, 236, 12, 266].map(|number| Conv2d::new().knob(Knob::new(number).unwrap()));
        let rare = [Conv2d::new().approximate(Sample { rate: 1000, offset: 1 })];
        for conv in knobs.into_iter().chain(rare).flat_map(|conv| [conv, conv.simulate(true)]) {
            let mut algorithm = Algorithm::operator(conv).bind_all([&x, &w]);
            let out = gpu.add_output::<f32>(&mut algorithm, "out").unwrap();
            let before = gpu.memory_usage().unwrap().bytes;
            let algorithm = gpu.algorithm(algorithm).unwrap();
            gpu.eval(Op::dispatch(&algorithm)).unwrap();
            let scratch = gpu.memory_usage().unwrap().bytes - before;
            assert!(
                scratch <= 2 * 4 * (x.len() + w.len() + out.len()),
                "{scratch} bytes for {:?}, {conv:?}",
                w.shape()
            );
            gpu.destroy_all([algorithm.id(), out.id()]).unwrap();
        }
    }
}
