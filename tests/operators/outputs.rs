//! Outputs that follow from an operator's inputs.

use tickgraph::ops::Multiply;
use tickgraph::{Algorithm, Op, Sequence, Tensor};

use crate::support::{add_one, fails_with, manager, world};

#[test]
fn a_manager_makes_an_output_of_the_right_type_and_shape() {
    let gpu = manager();
    let a = gpu.add_tensor::<i32>(Tensor::new(&[1, 2, 3, 4, 5, 6]).with_shape([2, 3])).unwrap();
    let mut square = Algorithm::operator(Multiply).bind_all([&a, &a]);
    fails_with(gpu.add_output::<f32>(&mut square, "out"), &["i32", "f32"]);
    fails_with(gpu.add_output::<i32>(&mut square, "a"), &["`multiply` describes no output `a`"]);
    let out = gpu.add_output::<i32>(&mut square, "out").unwrap();
    gpu.eval(Op::dispatch(&gpu.algorithm(square).unwrap())).unwrap();
    assert_eq!((out.shape(), out.read().unwrap()), (vec![2, 3], vec![1, 4, 9, 16, 25, 36]));

    fails_with(gpu.add_output::<i32>(&mut Algorithm::operator(Multiply).bind(&a), "out"), &["bound to `b`"]);
    fails_with(gpu.add_output::<i32>(&mut Algorithm::new(add_one()), "out"), &["only an operator"]);
}

#[test]
fn outputs_chain_in_a_world_before_any_tick() {
    let mut world = world();
    let mut value = world.spawn(Tensor::new(&[2_u32, 3])).id();
    let mut sequence = Sequence::new();
    for _ in 0..2 {
        let mut square = Algorithm::operator(Multiply).bind_all([value, value]);
        value = world.gpu().add_output(&mut square, "out").unwrap();
        sequence = sequence.dispatch(world.spawn(square).id());
    }
    let sequence = world.spawn(sequence).id();
    world.gpu().run(sequence).unwrap();
    assert_eq!(world.gpu().read::<u32>(value).unwrap(), [16, 81]);
}

#[test]
fn bound_outputs_are_checked() {
    let gpu = manager();
    let a = gpu.zeros::<f32>([2, 64]).unwrap();
    let square = || Algorithm::operator(Multiply).bind_all([&a, &a]);
    let (flat, whole_numbers) = (gpu.zeros::<f32>(256).unwrap(), gpu.zeros::<i32>([2, 64]).unwrap());
    fails_with(gpu.algorithm(square().bind(&flat)), &["gives f32 [2, 64] for `out`", "is f32 [256]"]);
    fails_with(gpu.algorithm(square().bind(&whole_numbers)), &["gives f32 [2, 64] for `out`", "is i32 [2, 64]"]);
    fails_with(gpu.algorithm(square()), &["needs a tensor bound to `out`"]);
    gpu.algorithm(square().bind(flat.view(128..256))).unwrap();
    gpu.algorithm(square().bind(&a)).unwrap();

    let shifted = Algorithm::operator(Multiply).bind_all([0..128, 0..128, 64..192].map(|part| flat.view(part)));
    fails_with(gpu.algorithm(shifted), &["cannot write `out` where it overlaps `a`"]);
}
