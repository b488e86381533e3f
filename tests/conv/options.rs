//! Bias, residual, activation, dilation, uneven padding and NHWC: the CPU against plain convolutions of rearranged
//! operands, and then each kernel against the CPU.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::half::f16;
use tickgraph::ops::Approximation::{self, Exact, PerforateColumns, PerforateRows, Sample};
use tickgraph::ops::Layout::{self, Nchw, Nhwc};
use tickgraph::ops::{Activation, Conv2d, Knob};
use tickgraph::testing::{SharedTile, matrix_shapes};
use tickgraph::{Manager, Options};

use crate::problem::{Array, Element, Problem, device, device_with_matrices, first_tile, is_software};
use crate::support::{fails_with, manager_with, skip};

const ROWS: Approximation = PerforateRows { rate: 2, offset: 0 };
const COLUMNS: Approximation = PerforateColumns { rate: 3, offset: 1 };
const SAMPLED: Approximation = Sample { rate: 3, offset: 1 };

fn from_fn(shape @ [a, b, c, d]: [u64; 4], value: impl Fn([u64; 4]) -> f32) -> Array {
    let data = (0..a * b * c * d).map(|i| value([i / d / c / b, i / d / c % b, i / d % c, i % d]));
    Array { shape, data: data.collect() }
}

/// 0 outside the array.
fn at(array: &Array, place @ [i, j, k, l]: [u64; 4]) -> f32 {
    let [_, b, c, d] = array.shape;
    let is_inside = place.iter().zip(array.shape).all(|(&coordinate, len)| coordinate < len);
    if is_inside { array.data[(((i * b + j) * c + k) * d + l) as usize] } else { 0.0 }
}

fn nhwc(array: &Array) -> Array {
    let [n, c, h, w] = array.shape;
    from_fn([n, h, w, c], |[n, i, j, c]| at(array, [n, c, i, j]))
}

#[test]
fn the_cpu_agrees_with_a_plain_convolution_of_rearranged_operands() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for approximation in [Exact, ROWS, COLUMNS] {
        let plain = Conv2d::new().groups(2).stride([2, 1]).approximate(approximation);
        let conv = plain.pad_unevenly([1, 0], [2, 3]).dilation([2, 3]).activation(Activation::Relu);
        let problem = Problem::random(conv, [2, 4, 9, 7], [6, 2, 3, 2], rng).with_addends(rng);
        let padded = from_fn([2, 4, 12, 10], |[n, c, i, j]| at(&problem.x, [n, c, i.wrapping_sub(1), j]));
        let spread = from_fn(
            [6, 2, 5, 4],
            |[f, c, a, b]| if a % 2 + b % 3 == 0 { at(&problem.w, [f, c, a / 2, b / 3]) } else { 0.0 },
        );
        let sums = Problem::new(plain, padded, spread).on_cpu().unwrap();
        let (bias, residual) = problem.bias.as_ref().zip(problem.residual.as_ref()).unwrap();
        let want =
            from_fn(sums.shape, |place| (at(&sums, place) + bias[place[1] as usize] + at(residual, place)).max(0.0));
        problem.on_cpu().unwrap().assert_close(&want, 1e-6, approximation);

        let last = Problem { x: nhwc(&problem.x), ..problem.with(|conv| conv.layout(Nhwc).output_layout(Nchw)) };
        last.on_cpu().unwrap().assert_close(&want, 1e-6, approximation);
        let last = Problem { conv: conv.layout(Nhwc), residual: Some(nhwc(residual)), ..last };
        last.on_cpu().unwrap().assert_close(&nhwc(&want), 1e-6, approximation);
    }
}

/// A problem that uses every option, with these channels and filters in each of two groups.
fn problem(conv: Conv2d, [from, to]: [Layout; 2], [channels, filters]: [u64; 2], rng: &mut impl Rng) -> Problem {
    let conv = conv
        .pad_unevenly([1, 2], [2, 0])
        .dilation([1, 2])
        .groups(2)
        .activation(Activation::ClippedRelu { lo: -1.0, hi: 6.0 });
    let x = if from == Nhwc { [3, 7, 12, 2 * channels] } else { [3, 2 * channels, 7, 12] };
    Problem::random(conv.layout(from).output_layout(to), x, [2 * filters, channels, 3, 2], rng).with_addends(rng)
}

#[track_caller]
fn check<T: Element>(gpu: &Manager, problem: &Problem) {
    problem.check::<T>(gpu, &problem.on_cpu().unwrap());
}

/// Each way in which a tile reads and each in which it stores, at each width of a store.
fn tiled_problems(tile: SharedTile) -> impl Iterator<Item = Problem> {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let cases = [
        // The approximation, whether the tile packs and interpolates, the layouts, and the channels and filters.
        (Exact, [false, true], [Nhwc, Nhwc], [16, tile.filters + 4]),
        (ROWS, [false, true], [Nhwc, Nhwc], [3, 6]),
        (COLUMNS, [true, true], [Nchw, Nhwc], [9, 5]),
        (SAMPLED, [true, true], [Nhwc, Nhwc], [16, 8]),
        (ROWS, [true, false], [Nhwc, Nhwc], [8, 5]),
        (SAMPLED, [false, true], [Nhwc, Nchw], [5, tile.filters + 3]),
        (COLUMNS, [true, true], [Nhwc, Nchw], [11, 7]),
        (ROWS, [false, false], [Nchw, Nchw], [4, 5]),
    ];
    cases.into_iter().map(move |(approximation, [packs, interpolates], layouts, sizes)| {
        let conv = Conv2d::new().approximate(approximation).in_tile(SharedTile { packs, interpolates, ..tile });
        problem(conv, layouts, sizes, &mut rng)
    })
}

