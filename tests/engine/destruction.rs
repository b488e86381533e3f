//! Destroying is always safe, and handles keep the last host values.

use tickgraph::{Algorithm, ErrorKind, Manager, Memory, Op, Sequence, SequenceHandle, Tensor, TensorHandle};

use crate::support::{add_one, double_by_address, fails_with, manager};

/// A named tensor of zeros, and a sequence that adds 1 to it and downloads it.
fn counter(gpu: &Manager, name: &'static str) -> (TensorHandle<f32>, SequenceHandle) {
    let tensor = gpu.add_tensor(Tensor::zeros::<f32>(3).named(name)).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    let sequence = Sequence::new().dispatch(&add).download([&tensor]).named(format!("count {name}"));
    (tensor, gpu.sequence(sequence).unwrap())
}

fn counted(gpu: &Manager, name: &'static str) -> (TensorHandle<f32>, SequenceHandle) {
    let (tensor, sequence) = counter(gpu, name);
    sequence.eval().unwrap();
    (tensor, sequence)
}

#[track_caller]
fn assert_gone_with(tensor: &TensorHandle<f32>, value: f32) {
    assert!(!tensor.is_live() && !tensor.is_stale());
    assert_eq!(tensor.read().unwrap(), [value; 3]);
}

#[test]
fn one_tensor() {
    let gpu = manager();
    let ((a, count_a), (b, count_b)) = (counted(&gpu, "a"), counted(&gpu, "b"));
    gpu.destroy(&a).unwrap();
    gpu.destroy(&a).unwrap();
    assert_gone_with(&a, 1.0);
    let error = fails_with(count_a.eval(), &["sequence `count a`", "tensor `a`", "destroyed"]);
    assert!(matches!(error.root_cause().kind(), ErrorKind::NotLive));
    assert_eq!(error.root_cause().entity(), Some(a.id().entity()));
    fails_with(a.write(&[0.0; 3]), &["destroyed"]);
    count_b.eval().unwrap();
    assert_eq!(b.read().unwrap(), [2.0; 3]);
}

#[test]
fn a_list_of_tensors() {
    let gpu = manager();
    let ((a, _), (b, _)) = (counted(&gpu, "a"), counted(&gpu, "b"));
    gpu.destroy_all([&a, &b]).unwrap();
    assert_gone_with(&a, 1.0);
    assert_gone_with(&b, 1.0);
    assert_eq!(gpu.memory_usage().unwrap().bytes, 0);
}

#[test]
fn tensors_never_used() {
    let gpu = manager();
    let (given, zeros, written) = (gpu.tensor(&[7.0_f32; 3]).unwrap(), gpu.zeros(3).unwrap(), gpu.zeros(3).unwrap());
    written.write(&[5.0; 3]).unwrap();
    gpu.destroy_all([&given, &zeros, &written]).unwrap();
    assert_gone_with(&given, 7.0);
    assert_gone_with(&zeros, 0.0);
    assert_gone_with(&written, 5.0);
}

#[test]
fn sequences_by_handle_and_by_name() {
    let gpu = manager();
    let all = ["a", "b", "c", "d", "e", "f"].map(|name| counted(&gpu, name));
    gpu.destroy(&all[0].1).unwrap();
    gpu.destroy_all([&all[1].1, &all[2].1]).unwrap();
    gpu.destroy_named("count d").unwrap();
    fails_with(gpu.destroy_all_named(["count e", "count z"]), &["nothing is named `count z`"]);
    assert!(all[4].1.is_live());
    gpu.destroy_all_named(["count e", "count f"]).unwrap();
    for (tensor, sequence) in &all {
        assert!(!sequence.is_live() && tensor.is_live());
        fails_with(sequence.eval(), &["destroyed"]);
        assert_eq!(tensor.read().unwrap(), [1.0; 3]);
    }
}

#[test]
fn tensors_by_name() {
    let gpu = manager();
    let all = ["a", "b", "c"].map(|name| counted(&gpu, name).0);
    assert_eq!(gpu.named_tensor::<f32>("a").unwrap().read().unwrap(), [1.0; 3]);
    gpu.destroy_named("a").unwrap();
    gpu.destroy_all_named(["b", "c"]).unwrap();
    all.iter().for_each(|tensor| assert_gone_with(tensor, 1.0));
    fails_with(gpu.named_tensor::<f32>("a"), &["no tensor is named `a`"]);
}

#[test]
fn the_default_sequence() {
    let gpu = manager();
    let tensor = gpu.zeros::<f32>(3).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    gpu.default_sequence().unwrap().record(Op::dispatch(&add)).unwrap();
    let default = gpu.default_sequence().unwrap();
    default.eval().unwrap();
    gpu.destroy(&default).unwrap();
    assert!(!default.is_live());
    gpu.default_sequence().unwrap().eval().unwrap();
    assert_eq!(tensor.read().unwrap(), [1.0; 3]);
}

