//! The host's cost of a tick with many mirrored entities.

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use tickgraph::bevy_ecs;
use tickgraph::bevy_ecs::prelude::{Component, Entity, World};
use tickgraph::{Algorithm, EveryTick, GpuWorld, Mirror, Sequence, Shader};

use super::contest::Contestant;
use super::ours::new_world;

const ENTITIES: usize = 100_000;
const AGE: &str = "#version 450
    layout(local_size_x = 256) in;
    layout(binding = 0) buffer Rows { vec4 rows[]; };
    void main() { if (gl_GlobalInvocationID.x < rows.length()) rows[gl_GlobalInvocationID.x].x += 1.0; }";

/// The ticks that the device has counted, the last step in which the host changed it, and its entity's index.
#[derive(Component, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row([f32; 4]);

/// A world that has ticked once, its entities, and the tensor of their rows.
fn aging_world(mirror: Mirror<Row>) -> Result<(World, Vec<Entity>, Entity)> {
    let mut world = new_world(&tickgraph::Options::default())?;
    let entities: Vec<Entity> =
        (0..ENTITIES).map(|index| world.spawn(Row([0.0, 0.0, index as f32, 0.0])).id()).collect();
    let rows = world.gpu()?.add_mirror(mirror)?;
    let age = world.spawn(Algorithm::new(Shader::glsl(AGE)).bind(rows)).id();
    world.spawn((Sequence::new().dispatch(age), EveryTick));
    world.gpu()?.tick_waiting()?;
    Ok((world, entities, rows))
}

/// Each step is one tick of a mirror that goes only to the device, with nothing to send. The device has finished before
/// it begins.
pub fn tick_to_device(name: &str) -> Result<Contestant> {
    let (mut world, entities, rows) = aging_world(Mirror::new().to_device())?;
    let device = world.gpu()?.raw_device()?;
    let prepare = move |_: &mut World, _| super::raw::wait_until_idle(&device);
    let check = move |world: &mut World, steps: usize| {
        let stats = world.gpu()?.stats();
        let moved = (stats.bytes_uploaded, stats.bytes_downloaded);
        ensure!(moved == ((ENTITIES * size_of::<Row>()) as u64, 0), "{moved:?} bytes went up and down");

        // The ticks were cheap because nothing changed, and not because changes go unseen.
        let last = ENTITIES - 1;
        world.entity_mut(entities[last]).insert(Row([-1.0, 0.0, last as f32, 0.0]));
        let mut gpu = world.gpu()?;
        gpu.tick_waiting()?;
        let values = gpu.read::<Row>(rows)?;
        for (index, &entity) in entities.iter().enumerate() {
            let age = if index == last { 0.0 } else { steps as f32 + 2.0 };
            let found = gpu.mirrored_row::<Row>(entity).map(|row| values[row].0);
            ensure!(found == Some([age, 0.0, index as f32, 0.0]), "entity {index} has the row {found:?}");
        }
        Ok(())
    };
    Ok(Contestant::prepared(name, world, prepare, |world| Ok(world.gpu()?.tick_waiting()?), check))
}

/// Each step is one tick, which takes in the last one's results and sends every `stride`-th row, from
/// another start each time. The device has finished before it begins.
pub fn tick(name: &str, stride: Option<usize>) -> Result<Contestant> {
    let (mut world, entities, _) = aging_world(Mirror::new())?;
    let changed =
        move |step: usize| stride.into_iter().flat_map(move |stride| (step % stride..ENTITIES).step_by(stride));
    let (device, prepared) = (world.gpu()?.raw_device()?, entities.clone());
    let prepare = move |world: &mut World, step: usize| {
        super::raw::wait_until_idle(&device)?;
        for index in changed(step) {
            world
                .entity_mut(prepared[index])
                .get_mut::<Row>()
                .into_iter()
                .for_each(|mut row| row.0[..2].copy_from_slice(&[step as f32 + 1.0, step as f32]));
        }
        Ok(())
    };
    let check = move |world: &mut World, steps: usize| {
        world.gpu()?.finish()?;
        let row = |index: usize| world.get::<Row>(entities[index]).map(|row| row.0);
        ensure!(
            (0..ENTITIES).all(|index| row(index).is_some_and(|row| row[0] == steps as f32 + 1.0)),
            "a result is missing"
        );
        ensure!(
            changed(steps - 1).all(|index| row(index).is_some_and(|row| row[1] == steps as f32 - 1.0)),
            "a change is missing"
        );
        Ok(())
    };
    Ok(Contestant::prepared(name, world, prepare, |world| Ok(world.gpu()?.tick_waiting()?), check))
}
