//! The register kernel. Where the device's matrices are not NVIDIA's, it computes the same sums in plain arithmetic.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::half::f16;
use tickgraph::ops::Approximation::{Exact, PerforateColumns, PerforateRows, Sample};
use tickgraph::ops::Layout::{self, Nchw, Nhwc};
use tickgraph::ops::{Activation, Conv2d};
use tickgraph::testing::RegisterTile;
use tickgraph::{Manager, Options, Scalar};

use crate::problem::{Element, Problem, device, is_software};
use crate::random::approximation;
use crate::support::{Checked, manager_with, skip};

const SMALL: RegisterTile = RegisterTile { filters: 32, run: 3, teams: [1, 2], slices: 1, prefetches: false };

const NO_TEAMS: &str = "the device's subgroups do not make teams of 32";

fn with_teams(gpu: Checked<Manager>) -> Option<Checked<Manager>> {
    let info = gpu.device_info().unwrap();
    (info.subgroup_size <= 32 && info.supports("computeFullSubgroups")).then_some(gpu)
}

#[track_caller]
fn check(gpu: &Manager, problem: &Problem) {
    problem.check::<f16>(gpu, &problem.on_cpu().unwrap());
}

/// Most sizes divide nothing evenly.
fn random_problem(conv: Conv2d, layout: Layout, channels: u64, tile: RegisterTile, rng: &mut impl Rng) -> Problem {
    let (groups, filters) = (rng.random_range(1..=2), 4 * rng.random_range(1..=tile.filters * tile.teams[0] / 3));
    let mut pair = |least: u32, most: u32| [(); 2].map(|()| rng.random_range(least..=most));
    let ([rows, columns], [height, width]) = (pair(1, 4).map(u64::from), pair(9, 14).map(u64::from));
    let conv = conv.pad_unevenly(pair(0, 3), pair(0, 2)).stride(pair(1, 2)).dilation(pair(1, 2));
    let conv = conv.groups(groups as u32).activation(Activation::Relu);
    let x = if layout == Nhwc { [2, height, width, groups * channels] } else { [2, groups * channels, height, width] };
    let conv = conv.layout(layout).output_layout(Nhwc).in_tile(tile);
    Problem::random(conv, x, [groups * filters, channels, rows, columns], rng).with_addends(rng)
}

/// The channels take turns at each way in which they fill units and chunks.
fn problem_in_f16(turn: u32, tile: RegisterTile, rng: &mut impl Rng) -> Problem {
    let channels = [3, 8, 16, 24, 37, 64, 72, 4, 128][turn as usize % 9];
    let layout = if rng.random_ratio(1, 4) { Nchw } else { Nhwc };
    random_problem(Conv2d::new().approximate(approximation(turn, rng)), layout, channels, tile, rng)
}

/// In f32 the kernel takes only whole units, and samples only at rate 2.
fn problem_in_f32(turn: u32, tile: RegisterTile, rng: &mut impl Rng) -> Problem {
    let approximation = match approximation(turn, rng) {
        Sample { offset, .. } => Sample { rate: 2, offset: offset % 2 },
        other => other,
    };
    let channels = [32, 20, 52][turn as usize % 3];
    random_problem(Conv2d::new().approximate(approximation), Nhwc, channels, tile, rng)
}

/// A software driver has the time for one problem in each tile.
fn check_tiles<T: Element>(scalar: Scalar, problem: impl Fn(u32, RegisterTile, &mut ChaCha8Rng) -> Problem) {
    let Some(gpu) = with_teams(device()) else { return skip(NO_TEAMS) };
    let (rng, tiles) = (&mut ChaCha8Rng::seed_from_u64(1), RegisterTile::all(scalar));
    for (turn, tile) in (0..).zip(tiles.repeat(if is_software(&gpu) { 1 } else { 2 })) {
        let problem = problem(turn, tile, rng);
        problem.check::<T>(&gpu, &problem.on_cpu().unwrap());
    }
}

#[test]
fn every_register_tile_agrees_with_the_cpu_in_f16() {
    check_tiles::<f16>(Scalar::F16, problem_in_f16);
}

