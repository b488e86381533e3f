//! A flock as a headless Bevy app. Birds are ordinary entities: the GPU flies them, and host systems
//! hatch and remove them.

use bevy_app::{App, Startup, Update};
use bytemuck::{Pod, Zeroable};
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{Algorithm, EveryTick, GpuWorld, Mirror, Sequence, Shader, TickgraphPlugin};

const BIRDS: usize = 200;
/// Birds hatch one a frame, and live this many.
const LIFETIME: u32 = 400;
const SPEED: f32 = 4.0;

#[derive(Component, Clone, Copy, Pod, Zeroable)]
#[require(Steering)]
#[repr(C)]
struct Bird {
    position: [f32; 2],
    velocity: [f32; 2],
}

/// Only the shaders use its value, so it never comes back to the host.
#[derive(Component, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Steering([f32; 2]);

#[derive(Component)]
struct Age(u32);

fn set_up(world: &mut World) -> Result {
    let mut gpu = world.gpu()?;
    gpu.clock().step = 1.0 / 30.0;
    let clock = gpu.clock_tensor();
    let birds = Mirror::<Bird>::new()
        .with_field("position", |bird| &bird.position)
        .with_field("velocity", |bird| &bird.velocity);
    let birds = gpu.add_mirror(birds)?;
    let steering = gpu.add_mirror(Mirror::<Steering>::new().with_rows_of::<Bird>().to_device())?;
    let [steer, fly] = ["steer", "fly"].map(|entry| {
        let shader = Shader::glsl(include_str!("../shaders/flock.comp")).entry_point(entry);
        world.spawn(Algorithm::new(shader).bind_all([birds, steering, clock])).id()
    });
    world.spawn((Sequence::new().dispatch(steer).dispatch(fly), EveryTick));
    Ok(())
}

/// A new bird starts near the middle of the flock, heading anywhere.
fn hatch(mut commands: Commands, birds: Query<&Bird>, mut hatched: Local<f32>) {
    let count = birds.count();
    if count < BIRDS {
        *hatched += 1.0;
        let (y, x) = (2.4 * *hatched).sin_cos();
        let [near_x, near_y] =
            [0, 1].map(|axis| birds.iter().map(|bird| bird.position[axis]).sum::<f32>() / count.max(1) as f32);
        commands.spawn((Bird { position: [near_x + x, near_y + y], velocity: [SPEED * x, SPEED * y] }, Age(0)));
    }
}

fn grow_old(mut commands: Commands, birds: Query<(Entity, &mut Age)>) {
    for (bird, mut age) in birds {
        age.0 += 1;
        if age.0 > LIFETIME {
            commands.entity(bird).despawn();
        }
    }
}

/// The birds after `frames`.
fn fly(plugin: TickgraphPlugin, frames: u32) -> Vec<Bird> {
    let mut app = App::new();
    app.add_plugins(plugin.waiting()).add_systems(Startup, set_up).add_systems(Update, (hatch, grow_old));
    (0..frames).for_each(|_| app.update());
    app.world_mut().query::<&Bird>().iter(app.world()).copied().collect()
}

/// 1 if all fly the same way, and near 0 if they head anywhere.
fn alignment(birds: &[Bird]) -> f32 {
    let [x, y] = [0, 1].map(|axis| birds.iter().map(|bird| bird.velocity[axis]).sum::<f32>());
    x.hypot(y) / (SPEED * birds.len() as f32)
}

fn main() {
    let birds = fly(TickgraphPlugin::default(), 750);
    println!("{} birds fly with an alignment of {:.3}", birds.len(), alignment(&birds));
}

#[test]
fn birds_that_hatch_heading_anywhere_align_and_keep_their_speed() {
    let log = tickgraph::ValidationLog::default();
    let birds = fly(TickgraphPlugin::new(tickgraph::Options::default().validation(&log)), 750);
    assert_eq!(birds.len(), BIRDS);
    assert!(birds.iter().all(|bird| (bird.velocity[0].hypot(bird.velocity[1]) - SPEED).abs() < 1e-3));
    assert!(alignment(&birds) > 0.9, "{}", alignment(&birds));
    assert_eq!(log.take(), Vec::<String>::new());
}

#[test]
fn the_sanitizer_finds_nothing() {
    let mut app = App::new();
    app.add_plugins(TickgraphPlugin::new(tickgraph::Options::default().sanitize(true).trap_nan(true)).waiting());
    app.add_systems(Startup, set_up).add_systems(Update, (hatch, grow_old));
    app.add_observer(|failed: On<tickgraph::Failed>| panic!("{}", failed.error));
    (0..100).for_each(|_| app.update());
    assert!(app.world_mut().gpu().unwrap().stats().dispatches > 100);
}
