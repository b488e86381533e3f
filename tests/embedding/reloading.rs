//! Shaders that are saved while they run.

use std::time::Duration;

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{Algorithm, EveryTick, Failed, GpuWorld, Options, Sequence, Shader, Status, Tensor};

use crate::support::world_with;
use crate::{Heard, run_ticks};

const MAIN: &str =
    "#version 450\n#include \"value.glsl\"\nlayout(binding = 0) buffer V { uint v[]; }; void main() { v[0] = VALUE; }";

/// Ticks without waiting until `done`. The bound only keeps a failure from hanging.
fn tick_until(world: &mut World, mut done: impl FnMut(&mut World) -> bool) {
    for _ in 0..6000 {
        world.gpu().unwrap().tick().unwrap();
        world.gpu().unwrap().finish().unwrap();
        if done(world) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the edit was never noticed");
}

fn holds(tensor: Entity, value: u32) -> impl Fn(&mut World) -> bool {
    move |world| world.gpu().unwrap().read::<u32>(tensor).unwrap()[0] == value
}

#[test]
fn a_saved_shader_takes_over_without_a_skip_and_a_broken_one_does_not() {
    let dir = tempfile::tempdir().unwrap();
    let save = |name: &str, text: &str| {
        std::fs::write(dir.path().join("new"), text).unwrap();
        std::fs::rename(dir.path().join("new"), dir.path().join(name)).unwrap();
    };
    save("main.comp", "#version 450\nbroken from the start");
    save("value.glsl", "#define VALUE 1\n");
    let mut world = world_with(Options::default().reload_shaders(true));
    let failed = Heard::new(&mut world, |event: &Failed| (event.entity, event.error.to_string()));
    let tensor = world.spawn(Tensor::zeros::<u32>(1)).id();
    let set = world.spawn(Algorithm::new(Shader::file(dir.path().join("main.comp"))).bind(tensor).workgroups(1)).id();
    world.spawn((Sequence::new().dispatch(set), EveryTick));
    run_ticks(&mut world, 1);
    assert_eq!(failed.take().len(), 2);

    save("main.comp", MAIN);
    tick_until(&mut world, holds(tensor, 1));
    save("value.glsl", "#define VALUE 22\n");
    tick_until(&mut world, holds(tensor, 22));

    for (edit, complaint) in
        [("#define VALUE oops\n", "oops"), ("layout(binding = 1) buffer W { uint VALUE; };\n", "nothing is bound")]
    {
        save("value.glsl", edit);
        tick_until(&mut world, |_| {
            failed.take().iter().any(|(entity, message)| *entity == set && message.contains(complaint))
        });
        // Linking again must not pick up the broken file either.
        world.entity_mut(tensor).insert(Tensor::zeros::<u32>(2));
        run_ticks(&mut world, 1);
        assert!(holds(tensor, 22)(&mut world) && world.get::<Status>(set).unwrap().is_ready());
    }
    save("value.glsl", "#define VALUE 333\n");
    tick_until(&mut world, holds(tensor, 333));
    assert_eq!(world.gpu().stats().skipped_ticks, 0);
}