#[test]
fn the_manager_before_its_handles_with_work_queued_and_in_flight() {
    let gpu = manager();
    let (tensor, sequence) = counter(&gpu, "a");
    let mapped = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(3).with_memory(Memory::Host)).unwrap();
    sequence.record(Op::copy(&tensor, &mapped)).unwrap();
    let tickets: Vec<_> = (0..20).map(|_| sequence.submit().unwrap()).collect();
    drop(gpu);
    assert_gone_with(&tensor, 20.0);
    assert_gone_with(&mapped, 20.0);
    assert!(!sequence.is_live() && sequence.eval().is_err());
    assert!(tickets.iter().all(|ticket| ticket.wait().is_ok()));
}

#[test]
fn downloads_in_flight_land_and_nothing_else_is_fetched() {
    let gpu = manager();
    let (downloaded, sequence) = counter(&gpu, "a");
    let left = gpu.tensor(&[9.0_f32; 3]).unwrap();
    sequence.record(Op::copy(&downloaded, &left)).unwrap().submit().unwrap();
    gpu.destroy_all([&downloaded, &left]).unwrap();
    assert_gone_with(&downloaded, 1.0);
    assert!(left.is_stale());
    assert_eq!(left.read().unwrap(), [9.0; 3]);
    assert_eq!(gpu.stats().unwrap().bytes_downloaded, 12);
}

#[test]
fn two_sequences_on_one_tensor_need_no_upload() {
    let gpu = manager();
    let tensor = gpu.tensor(&[0.0_f32, 10.0]).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    for name in ["first", "second"] {
        gpu.named_sequence(name).unwrap().record(Op::dispatch(&add)).unwrap().eval().unwrap();
    }
    assert_eq!(tensor.read().unwrap(), [2.0, 12.0]);
}

#[test]
fn values_pass_from_no_manager_to_one_and_on_to_another() {
    let data = Tensor::new(&[1.0_f32, 2.0, 3.0, 4.0]).with_shape([2, 2]);
    let (first, second) = (manager(), manager());
    let tensor = first.add_tensor::<f32>(data).unwrap();
    first.eval(Op::dispatch(&first.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap())).unwrap();
    fails_with(second.algorithm(Algorithm::new(add_one()).bind(&tensor)), &["another manager"]);
    fails_with(second.destroy(&tensor), &["another manager"]);

    let from_live = second.add_tensor::<f32>(tensor.to_tensor().unwrap()).unwrap();
    drop(first);
    let from_destroyed = second.add_tensor::<f32>(tensor.to_tensor().unwrap()).unwrap();
    for copy in [from_live, from_destroyed] {
        second.eval(Op::dispatch(&second.algorithm(Algorithm::new(add_one()).bind(&copy)).unwrap())).unwrap();
        assert_eq!((copy.shape(), copy.read().unwrap()), (vec![2, 2], vec![3.0, 4.0, 5.0, 6.0]));
    }
}

#[test]
fn dropped_handles_free_what_nothing_uses() {
    let gpu = manager();
    let (kept, dropped) = (gpu.zeros::<f32>(64).unwrap(), gpu.tensor(&[4.0_f32; 64]).unwrap());
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&dropped)).unwrap();
    let sequence = gpu.sequence(Sequence::new().dispatch(&add).copy(&dropped, &kept)).unwrap();
    drop((add, dropped));
    sequence.eval().unwrap();
    assert_eq!((kept.read().unwrap()[0], gpu.memory_usage().unwrap().bytes), (5.0, 512));
    drop(sequence);
    let usage = gpu.memory_usage().unwrap();
    assert_eq!((usage.bytes, usage.peak_bytes), (256, 512));
}

#[test]
fn a_tensor_that_was_never_used_gives_its_memory_back() {
    let gpu = crate::support::manager_with(tickgraph::Options::default().memory_budget(4096));
    for round in 0..3 {
        let tensor = gpu.zeros::<f32>(768).unwrap_or_else(|error| panic!("round {round}: {error}"));
        gpu.destroy(&tensor).unwrap();
    }
    assert_eq!(gpu.memory_usage().unwrap().bytes, 0);
}

#[test]
fn an_old_recording_does_not_keep_swapped_memory() {
    let gpu = manager();
    let (x, y) = (gpu.zeros::<f32>(1024).unwrap(), gpu.zeros::<f32>(1024).unwrap());
    let fill = gpu.sequence(Op::fill(&x, 1.0_f32)).unwrap();
    gpu.finish().unwrap();
    fill.eval().unwrap();
    gpu.eval(Op::swap(&x, &y)).unwrap();
    gpu.destroy(&y).unwrap();
    gpu.finish().unwrap();
    assert_eq!(gpu.memory_usage().unwrap().bytes, 4096);
}

#[test]
fn a_tensor_written_through_its_address_counts_as_stale() {
    let gpu = manager();
    let x = gpu.tensor(&[1.0_f32]).unwrap();
    let double = gpu.algorithm(double_by_address(&x)).unwrap();
    gpu.eval(Op::dispatch(&double)).unwrap();
    gpu.destroy(&x).unwrap();
    assert!(x.is_stale());
}
