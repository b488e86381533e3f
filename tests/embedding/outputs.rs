//! Outputs from `add_output`, which follow their inputs and have names.

use bytemuck::{Pod, Zeroable};
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::ops::{Multiply, NeighbourGrid};
use tickgraph::{Algorithm, EveryTick, Expansion, Failed, Op, Operands, Operator, Sequence, Tensor, checkpoint};

use crate::support::{Checked, fails_with, failure, manager, world};
use crate::{Heard, run_ticks};

#[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Position([f32; 2]);

#[test]
fn a_mirror_feeds_the_grid_through_spawns_and_despawns() {
    let mut world = world();
    let failed = Heard::new(&mut world, |event: &Failed| event.error.to_string());
    let positions = world.gpu().mirror::<Position>().unwrap();
    let mut build = Algorithm::operator(NeighbourGrid::new([8, 1], 1.0)).bind(positions);
    let [_, sorted, order] = ["grid", "sorted", "order"].map(|name| world.gpu().add_output(&mut build, name).unwrap());
    let build = world.spawn(build).id();
    world.spawn((Sequence::new().dispatch(build), EveryTick));
    assert_eq!(world.get::<Name>(sorted).unwrap().as_str(), "neighbour_grid.sorted");

    // Each cell is switched on or off in turn, so the agents are sorted as the cells are.
    let mut cells = [None; 8];
    let position = |cell: usize| Position([cell as f32 + 0.5, 0.5]);
    for cell in [5, 2, 7, 0, 2, 5, 3, 7, 0, 3, 6] {
        match cells[cell].take() {
            Some(agent) => assert!(world.despawn(agent)),
            None => cells[cell] = Some(world.spawn(position(cell)).id()),
        }
        let mut gpu = world.gpu();
        gpu.tick_waiting().unwrap();
        let expected: Vec<_> = (0..8).filter(|&cell| cells[cell].is_some()).map(position).collect();
        assert_eq!(gpu.read::<Position>(sorted).unwrap(), expected);
        let rows = gpu.read::<u32>(order).unwrap();
        let agents: Vec<_> = rows.iter().map(|&row| gpu.mirrored_entities::<Position>()[row as usize]).collect();
        assert_eq!(agents, cells.into_iter().flatten().collect::<Vec<_>>());
    }
    assert_eq!(failed.take(), Vec::<String>::new());
}

/// Squares `input` twice in every tick, and gives both outputs. The second algorithm is spawned first.
fn square_twice(world: &mut Checked<World>, input: Entity) -> [Entity; 2] {
    let mut first = Algorithm::operator(Multiply).bind_all([input, input]);
    let squared = world.gpu().add_output(&mut first, "out").unwrap();
    let mut second = Algorithm::operator(Multiply).bind_all([squared, squared]);
    let fourth = world.gpu().add_output(&mut second, "out").unwrap();
    let [second, first] = [second, first].map(|algorithm| world.spawn(algorithm).id());
    world.spawn((Sequence::new().dispatch(first).dispatch(second), EveryTick));
    [squared, fourth]
}

#[test]
fn a_chain_of_outputs_follows_an_input_that_is_replaced_or_resized() {
    let mut world = world();
    let input = world.spawn(Tensor::new(&[2_u32])).id();
    let [squared, fourth] = square_twice(&mut world, input);
    world.entity_mut(squared).insert(Name::new("squared"));
    world.entity_mut(input).insert(Tensor::new(&[2_u32, 3]));
    run_ticks(&mut world, 1);
    assert_eq!(world.gpu().read::<u32>(fourth).unwrap(), [16, 81]);

    world.gpu().resize(input, 3).unwrap();
    assert_eq!(world.gpu().read::<u32>(fourth).unwrap(), [16, 81, 0]);
    world.entity_mut(input).insert(Tensor::new(&[0.5_f32]));
    run_ticks(&mut world, 1);
    assert_eq!(world.gpu().read::<f32>(fourth).unwrap(), [0.0625]);
    assert_eq!(world.get::<Name>(squared).unwrap().as_str(), "squared");
}

