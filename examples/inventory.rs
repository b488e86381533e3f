//! Looks into the engine with plain queries: the memory that each owner holds, and what each algorithm writes.

use std::collections::BTreeMap;

use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{Algorithm, Buffer, GpuWorld, Options, OwnedBy, Pipeline, Shader, Tensor};

fn main() -> tickgraph::Result {
    let mut world = populated()?;
    let mut schedule = Schedule::default();
    schedule.add_systems((memory_by_owner.pipe(print), list_algorithms.pipe(print)).chain());
    schedule.run(&mut world);
    Ok(())
}

fn print(In(lines): In<Vec<String>>) {
    println!("{}", lines.join("\n"));
}

fn memory_by_owner(tensors: Query<(&Buffer, &OwnedBy)>, names: Query<&Name>) -> Vec<String> {
    let mut totals = BTreeMap::<&Name, u64>::new();
    for (buffer, OwnedBy(owner)) in &tensors {
        if let Ok(owner) = names.get(*owner) {
            *totals.entry(owner).or_default() += buffer.size();
        }
    }
    totals.iter().map(|(owner, bytes)| format!("{owner} holds {bytes} bytes")).collect()
}

fn list_algorithms(algorithms: Query<(&Name, &Pipeline)>, names: Query<&Name>) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, pipeline) in &algorithms {
        // An algorithm has no pipeline until its shader has compiled.
        let (Some(id), Some([width, ..])) = (pipeline.id(), pipeline.local_size()) else { continue };
        let written: Vec<_> = pipeline.writes().into_iter().flat_map(|it| names.get(it)).map(Name::as_str).collect();
        lines.push(format!("{name} runs {id:?} in workgroups of {width}, and writes {written:?}"));
    }
    lines
}

/// Two bodies of water, each with two tensors and an algorithm that computes one from the other.
fn populated() -> tickgraph::Result<World> {
    let mut world = World::new();
    tickgraph::install(&mut world, Options::default())?;
    let flow = Shader::glsl(
        "#version 450
         layout(local_size_x = 64) in;
         layout(binding = 0) buffer Depth { float depth[]; };
         layout(binding = 1) buffer Speed { float speed[]; };
         void main() { speed[gl_GlobalInvocationID.x] = sqrt(9.81 * depth[gl_GlobalInvocationID.x]); }",
    );
    for (name, cells) in [("pond", 1024), ("lake", 65_536)] {
        let owner = OwnedBy(world.spawn(Name::new(name)).id());
        let depth = world.spawn((Tensor::zeros::<f32>(cells).named(format!("{name} depth")), owner)).id();
        let speed = world.spawn((Tensor::zeros::<f32>(cells).named(format!("{name} speed")), owner)).id();
        world.spawn((Algorithm::new(flow.clone()).bind_all([depth, speed]).named(format!("{name} flow")), owner));
    }
    world.gpu()?.settle()?;
    Ok(world)
}

#[test]
fn it_totals_the_memory_and_finds_what_is_written() {
    let mut world = populated().unwrap();
    let totals = world.run_system_cached(memory_by_owner).unwrap();
    assert_eq!(totals, ["lake holds 524288 bytes", "pond holds 8192 bytes"]);
    let lines = world.run_system_cached(list_algorithms).unwrap();
    assert!(lines[0].ends_with(r#"in workgroups of 64, and writes ["pond speed"]"#), "{lines:?}");
    assert_eq!(lines[0].replace("pond", "lake"), lines[1], "they share a pipeline");
}
