//! Where long work is split, and what counts as long.

use std::time::Duration;

use tickgraph_plan::{Workload, split_parts};

fn starts(estimates: &[u64], measured: Option<u64>) -> Vec<usize> {
    let estimates: Vec<_> = estimates.iter().copied().map(Duration::from_secs).collect();
    split_parts(&estimates, measured.map(Duration::from_secs), Duration::from_secs(10))
}

#[test]
fn only_long_work_is_split_and_a_long_command_stands_alone() {
    assert_eq!(starts(&[], None), []);
    assert_eq!(starts(&[3, 3, 4], None), []);
    assert_eq!(starts(&[4; 5], None), [2, 4]);
    assert_eq!(starts(&[50, 1, 1, 50, 1], None), [1, 3, 4]);
    assert_eq!(starts(&[u64::MAX, u64::MAX], None), [1]);
}

#[test]
fn a_measured_time_overrules_the_estimates() {
    assert_eq!(starts(&[50; 6], Some(9)), []);
    assert_eq!(starts(&[1; 6], Some(19)), [3]);
    assert_eq!(starts(&[4, 1, 1, 1, 1], Some(19)), [1]);
}

#[test]
fn arithmetic_counts_as_long_only_beyond_the_memory_that_it_touches() {
    let of = |instructions, invocations, bytes| Workload { instructions, invocations, bytes };
    assert!(of(100_000, 256, 4096).is_compute_bound() && of(2000, 1 << 20, 16 << 20).is_compute_bound());
    assert!(!of(2000, 256, 4096).is_compute_bound() && !of(40, 1 << 28, 2 << 30).is_compute_bound());

    assert_eq!(Workload::slow_time([of(0, 0, 10_000_000_000); 2]), Duration::from_secs(2));
    assert_eq!(Workload::slow_time([of(10, 1, 10_000_000_000)]), Workload::slow_time([of(10, 1, 4)]));
}
