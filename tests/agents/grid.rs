//! The neighbour grid and its include.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::ops::NeighbourGrid;
use tickgraph::ops::cpu::{self, Array};
use tickgraph::{Algorithm, Manager, Op, Options, Tensor};

use crate::run;
use crate::support::{fails_with, glsl, manager, manager_with};

fn scattered(agents: u64, columns: u64, within: std::ops::Range<f32>) -> Array {
    let mut random = ChaCha8Rng::seed_from_u64(agents);
    let values: Vec<f32> = (0..agents * columns).map(|_| random.random_range(within.clone())).collect();
    Array::new([agents, columns], values).unwrap()
}

/// Holds both modes against the CPU, twice over, so that nothing may be left from the first run.
fn check(gpu: &Manager, operator: &NeighbourGrid, positions: &Array, count: Option<u32>) {
    let &[agents, columns] = positions.shape() else { panic!("positions have two axes") };
    let live = count.map_or(agents, |count| agents.min(count.into()));
    let living = Array::new([live, columns], &positions.data()[..(live * columns) as usize]).unwrap();
    let (starts, wanted) = cpu::neighbour_grid(operator, &living).unwrap();
    let wanted: Vec<_> = wanted.into_data().into_iter().chain(live as u32..agents as u32).collect();

    for deterministic in [false, true] {
        let (input, live) = (gpu.add_tensor::<f32>(positions.into()).unwrap(), gpu.tensor(count.as_slice()).unwrap());
        let mut build = Algorithm::operator(operator.clone().deterministic(deterministic)).bind(&input);
        if count.is_some() {
            build = build.bind_to("count", &live);
        }
        let [grid, order] = ["grid", "order"].map(|name| gpu.add_output::<u32>(&mut build, name).unwrap());
        let sorted = gpu.add_output::<f32>(&mut build, "sorted").unwrap();
        let build = gpu.algorithm(build).unwrap();
        (0..2).for_each(|_| gpu.eval(Op::dispatch(&build)).unwrap());

        let case = format!("{operator:?}, {agents} agents, count {count:?}, deterministic {deterministic}");
        assert!(grid.read_range(0..starts.shape()[0]).unwrap() == starts.data(), "starts of {case}");
        let mut order = order.read().unwrap();
        let row = |&agent: &u32| &positions.data()[agent as usize * columns as usize..][..columns as usize];
        let rows = order.iter().flat_map(row).map(|value| value.to_bits());
        assert!(sorted.read().unwrap().into_iter().map(f32::to_bits).eq(rows), "rows of {case}");
        if !deterministic {
            starts.data().windows(2).for_each(|cell| order[cell[0] as usize..cell[1] as usize].sort());
        }
        assert!(order == wanted, "order of {case}");
    }
}

#[test]
fn the_cpu_sorts_an_example_worked_by_hand() {
    let positions = Array::new([5, 2], [2.5, 0.5, -7.0, 1.0, 0.0, 0.0, 99.0, 99.0, 2.0, 0.9]).unwrap();
    let (starts, order) = cpu::neighbour_grid(&NeighbourGrid::new([3, 2], 1.0), &positions).unwrap();
    assert_eq!((starts.data(), order.data()), (&[0, 1, 1, 3, 4, 4, 5][..], &[2, 0, 4, 1, 3][..]));
}

#[test]
fn any_number_of_agents_in_two_and_three_dimensions() {
    let gpu = manager_with(Options::default().poison_scratch(true));
    let flat = NeighbourGrid::new([7, 5], 1.3).origin([-1.0, 2.0]);
    let deep = NeighbourGrid::new([4, 6, 5], 1.7).origin([0.5, -0.5, 1.0]);
    for agents in [0, 1, 2, 255, 256, 257, 5000] {
        check(&gpu, &flat, &scattered(agents, 2, -3.0..12.0), None);
        check(&gpu, &deep, &scattered(agents, 4, -3.0..12.0), None);
    }
    check(&gpu, &deep, &scattered(300, 3, 0.0..9.0), None);
    check(&gpu, &flat, &scattered(300, 8, 0.0..9.0), None);
}

#[test]
fn one_crowded_cell_and_many_empty_ones() {
    let gpu = manager();
    check(&gpu, &NeighbourGrid::new([1, 1], 1.0), &scattered(70_000, 2, -5.0..5.0), None);
    check(&gpu, &NeighbourGrid::new([300, 301], 0.1), &scattered(1000, 2, 0.0..30.0), None);
}

#[test]
fn only_the_live_count_is_sorted() {
    let gpu = manager_with(Options::default().poison_scratch(true));
    for count in [0, 1, 300, 700, 701, u32::MAX] {
        check(&gpu, &NeighbourGrid::new([4, 4], 1.0), &scattered(700, 2, 0.0..4.0), Some(count));
    }
}

