//! The spline operators on random data, against the CPU, which `published` holds against the sources.

use rand::Rng;
use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{Spline, SplineBasis, SplineBasisBackward, SplineConv, SplineWeighting, SplineWeightingBackward};
use tickgraph::{Manager, Scalar};

use crate::call::{Call, PRECISIONS, Random, Tolerance, array, plain_device};

/// With valid kernel sizes up to 10. It comes with its number of control points.
fn random_spline(random: &mut Random, dimensions: u64, degree: u32) -> (Spline, u64) {
    (0..dimensions).fold((Spline::new(degree), 1), |(spline, points), _| {
        let is_open = random.0.random();
        let size = random.0.random_range(if is_open { degree } else { 1 }..=10);
        (spline.dimension(size, is_open), points * u64::from(size))
    })
}

fn check_basis(gpu: &Manager, scalar: Scalar, spline: &Spline, pseudo: &Array) {
    let (operator, what) = (SplineBasis::new(spline.clone()), format!("{scalar} {spline:?}"));
    let (basis, index) = cpu::spline_basis(&operator, pseudo).unwrap();
    let got = Call::new(gpu, scalar, operator).floats([("pseudo", pseudo)]).run(["basis", "weight_index"]).unwrap();
    let [rtol, atol] = if scalar == Scalar::F16 { [1.1e-3, 6.2e-5] } else { [1e-5, 1e-7] };
    Tolerance { rtol, atol }.check(&what, &got[0], &basis);
    Tolerance::EXACT.check(&what, &got[1], &index);
}

#[test]
fn the_basis_of_random_splines() {
    let (gpu, mut random) = (plain_device(), Random::new(1));
    for (edges, dimensions, degree) in [(6, 1, 1), (6, 2, 1), (6, 1, 2), (6, 1, 3), (64, 3, 2), (1024, 3, 2)] {
        for scalar in PRECISIONS.repeat(8) {
            let (spline, _) = random_spline(&mut random, dimensions, degree);
            check_basis(&gpu, scalar, &spline, &random.within(scalar, &[edges, dimensions], 0.0, 1.0));
        }
    }
}

#[test]
fn the_basis_with_partial_tiles_and_up_to_the_most_dimensions() {
    let (gpu, mut random) = (plain_device(), Random::new(2));
    for (edges, dimensions, degree) in [(0, 2, 1), (1, 3, 2), (2501, 1, 1), (131, 4, 3), (35, 8, 1), (3, 8, 3)] {
        let (spline, _) = random_spline(&mut random, dimensions, degree);
        check_basis(&gpu, Scalar::F32, &spline, &random.within(Scalar::F32, &[edges, dimensions], 0.0, 1.0));
    }
}

#[test]
fn the_cell_comes_from_the_product_rounded_to_f32() {
    let gpu = plain_device();
    // 0.7 as an f32 is below 0.7, but ten times it rounds to 7.
    let call = Call::new(&gpu, Scalar::F32, SplineBasis::new(Spline::new(1).closed(10)));
    let [basis, index] = call.floats([("pseudo", &array(&[1, 1], &[0.7]))]).run(["basis", "weight_index"]).unwrap();
    assert_eq!((basis.data(), index.data()), (&[1.0, 0.0][..], &[7.0, 8.0][..]));

    let every_half: Vec<_> = (0..=0x3c00).map(|bits| tickgraph::half::f16::from_bits(bits).to_f32()).collect();
    for size in [3, 7, 10, 1000, 1 << 24] {
        let knots = (0..=size.min(1000)).map(|knot| knot as f32 / size.min(1000) as f32);
        let beside = knots.flat_map(|u| [u.next_down().max(0.0), u, u.next_up().min(1.0)]);
        for (scalar, pseudo) in [(Scalar::F32, &beside.chain([-0.0]).collect()), (Scalar::F16, &every_half)] {
            check_basis(&gpu, scalar, &Spline::new(2).closed(size), &array(&[pseudo.len() as u64, 1], pseudo));
        }
    }
}

#[test]
fn the_gradient_of_the_basis() {
    let (gpu, mut random) = (plain_device(), Random::new(3));
    for (edges, dimensions, degree) in [(0, 1, 1), (300, 1, 1), (70, 2, 3), (301, 3, 2), (3, 6, 3), (5, 8, 1)] {
        for scalar in PRECISIONS {
            let backward = SplineBasisBackward::new(random_spline(&mut random, dimensions, degree).0);
            let mut pseudo = random.within(scalar, &[edges, dimensions], 0.0, 1.0).into_data();
            pseudo.iter_mut().zip([0.0, 1.0, 0.5]).for_each(|(u, knot)| *u = knot);
            let pseudo = array(&[edges, dimensions], &pseudo);
            let grad = random.floats(scalar, &[edges, u64::from(degree + 1).pow(dimensions as u32)]);
            let wanted = cpu::spline_basis_backward(&backward, &grad, &pseudo).unwrap();
            let call = Call::new(&gpu, scalar, backward.clone()).floats([("grad_basis", &grad), ("pseudo", &pseudo)]);
            Tolerance::of_sums(scalar).check(&format!("{backward:?}"), &call.run(["grad_pseudo"]).unwrap()[0], &wanted);
        }
    }
}

