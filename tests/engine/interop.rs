//! The host's semaphores and device.

#![expect(unsafe_code, reason = "these tests play a host program that uses Vulkan")]

use std::time::Duration;

use tickgraph::ash::vk;
use tickgraph::{
    Algorithm, ErrorKind, EveryTick, HostDevice, Manager, Memory, Op, Options, Queue, Run, Sequence, Tensor,
};

use crate::support::{Timeline, add_one, fails_with, manager, manager_with, skip, world_with};

#[test]
fn after_a_timeout_the_run_is_still_pending_and_a_second_wait_completes_it() {
    let gpu = manager();
    let timeline = Timeline::new(gpu.raw_device().unwrap());
    let tensor = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32]).with_memory(Memory::Host)).unwrap();
    let (add, first) = (gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap(), gpu.zeros::<f32>(1).unwrap());
    let sequence = gpu.sequence(Sequence::new().dispatch(&add).copy(&tensor, &first).named("gated")).unwrap();
    let ticket = gpu.submit(Run::new(&sequence).wait_for(timeline.at(1)).signal(timeline.at(2))).unwrap();

    let error = fails_with(ticket.wait_timeout(Duration::from_millis(20)), &["sequence `gated`", "still pending"]);
    assert!(matches!(error.kind(), ErrorKind::Timeout(_)) && ticket.outcome().is_none());
    assert!(matches!(tensor.try_map(|_| ()).unwrap_err().kind(), ErrorKind::Busy));
    tensor.write(&[50.0]).unwrap();
    assert_eq!(timeline.value(), 0);

    timeline.signal(1);
    ticket.wait().unwrap();
    assert_eq!((timeline.value(), first.read().unwrap(), tensor.read().unwrap()), (2, vec![2.0], vec![50.0]));
}

#[test]
fn with_too_many_ticks_in_flight_runs_queue_and_ticks_skip_without_blocking() {
    let mut world = world_with(Options::default().ticks_in_flight(2));
    let timeline = Timeline::new(world.gpu().raw_device().unwrap());
    let tensor = world.spawn(Tensor::zeros::<f32>(1)).id();
    let add = world.spawn(Algorithm::new(add_one()).bind(tensor)).id();
    let sequence = world.spawn((Sequence::new().dispatch(add), EveryTick)).id();
    let mut gpu = world.gpu();
    gpu.settle().unwrap();
    gpu.run(Run::new(sequence).wait_for(timeline.at(1))).unwrap();
    let reports = [(); 5].map(|()| {
        gpu.run(sequence).and_then(|_| gpu.tick()).map(|report| (report.skipped, report.queued_runs)).unwrap()
    });
    assert_eq!(reports, [(false, 0), (false, 0), (true, 1), (true, 2), (true, 3)]);
    timeline.signal(1);
    assert_eq!(gpu.read::<f32>(tensor).unwrap(), [1.0 + 5.0 + 2.0]);
}

#[test]
fn work_on_another_queue_passes_a_run_that_waits_if_the_device_has_one() {
    let gpu = manager_with(Options::default().timeout(Duration::from_secs(2)));
    let timeline = Timeline::new(gpu.raw_device().unwrap());
    let [gated, free] = [(); 2].map(|()| gpu.zeros::<u32>(1).unwrap());
    gpu.finish().unwrap();
    let ticket =
        gpu.submit(Run::new(&gpu.sequence(Op::fill(&gated, 1_u32)).unwrap()).wait_for(timeline.at(1))).unwrap();
    let passing = gpu.sequence(Sequence::new().fill(&free, 2_u32).on(Queue::Compute(1))).unwrap().submit().unwrap();
    if gpu.device_info().unwrap().compute_queues > 1 {
        passing.wait().unwrap();
    } else {
        skip("the device has one compute queue");
    }
    timeline.signal(1);
    ticket.wait().and(passing.wait()).unwrap();
    assert_eq!([gated, free].map(|tensor| tensor.read().unwrap()[0]), [1, 2]);
}

