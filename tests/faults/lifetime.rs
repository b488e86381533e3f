//! Entities and worlds that change or go while their work is held up on the device.

use tickgraph::bevy_ecs::entity_disabling::Disabled;
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::bevy_ecs::resource::IsResource;
use tickgraph::testing::Faults;
use tickgraph::{
    Algorithm, ErrorKind, EveryTick, GpuWorld, Memory, Options, Readback, RunOnce, Sequence, Tensor, Ticket, View,
    install,
};

use crate::fixtures::{Counter, Failures, Gate, injecting};
use crate::support::{add_one, double_by_address, fails_with, failure, glsl, manager, weakened_world, world};

/// Large enough for a buffer of its own, whose early destruction the validation layer would report.
const LEN: u64 = 1 << 17;

/// A counter that runs every tick and copies itself to `witness`, with two ticks in flight and a run queued.
struct Busy {
    counter: Counter,
    witness: Entity,
    tickets: [Ticket; 2],
    gate: Gate,
}

impl Busy {
    /// The runs that are submitted, and the one that is queued.
    const RUNS: f32 = 3.0 + 1.0;

    fn new(world: &mut World) -> Self {
        let counter = Counter::of(world, "x", Tensor::zeros::<f32>(LEN));
        let witness = world.spawn(Tensor::zeros::<f32>(1)).id();
        let sequence = Sequence::new().dispatch(counter.add).copy(View::new(counter.tensor, 0..1), witness);
        world.entity_mut(counter.sequence).insert((sequence, EveryTick));
        let gate = Gate::closed(world);
        let mut gpu = world.gpu().unwrap();
        let submitted = gpu.run(counter.sequence).unwrap();
        assert!([(); 2].iter().all(|()| !gpu.tick().unwrap().skipped));
        let queued = gpu.run(counter.sequence).unwrap();
        assert_eq!((gpu.tick().unwrap().queued_runs, submitted.outcome().is_none()), (1, true));
        Self { counter, witness, tickets: [submitted, queued], gate }
    }
}

