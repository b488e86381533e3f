//! Operators and element types beyond those of the random graphs give the same bytes fused and unfused.

use std::fmt::Debug;

use bytemuck::Pod;
use tickgraph::half::f16;
use tickgraph::ops::{Multiply, Reduce, Scan, Sort};
use tickgraph::{Algorithm, Manager, Op, Sequence};

use crate::devices::{fused, manager, unfused};
use crate::support::glsl;

/// Below one workgroup's limit, and above it.
const LENGTHS: [u32; 2] = [701, 20_001];

fn scrambled(len: u32) -> impl Iterator<Item = u32> {
    (1..=len).map(|index| index.wrapping_mul(0x9e37_79b9) >> 7)
}

#[track_caller]
fn assert_same<T: PartialEq>(managers: [&Manager; 2], case: impl Debug, results: impl Fn(&Manager) -> T) {
    assert!(results(managers[0]) == results(managers[1]), "{case:?}");
}

/// Runs the algorithms in turn, twice.
fn run(gpu: &Manager, algorithms: impl IntoIterator<Item = Algorithm>) {
    let algorithms: Vec<_> = algorithms.into_iter().map(|algorithm| gpu.algorithm(algorithm).unwrap()).collect();
    let sequence = gpu.sequence(algorithms.iter().map(Op::dispatch).collect::<Sequence>()).unwrap();
    sequence.eval().unwrap();
    sequence.eval().unwrap();
}

fn reduced_squares<T: Pod>(gpu: &Manager, reduce: Reduce, values: &[T], count: Option<u32>) -> Vec<u8> {
    let [x, squares] = [(); 2].map(|()| gpu.tensor(values).unwrap());
    let total = gpu.zeros::<T>(1).unwrap();
    let count = count.map(|count| gpu.tensor(&[count]).unwrap());
    let square = Algorithm::operator(Multiply).bind_all([&x, &x, &squares]);
    run(gpu, [square, Algorithm::operator(reduce).bind_all([&squares, &total]).bind_all(&count)]);
    bytemuck::pod_collect_to_vec(&total.read().unwrap())
}

#[test]
fn reductions_of_wide_and_signed_numbers_and_of_a_counted_part() {
    let [with, without] = [manager(fused()), manager(unfused())];
    for len in LENGTHS {
        let signed: Vec<_> = scrambled(len).map(|value| value as i32).collect();
        let doubles: Vec<_> = scrambled(len).map(|value| f64::from(value).sqrt()).collect();
        assert_same([&with, &without], ("i32", len), |gpu| reduced_squares(gpu, Reduce::min(), &signed, None));
        for count in [0, len / 2, len + 5] {
            let sum = |gpu: &Manager| reduced_squares(gpu, Reduce::sum(), &doubles, Some(count));
            assert_same([&with, &without], ("f64", len, count), sum);
        }
    }
}

/// The values times their sum.
fn scaled_by_sum<T: Pod>(gpu: &Manager, ty: &str, values: &[T]) -> Vec<T> {
    let (x, total) = (gpu.tensor(values).unwrap(), gpu.zeros::<T>(1).unwrap());
    let scaled = gpu.zeros::<T>(values.len() as u64).unwrap();
    let scale = glsl(&format!(
        "layout(local_size_x = 256) in;
         layout(binding = 0) buffer Scaled {{ {ty} scaled[]; }};
         layout(binding = 1) buffer X {{ {ty} x[]; }};
         layout(binding = 2) buffer Total {{ {ty} total; }};
         void main() {{
             uint i = gl_GlobalInvocationID.x;
             if (i < x.length()) scaled[i] = x[i] * total;
         }}"
    ));
    let sum = Algorithm::operator(Reduce::sum()).bind_all([&x, &total]);
    run(gpu, [sum, Algorithm::new(scale).bind_all([&scaled, &x, &total])]);
    scaled.read().unwrap()
}

#[test]
fn every_workgroup_that_reads_a_sum_gets_all_of_it() {
    let gpu = manager(fused());
    for len in [20_001, 300_000] {
        let values: Vec<_> = scrambled(len).map(|value| value % 8).collect();
        let total: u32 = values.iter().sum();
        let expected: Vec<_> = values.iter().map(|value| value * total).collect();
        assert!(scaled_by_sum(&gpu, "uint", &values) == expected, "{len} integers");
        let as_doubles = |values: &[u32]| values.iter().copied().map(f64::from).collect::<Vec<_>>();
        assert!(scaled_by_sum(&gpu, "double", &as_doubles(&values)) == as_doubles(&expected), "{len} doubles");
    }
}

fn cubes<T: Pod>(gpu: &Manager, values: &[T]) -> Vec<u8> {
    let [x, y] = [(); 2].map(|()| gpu.tensor(values).unwrap());
    run(gpu, [[&x, &x, &y], [&y, &x, &y]].map(|operands| Algorithm::operator(Multiply).bind_all(operands)));
    bytemuck::pod_collect_to_vec(&y.read().unwrap())
}

#[test]
fn elements_that_share_a_word() {
    let [with, without] = [manager(fused()), manager(unfused())];
    for len in LENGTHS {
        let bytes: Vec<_> = scrambled(len).map(|value| value as u8).collect();
        let halves: Vec<_> = bytes.iter().map(|&value| f16::from_f32(1.0 + f32::from(value) / 100.0)).collect();
        assert_same([&with, &without], ("u8", len), |gpu| cubes(gpu, &bytes));
        assert_same([&with, &without], ("f16", len), |gpu| cubes(gpu, &halves));
    }
}

#[test]
fn a_sort_and_a_scan_between_own_element_stages() {
    let [with, without] = [manager(fused()), manager(unfused())];
    for len in LENGTHS {
        let values: Vec<_> = scrambled(len).collect();
        assert_same([&with, &without], len, |gpu| {
            let [x, squares, sums] = [(); 3].map(|()| gpu.tensor(&values).unwrap());
            let algorithms = [
                Algorithm::operator(Multiply).bind_all([&x, &x, &squares]),
                Algorithm::operator(Sort::new()).bind(&squares),
                Algorithm::operator(Scan::exclusive()).bind_all([&squares, &sums]),
                Algorithm::operator(Multiply).bind_all([&sums, &x, &x]),
            ];
            run(gpu, algorithms);
            x.read().unwrap()
        });
    }
}
