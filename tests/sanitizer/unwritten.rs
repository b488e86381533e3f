//! Reads of shared and scratch memory that nothing has written.

use tickgraph::{Algorithm, AlgorithmHandle, Manager, Memory, Op, Sequence, Tensor, TensorHandle};

use crate::{counting, finds, kernel, run_on_two, sanitized};

fn scratch(gpu: &Manager, name: &'static str) -> TensorHandle<f32> {
    gpu.add_tensor(Tensor::zeros::<f32>(128).with_memory(Memory::Scratch).named(name)).unwrap()
}

fn step(gpu: &Manager, body: &str, from: &TensorHandle<f32>, to: &TensorHandle<f32>) -> AlgorithmHandle {
    gpu.algorithm(Algorithm::new(kernel("", body)).bind(from).bind(to)).unwrap()
}

#[test]
fn each_workgroup_starts_with_unwritten_shared_memory() {
    let gpu = sanitized();
    let reverse = |skipped| {
        let body = format!("if (i != {skipped}) tile[local] = x[i]; barrier(); y[i] = tile[63 - local];");
        run_on_two(&gpu, kernel("shared float tile[64];", &body))
    };
    assert_eq!(reverse(128).unwrap()[64], 127.0);
    finds(reverse(70), &["invocation 121 of workgroup 1 reads shared `tile[6]`, which nothing has written"]);
}

#[test]
fn scratch_memory_is_followed_element_by_element() {
    let gpu = sanitized();
    let (x, y, between) = (counting(&gpu, "x", 128), counting(&gpu, "y", 128), scratch(&gpu, "between"));
    let most = step(&gpu, "if (i != 70) y[i] = x[i];", &x, &between);
    let all = step(&gpu, "y[i] = x[i];", &between, &y);
    let both = || Sequence::new().dispatch(&most).dispatch(&all);
    finds(gpu.eval(both()), &["invocation 70 of workgroup 1 reads element 70 of tensor `between`, which nothing has"]);

    // A fill or a copy writes too, and only its view.
    let after = |op| gpu.eval(Sequence::new().then(op).dispatch(&most).dispatch(&all));
    after(Op::fill(between.view(70..71), 5.0_f32)).unwrap();
    assert_eq!(y.read_range(69..72).unwrap(), [69.0, 5.0, 71.0]);
    after(Op::copy(x.view(0..1), between.view(70..71))).unwrap();
    finds(after(Op::fill(between.view(0..70), 5.0_f32)), &["element 70 of tensor `between`"]);
}

#[test]
fn scratch_memory_lasts_for_one_tick() {
    let gpu = sanitized();
    let (x, y, between) = (counting(&gpu, "x", 128), counting(&gpu, "y", 128), scratch(&gpu, "between"));
    let [write, read] = [(&x, &between), (&between, &y)]
        .map(|(from, to)| gpu.sequence(Op::dispatch(&step(&gpu, "y[i] = x[i];", from, to))).unwrap());
    gpu.eval_all([&write, &read]).unwrap();
    finds(read.eval(), &["a read of unwritten memory", "tensor `between`"]);
    finds(gpu.eval(Op::copy(&between, &y)), &["`copy between to y` reads element 0 of tensor `between`"]);
}

#[test]
fn what_another_tensor_left_in_the_same_block_does_not_count() {
    let gpu = sanitized();
    let (y, first, second) = (counting(&gpu, "y", 128), scratch(&gpu, "first"), scratch(&gpu, "second"));
    let [of_first, of_second] = [&first, &second].map(|from| step(&gpu, "y[i] += x[i];", from, &y));
    let sequence = Sequence::new().fill(&first, 1.0_f32).dispatch(&of_first).dispatch(&of_second);
    finds(gpu.eval(sequence), &["a read of unwritten memory", "tensor `second`"]);
}