#[test]
fn positions_that_are_not_finite_go_to_edge_cells() {
    let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -0.0, 1.0, 3.0];
    let pairs: Vec<_> = odd.into_iter().flat_map(|x| odd.map(|y| [x, y])).flatten().collect();
    check(&manager(), &NeighbourGrid::new([3, 3], 1.0), &Array::new([49, 2], pairs).unwrap(), None);
}

#[test]
fn a_walk_meets_each_agent_in_range_once() {
    let walk = glsl(
        "#include <tickgraph/grid.glsl>
         layout(binding = 0) buffer Sums { uint sums[]; };
         layout(binding = 1) buffer Grid { uint grid[]; };
         layout(binding = 2) buffer Order { uint order[]; };
         layout(binding = 3) buffer Agents { vec4 agents[]; };
         void main() {
             uint self = gl_GlobalInvocationID.x;
             GRID_FOR_NEIGHBOURS(slot, grid, agents[self].AXES) {
                 if (distance(agents[order[slot]].AXES, agents[self].AXES) >= 1.5) continue;
                 sums[self] += 1 + order[slot];
             }
         }",
    );
    let (gpu, positions) = (manager(), scattered(400, 4, -2.0..9.0));
    let structs = positions.data().as_chunks::<4>().0;
    for cells in [&[5, 4][..], &[1, 6], &[4, 5, 3], &[2, 1, 4], &[1, 1, 1]] {
        let (agents, sums) = (gpu.tensor(structs).unwrap(), gpu.zeros::<u32>(400).unwrap());
        let mut build =
            Algorithm::operator(NeighbourGrid::new(cells, 1.5).origin(vec![-0.5; cells.len()])).bind(&agents);
        let [grid, order] = ["grid", "order"].map(|name| gpu.add_output::<u32>(&mut build, name).unwrap());
        run(&gpu, build).unwrap();
        let walk = Algorithm::new(walk.clone().define("AXES", &"xyz"[..cells.len()]));
        run(&gpu, walk.bind_all([&sums, &grid, &order]).bind(&agents)).unwrap();

        let in_range =
            |a: &[f32; 4], b: &[f32; 4]| (0..cells.len()).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f32>() < 2.25;
        let sum = |a| (1..).zip(structs).filter(|(_, b)| in_range(a, b)).map(|(number, _)| number).sum::<u32>();
        assert_eq!(sums.read().unwrap(), structs.iter().map(sum).collect::<Vec<_>>(), "{cells:?}");
    }
}

#[test]
fn a_grid_that_wraps_sorts_positions_by_their_images() {
    let positions = Array::new([4, 2], [-0.5, 0.5, 3.5, -7.0, -3.0, 9.0, 7.0, 1.0]).unwrap();
    let (starts, order) =
        cpu::neighbour_grid(&NeighbourGrid::new([3, 2], 1.0).wrap([true, false]), &positions).unwrap();
    assert_eq!((starts.data(), order.data()), (&[0, 1, 1, 2, 3, 4, 4][..], &[1, 0, 2, 3][..]));

    let gpu = manager();
    let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MIN, -0.0, -1.0, 3.0];
    let pairs: Vec<_> = odd.into_iter().flat_map(|x| odd.map(|y| [x, y])).flatten().collect();
    check(&gpu, &NeighbourGrid::new([3, 7], 1.0).wrap([true; 2]), &Array::new([49, 2], pairs).unwrap(), None);
    let deep = NeighbourGrid::new([4, 6, 5], 1.7).origin([0.5, -0.5, 1.0]).wrap([true, false, true]);
    check(&gpu, &deep, &scattered(3000, 4, -30.0..30.0), None);
}

