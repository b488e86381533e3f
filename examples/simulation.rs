//! Colonies that come and go in a world of their own, each with work on the GPU in every tick.

use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{Algorithm, EveryTick, GpuWorld, Options, OwnedBy, Sequence, Shader, Tensor};

const LIFETIME: u32 = 5;

#[derive(Component)]
struct Colony {
    cells: Entity,
    age: u32,
}

/// Each colony owns a tensor, an algorithm and a sequence. They all share one pipeline and one level.
fn found_colony(mut commands: Commands) {
    let colony = commands.spawn_empty().id();
    let cells = commands.spawn((Tensor::zeros::<f32>(256), OwnedBy(colony))).id();
    let grow = Algorithm::new(Shader::glsl(include_str!("../shaders/add_one.comp"))).bind(cells);
    let grow = commands.spawn((grow, OwnedBy(colony))).id();
    commands.entity(colony).insert((Colony { cells, age: 0 }, Sequence::new().dispatch(grow), EveryTick));
}

/// A plain despawn is safe, though the colony's last ticks may still be running.
fn age_colonies(mut commands: Commands, colonies: Query<(Entity, &mut Colony)>) {
    for (entity, mut colony) in colonies {
        colony.age += 1;
        if colony.age > LIFETIME {
            commands.entity(entity).despawn();
        }
    }
}

fn main() -> tickgraph::Result {
    let mut world = World::new();
    tickgraph::install(&mut world, Options::default())?;
    let mut frame = Schedule::default();
    frame.add_systems((found_colony, age_colonies).chain());

    for _ in 0..100 {
        frame.run(&mut world);
        world.gpu()?.tick_waiting()?;
        world.clear_trackers();
    }

    let mut colonies: Vec<_> = world.query::<&Colony>().iter(&world).map(|colony| (colony.age, colony.cells)).collect();
    colonies.sort();
    for (age, cells) in colonies {
        println!("a colony of age {age} has grown to {}", world.gpu()?.read::<f32>(cells)?[0]);
    }
    Ok(())
}