#[test]
fn weighting_and_its_gradients() {
    let (gpu, mut random) = (plain_device(), Random::new(4));
    let sizes = [
        [1, 1, 1, 1, 1],
        [37, 9, 12, 35, 19],
        [2500, 4, 3, 2, 1],
        [900, 8, 256, 1, 3],
        [700, 4, 70_000, 1, 1],
        [0, 4, 5, 2, 3],
        [5, 0, 5, 2, 3],
        [5, 2, 5, 0, 3],
        [5, 2, 5, 3, 0],
    ];
    for [edges, terms, points, inputs, outputs] in sizes {
        for scalar in PRECISIONS {
            let what = format!("{scalar} {:?}", [edges, terms, points, inputs, outputs]);
            let shapes: [&[u64]; 4] =
                [&[edges, outputs], &[edges, inputs], &[points, inputs, outputs], &[edges, terms]];
            let [grad, x, weight, basis] = shapes.map(|shape| random.floats(scalar, shape));
            let index = random.indices(&[edges, terms], points);
            let bound = |call: Call<'_>, outputs: &[&str]| {
                let call = call.floats([("x", &x), ("weight", &weight), ("basis", &basis)]);
                call.with("weight_index", &index).run_all(outputs).unwrap()
            };

            let got = bound(Call::new(&gpu, scalar, SplineWeighting), &["out"]);
            let tolerance = Tolerance::of_sums(scalar);
            tolerance.check(&what, &got[0], &cpu::spline_weighting(&x, &weight, &basis, &index).unwrap());

            let backward = || Call::new(&gpu, scalar, SplineWeightingBackward).floats([("grad_out", &grad)]);
            let names = ["grad_x", "grad_weight", "grad_basis"];
            let wanted = cpu::spline_weighting_backward(&grad, &x, &weight, &basis, &index).unwrap();
            for ((name, got), wanted) in names.into_iter().zip(bound(backward(), &names)).zip(&wanted) {
                tolerance.check(&format!("{name} of {what}"), &got, wanted);
                assert!(bound(backward(), &[name]) == [got], "{name} of {what} has other bits when asked for alone");
            }
        }
    }
}

#[test]
fn convolution_of_random_graphs() {
    let (gpu, mut random) = (plain_device(), Random::new(5));
    let sizes = [[1, 1, 1, 1], [40, 300, 5, 7], [300, 5000, 2, 3], [3, 2000, 1, 2], [50, 20, 19, 2], [4, 0, 2, 3]];
    for (case, [nodes, edges, inputs, outputs]) in (0..).zip(sizes) {
        for scalar in PRECISIONS {
            let (dimensions, degree) = (1 + case % 3, 1 + case as u32 / 2);
            let (spline, points) = random_spline(&mut random, dimensions, degree);
            let conv = SplineConv::new(spline).norm(case % 3 != 2);
            let shapes: [&[u64]; 4] = [&[nodes, inputs], &[points, inputs, outputs], &[inputs, outputs], &[outputs]];
            let [x, weight, root, bias] = shapes.map(|shape| random.floats(scalar, shape));
            let (root, bias) = ((case & 1 != 0).then_some(&root), (case & 2 != 0 || case == 5).then_some(&bias));
            let pseudo = random.within(scalar, &[edges, dimensions], 0.0, 1.0);
            let edge_index = random.indices(&[2, edges], nodes);

            let call = || {
                (Call::new(&gpu, scalar, conv.clone()).floats([("x", &x), ("pseudo", &pseudo), ("weight", &weight)]))
                    .floats(root.map(|root| ("root_weight", root)))
                    .floats(bias.map(|bias| ("bias", bias)))
            };
            let [got] = call().with("edge_index", &edge_index).run(["out"]).unwrap();
            let wanted = cpu::spline_conv(&conv, &x, &edge_index, &pseudo, &weight, root, bias).unwrap();
            Tolerance::of_sums(scalar).check(&format!("{scalar} graph {case}"), &got, &wanted);

            if case == 2 {
                let wide: Vec<_> = edge_index.data().iter().map(|&node| i64::from(node)).collect();
                let again = call().with("edge_index", &array(&[2, edges], &wide)).run(["out"]).unwrap();
                assert!(again == [got], "indices of 64 bits give other bits");
            }
        }
    }
}

/// The buckets' tallies take more than one round of a workgroup to add up.
#[test]
fn a_gradient_gathered_from_more_than_half_a_million_terms() {
    let (gpu, mut random, edges, terms) = (plain_device(), Random::new(6), 5000, 108);
    let index = random.indices(&[edges, terms], 200);
    let mut counts = [0.0; 200];
    index.data().iter().for_each(|&point| counts[point as usize] += 1.0);
    let [column, basis, weight] = [&[edges, 1][..], &[edges, terms], &[200, 1, 1]]
        .map(|shape| array(shape, &vec![1.0; shape.iter().product::<u64>() as usize]));
    let call = Call::new(&gpu, Scalar::F32, SplineWeightingBackward).with("weight_index", &index);
    let call = call.floats([("grad_out", &column), ("x", &column), ("weight", &weight), ("basis", &basis)]);
    assert_eq!(call.run(["grad_weight"]).unwrap()[0].data(), counts);
}
