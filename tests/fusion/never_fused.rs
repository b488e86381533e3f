//! What is never fused still runs, with its dispatches apart.

use tickgraph::{
    Algorithm, AlgorithmHandle, Barriers, Batching, Dispatch, Manager, Op, Options, Queue, Run, Sequence, TensorHandle,
    Workgroups,
};

use crate::devices::{fused, manager, unfused, validates};
use crate::support::{Timeline, add_one, double_by_address, skip};

fn counter(gpu: &Manager) -> (TensorHandle<f32>, AlgorithmHandle) {
    let values = gpu.zeros::<f32>(256).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&values)).unwrap();
    (values, add)
}

/// The dispatches that the device is given for a chain of three.
fn dispatches_of_a_chain(options: Options, change: fn(Sequence) -> Sequence) -> u64 {
    let gpu = manager(options);
    let (values, add) = counter(&gpu);
    let chain = gpu.sequence(change(Op::repeat(3, [Op::dispatch(&add)]).into())).unwrap();
    chain.eval().unwrap();
    assert_eq!(values.read().unwrap(), [3.0; 256]);
    let dispatches = gpu.stats().unwrap().dispatches;
    assert_eq!(gpu.plan([&chain]).unwrap().fused.is_empty(), dispatches == 3, "the plan is not what ran");
    dispatches
}

#[test]
fn with_fusion_or_batching_off_or_a_barrier_after_everything() {
    assert_eq!(dispatches_of_a_chain(fused(), |it| it), 1);
    for options in [unfused(), fused().batching(Batching::Off), fused().barriers(Barriers::AfterEverything)] {
        assert_eq!(dispatches_of_a_chain(options, |it| it), 3);
    }
}

#[test]
fn timed_sequences() {
    assert_eq!(dispatches_of_a_chain(fused(), Sequence::timed), 3);
    assert_eq!(dispatches_of_a_chain(fused().timing(true), |it| it), 3);
}

#[test]
fn while_debugging() {
    if !validates() {
        return skip("debugging needs the validation layer");
    }
    assert_eq!(dispatches_of_a_chain(fused().debug(true), |it| it), 3);
}

#[test]
fn shaders_that_follow_addresses() {
    let gpu = manager(fused());
    let (values, add) = counter(&gpu);
    let double = gpu.algorithm(double_by_address(&values)).unwrap();
    let chain =
        gpu.sequence([&add, &double, &double, &add].map(Op::dispatch).into_iter().collect::<Sequence>()).unwrap();
    chain.eval().unwrap();
    assert_eq!(values.read_range(0..2).unwrap(), [5.0, 2.0]);
    assert_eq!((gpu.stats().unwrap().dispatches, gpu.plan([&chain]).unwrap().fused), (4, vec![]));
}

#[test]
fn work_on_different_queues() {
    let gpu = manager(fused());
    let (values, add) = counter(&gpu);
    let on = |queue| gpu.sequence(Sequence::new().dispatch(&add).on(queue)).unwrap();
    let sequences = [on(Queue::Main), on(Queue::Compute(1)), on(Queue::Main)];
    gpu.eval_all(&sequences).unwrap();
    assert_eq!((values.read().unwrap(), gpu.stats().unwrap().dispatches), (vec![3.0; 256], 3));
}

#[test]
fn work_on_both_sides_of_a_hosts_semaphore() {
    let gpu = manager(fused());
    let timeline = Timeline::new(gpu.raw_device().unwrap());
    let (values, add) = counter(&gpu);
    let [first, second] = [(); 2].map(|()| gpu.sequence(Op::dispatch(&add)).unwrap());
    // Fused, the two would wait for their own signal.
    gpu.eval_all([Run::new(&first).signal(timeline.at(1)), Run::new(&second).wait_for(timeline.at(1))]).unwrap();
    assert_eq!((values.read().unwrap(), gpu.stats().unwrap().dispatches), (vec![2.0; 256], 2));
}

#[test]
fn an_indirect_dispatch_keeps_the_counts_that_were_just_written() {
    let gpu = manager(fused());
    let values = gpu.zeros::<f32>(512).unwrap();
    let counts = gpu.tensor(&[2_u32, 1, 1]).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&values)).unwrap();
    let indirect = Dispatch::new(&add).workgroups(Workgroups::indirect(&counts));
    let chain = Sequence::new().dispatch(&add).fill(&counts, 1_u32).dispatch(indirect).dispatch(&add);
    gpu.sequence(chain).unwrap().eval().unwrap();
    assert_eq!(values.read_range(255..257).unwrap(), [3.0, 2.0]);
}

#[test]
fn a_stage_with_bounds_checks_and_one_without() {
    let gpu = manager(fused());
    let (values, checked) = counter(&gpu);
    // SAFETY: the shader compares its index with the length of its buffer.
    #[expect(unsafe_code, reason = "it plays an operator that gives up its bounds checks")]
    let shader = unsafe { tickgraph_shader::without_bounds_checks(add_one()) };
    let unchecked = gpu.algorithm(Algorithm::new(shader).bind(&values)).unwrap();
    let chain = gpu.sequence(Sequence::new().dispatch(&checked).dispatch(&unchecked).dispatch(&checked)).unwrap();
    chain.eval().unwrap();
    assert_eq!((values.read().unwrap(), gpu.stats().unwrap().dispatches), (vec![3.0; 256], 3));
}
