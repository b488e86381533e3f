//! Long runs: nothing grows without bound, and all returns to its start.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tickgraph::bevy_ecs::prelude::*;
use tickgraph::testing::Testing;
use tickgraph::{
    Algorithm, EveryTick, GpuWorld, Memory, Options, OwnedBy, Queue, Readback, ReadbackArrived, RunOnce, Sequence,
    Shader, Tensor, View,
};

use crate::fixtures::{Counter, Failures, Gate, READABLE};
use crate::support::{add_one, installed, skip, weakened_world, world};

/// How many short-lived groups of entities there are at a time.
const GROUPS: usize = 16;
/// The host looks at the results only this often.
const READ_EVERY: u64 = 251;
/// Too much for a small chunk of staging memory.
const BULK: usize = 3 << 20;

type Counts = BTreeMap<&'static str, usize>;

#[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Mirrored(u32);

fn counts(world: &mut World) -> Counts {
    let entities = world.entities().count_spawned() as usize;
    let mut gpu = world.gpu().unwrap();
    let usage = gpu.memory_usage();
    let own = [("bytes", usage.bytes), ("staging bytes", usage.staging_bytes), ("buffers and images", usage.objects)];
    gpu.census()
        .into_iter()
        .chain(own.map(|(what, count)| (what, count as usize)))
        .chain([("entities", entities)])
        .collect()
}

/// Spawns entities that put `tick + 1` in the tick's place among `results`. Gives their owner and their sequence.
fn spawn_group(world: &mut World, tick: u64, results: Entity, previous: Entity, file: &Path) -> (Entity, Entity) {
    let owner = world.spawn(Mirrored(tick as u32)).id();
    let len = if tick.is_multiple_of(29) { 70_000 } else { 1 + tick % 300 };
    let tensor = Tensor::zeros::<f32>(len).with_memory(READABLE[tick as usize % 4]).named(format!("tensor {tick}"));
    let tensor = world.spawn((tensor, OwnedBy(owner))).id();
    let mut gpu = world.gpu().unwrap();
    gpu.write(View::new(tensor, 0..1), &[tick as f32]).unwrap();
    match tick % 7 {
        0 => gpu.resize(tensor, len + 5).unwrap(),
        1 => drop(gpu.raw_buffer(tensor).unwrap()),
        _ => {}
    }

    // Each of these is a shader of its own, whose file is watched.
    let shader = if tick.is_multiple_of(97) { Shader::file(file).define("TICK", tick.to_string()) } else { add_one() };
    let add = world.spawn((Algorithm::new(shader).bind(tensor), OwnedBy(owner))).id();
    let place = tick % READ_EVERY;
    let sequence = Sequence::new().dispatch(add).copy(View::new(tensor, 0..1), View::new(results, place..place + 1));
    let sequence = sequence.after(previous).on(Queue::Compute(u32::from(tick.is_multiple_of(5))));
    (owner, world.spawn((sequence, RunOnce, OwnedBy(owner))).id())
}

/// Ticks with entities coming and going, a device that often stalls and a host that seldom reads. It
/// checks the results, despawns all that it made, and gives the peak of each count.
fn churn(world: &mut World, ticks: u64, file: &Path) -> Counts {
    let steady = Counter::new(world, "steady");
    let [results, bulk] =
        [Tensor::zeros::<f32>(READ_EVERY), Tensor::zeros::<u8>(BULK as u64)].map(|it| world.spawn(it).id());
    let (arrivals, bytes) = (Arc::new(AtomicU64::new(0)), vec![1_u8; BULK]);
    let arrived = arrivals.clone();
    world.entity_mut(steady.sequence).insert(EveryTick);
    world.entity_mut(bulk).insert(Readback::every(50, bulk));
    world.entity_mut(steady.tensor).insert(Readback::every(1, steady.tensor)).observe(
        move |event: On<ReadbackArrived>| {
            assert_eq!(event.values::<f32>().unwrap(), [(arrived.fetch_add(1, Relaxed) + 1) as f32]);
        },
    );

    let (mut gate, mut groups, mut peaks) = (Gate::new(world), VecDeque::new(), Counts::new());
    let (mut previous, mut ran) = (steady.sequence, 0);
    for tick in 0..ticks {
        let (owner, sequence) = spawn_group(world, tick, results, previous, file);
        previous = sequence;
        groups.push_back(owner);
        groups.drain(..groups.len().saturating_sub(GROUPS)).for_each(|owner| assert!(world.despawn(owner)));
        match tick % 64 {
            20 => drop(gate.close(world, Queue::Main)),
            25 => world.gpu().unwrap().write(bulk, &bytes).unwrap(),
            32 => gate.open(),
            _ => {}
        }

        let mut gpu = world.gpu().unwrap();
        let skipped =
            if gate.is_closed() { gpu.tick().unwrap().skipped } else { gpu.tick_waiting().map(|()| false).unwrap() };
        ran += u64::from(!skipped);
        if (tick + 1) % READ_EVERY == 0 {
            gate.open();
            let expected = (tick + 2 - READ_EVERY..=tick + 1).map(|value| value as f32);
            assert!(gpu.read::<f32>(results).unwrap().into_iter().eq(expected), "tick {tick}");
        }
        world.clear_trackers();
        for (what, count) in counts(world) {
            peaks.entry(what).and_modify(|peak| *peak = count.max(*peak)).or_insert(count);
        }
    }
    gate.open();
    world.gpu().unwrap().finish().unwrap();
    assert_eq!((steady.read(world).unwrap(), arrivals.load(Relaxed)), (ran as f32, ran));
    assert!(ran < ticks, "the stalls made it skip");
    groups
        .into_iter()
        .chain(steady.entities())
        .chain([results, bulk])
        .for_each(|entity| assert!(world.despawn(entity)));
    peaks
}

