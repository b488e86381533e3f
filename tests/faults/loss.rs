//! The loss of the device. The work that was submitted really goes on, so a wrong value would show.

use std::path::Path;

use tickgraph::bevy_ecs::prelude::*;
use tickgraph::testing::Faults;
use tickgraph::{
    DeviceError, Error, ErrorKind, EveryTick, Gpu, GpuWorld, Memory, Op, Options, Queue, Readback, Result, Sequence,
    Tensor, Ticket, checkpoint,
};

use crate::fixtures::{Counter, Failures, Gate, READABLE, injecting};
use crate::support::{Checked, double_by_address, failure, weakened_manager, weakened_world, world};

const TICKS: u64 = 4;

#[track_caller]
fn assert_lost<T>(result: Result<T>) {
    let error = result.err().expect("an error");
    assert!(matches!(error.root_cause().kind(), ErrorKind::Device(DeviceError::Lost)), "{error}");
}

/// A counter in each kind of memory, on two queues, and one that runs every tick.
struct Simulation {
    counters: [(Counter, Vec<Ticket>); 4],
    clocked: Counter,
    idle: Entity,
}

impl Simulation {
    fn new(world: &mut World) -> Self {
        let counters = READABLE.map(|memory| {
            let counter = Counter::of(world, &format!("{memory:?}"), Tensor::zeros::<f32>(1).with_memory(memory));
            let sequence = Sequence::new().dispatch(counter.add).download([counter.tensor]);
            world.entity_mut(counter.sequence).insert(sequence.on(Queue::Compute(u32::from(memory == Memory::Host))));
            (counter, Vec::new())
        });
        let clocked = Counter::new(world, "clocked");
        world.entity_mut(clocked.sequence).insert(EveryTick);
        Self { counters, clocked, idle: world.spawn(Tensor::new(&[7_u32]).named("idle")).id() }
    }

    /// Saves after every second tick.
    fn run(&mut self, world: &mut World, path: &Path) -> Result {
        while world.gpu()?.clock().ticks < TICKS {
            let mut gpu = world.gpu()?;
            for (counter, tickets) in &mut self.counters {
                tickets.push(gpu.run(counter.sequence)?);
            }
            gpu.tick_waiting()?;
            if gpu.clock().ticks % 2 == 0 {
                checkpoint::save(world, path)?;
            }
        }
        Ok(())
    }

    fn check_after_the_loss(&self, world: &mut Checked<World>, failures: &Failures) {
        (0..3).for_each(|_| assert_lost(world.gpu().tick()));
        let events = failures.take();
        events.iter().for_each(|(_, error)| assert_lost(Err::<(), Error>(error.clone())));
        let told = |entity| events.iter().filter(|event| event.0 == entity).count();
        for (counter, tickets) in &self.counters {
            let (ran, failed): (Vec<_>, Vec<_>) =
                tickets.iter().map(|it| it.outcome().unwrap()).partition(Result::is_ok);
            assert_eq!(counter.entities().map(told), [1, 1, failed.len().max(1)]);
            failed.into_iter().for_each(assert_lost);
            counter.entities().into_iter().for_each(|entity| assert_lost(failure(world, entity)));
            match counter.read(world) {
                Ok(value) => assert_eq!(value, ran.len() as f32),
                lost => assert_lost(lost),
            }
        }
        assert!((1..=2).contains(&told(self.clocked.sequence)), "at most two of its runs were pending");
        assert_eq!(world.gpu().read::<u32>(self.idle).unwrap(), [7]);
    }
}

#[test]
fn at_each_submit_and_wait_pending_work_fails_once_and_a_new_device_resumes_on_many_devices() {
    let dir = tempfile::tempdir().unwrap();
    let is_unharmed = |&skip: &u64| {
        let (faults, path) = (Faults::default(), dir.path().join(format!("{skip}.safetensors")));
        let mut doomed = weakened_world(Options::default(), injecting(&faults));
        let (failures, mut simulation) = (Failures::of(&mut doomed), Simulation::new(&mut doomed));
        checkpoint::save(&mut doomed, &path).unwrap();
        faults.lose_device(skip);
        let outcome = simulation.run(&mut doomed, &path);
        if faults.disarm() {
            return outcome.map(|()| true).unwrap();
        }
        assert_lost(outcome);
        simulation.check_after_the_loss(&mut doomed, &failures);
        assert_lost(checkpoint::save(&mut doomed, &path));
        drop(doomed);
        assert!(!faults.is_shared(), "teardown left the device open after fault {skip}");

        let mut next = world();
        let mut simulation = Simulation::new(&mut next);
        checkpoint::load(&mut next, &path).and_then(|()| simulation.run(&mut next, &path)).unwrap();
        for counter in simulation.counters.iter().map(|(counter, _)| counter).chain([&simulation.clocked]) {
            assert_eq!(counter.read(&mut next).unwrap(), TICKS as f32, "fault {skip}");
        }
        false
    };
    assert!((0..).find(is_unharmed).unwrap() >= 2 * TICKS);
}

