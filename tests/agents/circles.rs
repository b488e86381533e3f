//! The Circles example.

use crate::brute_force::check_step;
use crate::model::{Circles, RADIUS};
use crate::support::manager;

#[test]
fn every_agent_moves_as_brute_force_says_inside_the_cube_and_out() {
    let gpu = manager();
    for (width, deterministic) in [(1, false), (2, true), (7, false), (10, true)] {
        let circles = Circles::new(&gpu, width, deterministic).unwrap();
        for (steps_between, shift) in [(0, 0.0), (30, 0.0), (0, -3.0), (0, 6.0)] {
            gpu.eval(circles.steps(steps_between)).unwrap();
            let before: Vec<_> = circles.agents.read().unwrap().iter().map(|x| x + shift).collect();
            circles.agents.write(&before).unwrap();
            gpu.eval(circles.steps(1)).unwrap();
            let after = circles.agents.read().unwrap();
            check_step(&before, &after, usize::MAX).unwrap();
            if width > 2 {
                assert!(check_step(&before, &before, usize::MAX).is_err(), "standing still passes the check");
            }
        }
    }
}

#[test]
fn the_census_equals_a_count_over_all_pairs() {
    let gpu = manager();
    let circles = Circles::new(&gpu, 8, false).unwrap();
    let agents = circles.agents.read().unwrap();
    let cells: Vec<_> = agents.chunks(4).map(|agent| [0, 1, 2].map(|axis| (agent[axis] / RADIUS) as u32)).collect();
    let touch = |a: &[u32; 3], b: &[u32; 3]| (0..3).all(|axis| a[axis].abs_diff(b[axis]) <= 1);
    let pairs: usize = cells.iter().map(|a| cells.iter().filter(|b| touch(a, b)).count()).sum();
    assert_eq!(circles.mean_crowd(1).unwrap(), pairs as f64 / 512.0);
}

#[test]
fn deterministic_runs_have_the_same_bits_in_one_submit_or_many() {
    let gpu = manager();
    let circles = Circles::new(&gpu, 14, true).unwrap();
    gpu.eval(circles.steps(10)).unwrap();
    let first = circles.agents.read().unwrap();
    circles.restart().unwrap();
    (0..10).for_each(|_| gpu.eval(circles.steps(1)).unwrap());
    assert!(circles.agents.read().unwrap() == first);
}

#[test]
fn an_agent_takes_under_100_bytes() {
    let gpu = manager();
    let circles = Circles::new(&gpu, 22, true).unwrap();
    gpu.eval(circles.steps(2)).unwrap();
    assert!(gpu.memory_usage().unwrap().peak_bytes < 100 * 22_u64.pow(3));
}
