//! Long ticks go to the device in parts, and a loss after a long submit names the watchdog.

use std::time::Duration;

use tickgraph::testing::{Faults, Testing};
use tickgraph::{
    Algorithm, AlgorithmHandle, DeviceError, ErrorKind, Manager, Op, Options, Queue, Sequence, TensorHandle,
};

use crate::fixtures::{Counter, Gate, injecting};
use crate::support::{Checked, glsl, weakened_manager, weakened_world};

fn with_watchdog(longest: Duration, faults: &Faults) -> Checked<Manager> {
    weakened_manager(Options::default().fusion(false), Testing { longest_submit: Some(longest), ..injecting(faults) })
}

/// `x = 3 * x + 1`. It looks as if it went round `rounds` times, but leaves its loop at once.
fn step(gpu: &Manager, x: &TensorHandle<u32>, rounds: u32) -> AlgorithmHandle {
    let shader = glsl(
        "layout(binding = 0) buffer X { uint x; };
         layout(push_constant) uniform Push { uint rounds; };
         void main() { for (uint round = 0; round < rounds; round++) { x = 3 * x + 1; if (x != 0) return; } }",
    );
    gpu.algorithm(Algorithm::new(shader).bind(x).push("rounds", rounds)).unwrap()
}

fn after(steps: u32) -> u32 {
    (0..steps).fold(0, |x: u32, _| x.wrapping_mul(3).wrapping_add(1))
}

/// No real run takes this long, and a thousand million rounds are estimated at more than half of it.
const LONGEST: Duration = Duration::from_secs(200);
const MANY: u32 = 1_000_000_000;

fn submits(gpu: &Manager, run: impl FnOnce()) -> u64 {
    let before = gpu.stats().unwrap().submits;
    run();
    gpu.stats().unwrap().submits - before
}

#[test]
fn work_that_looks_long_is_split_until_it_has_proved_short() {
    let gpu = with_watchdog(LONGEST, &Faults::default());
    for (rounds, expected) in [(1, [1, 1]), (MANY, [5, 1])] {
        let x = gpu.tensor(&[0_u32]).unwrap();
        gpu.finish().unwrap();
        let step = step(&gpu, &x, rounds);
        let chain = gpu.sequence(Op::repeat(5, [Op::dispatch(&step)])).unwrap();
        assert_eq!([(); 2].map(|()| submits(&gpu, || chain.eval().unwrap())), expected, "{rounds} rounds");
        assert_eq!(x.read().unwrap(), [after(10)]);
    }
}

#[test]
fn one_long_level_is_split_too() {
    let gpu = with_watchdog(LONGEST, &Faults::default());
    let tensors = [(); 3].map(|()| gpu.zeros::<u32>(1).unwrap());
    let steps = tensors.each_ref().map(|x| step(&gpu, x, MANY));
    gpu.finish().unwrap();
    let level = gpu.sequence(steps.iter().map(Op::dispatch).collect::<Sequence>()).unwrap();
    assert_eq!(submits(&gpu, || level.eval().unwrap()), 3);
    assert_eq!(tensors.each_ref().map(|x| x.read().unwrap()), [[1]; 3]);
}

#[test]
fn parts_keep_their_order_with_transfers_timing_and_other_queues() {
    let gpu = with_watchdog(Duration::from_nanos(1), &Faults::default());
    let [x, copy] = [(); 2].map(|()| gpu.tensor(&[7_u32]).unwrap());
    let step = step(&gpu, &x, 1);
    let chain = || Sequence::from(Op::repeat(4, [Op::dispatch(&step)]));
    let sequences = [chain().timed(), chain().on(Queue::Compute(1)), chain().copy(&x, &copy).download([&copy])];
    let sequences = sequences.map(|sequence| gpu.sequence(sequence).unwrap());
    x.write(&[0]).unwrap();
    let count = submits(&gpu, || {
        let tickets = sequences.each_ref().map(|sequence| sequence.submit().unwrap());
        tickets.into_iter().try_for_each(|ticket| ticket.wait()).unwrap();
    });
    assert!(count >= 12, "{count}");
    assert_eq!(copy.read().unwrap(), [after(12)]);
}

#[test]
fn a_tick_that_stops_between_its_parts_never_passes_for_whole() {
    let mut losses = 0;
    for skipped in 0..16 {
        let faults = Faults::default();
        let gpu = with_watchdog(LONGEST, &faults);
        let x = gpu.zeros::<u32>(1).unwrap();
        let step = step(&gpu, &x, MANY);
        let chain = gpu.sequence(Op::repeat(3, [Op::dispatch(&step)])).unwrap();
        gpu.finish().unwrap();
        faults.fail_creation(skipped);
        let outcome = chain.eval();
        faults.disarm();
        match x.read() {
            Ok(x) => assert_eq!(x, [if outcome.is_ok() { after(3) } else { 0 }], "{skipped}"),
            Err(_) => losses += 1,
        }
    }
    assert_eq!(losses, 2, "the second part and the third can fail");
}

#[test]
fn a_loss_names_the_watchdog_only_after_long_work() {
    for (longest, is_named) in [(Duration::from_millis(1), true), (LONGEST, false)] {
        let faults = Faults::default();
        let testing = Testing { longest_submit: Some(longest), ..injecting(&faults) };
        let mut world = weakened_world(Options::default(), testing);
        let counter = Counter::new(&mut world, "slow");
        let gate = Gate::closed(&mut world);
        let ticket = world.gpu().run(counter.sequence).unwrap();
        assert!(world.gpu().wait_timeout(&ticket, Duration::from_millis(30)).is_err());
        faults.lose_device(0);
        let error = world.gpu().wait(&ticket).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Device(DeviceError::Lost)), "{error}");
        assert_eq!(error.to_string().contains("watchdog"), is_named, "{error}");
        gate.open();
    }
}
