//! Checkpoints.

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{Algorithm, ErrorKind, EveryTick, Memory, Sequence, Tensor, checkpoint};

use crate::mirrors::{Agent, age_agents};
use crate::run_ticks;
use crate::support::{Checked, fails_with, glsl, manager, world};

/// A chaotic map that depends on the clock, ping-pongs, and has mirrored agents beside it.
fn simulation() -> (Checked<World>, Entity, Entity) {
    let mut world = world();
    let step = glsl(
        "layout(binding = 0) buffer A { float a[]; }; layout(binding = 1) buffer B { float b[]; };
         layout(binding = 2) uniform Clock { uint tick; float time; float step; };
         void main() { uint i = gl_WorkGroupID.x; b[i] = fract(3.9 * a[(i + tick) % 8u] + time); }",
    );
    let [a, b] =
        ["a", "b"].map(|name| world.spawn(Tensor::new(&[0.1_f32, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]).named(name)).id());
    world.spawn(Tensor::zeros::<f32>(4).with_memory(Memory::Scratch));
    world.gpu().clock().step = 0.1;
    let clock = world.gpu().clock_tensor();
    let step = world.spawn(Algorithm::new(step).bind_all([a, b, clock])).id();
    world.spawn((Sequence::new().dispatch(step).swap(a, b), EveryTick));
    age_agents(&mut world);
    let agent = world.spawn(Agent { tag: 7, age: 0 }).id();
    (world, a, agent)
}

#[test]
fn a_resumed_run_equals_an_unbroken_one_bit_for_bit() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("état 1.safetensors");
    let (mut unbroken, mut resumed) = (simulation(), simulation());
    run_ticks(&mut unbroken.0, 13);
    checkpoint::save(&mut unbroken.0, &path).unwrap();
    checkpoint::load(&mut resumed.0, &path).unwrap();
    let [first, second] = [&mut unbroken, &mut resumed].map(|(world, a, agent)| {
        run_ticks(world, 20);
        (world.gpu().read_bytes(*a).unwrap(), *world.get::<Agent>(*agent).unwrap())
    });
    assert_eq!(first, second);
    assert_eq!(second.1, Agent { tag: 7, age: 33 });
}

const VERSION_1: &str = "tests/embedding/version_1.safetensors";

#[test]
fn a_version_1_file_loads() {
    let mut world = world();
    let tensors = [Tensor::zeros::<f32>([2, 2]).named("grid"), Tensor::zeros::<Agent>(1).named("agents")];
    let [grid, agents] = tensors.map(|tensor| world.spawn(tensor).id());
    checkpoint::load(&mut world, VERSION_1).unwrap();
    let mut gpu = world.gpu();
    assert_eq!(gpu.read::<f32>(grid).unwrap(), [1.0, 2.0, 3.0, 4.5]);
    assert_eq!(gpu.read::<Agent>(agents).unwrap(), [Agent { tag: 7, age: 9 }]);
    assert_eq!((gpu.clock().ticks, gpu.clock().time, gpu.clock().step), (12, 1.5, 0.125));
}

#[test]
fn a_damaged_or_mismatched_file_is_refused_and_changes_nothing() {
    let (gpu, dir) = (manager(), tempfile::tempdir().unwrap());
    let agents = gpu.add_tensor::<Agent>(Tensor::zeros::<Agent>(1).named("agents")).unwrap();
    fails_with(gpu.load_checkpoint(VERSION_1), &["has `grid`", "no such tensor"]);
    let grid = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(4).named("grid")).unwrap();
    fails_with(gpu.load_checkpoint(VERSION_1), &["`grid` is F32 [2, 2]", "F32 [4]"]);
    grid.resize([2, 2]).unwrap();

    let (whole, path) = (std::fs::read(VERSION_1).unwrap(), dir.path().join("damaged"));
    let flipped = (0..whole.len()).map(|index| [&whole[..index], &[whole[index] ^ 1], &whole[index + 1..]].concat());
    for damaged in flipped.chain((0..whole.len()).step_by(7).map(|len| whole[..len].to_vec())) {
        std::fs::write(&path, damaged).unwrap();
        assert!(matches!(gpu.load_checkpoint(&path).unwrap_err().kind(), ErrorKind::Checkpoint { .. }));
    }
    std::fs::write(&path, "version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 9\n").unwrap();
    fails_with(gpu.load_checkpoint(&path), &["a Git LFS pointer"]);
    assert!(matches!(gpu.load_checkpoint(dir.path().join("none")).unwrap_err().kind(), ErrorKind::Io { .. }));
    gpu.add_tensor::<u8>(Tensor::zeros::<u8>(0).named("extra")).unwrap();
    fails_with(gpu.load_checkpoint(VERSION_1), &["lacks", "`extra`"]);
    assert_eq!((grid.read().unwrap(), agents.read().unwrap()[0].tag), (vec![0.0; 4], 0));

    gpu.save_checkpoint(&path).unwrap();
    let _nameless = gpu.zeros::<f32>(1).unwrap();
    let saved = std::fs::read(&path).unwrap();
    fails_with(gpu.save_checkpoint(&path), &["has no name"]);
    assert_eq!((std::fs::read(&path).unwrap(), std::fs::read_dir(dir.path()).unwrap().count()), (saved, 1));
}
