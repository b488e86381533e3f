//! The radix sort, with ballots and without.

use std::fmt::Debug;

use tickgraph::bytemuck::Pod;
use tickgraph::ops::{Sort, cpu};
use tickgraph::{Algorithm, Manager, Tensor};

use crate::data::{LENGTHS, assert_front, device, lesser_device, list, live_len, random, run, run_counted};

fn check_with<K: Pod + Debug, V: Pod + Debug>(gpu: &Manager, sort: Sort, keys: &[K], values: &[V], count: Option<u32>) {
    let (key_tensor, value_tensor) = (gpu.tensor(keys).unwrap(), gpu.tensor(values).unwrap());
    run_counted(gpu, Algorithm::operator(sort).bind(&key_tensor).bind(&value_tensor), count);
    let live = live_len(keys.len(), count);
    let (sorted_keys, sorted_values) = cpu::sort(&sort, &list(&keys[..live]), &list(&values[..live])).unwrap();
    assert_front(&key_tensor, sorted_keys.data(), keys);
    assert_front(&value_tensor, sorted_values.data(), values);
}

/// The values are the positions, so that a lapse in stability shows.
fn check<K: Pod + Debug>(gpu: &Manager, sort: Sort, keys: &[K], count: Option<u32>) {
    check_with(gpu, sort, keys, &(0..keys.len() as u32).collect::<Vec<_>>(), count);
}

/// Keys that differ in every byte, and each of which comes several times.
fn with_repeats<K: Pod>(len: usize, more: &[K]) -> Vec<K> {
    let distinct = [&random::<K>(len / 4 + 1, 7), more].concat();
    random::<u32>(len, 8)
        .into_iter()
        .map(|pick| distinct[pick as usize % distinct.len()])
        .chain(more.to_vec())
        .collect()
}

#[test]
fn the_cpu_gives_results_worked_out_by_hand() {
    let order = list(&[0_u32, 1, 2, 3, 4, 5]);
    let floats = list(&[-f32::NAN, 0.0, f32::INFINITY, -0.0, -2.0, f32::NAN]);
    assert_eq!(cpu::sort(&Sort::new(), &floats, &order).unwrap().1.data(), [4, 1, 3, 2, 0, 5]);
    let (keys, values) = cpu::sort(&Sort::new().key_bits(2), &list(&[7_u32, 4, 2, 3, 0, 9]), &order).unwrap();
    assert_eq!((keys.data(), values.data()), (&[4, 0, 9, 2, 7, 3][..], &[1, 4, 5, 2, 0, 3][..]));
}

#[test]
fn any_length_and_any_count_is_sorted_stably() {
    for gpu in [device(), lesser_device()] {
        for len in LENGTHS {
            check(&gpu, Sort::new(), &with_repeats::<u32>(len, &[]), None);
        }
        let keys = with_repeats(9000, &[u32::MAX, 0]);
        for count in [0, 1, 700, 5376, 5377, u32::MAX] {
            check(&gpu, Sort::new(), &keys, Some(count));
        }
        check(&gpu, Sort::new(), &[u32::MAX; 5000], None);
        check(&gpu, Sort::new(), &(0..5000_u32).rev().collect::<Vec<_>>(), None);
    }
}

#[test]
fn many_tiles_find_their_places() {
    let (gpu, keys) = (device(), with_repeats::<i32>(150_000, &[]));
    check(&gpu, Sort::new(), &keys, None);
    check(&gpu, Sort::new(), &keys, Some(100_001));
}

#[test]
fn a_tile_counts_the_keys_that_it_waits_for_in_vain() {
    check(&device(), Sort::new().with_stalled_tiles(), &with_repeats::<u32>(40_000, &[]), None);
}

#[test]
fn signed_and_floating_keys_sort_by_value() {
    let gpu = device();
    check(&gpu, Sort::new(), &with_repeats(5000, &[i32::MIN, -1, 0, i32::MAX]), None);
    let special = [f32::NAN, 0.0, -0.0, -f32::NAN, 0.0, f32::INFINITY, f32::NEG_INFINITY, 1e-45, -1e-45];
    check(&gpu, Sort::new(), &with_repeats(5000, &special), None);
}

#[test]
fn keys_of_64_bits_need_no_64_bit_arithmetic() {
    let integers = with_repeats(5000, &[i64::MIN, -1, 0, 1 << 31, 1 << 32, i64::MAX]);
    let least_nan = f64::from_bits(f64::INFINITY.to_bits() + 1);
    let special = [least_nan, 0.0, -0.0, -f64::NAN, 0.0, f64::INFINITY, f64::NEG_INFINITY, 5e-324, -5e-324];
    check(&device(), Sort::new(), &integers, None);
    let gpu = lesser_device();
    check(&gpu, Sort::new(), &with_repeats(5000, &special), None);
    check(&gpu, Sort::new().key_bits(37), &with_repeats::<u64>(5000, &[]), None);
}

#[test]
fn only_the_key_bits_count() {
    let (gpu, keys) = (device(), random::<u32>(5000, 9));
    for bits in [0, 1, 8, 11, 17, 32] {
        check(&gpu, Sort::new().key_bits(bits), &keys, Some(4500));
    }
}

#[test]
fn values_may_be_rows_or_absent() {
    let (gpu, keys) = (device(), with_repeats::<u32>(5000, &[]));
    check_with(&gpu, Sort::new(), &keys, &random::<[u32; 3]>(5000, 10), None);
    check_with(&gpu, Sort::new().key_bits(20), &keys, &random::<u64>(5000, 11), Some(4200));

    let (few, rows) = (gpu.tensor(&[2_u32, 1]).unwrap(), Tensor::new(&[1_u16, 2, 3, 4]).with_shape([2, 2]));
    let rows = gpu.add_tensor::<u16>(rows).unwrap();
    run(&gpu, Algorithm::operator(Sort::new().key_bits(2)).bind(&few).bind(&rows)).unwrap();
    assert_eq!(rows.read().unwrap(), [3, 4, 1, 2]);

    let (alone, mut sorted) = (gpu.tensor(&keys).unwrap(), keys.clone());
    run(&gpu, Algorithm::operator(Sort::new()).bind(&alone)).unwrap();
    sorted.sort_unstable();
    assert_front(&alone, &sorted, &keys);
}