#[test]
fn every_register_tile_agrees_with_the_cpu_in_f32() {
    check_tiles::<f32>(Scalar::F32, problem_in_f32);
}

#[test]
fn lines_are_interpolated_across_teams_and_at_the_edges() {
    let Some(gpu) = with_teams(device()) else { return skip(NO_TEAMS) };
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    // Teams overlap unless the computed lines divide 8. The first line is skipped, or the last, or both.
    for (lines, rate, offset) in [(16, 2, 1), (9, 2, 0), (2, 2, 0), (30, 2, 1), (23, 3, 1), (21, 4, 0), (9, 7, 6)] {
        let by_rows = (PerforateRows { rate, offset }, [3, lines, 4, 8]);
        for (approximation, x) in [by_rows, (PerforateColumns { rate, offset }, [3, 4, lines, 8])] {
            let conv = Conv2d::new().layout(Nhwc).approximate(approximation).in_tile(SMALL);
            check(&gpu, &Problem::random(conv, x, [8, 8, 1, 1], rng));
        }
    }
}

#[test]
fn a_filter_of_one_pixel_takes_any_number_of_pixels() {
    let Some(gpu) = with_teams(device()) else { return skip(NO_TEAMS) };
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for (x, prefetches) in [
        ([2, 4, 7, 64], true),
        ([3, 4, 4, 72], true),
        ([1, 5, 7, 40], true),
        ([3, 2, 7, 8], false),
        ([1, 1, 1, 96], false),
    ] {
        let conv = Conv2d::new().layout(Nhwc).in_tile(RegisterTile { filters: 16, slices: 2, prefetches, ..SMALL });
        check(&gpu, &Problem::random(conv, x, [18, x[3], 1, 1], rng).with_addends(rng));
    }
}

#[test]
fn few_channels_are_paired_after_any_padding() {
    let Some(gpu) = with_teams(device()) else { return skip(NO_TEAMS) };
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let columns = PerforateColumns { rate: 2, offset: 1 };
    for (side, pad, stride, approximation) in
        [(7, 3, 2, Exact), (11, 2, 4, Exact), (7, 3, 2, columns), (2, 1, 2, Exact)]
    {
        let conv = Conv2d::new().pad([pad; 2]).stride([stride; 2]).output_layout(Nhwc).approximate(approximation);
        check(&gpu, &Problem::random(conv.in_tile(SMALL), [2, 3, 20, 23], [12, 3, side, side], rng));
    }
}

#[test]
fn a_pixel_that_has_no_weight_never_reaches_a_sum() {
    let Some(gpu) = with_teams(device()) else { return skip(NO_TEAMS) };
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    // Windows of three see columns 0 to 2 and 4 to 6, but a team loads column 3 as well.
    for (channels, rate) in [(3, None), (8, None), (16, None), (8, Some(3)), (64, Some(2)), (64, Some(3))] {
        let approximation = rate.map_or(Exact, |rate| Sample { rate, offset: 1 });
        let conv = Conv2d::new().stride([1, 4]).layout(Nhwc).approximate(approximation).in_tile(SMALL);
        let mut problem = Problem::random(conv, [1, 2, 8, channels], [4, channels, 1, 3], rng);
        let want = problem.on_cpu().unwrap();
        for (index, value) in (0..).zip(&mut problem.x.data) {
            let (tap, channel) = (index / channels % 4, index % channels);
            // With three taps, a rate of 3 rotates.
            let is_dropped =
                rate.is_some_and(|rate| if rate == 2 { (channel + tap) % 2 == 1 } else { tap == (channel + 1) % 3 });
            if tap == 3 || is_dropped {
                *value = f32::NAN;
            }
        }
        problem.check::<f16>(&gpu, &want);
    }
}

#[test]
fn the_sanitizer_finds_nothing_in_the_register_kernel() {
    let Some(gpu) = with_teams(manager_with(Options::default().sanitize(true))) else { return skip(NO_TEAMS) };
    let rng = &mut ChaCha8Rng::seed_from_u64(6);
    for turn in 0..4 {
        check(&gpu, &problem_in_f16(turn, RegisterTile { slices: 2, prefetches: true, ..SMALL }, rng));
    }
}