#[test]
fn an_adopted_device_is_used_as_far_as_it_was_enabled_and_never_destroyed() {
    let owner = manager();
    let raw = owner.raw_device().unwrap();
    // SAFETY: `owner` enabled these features and outlives the guests, and all run on this thread.
    let host = |enabled: &[&str]| unsafe {
        let (device, family) = (raw.device().clone(), raw.queue_family());
        let queue = device.get_device_queue(family, 0);
        HostDevice::new(
            raw.entry().clone(),
            raw.instance().clone(),
            raw.physical_device(),
            device,
            queue,
            family,
            enabled.to_vec(),
        )
    };
    fails_with(Manager::with_options(Options::default().adopt(host(&[]))), &["timelineSemaphore"]);
    let guest = Manager::with_options(Options::default().adopt(host(&["timelineSemaphore"]))).unwrap();
    assert!(!guest.device_info().unwrap().supports("shaderFloat64"));
    for gpu in [guest, owner.clone()] {
        let tensor =
            gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32]).with_usage(vk::BufferUsageFlags::VERTEX_BUFFER)).unwrap();
        gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap())).unwrap();
        let buffer = tensor.raw_buffer().unwrap();
        assert_eq!((tensor.read().unwrap(), buffer.offset(), buffer.size()), (vec![2.0], 0, 4));
    }
}

#[test]
fn a_ticket_and_its_download_do_not_wait_for_a_later_gated_run() {
    let mut world = world_with(Options::default());
    let timeline = Timeline::new(world.gpu().raw_device().unwrap());
    let tensor = world.spawn(Tensor::zeros::<u32>(1)).id();
    let [first, gated] =
        [Sequence::new().fill(tensor, 3_u32).download([tensor]), Sequence::new()].map(|it| world.spawn(it).id());
    let mut gpu = world.gpu();
    let ticket = gpu.run(first).unwrap();
    gpu.run(Run::new(gated).wait_for(timeline.at(1))).unwrap();
    gpu.wait_timeout(&ticket, Duration::from_secs(30)).unwrap();
    assert_eq!(gpu.read::<u32>(tensor).unwrap(), [3]);
}

struct NotZero;

impl tickgraph::Operator for NotZero {
    fn name(&self) -> &str {
        "not zero"
    }

    fn operands(&self) -> &[&str] {
        &["a"]
    }

    fn expand(&self, ops: &mut tickgraph::Expansion) -> tickgraph::Result {
        let (a, word) = (ops.operand("a")?, ops.error_word(|_| "zero".into())?);
        let shader = crate::support::glsl(
            "layout(binding = 0) buffer A { uint a; }; layout(binding = 1) buffer W { uint w; }; void main() { if (a == 0) w = 1; }",
        );
        ops.dispatch(Algorithm::new(shader).bind(&a).bind(word))
    }
}

#[test]
fn an_invalid_value_fails_its_own_run_alone_though_others_are_in_flight() {
    let mut world = world_with(Options::default());
    let timeline = Timeline::new(world.gpu().raw_device().unwrap());
    let a = world.spawn(Tensor::zeros::<u32>(1)).id();
    let check = world.spawn(Algorithm::operator(NotZero).bind(a)).id();
    let sequence = world.spawn(Sequence::new().dispatch(check)).id();
    let mut gpu = world.gpu();
    gpu.settle().unwrap();
    let mut previous = gpu.run(sequence).unwrap();
    gpu.write(a, &[1_u32]).unwrap();
    let mut failed = Vec::new();
    for step in 1..10 {
        let next = gpu.run(Run::new(sequence).wait_for(timeline.at(step))).unwrap();
        gpu.tick().unwrap();
        if step > 1 {
            timeline.signal(step - 1);
        }
        failed.push(gpu.wait(&previous).is_err());
        previous = next;
    }
    assert_eq!(failed, [&[true][..], &[false; 8]].concat());
}
