//! Reduce and scan.

use std::fmt::Debug;

use tickgraph::bytemuck::Pod;
use tickgraph::ops::{Reduce, Scan, cpu};
use tickgraph::{Algorithm, Manager, Op};

use crate::data::{LENGTHS, assert_front, device, lesser_device, list, live_len, random, run, run_counted};

fn reductions() -> [Reduce; 3] {
    [Reduce::sum(), Reduce::min(), Reduce::max()]
}

fn reduced<T: Pod>(gpu: &Manager, operator: Reduce, x: &[T], count: Option<u32>) -> T {
    let (x, out) = (gpu.tensor(x).unwrap(), gpu.tensor(&random::<T>(1, 0)).unwrap());
    run_counted(gpu, Algorithm::operator(operator).bind_all([&x, &out]), count);
    out.read().unwrap()[0]
}

fn check_reduce<T: Pod + Debug + PartialEq>(gpu: &Manager, x: &[T], count: Option<u32>) {
    let live = list(&x[..live_len(x.len(), count)]);
    for operator in reductions() {
        let wanted = cpu::reduce(&operator, &live).unwrap();
        assert_eq!(reduced(gpu, operator, x, count), wanted, "{operator:?} of {count:?} of {}", x.len());
    }
}

fn check_scan<T: Pod + Debug>(gpu: &Manager, x: &[T], count: Option<u32>) {
    let live = list(&x[..live_len(x.len(), count)]);
    let before = random::<T>(x.len(), 1);
    let (input, out) = (gpu.tensor(x).unwrap(), gpu.tensor(&before).unwrap());
    for (operator, out, before) in [(Scan::exclusive(), &out, &before[..]), (Scan::inclusive(), &input, x)] {
        run_counted(gpu, Algorithm::operator(operator).bind_all([&input, out]), count);
        assert_front(out, cpu::scan(&operator, &live).unwrap().data(), before);
    }
}

/// Floats whose sums are exact in any order.
fn whole_floats<T: From<i8>>(len: usize) -> Vec<T> {
    random::<i8>(len, 2).into_iter().map(T::from).collect()
}

#[test]
fn the_cpu_gives_results_worked_out_by_hand() {
    let x = list(&[3, -7, i32::MAX, 5]);
    assert_eq!(reductions().map(|it| cpu::reduce(&it, &x).unwrap()), [i32::MIN, -7, i32::MAX]);
    assert_eq!(cpu::scan(&Scan::exclusive(), &x).unwrap().data(), [0, 3, -4, i32::MAX - 4]);
    assert_eq!(cpu::scan(&Scan::inclusive(), &list(&[0.5_f32, 2.0])).unwrap().data(), [0.5, 2.5]);
    assert_eq!(reductions().map(|it| cpu::reduce(&it, &list::<u64>(&[])).unwrap()), [0, u64::MAX, 0]);
    assert_eq!(reductions().map(|it| cpu::reduce(&it, &list::<i32>(&[])).unwrap()), [0, i32::MAX, i32::MIN]);
    let of_no_floats = reductions().map(|it| cpu::reduce(&it, &list::<f32>(&[])).unwrap());
    assert_eq!(of_no_floats, [0.0, f32::INFINITY, f32::NEG_INFINITY]);
}

#[test]
fn any_length_and_any_count_is_right() {
    let gpu = lesser_device();
    for len in LENGTHS {
        let x = random::<u32>(len, len as u64);
        check_reduce(&gpu, &x, None);
        check_scan(&gpu, &x, None);
    }
    let x = random::<u32>(17_000, 3);
    for count in [0, 1, 6, 8192, 8193, 17_000, 17_001, u32::MAX] {
        check_reduce(&gpu, &x, Some(count));
        check_scan(&gpu, &x, Some(count));
    }
}

