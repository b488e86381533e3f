//! Work that never finishes.

use std::time::Duration;

use tickgraph::testing::Faults;
use tickgraph::{ErrorKind, EveryTick, Memory, Op, Options, Queue, Readback, Result, Run, Sequence, Tensor, Timings};

use crate::fixtures::{Counter, Gate, injecting};
use crate::support::{Checked, Timeline, double_by_address, fails_with, manager_with, weakened_manager, world};

const PATIENCE: Duration = Duration::from_millis(100);

/// For a call that is to succeed, which on a busy machine may take longer than the timeout.
fn patiently<T>(call: impl Fn() -> Result<T>) -> T {
    let is_timeout =
        |outcome: &Result<T>| matches!(outcome, Err(error) if matches!(error.kind(), ErrorKind::Timeout(_)));
    (0..600).map(|_| call()).find(|outcome| !is_timeout(outcome)).unwrap().unwrap()
}

#[test]
fn each_blocking_call_times_out_naming_the_sequence_that_holds_it_up_and_nothing_is_lost() {
    let gpu = manager_with(Options::default().timeout(PATIENCE));
    let [mapped, resident] = [Memory::Host, Memory::DeviceOnly]
        .map(|memory| gpu.add_tensor::<u32>(Tensor::zeros::<u32>(1).with_memory(memory)).unwrap());
    let [stuck, later] = [(&mapped, "stuck"), (&resident, "later")]
        .map(|(tensor, name)| gpu.sequence(Sequence::new().fill(tensor, 1_u32).named(name)).unwrap());
    let timeline = Timeline::new(gpu.raw_device().unwrap());
    let ticket = gpu.submit(Run::new(&stuck).wait_for(timeline.at(1))).unwrap();
    let calls: [&dyn Fn() -> Result; 7] = [
        &|| ticket.wait(),
        &|| gpu.finish(),
        &|| mapped.map(|_| ()),
        &|| mapped.read().map(drop),
        &|| resident.read().map(drop),
        &|| later.eval(),
        // By now there is no room for another tick.
        &|| later.eval(),
    ];
    for call in calls {
        let error = fails_with(call(), &["sequence `stuck`", "100ms"]);
        assert!(matches!(error.kind(), ErrorKind::Timeout(PATIENCE)) && error.entity() == Some(stuck.id().entity()));
    }
    timeline.signal(1);
    ticket.wait_timeout(Duration::MAX).unwrap();
    assert_eq!([mapped, resident].map(|tensor| patiently(|| tensor.read())[0]), [1, 1]);
}

#[test]
fn a_submit_whose_shader_outlasts_the_timeout_keeps_its_run() {
    let gpu = manager_with(Options::default().timeout(Duration::ZERO));
    let tensor = Tensor::zeros::<f32>(1).with_memory(Memory::Host);
    let counter = gpu.with_world(|world| Counter::of(world, "x", tensor)).unwrap();
    let ticket = gpu.submit(counter.sequence).unwrap();
    ticket.wait_timeout(Duration::MAX).unwrap();
    assert_eq!(gpu.with_world(|world| counter.read(world)).unwrap().unwrap(), 1.0);
}

/// The gate opens only at the end, so a call that blocked would never return.
#[test]
fn ticks_and_edits_do_not_block_and_nothing_piles_up() {
    let mut world = world();
    let counter = Counter::of(&mut world, "x", Tensor::zeros::<f32>(1 << 17));
    world.entity_mut(counter.sequence).insert(EveryTick);
    world.spawn(Readback::every(1, counter.tensor));
    world.gpu().clock_tensor();
    let gate = Gate::closed(&mut world);
    let mut tick = |count| (0..count).filter(|_| !world.gpu().tick().unwrap().skipped).count();
    assert_eq!([tick(10), tick(1000)], [2, 0]);
    let census = world.gpu().census();
    assert_eq!((census["submissions"], census["queued requests"]), (3, 1), "the clock's write is queued");

    let late = Counter::new(&mut world, "late");
    let mut gpu = world.gpu();
    gpu.write(counter.tensor, &vec![10.0_f32; 1 << 17]).unwrap();
    gpu.resize(counter.tensor, 1).unwrap();
    gpu.run_all([counter.sequence, late.sequence]).unwrap();
    assert!(gpu.tick().unwrap().queued_runs >= 2);
    gate.open();
    assert_eq!([counter, late].map(|counter| counter.read(&mut world).unwrap()), [11.0, 1.0]);
}

#[test]
fn the_timings_of_a_finished_run_do_not_wait_for_work_that_is_held_up_behind_it() {
    let mut world = world();
    let counter = Counter::new(&mut world, "x");
    world.entity_mut(counter.sequence).insert(Sequence::new().dispatch(counter.add).timed());
    let (first, mut second) = (Gate::closed(&mut world), Gate::new(&mut world));
    let ticket = world.gpu().run(counter.sequence).unwrap();
    second.close(&mut world, Queue::Main);
    first.open();
    world.gpu().wait(&ticket).unwrap();
    assert_eq!(world.get::<Timings>(counter.sequence).unwrap().operations().len(), 1);
    second.open();
}

#[test]
fn teardown_times_out_and_leaks_the_memory_which_the_work_can_still_use() {
    let faults = Faults::default();
    let gpu = weakened_manager(Options::default().timeout(PATIENCE), injecting(&faults));
    // Each has a buffer of its own, whose destruction the validation layer would report.
    let own_buffer = |memory| gpu.add_tensor::<f32>(Tensor::new(&vec![3.0_f32; 1 << 17]).with_memory(memory)).unwrap();
    let [bound, addressed, destroyed] = [Memory::Device, Memory::Host, Memory::Host].map(own_buffer);
    let double = |tensor| patiently(|| gpu.algorithm(double_by_address(tensor)));
    let doubles = [&addressed, &destroyed].map(double);
    let ops = doubles.iter().map(Op::dispatch).chain([Op::copy(&addressed, &bound), Op::download([&bound])]);
    let stuck = gpu.sequence(ops.collect::<Sequence>()).unwrap();
    let [start, end] = [(); 2].map(|()| Timeline::new(gpu.raw_device().unwrap()));
    let ticket = gpu.submit(Run::new(&stuck).wait_for(start.at(1)).signal(end.at(1))).unwrap();
    gpu.destroy(&destroyed).unwrap();
    gpu.memory_usage().unwrap();

    let Checked { inner: gpu, silence } = gpu;
    drop(gpu);
    assert!(matches!(ticket.wait().unwrap_err().kind(), ErrorKind::NotInstalled));
    assert!([&bound, &addressed, &destroyed].iter().all(|tensor| tensor.is_stale()));
    assert_eq!((bound.read().unwrap()[0], end.value()), (3.0, 0));

    drop(start);
    assert_eq!(end.value(), 1);
    assert_eq!([&addressed, &destroyed].map(|tensor| tensor.read().unwrap()[0]), [6.0; 2], "it wrote live memory");
    drop((end, silence));
    assert!(faults.is_shared(), "the device is leaked too");
}
