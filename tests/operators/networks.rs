//! What imported networks need beyond the plain layers: worked examples, then the device against the CPU.

use tickgraph::ops::Layout::{Nchw, Nhwc};
use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{Activation, Add, Concat, Dense, Flatten, Gemm, Lrn, Multiply, Pool, Transpose};
use tickgraph::testing::RegisterTile;
use tickgraph::{Algorithm, Op, Scalar, Sequence};

use crate::call::{Call, PRECISIONS, Random, Tolerance, array, plain_device};
use crate::layers::{example, run};
use crate::support::{manager, skip};

fn counting(shape: &[u64]) -> Array {
    array(shape, &(1..=shape.iter().product()).map(|n: u64| n as f32).collect::<Vec<_>>())
}

fn nhwc(x: &Array) -> Array {
    cpu::transpose(&Transpose::new([0, 2, 3, 1]), x).unwrap()
}

#[test]
fn worked_examples_of_activations() {
    let (gpu, nan) = (&plain_device(), f32::NAN);
    let x = array(&[6], &[-200.0, -1.5, 0.0, 1.5, 200.0, nan]);
    for (activation, wanted) in [
        (Activation::Identity, [-200.0, -1.5, 0.0, 1.5, 200.0, nan]),
        (Activation::Relu, [0.0, 0.0, 0.0, 1.5, 200.0, nan]),
        (Activation::ClippedRelu { lo: -1.0, hi: 6.0 }, [-1.0, -1.0, 0.0, 1.5, 6.0, nan]),
        (Activation::Tanh, [-1.0, -0.905_148_3, 0.0, 0.905_148_3, 1.0, nan]),
        (Activation::Sigmoid, [0.0, 0.182_425_5, 0.5, 0.817_574_5, 1.0, nan]),
        (Activation::HardSigmoid { alpha: 0.2, beta: 0.4 }, [0.0, 0.1, 0.4, 0.7, 1.0, nan]),
        (Activation::HardSwish, [0.0, -0.375, 0.0, 1.125, 200.0, nan]),
    ] {
        example(gpu, activation, &[&x], cpu::activation(&activation, &x), &wanted);
    }
}

#[test]
fn worked_examples_of_pools() {
    let (gpu, x) = (&plain_device(), counting(&[1, 1, 1, 5]));
    let threes = Pool::mean([1, 3]).pad([0, 1]).stride([1, 2]);
    for (pool, wanted) in [
        (Pool::max([1, 2]).ceil_mode(true), &[2.0, 4.0, 5.0][..]),
        // A fourth window would start in the padding.
        (Pool::max([1, 2]).pad([0, 1]).ceil_mode(true), &[1.0, 3.0, 5.0]),
        (Pool::mean([1, 6]).ceil_mode(true), &[3.0]),
        (threes, &[1.5, 3.0, 4.5]),
        (threes.count_include_pad(true), &[1.0, 3.0, 3.0]),
        // The last window has two values, one zero of padding, and one place that counts as nothing.
        (Pool::mean([1, 4]).pad([0, 1]).ceil_mode(true).count_include_pad(true), &[1.5, 3.0]),
        (Pool::mean([1, 2]).pad_unevenly([0, 0], [0, 1]).count_include_pad(true), &[1.5, 3.5, 2.5]),
        (Pool::adaptive_mean([1, 1]), &[3.0]),
        (Pool::adaptive_mean([1, 3]), &[1.5, 3.0, 4.5]),
        (Pool::adaptive_max([2, 2]), &[3.0, 5.0, 3.0, 5.0]),
    ] {
        example(gpu, pool, &[&x], cpu::pool(&pool, &x), wanted);
    }
}