#[test]
fn any_change_lets_earlier_runs_finish_as_they_were_asked_for_and_shows_in_later_ones() {
    // The change, and what the witness has after one more tick, if that runs the sequence.
    type Change = fn(EntityWorldMut<'_>, Counter);
    let on_tensor: [(Change, Option<f32>); 7] = [
        (|it, _| it.despawn(), None),
        (|mut it, _| _ = it.remove::<Tensor>(), None),
        (|mut it, _| _ = it.clear(), None),
        (|mut it, _| _ = it.insert(Tensor::new(&[40.0_f32]).with_memory(Memory::Host)), Some(41.0)),
        (|it, x| it.into_world_mut().gpu().unwrap().resize(x.tensor, 2 * LEN).unwrap(), Some(Busy::RUNS + 1.0)),
        (|it, x| it.into_world_mut().gpu().unwrap().resize(x.tensor, 1).unwrap(), Some(Busy::RUNS + 1.0)),
        (|mut it, _| _ = it.insert(Disabled), Some(Busy::RUNS + 1.0)),
    ];
    fn negate(x: Counter) -> Algorithm {
        let shader = glsl("layout(binding = 0) buffer V { float v; }; void main() { v = -v; }");
        Algorithm::new(shader).bind(x.tensor).workgroups(1)
    }
    let on_algorithm: [(Change, Option<f32>); 4] = [
        (|it, _| it.despawn(), None),
        (|mut it, _| _ = it.remove_with_requires::<Algorithm>(), None),
        (|mut it, x| _ = it.insert(negate(x)), Some(-Busy::RUNS)),
        (|mut it, _| _ = it.insert(Disabled), Some(Busy::RUNS + 1.0)),
    ];
    let on_sequence: [(Change, Option<f32>); 6] = [
        (|it, _| it.despawn(), None),
        (|mut it, _| _ = it.remove::<Sequence>(), None),
        (|mut it, _| _ = it.insert(Sequence::new()), None),
        (|mut it, _| _ = it.insert(Disabled), None),
        (|mut it, _| _ = it.remove::<EveryTick>(), None),
        (|mut it, _| _ = it.remove_with_requires::<EveryTick>().insert(EveryTick), Some(Busy::RUNS + 1.0)),
    ];

    let mut world = world();
    for (target, changes) in [&on_tensor[..], &on_algorithm, &on_sequence].into_iter().enumerate() {
        for (number, (change, later)) in changes.iter().enumerate() {
            let Busy { counter, witness, tickets, gate } = Busy::new(&mut world);
            change(world.entity_mut(counter.entities()[target]), counter);
            // This sweeps the caches, while the device has not begun.
            assert!(world.gpu().memory_usage().bytes > 4 * LEN && gate.is_closed());
            gate.open();
            let mut gpu = world.gpu();
            tickets.iter().for_each(|ticket| gpu.wait(ticket).unwrap());
            assert_eq!(gpu.read::<f32>(witness).unwrap(), [Busy::RUNS], "change {number} of {target}");
            gpu.tick_waiting().unwrap();
            assert_eq!(gpu.read::<f32>(witness).unwrap(), [later.unwrap_or(Busy::RUNS)], "change {number} of {target}");

            gpu.finish().unwrap();
            counter.entities().into_iter().chain([witness]).for_each(|entity| _ = world.try_despawn(entity));
            assert_eq!(world.gpu().memory_usage().bytes, 0, "change {number} of {target}");
        }
    }
}

const TEARDOWNS: [fn(&mut World); 3] = [World::clear_entities, World::clear_resources, |world| *world = World::new()];

#[test]
fn clearing_or_dropping_the_world_finishes_what_was_submitted_and_fails_what_was_queued() {
    for tear_down in TEARDOWNS {
        let faults = Faults::default();
        let mut world = weakened_world(Options::default(), injecting(&faults));
        let Busy { tickets: [submitted, queued], gate, .. } = Busy::new(&mut world);
        gate.open_during(|| tear_down(&mut world));
        submitted.outcome().unwrap().unwrap();
        assert!(matches!(queued.outcome().unwrap().unwrap_err().kind(), ErrorKind::NotInstalled));
        assert!(matches!(world.inner.gpu().err().unwrap().kind(), ErrorKind::NotInstalled));
        drop((gate, world));
        assert!(!faults.is_shared(), "the device is still open");
    }
}

#[test]
fn a_tensor_that_a_shader_reaches_by_address_outlasts_the_work_though_its_world_goes() {
    for tear_down in TEARDOWNS {
        let gpu = manager();
        let tensor = gpu.add_tensor::<f32>(Tensor::new(&[3.0_f32]).with_memory(Memory::Host)).unwrap();
        let double =
            gpu.sequence(Sequence::new().dispatch(&gpu.algorithm(double_by_address(&tensor)).unwrap())).unwrap();
        let gate = gpu.with_world(Gate::closed).unwrap();
        double.submit().unwrap();
        gate.open_during(|| gpu.with_world(tear_down).unwrap());
        drop((gate, gpu));
        assert_eq!(tensor.read().unwrap(), [6.0]);
    }
}

#[test]
fn a_cleared_world_refuses_to_install_and_one_with_only_its_resources_gone_starts_again() {
    let mut cleared = world();
    cleared.clear_entities();
    fails_with(install(&mut cleared, Options::default()), &["clear_entities", "new world"]);

    let mut emptied = world();
    let counter = Counter::new(&mut emptied, "x");
    counter.count(&mut emptied).unwrap();
    emptied.clear_resources();
    let options = Options::default().validation(&emptied.silence.0);
    install(&mut emptied, options).unwrap();
    assert_eq!(counter.count(&mut emptied).unwrap(), 1.0);
}

#[test]
fn a_reused_entity_index_revives_no_binding_edge_or_read_back() {
    let mut world = world();
    let failures = Failures::of(&mut world);
    for reused in 0..3 {
        let Busy { counter, witness, gate, .. } = Busy::new(&mut world);
        let other = Counter::new(&mut world, "other");
        let follower = world.spawn(Sequence::new().dispatch(other.add).after(counter.sequence)).id();
        let old = counter.entities()[reused];
        let next_generation = world.despawn_no_free(old).unwrap();
        let parts =
            (Tensor::zeros::<f32>(LEN), Algorithm::new(add_one()).bind(other.tensor), Sequence::new().after(follower));
        let stranger = world.spawn_at(next_generation, parts).unwrap().id();
        assert_eq!(stranger.index(), old.index());
        let reader = world.spawn(Readback::once(old)).id();

        gate.open();
        let mut gpu = world.gpu();
        gpu.tick_waiting().unwrap();
        assert_eq!([witness, stranger, other.tensor].map(|it| gpu.read::<f32>(it).unwrap()[0]), [Busy::RUNS, 0.0, 0.0]);
        fails_with(gpu.write(old, &[0.0_f32]), &["destroyed"]);
        fails_with(gpu.run(old), &["destroyed"]);
        failure(&world, follower).unwrap();
        assert!(
            failures
                .take()
                .iter()
                .any(|(entity, error)| *entity == reader && matches!(error.kind(), ErrorKind::NotLive))
        );
        if old != counter.sequence {
            let error = fails_with(failure(&world, counter.sequence), &["x`", "destroyed"]);
            assert_eq!(error.root_cause().entity(), Some(old));
            world.despawn(counter.sequence);
        }
    }
}

#[test]
fn another_managers_handle_is_not_taken_for_the_entity_of_the_same_number() {
    let (ours, theirs) = (manager(), manager());
    let [own, foreign] = [&ours, &theirs].map(|gpu| gpu.tensor(&[1_u32]).unwrap());
    assert_eq!(own.id().entity(), foreign.id().entity());
    let read_back = |world: &mut World| {
        let failures = Failures::of(world);
        world.spawn(Readback::once(&foreign));
        let mut gpu = world.gpu().unwrap();
        gpu.tick_waiting().unwrap();
        fails_with(gpu.retry(&foreign), &["another manager"]);
        failures.take().pop().map_or(Ok(()), |(_, error)| Err(error))
    };
    fails_with(ours.with_world(read_back).unwrap(), &["another manager"]);
}

#[test]
fn a_stray_id_cannot_destroy_the_managers_resources() {
    let gpu = manager();
    let resources =
        |world: &mut World| world.query_filtered::<Entity, With<IsResource>>().iter(world).collect::<Vec<_>>();
    let resources = gpu.with_world(resources).unwrap();
    assert!(!resources.is_empty());
    gpu.destroy_all(resources).unwrap();
    assert_eq!(gpu.tensor(&[1_u8]).unwrap().read().unwrap(), [1]);
}

#[test]
fn a_run_that_is_inserted_in_a_batch_keeps_its_place() {
    let mut world = world();
    let counter = Counter::new(&mut world, "x");
    world.insert_batch([(counter.sequence, RunOnce)]);
    world.gpu().write(counter.tensor, &[10.0_f32]).unwrap();
    world.gpu().tick_waiting().unwrap();
    assert_eq!((counter.read(&mut world).unwrap(), world.gpu().stats().dispatches), (10.0, 1));
}
