//! Values worked out from the definition, its knob numbers, and what it calls invalid.

use tickgraph::half::f16;
use tickgraph::ops::Approximation::{Exact, PerforateColumns, PerforateRows, Sample};
use tickgraph::ops::{Conv2d, Knob};
use tickgraph::{Algorithm, Tensor};

use crate::problem::{Array, Problem, device};
use crate::support::fails_with;

fn ones(shape: [u64; 4]) -> Array {
    Array { shape, data: vec![1.0; shape.iter().product::<u64>() as usize] }
}

#[test]
fn small_cases_give_the_values_of_the_definition() {
    let squares = |shape| Array::new(shape, &[1.0, 4.0, 9.0, 16.0, 25.0]);
    let (column, row, one) = (squares([1, 1, 5, 1]), squares([1, 1, 1, 5]), ones([1; 4]));
    let counting =
        |shape: [u64; 4]| Array { shape, data: (1..=shape.iter().product()).map(|n: u64| n as f32).collect() };
    let approximate = |approximation| Conv2d::new().approximate(approximation);
    let halved = approximate(Sample { rate: 2, offset: 0 });
    let cases: [(Conv2d, &Array, &Array, &[f32]); 11] = [
        (Conv2d::new(), &counting([1, 1, 3, 3]), &counting([1, 1, 2, 2]), &[37.0, 47.0, 67.0, 77.0]),
        (approximate(PerforateRows { rate: 2, offset: 0 }), &column, &one, &[4.0, 4.0, 10.0, 16.0, 16.0]),
        (approximate(PerforateColumns { rate: 3, offset: 1 }), &row, &one, &[1.0, 5.0, 9.0, 16.0, 16.0]),
        (approximate(PerforateRows { rate: 2, offset: 1 }), &row, &one, &row.data),
        (approximate(PerforateColumns { rate: u32::MAX, offset: 2 }), &row, &one, &[1.0, 4.0, 10.0, 16.0, 25.0]),
        (halved, &ones([1, 3, 1, 1]), &counting([1, 3, 1, 1]), &[4.0]),
        (halved, &ones([1, 2, 1, 2]), &counting([1, 2, 1, 2]), &[10.0]),
        (halved, &one, &one, &[0.0]),
        (approximate(Sample { rate: 2, offset: 1 }), &one, &one, &[2.0]),
        (Conv2d::new().groups(2), &counting([1, 2, 1, 1]), &counting([4, 1, 1, 1]), &[1.0, 2.0, 6.0, 8.0]),
        (Conv2d::new().pad([0, 1]).stride([u32::MAX, 3]), &row, &one, &[0.0, 9.0, 0.0]),
    ];
    let gpu = device();
    for (conv, x, w, want) in cases {
        let problem = Problem::new(conv, x.clone(), w.clone());
        let simulated = problem.with(|conv| conv.simulate(true));
        for got in [problem.on_cpu(), problem.on::<f32>(&gpu), problem.on::<f16>(&gpu), simulated.on::<f32>(&gpu)] {
            assert_eq!(got.unwrap().data, want, "{conv:?}");
        }
    }
}

#[test]
fn empty_operands_give_nothing_or_zeros() {
    let gpu = device();
    for (x, w, len) in [([0, 2, 3, 3], [2, 2, 1, 1], 0), ([1, 0, 1, 1], [3, 0, 1, 1], 27), ([1, 1, 0, 1], [1; 4], 6)] {
        let problem = Problem::new(Conv2d::new().pad([1, 1]), ones(x), ones(w));
        for got in [problem.on_cpu(), problem.on::<f32>(&gpu), problem.on::<f16>(&gpu)] {
            assert_eq!(got.unwrap().data, vec![0.0; len]);
        }
    }
}

#[test]
fn knobs_have_their_numbers_from_hpvm() {
    for (rate, columns, rows, sampling) in [(2, 121, 123, 231), (3, 125, 128, 233), (4, 131, 135, 236)] {
        for offset in 0..rate {
            let kinds = [PerforateColumns { rate, offset }, PerforateRows { rate, offset }, Sample { rate, offset }];
            for (first, approximation) in [columns, rows, sampling].into_iter().zip(kinds) {
                let [single, half] = [first + offset, first + offset + 30].map(|number| Knob::new(number).unwrap());
                assert_eq!([single.approximation(), half.approximation()], [approximation; 2]);
                assert_eq!([single.is_f16(), half.is_f16()], [false, true]);
            }
        }
    }
    let exact = Knob::all().filter(|knob| knob.approximation() == Exact);
    assert_eq!(exact.map(|knob| (knob.number(), knob.is_f16())).collect::<Vec<_>>(), [(11, false), (12, true)]);
    assert_eq!(Knob::all().count(), 56);
    for number in [0, 7, 41, 42, 120, 139, 169, 240, 270] {
        fails_with(Knob::new(number), &[&format!("{number} is not a convolution knob"), "121 to 138"]);
    }
}

