//! Filters are packed again whenever anything may have written them, and otherwise not.

use tickgraph::ops::{Add, Conv2d, Knob, Layout};
use tickgraph::testing::{Faults, SharedTile, Testing};
use tickgraph::{Algorithm, AlgorithmHandle, Manager, Memory, Op, Options, Queue, Sequence, Tensor, TensorHandle};

use crate::problem::first_tile;
use crate::support::{Checked, weakened_manager};

const CHANNELS: u64 = 8;
const WEIGHTS: usize = 4 * CHANNELS as usize;
const FILTERS: [u64; 4] = [4, CHANNELS, 1, 1];

/// A convolution of ones in NHWC, so each output is the number of channels times a weight that all share.
struct Layer {
    w: TensorHandle<f32>,
    out: TensorHandle<f32>,
    conv: AlgorithmHandle,
    faults: Faults,
    gpu: Checked<Manager>,
}

impl Layer {
    fn new(conv: Conv2d, memory: Memory) -> Self {
        let faults = Faults::default();
        let testing = Testing { faults: faults.clone(), ..Testing::default() };
        // Each pass is then a dispatch of its own.
        let gpu = weakened_manager(Options::default().poison_scratch(true).fusion(false), testing);
        let x =
            gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32; CHANNELS as usize]).with_shape([1, 1, 1, CHANNELS])).unwrap();
        let w = gpu.add_tensor::<f32>(filters(1.0).with_memory(memory)).unwrap();
        let conv = conv.layout(Layout::Nhwc).in_tile(SharedTile { packs: true, ..first_tile(false) });
        let mut conv = Algorithm::operator(conv).bind_all([&x, &w]);
        let out = gpu.add_output(&mut conv, "out").unwrap();
        Self { w, out, conv: gpu.algorithm(conv).unwrap(), faults, gpu }
    }

    /// Runs it, expects the result of `weight`, and gives the number of dispatches.
    #[track_caller]
    fn run(&self, weight: f32) -> u64 {
        self.gpu.finish().unwrap();
        let before = self.gpu.stats().unwrap().dispatches;
        self.gpu.eval(Op::dispatch(&self.conv)).unwrap();
        let dispatches = self.gpu.stats().unwrap().dispatches - before;
        self.expect(weight);
        dispatches
    }

    #[track_caller]
    fn expect(&self, weight: f32) {
        assert_eq!(self.out.read().unwrap(), [CHANNELS as f32 * weight; 4]);
    }

    fn doubling(&self) -> AlgorithmHandle {
        self.gpu.algorithm(Algorithm::operator(Add).bind_all([&self.w; 3])).unwrap()
    }
}

fn filters(weight: f32) -> Tensor {
    Tensor::new(&[weight; WEIGHTS]).with_shape(FILTERS)
}

#[test]
fn filters_are_packed_once_after_each_kind_of_write() {
    let layer = Layer::new(Conv2d::new(), Memory::Device);
    let Layer { gpu, w, .. } = &layer;
    // One dispatch is the product alone: the input is not packed either.
    let packs_once = |weight| assert_eq!([layer.run(weight), layer.run(weight)], [2, 1], "for {weight}");
    packs_once(1.0);
    w.write(&[2.0; WEIGHTS]).unwrap();
    packs_once(2.0);
    gpu.eval(Op::fill(w, 3.0_f32)).unwrap();
    packs_once(3.0);
    let other = gpu.add_tensor::<f32>(filters(4.0)).unwrap();
    gpu.eval(Op::swap(w, &other)).unwrap();
    packs_once(4.0);
    gpu.eval(Op::copy(&other, w)).unwrap();
    packs_once(3.0);
    let doubling = gpu.sequence(Sequence::new().dispatch(&layer.doubling())).unwrap();
    for weight in [6.0, 12.0, 24.0] {
        doubling.eval().unwrap();
        packs_once(weight);
    }
    gpu.eval(Op::copy(w, &other)).unwrap();
    assert_eq!(layer.run(24.0), 1, "reading changes nothing");
}