#[test]
fn a_walk_that_wraps_meets_the_nearest_image_of_each_agent_in_range_once() {
    let walk = glsl(
        "#include <tickgraph/grid.glsl>
         layout(binding = 0) buffer Sums { uint sums[]; };
         layout(binding = 1) buffer Grid { uint grid[]; };
         layout(binding = 2) buffer Order { uint order[]; };
         layout(binding = 3) buffer Agents { vec4 agents[]; };
         layout(binding = 4) buffer Inside { vec4 inside[]; };
         void main() {
             uint self = gl_GlobalInvocationID.x;
             inside[self].AXES = grid_wrap(grid, agents[self].AXES);
             GRID_FOR_NEIGHBOURS(slot, grid, agents[self].AXES) {
                 float apart = length(grid_offset(grid, agents[self].AXES, agents[order[slot]].AXES));
                 if (apart < 1.999) sums[self] += 1 + order[slot];
             }
         }",
    );
    // In sixteenths, so that no distance is near the limit and every image is exact.
    let structs: Vec<_> = scattered(300, 4, -9.0..15.0).data().iter().map(|x| (x * 16.0).round() / 16.0).collect();
    let (gpu, structs) = (manager(), structs.as_chunks::<4>().0);
    let (yes, no) = (true, false);
    for (cells, wraps) in [
        (&[5, 4][..], &[yes, yes][..]),
        (&[1, 2], &[yes, yes]),
        (&[3, 6], &[yes, no]),
        (&[4, 3, 5], &[yes, yes, yes]),
        (&[2, 4, 1], &[yes, no, yes]),
    ] {
        let (agents, sums) = (gpu.tensor(structs).unwrap(), gpu.zeros::<u32>(300).unwrap());
        let inside = gpu.tensor(structs).unwrap();
        let operator = NeighbourGrid::new(cells, 2.0).origin(vec![-0.5; cells.len()]).wrap(wraps);
        let mut build = Algorithm::operator(operator).bind(&agents);
        let [grid, order] = ["grid", "order"].map(|name| gpu.add_output::<u32>(&mut build, name).unwrap());
        run(&gpu, build).unwrap();
        let walk = Algorithm::new(walk.clone().define("AXES", &"xyz"[..cells.len()]));
        run(&gpu, walk.bind_all([&sums, &grid, &order]).bind_all([&agents, &inside])).unwrap();

        let period = |axis: usize| if wraps[axis] { 2.0 * cells[axis] as f32 } else { 0.0 };
        let nearest =
            |offset: f32, axis| (-15..=15).map(|n| (offset + n as f32 * period(axis)).powi(2)).fold(1e9, f32::min);
        let in_range = |a: &[f32; 4], b: &[f32; 4]| {
            (0..cells.len()).map(|axis| nearest(a[axis] - b[axis], axis)).sum::<f32>() < 3.998
        };
        let sum = |a| (1..).zip(structs).filter(|(_, b)| in_range(a, b)).map(|(number, _)| number).sum::<u32>();
        assert_eq!(sums.read().unwrap(), structs.iter().map(sum).collect::<Vec<_>>(), "{cells:?}");
        for (before, after) in structs.iter().zip(inside.read().unwrap()) {
            for axis in 0..cells.len() {
                let is_inside = !wraps[axis] || (-0.501..period(axis) - 0.499).contains(&after[axis]);
                assert!(is_inside && nearest(before[axis] - after[axis], axis) < 1e-8, "{before:?} {after:?}");
            }
        }
    }
}

#[test]
fn misuse_is_refused_in_the_same_words_on_the_cpu() {
    let (gpu, positions) = (manager(), scattered(3, 2, 0.0..1.0));
    let (input, grid) = (gpu.add_tensor::<f32>((&positions).into()).unwrap(), gpu.zeros::<u32>(13).unwrap());
    let square = |side| NeighbourGrid::new([2, 2], side);
    for (operator, complaint) in [
        (NeighbourGrid::new([2], 1.0), "2 or 3 axes, not [2]"),
        (NeighbourGrid::new([2, 0], 1.0), "not [2, 0]"),
        (NeighbourGrid::new([u32::MAX, 1], 1.0), "cells along an axis"),
        (NeighbourGrid::new([1 << 24; 3], 1.0), "the number of cells"),
        (NeighbourGrid::new([2, 2, 1], 1.0), "f32 [N, 3 or more]"),
        (square(1.0).wrap([true]), "`wrap` for each of 2 axes, not [true]"),
        (square(0.0), "side above 0, not 0.0"),
        (square(f32::NAN), "not NaN"),
        (square(f32::INFINITY), "not inf"),
        (square(1.0).origin([0.0; 3]), "origin of 2 finite numbers"),
    ] {
        fails_with(cpu::neighbour_grid(&operator, &positions), &[complaint]);
        fails_with(run(&gpu, Algorithm::operator(operator).bind(&input).bind(&grid)), &[complaint]);
    }
    let build = Algorithm::operator(square(1.0)).bind(&input);
    let two = gpu.add_tensor::<u32>(Tensor::zeros::<u32>(2)).unwrap();
    fails_with(run(&gpu, build.clone()), &["`grid`"]);
    fails_with(run(&gpu, build.clone().bind(&two)), &["u32 [13] for `grid`"]);
    fails_with(run(&gpu, build.clone().bind(&grid).bind(&input)), &["`sorted`", "overlaps"]);
    fails_with(run(&gpu, build.bind(&grid).bind_to("count", &two)), &["one u32 for `count`"]);
}