#[test]
fn f16_rounds_the_operands_but_sums_in_f32() {
    let (gpu, conv) = (device(), Conv2d::new().knob(Knob::new(12).unwrap()));
    // 2049 lies between two f16 values, and a sum in f16 would stop growing at 2048.
    let rounded = Problem::new(conv, Array::new([1, 2, 1, 1], &[2049.0, -2048.0]), ones([1, 2, 1, 1]));
    let summed = Problem::new(conv, ones([1, 4096, 4, 4]), ones([16, 4096, 1, 1]));
    for (problem, want) in [(&rounded, 0.0), (&summed, 4096.0)] {
        for got in [problem.on_cpu(), problem.on::<f32>(&gpu), problem.on::<f16>(&gpu)] {
            assert!(got.unwrap().data.iter().all(|&value| value == want));
        }
    }
    assert_eq!(rounded.with(|conv| conv.knob(Knob::new(11).unwrap())).on::<f32>(&gpu).unwrap().data, [1.0]);
}

#[test]
fn invalid_convolutions_are_refused() {
    let (new, x, w) = (Conv2d::new(), [1, 4, 3, 5], [2, 4, 3, 3]);
    let cases = [
        (new, x, [2, 4, 4, 3], "filter of 4×3, which is larger than the padded image of 3×5"),
        (new.pad([1, 1]), x, [2, 4, 1, 8], "padded image of 5×7"),
        (new, x, [2, 4, 0, 3], "at least 1×1, not 0×3"),
        (new, x, [2, 3, 3, 3], "4 channels in `x`, but `w` takes 3"),
        (new.groups(2), x, w, "takes 4 in each of 2 groups"),
        (new.groups(4), x, [2, 1, 3, 3], "2 filters into 4 groups"),
        (new.groups(0), x, w, "into 0 groups"),
        (new.stride([1, 0]), x, w, "stride of at least 1, not [1, 0]"),
        (new.pad([u32::MAX, 0]), x, w, "padded image is 8589934593, above the limit of 2147483647"),
        (new.pad([40_000, 40_000]), x, w, "elements of `out`"),
        (new.approximate(Sample { rate: 1, offset: 0 }), x, w, "not sampling at rate 1, offset 0"),
        (new.approximate(PerforateColumns { rate: 3, offset: 3 }), x, w, "offset below the rate"),
        (new.approximate(PerforateRows { rate: 2, offset: 0 }), x, w, "only one output row"),
        (new.approximate(PerforateColumns { rate: 4, offset: 0 }), x, [2, 4, 1, 5], "only one output column"),
    ];
    let gpu = device();
    for (conv, x, w, complaint) in cases {
        let problem = Problem::new(conv, ones(x), ones(w));
        fails_with(problem.on_cpu(), &[complaint]);
        fails_with(problem.on::<f32>(&gpu), &[complaint]);
    }
}

#[test]
fn unfit_tensors_are_refused() {
    let gpu = device();
    let [x, w, out] = [(); 3].map(|()| gpu.zeros::<f32>([2, 2, 1, 1]).unwrap());
    let (flat, half) = (gpu.zeros::<f32>(4).unwrap(), gpu.zeros::<f16>([2, 2, 1, 1]).unwrap());
    let whole = gpu.add_tensor::<i32>(Tensor::zeros::<i32>([2, 2, 1, 1])).unwrap();
    for (bound, complaint) in [
        ([whole.id(), w.id(), out.id()], "f32 or f16 in `x`, not i32"),
        ([flat.id(), w.id(), out.id()], "[N, C, H, W] for `x`"),
        ([x.id(), half.id(), out.id()], "for `w`, not f16"),
        ([x.id(), w.id(), flat.id()], "gives f32 [2, 2, 1, 1] for `out`"),
        ([x.id(), w.id(), x.id()], "overlaps `x`"),
    ] {
        fails_with(gpu.algorithm(Algorithm::operator(Conv2d::new()).bind_all(bound)), &["conv2d", complaint]);
    }
}