#[test]
fn a_replayed_tick_sees_the_writes_between_and_within_its_runs() {
    let layer = Layer::new(Conv2d::new(), Memory::Device);
    let (gpu, double) = (&layer.gpu, layer.doubling());
    let [doubling, conv] = [&double, &layer.conv].map(|it| gpu.sequence(Sequence::new().dispatch(it)).unwrap());
    let both = gpu
        .sequence(Sequence::new().dispatch(&layer.conv).dispatch(&double).dispatch(&layer.conv).dispatch(&double))
        .unwrap();
    let mut weight = 1.0;
    for _ in 0..3 {
        gpu.eval_all([&conv, &doubling, &conv]).unwrap();
        layer.expect(2.0 * weight);
        both.eval().unwrap();
        layer.expect(4.0 * weight);
        weight *= 8.0;
        conv.eval().unwrap();
        layer.expect(weight);
    }
    let recordings = gpu.stats().unwrap().recordings;
    for _ in 0..3 {
        conv.eval().unwrap();
    }
    assert!(gpu.stats().unwrap().recordings <= recordings + 1);
}

#[test]
fn filters_that_can_change_unseen_are_packed_in_every_run() {
    let mapped = Layer::new(Conv2d::new(), Memory::DeviceAndHost);
    mapped.run(1.0);
    mapped.w.write(&[2.0; WEIGHTS]).unwrap();
    assert_eq!([mapped.run(2.0), mapped.run(2.0)], [2, 2]);

    let exposed = Layer::new(Conv2d::new(), Memory::Device);
    assert_eq!([exposed.run(1.0), exposed.run(1.0)], [2, 1]);
    exposed.w.raw_buffer().unwrap();
    assert_eq!([exposed.run(1.0), exposed.run(1.0)], [2, 2]);
}

#[test]
fn an_f16_knob_rounds_its_filters_only_when_they_change() {
    let layer = Layer::new(Conv2d::new().knob(Knob::new(12).unwrap()), Memory::DeviceOnly);
    // Rounding the input, the product and widening are left.
    assert_eq!([layer.run(1.0), layer.run(1.0)][1], 3);
    layer.w.write(&[2.0; WEIGHTS]).unwrap();
    assert_eq!([layer.run(2.0), layer.run(2.0)][1], 3);
}

#[test]
fn a_loop_that_runs_no_round_packs_nothing() {
    let layer = Layer::new(Conv2d::new(), Memory::Device);
    let flag = layer.gpu.tensor(&[1_u32]).unwrap();
    layer.gpu.eval(Op::repeat_until(&flag, 2, [Op::dispatch(&layer.conv)])).unwrap();
    layer.expect(0.0);
    assert_eq!(layer.run(1.0), 2);
}

#[test]
fn a_run_that_fails_to_start_leaves_the_packing_to_the_next() {
    let layer = Layer::new(Conv2d::new(), Memory::Device);
    let mut failures = 0;
    for skip in 0.. {
        let weight = skip as f32 + 2.0;
        layer.w.write(&[weight; WEIGHTS]).unwrap();
        // A new sequence must be recorded, which can fail as well as its submit.
        let conv = layer.gpu.sequence(Sequence::new().dispatch(&layer.conv)).unwrap();
        layer.gpu.finish().unwrap();
        layer.faults.fail_creation(skip);
        failures += u32::from(conv.eval().is_err());
        let has_not_fired = layer.faults.disarm();
        layer.run(weight);
        if has_not_fired {
            break;
        }
    }
    assert!(failures >= 2);
}

#[test]
fn packed_filters_are_ordered_across_queues() {
    let layer = Layer::new(Conv2d::new(), Memory::Device);
    let on = |queue, algorithm: &AlgorithmHandle| {
        layer.gpu.sequence(Sequence::new().dispatch(algorithm).on(Queue::Compute(queue))).unwrap()
    };
    let (first, second, doubling) = (on(0, &layer.conv), on(1, &layer.conv), on(2, &layer.doubling()));
    for weight in [2.0, 4.0, 8.0] {
        layer.gpu.eval_all([&first, &doubling, &second, &first]).unwrap();
        layer.expect(weight);
    }
}