#[test]
fn worked_examples_of_the_other_layers() {
    let (gpu, x) = (&plain_device(), counting(&[1, 2, 1, 3]));
    let to_nhwc = Transpose::new([0, 2, 3, 1]);
    example(gpu, to_nhwc.clone(), &[&x], cpu::transpose(&to_nhwc, &x), &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    example(gpu, Flatten::new(2), &[&x], cpu::flatten(&Flatten::new(2), &x), x.data());
    assert_eq!(cpu::flatten(&Flatten::new(2), &x).unwrap().shape(), [2, 3]);

    let (b, concat) = (array(&[1, 2, 1, 1], &[10.0, 20.0]), Concat::new(2).unwrap().axis(3));
    example(
        gpu,
        concat.clone(),
        &[&x, &b],
        cpu::concat(&concat, &[&x, &b]),
        &[1.0, 2.0, 3.0, 10.0, 4.0, 5.0, 6.0, 20.0],
    );
    let scaled = array(x.shape(), &[10.0, 20.0, 30.0, 80.0, 100.0, 120.0]);
    for scalar in PRECISIONS {
        Tolerance::EXACT.check("multiply", &run(gpu, scalar, Multiply, &[&x, &b]), &scaled);
    }
    let b = array(&[1, 1, 1, 3], &[10.0, 20.0, 30.0]);
    example(gpu, Add, &[&x, &b], cpu::add(&x, &b), &[11.0, 22.0, 33.0, 14.0, 25.0, 36.0]);

    // Each channel's sum has itself and the next: 5, 13 and 9.
    let (x, lrn) = (counting(&[1, 3, 1, 1]), Lrn::new(2).alpha(2.0).beta(0.5).bias(3.0));
    example(gpu, lrn, &[&x], cpu::lrn(&lrn, &x), &[1.0 / 8_f32.sqrt(), 0.5, 3.0 / 12_f32.sqrt()]);

    let (w, dense) = (counting(&[2, 3]), Dense::new().transposed(true).activation(Activation::Relu));
    let (bias, residual) = (array(&[2], &[-20.0, 1.0]), array(&[1, 2], &[2.0, 3.0]));
    let inputs = [("x", &x), ("w", &w), ("bias", &bias), ("residual", &residual)];
    let wanted = array(&[1, 2], &[0.0, 36.0]);
    assert_eq!(cpu::dense(&dense, &x, &w, Some(&bias), Some(&residual)).unwrap(), wanted);
    Tolerance::EXACT.check(
        "dense",
        &Call::new(gpu, Scalar::F32, dense).floats(inputs).run(["out"]).unwrap()[0],
        &wanted,
    );
    let (w, wanted) = (counting(&[3, 2]), array(&[1, 2, 1, 1], &[2.0, 29.0]));
    let gemm = Call::new(gpu, Scalar::F32, Gemm).floats([("x", &x), ("w", &w), ("bias", &bias)]);
    Tolerance::EXACT.check("gemm", &gemm.run(["out"]).unwrap()[0], &wanted);
}

#[test]
fn pools_in_both_layouts() {
    let (gpu, mut random) = (&plain_device(), Random::new(1));
    let cases = [
        (8, Pool::max([3, 3]).stride([2, 2]).pad([1, 1]).ceil_mode(true)),
        (6, Pool::mean([3, 2]).stride([2, 3]).pad_unevenly([2, 0], [0, 1]).ceil_mode(true).count_include_pad(true)),
        (3, Pool::mean([9, 8]).stride([5, 3]).pad_unevenly([1, 3], [2, 0]).ceil_mode(true).count_include_pad(true)),
        (70, Pool::adaptive_mean([1, 1])),
        (4, Pool::adaptive_mean([7, 5])),
        (5, Pool::adaptive_max([3, 13])),
    ];
    for ((channels, pool), scalar) in cases.into_iter().zip(PRECISIONS.into_iter().cycle()) {
        let mut values = random.floats(scalar, &[2, channels, 14, 10]).into_data();
        values[155] = f32::NAN;
        let x = array(&[2, channels, 14, 10], &values);
        let wanted = cpu::pool(&pool, &x).unwrap();
        for (layout, x, wanted) in [(Nhwc, nhwc(&x), nhwc(&wanted)), (Nchw, x, wanted)] {
            let (pool, what) = (pool.layout(layout), format!("{scalar} {layout:?} {pool:?}"));
            Tolerance::EXACT.check(&what, &cpu::pool(&pool, &x).unwrap(), &wanted);
            Tolerance::of_roundings(scalar).check(&what, &run(gpu, scalar, pool, &[&x]), &wanted);
        }
    }
}

#[test]
fn dense_layers_in_teams_and_in_tiles() {
    let mut random = Random::new(2);
    // The second device may have cooperative matrices.
    for (gpu, scalar) in [(plain_device(), Scalar::F32), (manager(), Scalar::F16)] {
        for ([rows, depth, columns], is_transposed) in [
            ([3, 300, 10], true),
            ([3, 70, 33], false),
            ([2, 0, 3], true),
            ([70, 136, 68], false),
            ([45, 131, 67], true),
        ] {
            let dense = Dense::new().transposed(is_transposed).activation(Activation::Relu);
            let w = random.floats(scalar, &if is_transposed { [columns, depth] } else { [depth, columns] });
            let [x, bias, residual] =
                [&[rows, depth][..], &[columns], &[rows, columns]].map(|shape| random.floats(scalar, shape));
            let call =
                Call::new(&gpu, scalar, dense).floats([("x", &x), ("w", &w), ("bias", &bias), ("residual", &residual)]);
            let wanted = cpu::dense(&dense, &x, &w, Some(&bias), Some(&residual)).unwrap();
            Tolerance::of_sums(scalar).check(
                &format!("{scalar} {rows}×{depth}×{columns}"),
                &call.run(["out"]).unwrap()[0],
                &wanted,
            );
        }
    }
}

/// The rule picks a register tile only on NVIDIA's GPUs.
#[test]
fn dense_layers_in_a_register_tile() {
    let (gpu, mut random) = (manager(), Random::new(6));
    let info = gpu.device_info().unwrap();
    if info.subgroup_size > 32 || !info.supports("computeFullSubgroups") {
        return skip("the device's subgroups do not make teams of 32");
    }
    let tile = RegisterTile { filters: 32, run: 3, teams: [1, 2], slices: 2, prefetches: false };
    for (scalar, is_transposed) in PRECISIONS.into_iter().flat_map(|scalar| [(scalar, false), (scalar, true)]) {
        let dense = Dense::new().transposed(is_transposed).in_tile(tile);
        let x = random.floats(scalar, &[45, 132]);
        let w = random.floats(scalar, &if is_transposed { [68, 132] } else { [132, 68] });
        let wanted = cpu::dense(&dense, &x, &w, None, None).unwrap();
        Tolerance::of_sums(scalar).check(&format!("{scalar} {dense:?}"), &run(&gpu, scalar, dense, &[&x, &w]), &wanted);
    }
}

#[test]
fn normalisation_and_concatenation() {
    let (gpu, mut random) = (&plain_device(), Random::new(3));
    for scalar in PRECISIONS {
        let (x, lrn) = (random.within(scalar, &[2, 9, 5, 7], -9.0, 9.0), Lrn::new(5).alpha(0.1));
        let wanted = cpu::lrn(&lrn, &x).unwrap();
        Tolerance::of_roundings(scalar).check("lrn", &run(gpu, scalar, lrn, &[&x]), &wanted);
        Tolerance::of_roundings(scalar).check("lrn", &run(gpu, scalar, lrn.layout(Nhwc), &[&nhwc(&x)]), &nhwc(&wanted));

        for (axis, rest) in [(0, 7), (1, 7), (2, 7), (1, 0)] {
            let parts = [3, 0, 1, 40, 2, 5, 1].map(|len| {
                let mut shape = [rest, 2, 3];
                shape[axis] = len;
                random.floats(scalar, &shape)
            });
            let (concat, parts) = (Concat::new(7).unwrap().axis(axis), parts.each_ref());
            Tolerance::EXACT.check(
                "concat",
                &run(gpu, scalar, concat.clone(), &parts),
                &cpu::concat(&concat, &parts).unwrap(),
            );
        }
    }
}

#[test]
fn activations_and_repeated_operands_are_fused() {
    let gpu = manager();
    let (x, scales) = (gpu.zeros::<f32>([2, 8, 5, 5]).unwrap(), gpu.zeros::<f32>([2, 8, 1, 1]).unwrap());
    let layers = [
        Algorithm::operator(Activation::HardSwish).bind(&x),
        Algorithm::operator(Multiply).bind_all([&x, &scales]),
        Algorithm::operator(Activation::Sigmoid).bind(&x),
    ];
    let layers = layers.map(|layer| gpu.algorithm(layer.bind(&x)).unwrap());
    let plan = gpu.plan([&gpu.sequence(layers.iter().map(Op::dispatch).collect::<Sequence>()).unwrap()]).unwrap();
    assert_eq!((plan.levels.len(), plan.fused_levels), (3, 1));
}
