//! Tickets, queues, timing and threads.

use tickgraph::{Algorithm, Manager, Memory, Op, Options, Queue, Sequence, SequenceHandle, Tensor, TensorHandle};

use crate::support::{add_one, fails_with, glsl, manager, manager_with};

fn counter(gpu: &Manager) -> (TensorHandle<f32>, SequenceHandle) {
    let tensor = gpu.zeros::<f32>(1).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    (tensor, gpu.sequence(Op::dispatch(&add)).unwrap())
}

#[test]
fn tickets_are_polled_waited_for_and_awaited() {
    let gpu = manager_with(Options::default().ticks_in_flight(1));
    let (tensor, add) = counter(&gpu);
    let polled = add.submit().unwrap();
    while polled.outcome().is_none() {
        std::thread::yield_now();
    }
    add.submit().unwrap().wait().unwrap();
    let tickets: Vec<_> = (0..10).map(|_| add.submit().unwrap()).collect();
    pollster::block_on(async {
        for ticket in tickets.into_iter().rev() {
            ticket.await.unwrap();
        }
    });
    assert_eq!((gpu.stats().unwrap().dispatches, tensor.read().unwrap()), (12, vec![12.0]));
}

#[test]
fn dependencies_across_queues_are_kept_and_independent_work_has_one_submit_a_queue() {
    let gpu = manager();
    let (tensor, add) = counter(&gpu);
    let source = gpu.add_tensor::<f32>(Tensor::new(&[10.0_f32]).with_memory(Memory::Host)).unwrap();
    let (out, other) = (gpu.zeros::<f32>(1).unwrap(), counter(&gpu));
    add.update(|it| it.on(Queue::Compute(1))).unwrap();
    let load = gpu.sequence(Sequence::new().copy(&source, &tensor).on(Queue::Transfer)).unwrap();
    let store = gpu.sequence(Sequence::new().copy(&tensor, &out).download([&out]).on(Queue::Transfer)).unwrap();
    gpu.finish().unwrap();
    let submits = || gpu.stats().unwrap().submits;
    let before = submits();
    gpu.eval_all([&load, &other.1, &add, &other.1, &store]).unwrap();
    assert_eq!((out.read().unwrap(), submits() - before), (vec![11.0], 4));
    assert_eq!(other.0.read().unwrap(), [2.0]);

    fails_with(add.update(|it| it.on(Queue::Transfer)), &["transfer queue cannot dispatch"]);
    fails_with(add.update(|it| it.on(Queue::Compute(4))), &["is 4", "limit of 3"]);
}

#[test]
fn an_upload_goes_on_the_queue_of_the_sequence_that_names_it() {
    let gpu = manager();
    let tensor = gpu.tensor(&[0.0_f32]).unwrap();
    let load = gpu.sequence(Sequence::new().upload([&tensor]).on(Queue::Transfer)).unwrap();
    load.eval().unwrap();
    assert_eq!((gpu.stats().unwrap().submits, gpu.stats().unwrap().bytes_uploaded), (1, 4));
}

#[test]
fn a_timed_sequence_reports_each_operation_in_order() {
    let gpu = manager();
    let [a, b] = ["a", "b"].map(|name| gpu.add_tensor::<f32>(Tensor::zeros::<f32>(1 << 16).named(name)).unwrap());
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&a).named("add")).unwrap();
    let sequence = gpu.sequence(Sequence::new().fill(&a, 1.0_f32).upload([&b]).dispatch(&add).copy(&a, &b)).unwrap();
    sequence.eval().unwrap();
    assert_eq!(sequence.timings(), None);
    sequence.update(Sequence::timed).unwrap();
    let mut last_end = 0;
    for _ in 0..2 {
        (0..3).for_each(|_| drop(sequence.submit().unwrap()));
        gpu.finish().unwrap();
        let timings = sequence.timings().unwrap();
        let listed: Vec<_> = timings.operations().iter().map(|op| (op.index, op.name.as_str())).collect();
        assert_eq!(listed, [(0, "fill a"), (2, "add"), (3, "copy a to b")]);
        for op in timings.operations() {
            assert!(op.start >= last_end && op.nanoseconds > 0, "{timings:?}");
            last_end = op.start + op.nanoseconds;
        }
        assert_eq!(timings.nanoseconds(), timings.operations().iter().map(|op| op.nanoseconds).sum::<u64>());
    }
    assert_eq!(b.read_range(0..1).unwrap(), [2.0]);
}

#[test]
fn handles_cross_threads_and_managers_work_side_by_side() {
    let shared = manager();
    let (total, add) = counter(&shared);
    let work = |add: SequenceHandle| {
        let own = manager();
        let (tensor, own_add) = counter(&own);
        (0..25).for_each(|_| own_add.eval().and(add.submit().and_then(|ticket| ticket.wait())).unwrap());
        tensor.read().unwrap()
    };
    let threads: Vec<_> = (0..4).map(|_| add.clone()).map(|add| std::thread::spawn(move || work(add))).collect();
    for thread in threads {
        assert_eq!(thread.join().unwrap(), [25.0]);
    }
    assert_eq!(total.read().unwrap(), [100.0]);
}

#[test]
fn a_failed_sequence_does_not_stop_the_others_in_its_tick() {
    let gpu = manager();
    let ((doomed, broken), (tensor, add)) = (counter(&gpu), counter(&gpu));
    gpu.destroy(&doomed).unwrap();
    fails_with(gpu.eval_all([&broken, &add]), &["destroyed"]);
    fails_with(broken.submit(), &["destroyed"]);
    fails_with(gpu.algorithm(Algorithm::new(glsl("void main() {\nnonsense;\n}"))), &["3", "nonsense"]);
    assert_eq!(tensor.read().unwrap(), [1.0]);
}

#[test]
fn operations_are_recorded_between_the_making_of_their_algorithms() {
    let gpu = manager();
    let (tensor, sequence) = (gpu.zeros::<f32>(1).unwrap(), gpu.default_sequence().unwrap());
    for _ in 0..50 {
        sequence.record(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap())).unwrap();
    }
    sequence.eval().unwrap();
    assert_eq!(tensor.read().unwrap(), [50.0]);
}