/// Ticks until the pools have been given back.
fn rest(world: &mut World) -> Counts {
    let start = Instant::now();
    loop {
        (0..64).for_each(|_| world.gpu().unwrap().tick_waiting().unwrap());
        let counts = counts(world);
        // The tables of gathered transfers count too, and stay with their recordings.
        if counts["staging bytes"] < 1 << 20 || start.elapsed() > Duration::from_secs(30) {
            return counts;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `None` where the system does not tell.
fn resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok())
}

/// Gives the resident memory after a warm-up, and at the end.
fn soak(world: &mut World, ticks: u64) -> Option<[u64; 2]> {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("add_one.comp");
    std::fs::write(&file, include_str!("../../shaders/add_one.comp")).unwrap();
    let failures = Failures::of(world);
    world.gpu().unwrap().mirror::<Mirrored>().unwrap();
    churn(world, (ticks / 50).max(64), &file);
    let (start, resident) = (rest(world), resident_kib());

    let peaks = churn(world, ticks, &file);
    let end = rest(world);
    println!("{:24} {:>9} {:>9} {:>9}", format!("{ticks} ticks"), "start", "peak", "end");
    start.iter().for_each(|(what, count)| println!("{what:24} {count:9} {:9} {:9}", peaks[what], end[what]));
    for (what, most) in [
        // Three ticks in flight, each with what a stall had left queued on two queues.
        ("submissions", 32),
        ("queued requests", 200),
        ("staging bytes", 64 << 20),
        ("recordings", 200),
        ("device allocations", 16),
        ("entities", start["entities"] + 4 * GROUPS + 8),
        ("shaders", start["shaders"] + 8),
        ("edges", 16 * GROUPS),
    ] {
        assert!(peaks[what] <= most, "{what} reached {}", peaks[what]);
    }
    assert_eq!((end, failures.take().len()), (start, 0));
    Some([resident?, resident_kib()?])
}

fn quick_to_shrink() -> Testing {
    Testing { pool_period: Some(Duration::ZERO), ..Testing::default() }
}

#[test]
fn a_short_soak() {
    soak(&mut weakened_world(Options::default(), quick_to_shrink()), 600);
}

/// With no validation layer, whose own memory would count.
#[test]
#[ignore = "it takes minutes, and measures the whole process, so it must run alone"]
fn a_soak_of_100_000_ticks() {
    let Some([start, end]) = soak(&mut installed(Options::default()), 100_000) else {
        return skip("the system does not tell the resident memory");
    };
    println!("resident memory: {start} KiB at the start, {end} KiB at the end");
    assert!(end < start + (16 << 10));
}

#[test]
fn staging_that_a_burst_took_is_given_back_and_a_steady_tick_keeps_its_own() {
    // A fused pipeline that came later would be a reason to record again.
    let mut world = weakened_world(Options::default().fusion(tickgraph::Fusion::Always), quick_to_shrink());
    let steady = Counter::new(&mut world, "steady");
    let bulk = world.spawn(Tensor::new(&vec![7_u8; 40 << 20]).with_memory(Memory::DeviceOnly)).id();
    let mut gpu = world.gpu();
    gpu.finish().unwrap();
    assert!(gpu.memory_usage().staging_bytes >= 40 << 20);
    let recordings = [(); 2].map(|()| {
        for value in 0..70 {
            world.gpu().write(steady.tensor, &[value as f32]).unwrap();
            assert_eq!(steady.count(&mut world).unwrap(), value as f32 + 1.0);
        }
        world.gpu().stats().recordings
    });
    assert_eq!(recordings[0], recordings[1]);
    assert!(world.gpu().memory_usage().staging_bytes < 3 << 20);
    assert!(world.gpu().read::<u8>(View::new(bulk, 0..BULK as u64)).unwrap() == vec![7; BULK]);
}

#[test]
fn a_read_back_that_outgrows_staging_memory_does_not_pile_up() {
    let mut world = world();
    let huge = world.spawn(Tensor::zeros::<u8>(256 << 20).with_memory(Memory::DeviceOnly)).id();
    world.spawn(Readback::every(1, huge));
    let _gate = Gate::closed(&mut world);
    let queued = [(); 4].map(|()| world.gpu().tick().map(|_| world.gpu().census()["queued requests"]).unwrap());
    assert!(queued[0] > 0 && queued == [queued[0]; 4], "{queued:?}");
}