#[test]
fn every_type_is_right() {
    fn check<T: Pod + Debug + PartialEq>(gpu: &Manager, x: &[T]) {
        check_reduce(gpu, x, None);
        check_reduce(gpu, x, Some(0));
        check_scan(gpu, x, None);
    }
    let gpu = device();
    check(&gpu, &random::<i32>(9001, 4));
    check(&gpu, &random::<u64>(9001, 5));
    check(&gpu, &random::<i64>(9001, 6));
    check(&gpu, &whole_floats::<f32>(9001));
    check(&gpu, &whole_floats::<f64>(9001));
}

#[test]
fn integers_are_scanned_in_one_pass_at_any_length_and_count() {
    let gpu = device();
    for len in [8193, 16_384, 20_001, 1_000_003] {
        check_scan(&gpu, &random::<u32>(len, len as u64), None);
    }
    let x = random::<i32>(100_000, 3);
    for count in [0, 1, 8192, 8193, 70_000, u32::MAX] {
        check_scan(&gpu, &x, Some(count));
    }
}

#[test]
fn a_tile_works_out_the_sums_that_it_waits_for_in_vain() {
    let (gpu, x) = (device(), random::<u32>(100_000, 5));
    let (input, sums) = (gpu.tensor(&x).unwrap(), gpu.zeros::<u32>(x.len() as u64).unwrap());
    run(&gpu, Algorithm::operator(Scan::inclusive().with_stalled_tiles()).bind(&input).bind(&sums)).unwrap();
    let expected = x.iter().scan(0_u32, |sum, &next| {
        *sum = sum.wrapping_add(next);
        Some(*sum)
    });
    assert!(sums.read().unwrap().into_iter().eq(expected));
}

#[test]
fn a_scan_of_many_tiles_scans_their_totals_too() {
    let gpu = device();
    let len = 513 * 8192 + 3;
    let x = gpu.zeros::<u32>(len).unwrap();
    gpu.eval(Op::fill(&x, 1001_u32)).unwrap();
    run(&gpu, Algorithm::operator(Scan::exclusive()).bind_all([&x, &x])).unwrap();
    assert!(x.read().unwrap().into_iter().eq((0..len as u32).map(|position| position.wrapping_mul(1001))));
}

#[test]
fn a_nan_is_never_hidden() {
    let gpu = device();
    for at in [0, 4321, 8999] {
        let mut x = whole_floats::<f32>(9000);
        x[at] = f32::NAN;
        for operator in reductions() {
            assert!(reduced(&gpu, operator, &x, None).is_nan(), "{operator:?} with a NaN at {at}");
            assert!(cpu::reduce(&operator, &list(&x)).unwrap().is_nan());
        }
        check_reduce(&gpu, &x, Some(at as u32));
    }
    assert!(reductions().into_iter().all(|operator| reduced(&gpu, operator, &[1.0, f64::NAN, 2.0], None).is_nan()));
}

#[test]
fn float_sums_do_not_drift() {
    // Added one by one in f32, these are off by 2 parts in 1,000.
    let (gpu, x) = (device(), vec![0.1_f32; 200_000]);
    let is_near = |got: f32, terms: usize| (f64::from(got) / (f64::from(0.1_f32) * terms as f64) - 1.0).abs() < 2e-6;
    assert!(is_near(reduced(&gpu, Reduce::sum(), &x, None), x.len()));
    let sums = gpu.tensor(&x).unwrap();
    run(&gpu, Algorithm::operator(Scan::inclusive()).bind_all([&sums, &sums])).unwrap();
    assert!(sums.read().unwrap().into_iter().zip(1..).all(|(sum, terms)| is_near(sum, terms)));
}

#[test]
fn a_view_is_scanned_without_touching_its_neighbours() {
    let gpu = device();
    let all = gpu.tensor(&[1_u32; 200]).unwrap();
    run(&gpu, Algorithm::operator(Scan::exclusive()).bind_all([all.view(64..67), all.view(64..67)])).unwrap();
    assert_eq!(all.read_range(63..69).unwrap(), [1, 0, 1, 2, 1, 1]);
}