#[test]
fn a_scalar_tile_takes_every_option() {
    let gpu = device();
    for problem in tiled_problems(first_tile(false)) {
        check::<f32>(&gpu, &problem);
    }
}

#[test]
fn a_matrix_tile_takes_every_option() {
    let Some(gpu) = device_with_matrices() else { return skip("the device has no cooperative matrices") };
    for problem in tiled_problems(first_tile(true)) {
        check::<f16>(&gpu, &problem);
    }
}

#[test]
fn the_other_tiles_read_and_write_nhwc() {
    let gpu = device();
    let info = gpu.device_info().unwrap();
    let has_matrices = !matrix_shapes(info).is_empty();
    // The sums of 16 filters take 80 bytes for each pixel, and a step's terms a little more.
    let fits = |tile: &SharedTile| 80 * tile.pixels * tile.slices + 1024 <= info.limits.shared_bytes;
    let tiles = SharedTile::all().filter(|tile| tile.interpolates && (has_matrices || !tile.matrices) && fits(tile));
    let (tile_step, problems) = if is_software(&gpu) { (4, 1) } else { (1, usize::MAX) };
    for tile in tiles.skip(tile_step - 1).step_by(tile_step) {
        for problem in tiled_problems(tile).take(problems) {
            if tile.matrices || tile.slices == 2 { check::<f16>(&gpu, &problem) } else { check::<f32>(&gpu, &problem) }
        }
    }
}

#[test]
fn the_direct_kernel_and_simulation_take_every_option() {
    let (gpu, rng) = (device(), &mut ChaCha8Rng::seed_from_u64(3));
    for layouts in [[Nchw, Nchw], [Nhwc, Nhwc], [Nchw, Nhwc], [Nhwc, Nchw]] {
        for approximation in [Exact, ROWS, COLUMNS, SAMPLED] {
            let problem = problem(Conv2d::new().approximate(approximation), layouts, [3, 2], rng);
            check::<f32>(&gpu, &problem);
            check::<f32>(&gpu, &problem.with(|conv| conv.simulate(true)));
        }
    }
    // With no channels, only the epilogue is left.
    check::<f16>(&gpu, &problem(Conv2d::new(), [Nhwc, Nhwc], [0, 2], rng));

    let rounded = problem(Conv2d::new().knob(Knob::new(12).unwrap()), [Nhwc, Nhwc], [3, 2], rng);
    // Sums are below 8, where f16 has steps of 1/256.
    rounded.on::<f32>(&gpu).unwrap().assert_close(&rounded.on_cpu().unwrap(), 1.0 / 256.0, "an f16 knob");
}

fn depthwise_problems() -> impl Iterator<Item = Problem> {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let cases = [
        (Nchw, 5, [3, 3], Conv2d::new().pad([1, 1])),
        (Nhwc, 8, [3, 3], Conv2d::new().stride([2, 2]).pad_unevenly([0, 0], [1, 1]).approximate(SAMPLED)),
        (Nhwc, 6, [5, 2], Conv2d::new().stride([1, 3]).dilation([2, 3]).pad([7, 1])),
        (Nhwc, 3, [1, 4], Conv2d::new().stride([4, 1]).approximate(Sample { rate: 2, offset: 0 })),
        (Nhwc, 4, [3, 3], Conv2d::new().approximate(ROWS)),
    ];
    cases.into_iter().map(move |(layout, channels, [rows, columns], conv)| {
        let conv = conv.groups(channels as u32).layout(layout).activation(Activation::HardSwish);
        let x = if layout == Nhwc { [2, 11, 10, channels] } else { [2, channels, 11, 10] };
        Problem::random(conv, x, [channels, 1, rows, columns], &mut rng).with_addends(&mut rng)
    })
}

#[test]
fn depthwise_convolutions_agree_with_the_cpu() {
    let gpu = device();
    for problem in depthwise_problems() {
        check::<f32>(&gpu, &problem);
        check::<f16>(&gpu, &problem);
    }
}

#[test]
fn the_sanitizer_finds_nothing_in_the_ways_to_read_and_store() {
    let gpu = manager_with(Options::default().sanitize(true).trap_nan(true));
    let tiled = tiled_problems(first_tile(false)).enumerate().filter(|(case, _)| [1, 4, 6].contains(case));
    for problem in tiled.map(|(_, problem)| problem).chain(depthwise_problems().skip(3)) {
        check::<f32>(&gpu, &problem);
    }
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let (gpu, rng) = (device(), &mut ChaCha8Rng::seed_from_u64(5));
    let plain = Problem::random(Conv2d::new(), [1, 2, 4, 5], [3, 2, 2, 2], rng);
    for (problem, complaint) in [
        (plain.with(|conv| conv.dilation([0, 1])), "a dilation of at least 1, not [0, 1]"),
        (
            plain.with(|conv| conv.dilation([4, 1])),
            "5×2 with its dilation, which is larger than the padded image of 4×5",
        ),
        (plain.with(|conv| conv.layout(Nhwc)), "has 5 channels in `x`, but `w` takes 2"),
        (plain.with(|conv| conv.activation(Activation::ClippedRelu { lo: 1.0, hi: 0.0 })), "lo ≤ hi, not 1 and 0"),
        (Problem { bias: Some(vec![0.0; 2]), ..plain.clone() }, "f32 [3] for `bias`, not f32 [2]"),
        (Problem { residual: Some(plain.x.clone()), ..plain.clone() }, "f32 [1, 3, 3, 4] for `residual`"),
    ] {
        fails_with(problem.on_cpu().map(drop), &[complaint]);
        fails_with(problem.on::<f32>(&gpu).map(drop), &[complaint]);
    }
}