#[test]
fn each_blocking_call_ends_with_the_loss_and_so_does_all_that_is_in_flight_or_queued() {
    type Call = fn(&mut Gpu<'_>, Counter, &Ticket) -> Result;
    let calls: [Call; 5] = [
        |gpu, _, ticket| gpu.wait(ticket),
        |gpu, _, _| gpu.finish(),
        |gpu, _, _| gpu.tick_waiting(),
        |gpu, counter, _| gpu.read::<f32>(counter.tensor).map(drop),
        |gpu, counter, _| gpu.map::<f32, _>(counter.tensor, |_| ()),
    ];
    for call in calls {
        let faults = Faults::default();
        let mut world = weakened_world(Options::default().ticks_in_flight(2), injecting(&faults));
        let counter = Counter::of(&mut world, "x", Tensor::zeros::<f32>(1).with_memory(Memory::Host));
        let reader = world.spawn(Readback::every(1, counter.tensor)).id();
        let (failures, _gate) = (Failures::of(&mut world), Gate::closed(&mut world));
        let mut gpu = world.gpu();
        let tickets =
            [(); 2].map(|()| gpu.run(counter.sequence).and_then(|ticket| gpu.tick().map(|_| ticket)).unwrap());
        faults.lose_device(0);
        assert_lost(call(&mut gpu, counter, &tickets[0]));
        tickets.iter().for_each(|ticket| assert_lost(ticket.outcome().unwrap()));
        assert_lost(gpu.read::<f32>(counter.tensor));
        assert!(failures.take().iter().any(|(entity, _)| *entity == reader));
    }
}

#[test]
fn an_awaited_run_is_woken_by_the_loss() {
    let faults = Faults::default();
    let gpu = weakened_manager(Options::default(), injecting(&faults));
    let _gate = gpu.with_world(Gate::closed).unwrap();
    let ticket = gpu.sequence(Sequence::new()).unwrap().submit().unwrap();
    faults.lose_device(0);
    assert_lost(pollster::block_on(ticket));
}

#[test]
fn what_the_host_knew_stays_readable_and_nothing_else_does() {
    for lose in [|faults: &Faults| faults.lose_device(0), Faults::lose_device_silently] {
        let faults = Faults::default();
        let gpu = weakened_manager(Options::default(), injecting(&faults));
        let new = |memory| gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 1.0]).with_memory(memory)).unwrap();
        let [idle, unfetched, written, overwritten, in_part, resized, unstarted] = [Memory::Device; 7].map(new);
        let [mapped, addressed, on_device] = [Memory::Host, Memory::Host, Memory::DeviceAndHost].map(new);
        let double = gpu.algorithm(double_by_address(&addressed)).unwrap();
        gpu.eval(Sequence::new().fill(&unfetched, 2.0_f32).fill(&resized, 2.0_f32)).unwrap();

        let gate = gpu.with_world(Gate::closed).unwrap();
        [&written, &overwritten].iter().for_each(|tensor| tensor.write(&[3.0; 2]).unwrap());
        let cut_short = Sequence::new().fill(&overwritten, 4.0_f32).fill(in_part.view(0..1), 4.0_f32).dispatch(&double);
        let ticket = gpu.sequence(cut_short.download([&overwritten])).unwrap().submit().unwrap();
        resized.resize(3).unwrap();
        lose(&faults);
        assert_lost(ticket.wait());
        assert_lost(gpu.eval(Op::fill(&unstarted, 5.0_f32)));
        drop(gate);

        assert_eq!([&idle, &mapped, &unstarted, &written].map(|it| it.read().unwrap()[0]), [1.0, 1.0, 1.0, 3.0]);
        assert_eq!(in_part.read_range(1..2).unwrap(), [1.0]);
        let stale = [&unfetched, &overwritten, &in_part, &resized, &addressed, &on_device];
        stale.iter().for_each(|tensor| assert_lost(tensor.read()));
        assert_lost(idle.write(&[0.0; 2]));
        assert_lost(idle.resize(3));
        assert_lost(gpu.zeros::<f32>(1));

        drop(gpu);
        assert!(stale.iter().all(|tensor| tensor.is_stale()) && !idle.is_stale());
        assert_eq!(idle.read().unwrap(), [1.0; 2]);
    }
}

#[test]
fn a_mirror_reports_the_loss_and_then_rests() {
    #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Age(u32);

    let faults = Faults::default();
    let mut world = weakened_world(Options::default(), injecting(&faults));
    let (failures, agent) = (Failures::of(&mut world), world.spawn(Age(7)).id());
    world.gpu().mirror::<Age>().unwrap();
    faults.lose_device(0);
    let events = [(); 4].map(|()| {
        world.get_mut::<Age>(agent).unwrap().0 += 1;
        assert_lost(world.gpu().tick());
        failures.take().len()
    });
    assert!(events[0] > 0 && events[2..] == [0, 0], "{events:?}");
    assert_eq!(world.get::<Age>(agent).unwrap().0, 11);
}