#[test]
fn outputs_of_one_name_are_saved_apart() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    let [mut saved, mut resumed] = [3_u32, 0].map(|value| {
        let mut world = world();
        let input = world.spawn(Tensor::new(&[value]).named("input")).id();
        let outputs = square_twice(&mut world, input);
        (world, outputs)
    });
    run_ticks(&mut saved.0, 1);
    checkpoint::save(&mut saved.0, &path).unwrap();
    let file = std::fs::read(&path).unwrap();
    let file = safetensors::SafeTensors::deserialize(&file).unwrap();
    assert_eq!(["multiply.out", "multiply.out#2"].map(|name| file.tensor(name).unwrap().data()[0]), [9, 81]);
    checkpoint::load(&mut resumed.0, &path).unwrap();
    assert_eq!(resumed.1.map(|output| resumed.0.gpu().read::<u32>(output).unwrap()[0]), [9, 81]);
}

#[test]
fn a_managers_output_follows_its_own_algorithm_and_goes_with_its_handles() {
    let gpu = manager();
    let [a, b] = [[2, 3], [4, 5]].map(|values| gpu.tensor::<i32>(&values).unwrap());
    let mut multiply = Algorithm::operator(Multiply).bind_all([&a, &b]).named("product");
    let out = gpu.add_output::<i32>(&mut multiply, "out").unwrap();
    let algorithm = gpu.algorithm(Algorithm::operator(Multiply).bind_all([&a, &b, &out])).unwrap();
    a.resize(1).unwrap();
    b.resize(1).unwrap();
    assert_eq!(out.len(), 1);
    gpu.eval(Op::dispatch(&algorithm)).unwrap();
    assert_eq!(out.read().unwrap(), [8]);

    let longer = gpu.tensor(&[1, 2, 3]).unwrap();
    let rebind = |algorithm: Algorithm| algorithm.bind_to(0, &longer).bind_to(1, &longer);
    fails_with(gpu.algorithm(rebind(multiply)), &["gives i32 [3] for `out`", "is i32 [1]"]);
    algorithm.update(rebind).unwrap();
    gpu.eval(Op::dispatch(&algorithm)).unwrap();
    assert_eq!(out.read().unwrap(), [1, 4, 9]);

    let entity = out.id().entity();
    assert_eq!(gpu.with_world(|world| world.get::<Name>(entity).unwrap().to_string()).unwrap(), "product.out");
    drop((algorithm, out));
    assert!(gpu.with_world(|world| world.get_entity(entity).is_err()).unwrap());
}

#[test]
fn operators_that_feed_each_other_and_grow_fail_and_do_not_hang() {
    struct Lengthen;

    impl Operator for Lengthen {
        fn name(&self) -> &str {
            "lengthen"
        }

        fn operands(&self) -> &[&str] {
            &["x", "out"]
        }

        fn outputs(&self, inputs: &Operands) -> tickgraph::Result<Vec<(&'static str, Tensor)>> {
            Ok(vec![("out", Tensor::zeros::<u32>(inputs.get("x")?.len() + 1))])
        }

        fn expand(&self, _: &mut Expansion) -> tickgraph::Result {
            Ok(())
        }
    }

    let mut world = world();
    let start = world.spawn(Tensor::zeros::<u32>(1)).id();
    let mut first = Algorithm::operator(Lengthen).bind(start);
    let middle = world.gpu().add_output(&mut first, "out").unwrap();
    let mut second = Algorithm::operator(Lengthen).bind(middle);
    let end = world.gpu().add_output(&mut second, "out").unwrap();
    let algorithms = [first.bind_to(0, end), second].map(|algorithm| world.spawn(algorithm).id());
    run_ticks(&mut world, 2);
    fails_with(algorithms.into_iter().try_for_each(|algorithm| failure(&world, algorithm)), &["`lengthen` gives u32"]);
}
