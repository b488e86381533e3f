//! The layers: worked examples for the CPU and the device, then the device against the CPU on random data.

use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{Add, BatchNorm, ClippedRelu, Gemm, Pool, Relu, Softmax, Tanh};
use tickgraph::{Algorithm, Manager, Op, Operator, Result, Scalar, Tensor};

use crate::call::{Call, PRECISIONS, Random, Tolerance, array, plain_device};

/// Binds `inputs` in the operator's order.
pub fn run(gpu: &Manager, scalar: Scalar, layer: impl Operator + Clone, inputs: &[&Array]) -> Array<f64> {
    let call = Call::new(gpu, scalar, layer.clone()).floats(layer.operands().iter().copied().zip(inputs.to_vec()));
    call.run_all(&["out"]).unwrap().remove(0)
}

#[track_caller]
pub fn example(gpu: &Manager, layer: impl Operator + Clone, inputs: &[&Array], on_cpu: Result<Array>, wanted: &[f32]) {
    let (on_cpu, tolerance) = (on_cpu.unwrap(), Tolerance::of_roundings(Scalar::F32));
    let wanted = array(on_cpu.shape(), wanted);
    tolerance.check(&format!("{} on the CPU", layer.name()), &on_cpu, &wanted);
    tolerance.check(layer.name(), &run(gpu, Scalar::F32, layer.clone(), inputs), &wanted);
}

#[test]
fn worked_examples() {
    let (gpu, ln_3) = (&plain_device(), 3_f32.ln());
    let x = array(&[1, 2, 1, 2], &[1.0, 2.0, 3.0, 4.0]);
    for b in [array(&[2], &[10.0, 20.0]), array(&[1, 2, 1, 1], &[10.0, 20.0])] {
        example(gpu, Add, &[&x, &b], cpu::add(&x, &b), &[11.0, 12.0, 23.0, 24.0]);
    }
    example(gpu, Add, &[&x, &x], cpu::add(&x, &x), &[2.0, 4.0, 6.0, 8.0]);

    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let (x, clip) = (array(&[6], &[-1.0, 2.0, 7.0, nan, infinity, -infinity]), ClippedRelu::new(1.0, 6.0));
    example(gpu, Relu, &[&x], Ok(cpu::relu(&x)), &[0.0, 2.0, 7.0, nan, infinity, 0.0]);
    example(gpu, clip, &[&x], cpu::clipped_relu(&clip, &x), &[1.0, 2.0, 6.0, nan, 6.0, 1.0]);
    let x = array(&[6], &[ln_3, -ln_3, 0.0, 200.0, -infinity, nan]);
    example(gpu, Tanh, &[&x], Ok(cpu::tanh(&x)), &[0.8, -0.8, 0.0, 1.0, -1.0, nan]);

    let x = array(&[1, 1, 2, 2], &[-1.0, -2.0, -3.0, -6.0]);
    let padded = |pool: Pool| pool.pad([1, 0]).stride([1, 1]);
    for (pool, wanted) in [
        (Pool::max([2, 2]), &[-1.0][..]),
        (Pool::mean([2, 2]), &[-3.0]),
        (padded(Pool::max([2, 2])), &[-1.0, -1.0, -3.0]),
        (padded(Pool::mean([2, 2])), &[-1.5, -3.0, -4.5]),
        (Pool::mean([1, 2]).pad([0, 1]), &[-1.0, -2.0, -3.0, -6.0]),
    ] {
        example(gpu, pool, &[&x], cpu::pool(&pool, &x), wanted);
    }
    let (x, pool) = (array(&[1, 2, 1, 2], &[nan, 1.0, 1.0, nan]), Pool::max([1, 2]));
    example(gpu, pool, &[&x], cpu::pool(&pool, &x), &[nan, nan]);

    let (x, w) = (array(&[1, 2], &[1.0, 2.0]), array(&[2, 2], &[3.0, 4.0, 5.0, 6.0]));
    example(gpu, Gemm, &[&x, &w], cpu::gemm(&x, &w), &[13.0, 16.0]);
    assert_eq!(cpu::gemm(&x, &w).unwrap().shape(), [1, 2, 1, 1]);

    let x = array(&[1, 2, 3], &[0.0, 1000.0, -infinity, ln_3, 1000.0, -1000.0]);
    example(gpu, Softmax, &[&x], cpu::softmax(&x), &[0.25, 0.5, 0.0, 0.75, 0.5, 1.0]);

    let (x, norm) = (array(&[1, 2], &[5.0, 5.0]), BatchNorm::new(1.0));
    let [gamma, beta, mean, variance] = [[3.0, 2.0], [1.0, 0.0], [1.0, 11.0], [3.0, 8.0]].map(|it| array(&[2], &it));
    let on_cpu = cpu::batch_norm(&norm, &x, &gamma, &beta, &mean, &variance);
    example(gpu, norm, &[&x, &gamma, &beta, &mean, &variance], on_cpu, &[7.0, -4.0]);
}

#[test]
fn pointwise_layers() {
    let (gpu, mut random) = (&plain_device(), Random::new(1));
    for shape in [&[3, 5, 7, 11][..], &[1, 9], &[0, 2, 3]] {
        for scalar in PRECISIONS {
            let check = |got: Array<f64>, wanted: Array| Tolerance::of_roundings(scalar).check("out", &got, &wanted);
            let [x, b] = [(); 2].map(|()| random.within(scalar, shape, -4.0, 4.0));
            let [gamma, beta, mean, variance] = [(); 4].map(|()| random.within(scalar, &shape[1..2], 0.5, 1.0));
            let (clip, norm) = (ClippedRelu::new(-0.5, 1.5), BatchNorm::default());
            check(run(gpu, scalar, Add, &[&x, &b]), cpu::add(&x, &b).unwrap());
            check(run(gpu, scalar, Add, &[&x, &beta]), cpu::add(&x, &beta).unwrap());
            check(run(gpu, scalar, Relu, &[&x]), cpu::relu(&x));
            check(run(gpu, scalar, clip, &[&x]), cpu::clipped_relu(&clip, &x).unwrap());
            check(run(gpu, scalar, Tanh, &[&x]), cpu::tanh(&x));
            let wanted = cpu::batch_norm(&norm, &x, &gamma, &beta, &mean, &variance).unwrap();
            check(run(gpu, scalar, norm, &[&x, &gamma, &beta, &mean, &variance]), wanted);
        }
    }
}

#[test]
fn tanh_keeps_its_digits_at_every_magnitude() {
    let x: Vec<_> = (-400..100).map(|power| 1.1_f32.powi(power)).collect();
    let got = run(&plain_device(), Scalar::F32, Tanh, &[&array(&[500], &x)]);
    let wanted: Vec<_> = x.iter().map(|&x| f64::from(x).tanh()).collect();
    Tolerance { rtol: 2e-6, atol: 0.0 }.check("tanh", &got, &array(&[500], &wanted));
}

#[test]
fn pooling() {
    let (gpu, mut random) = (&plain_device(), Random::new(2));
    let cases = [
        ([2, 3, 9, 11], [2, 2], [2, 2], [0, 0]),
        ([1, 2, 13, 8], [3, 5], [2, 1], [1, 4]),
        ([3, 1, 2, 20], [4, 1], [1, 7], [2, 0]),
        ([2, 5, 47, 50], [47, 50], [1, 1], [0, 0]),
        ([0, 1, 2, 2], [2, 2], [1, 1], [0, 0]),
    ];
    for (shape, window, stride, pad) in cases {
        for scalar in PRECISIONS {
            let x = random.floats(scalar, &shape);
            for pool in [Pool::max(window), Pool::mean(window)].map(|pool| pool.stride(stride).pad(pad)) {
                let (got, wanted) = (run(gpu, scalar, pool, &[&x]), cpu::pool(&pool, &x).unwrap());
                Tolerance::of_roundings(scalar).check(&format!("{scalar} {pool:?}"), &got, &wanted);
            }
        }
    }
}

#[test]
fn gemm_in_teams_and_in_tiles() {
    let (gpu, mut random) = (&plain_device(), Random::new(3));
    let cases: [(&[u64], u64); 6] =
        [(&[3, 4, 5, 6], 10), (&[2, 3001], 1), (&[70, 3], 33), (&[201, 37], 259), (&[2, 0], 3), (&[0, 2], 3)];
    for (shape, columns) in cases {
        for scalar in PRECISIONS {
            let (x, w) = (random.floats(scalar, shape), random.floats(scalar, &[shape[1..].iter().product(), columns]));
            let (got, wanted) = (run(gpu, scalar, Gemm, &[&x, &w]), cpu::gemm(&x, &w).unwrap());
            Tolerance::of_sums(scalar).check(&format!("{scalar} {shape:?} by {columns}"), &got, &wanted);
        }
    }
}

#[test]
fn softmax() {
    let (gpu, mut random) = (&plain_device(), Random::new(4));
    for shape in [&[300, 10, 1, 1][..], &[3, 5000], &[2, 37, 5, 7], &[2, 1], &[2, 0, 3]] {
        for scalar in PRECISIONS {
            let x = random.within(scalar, shape, 90.0, 100.0);
            let (got, wanted) = (run(gpu, scalar, Softmax, &[&x]), cpu::softmax(&x).unwrap());
            let tolerance = Tolerance::of_roundings(scalar);
            let tolerance = if scalar == Scalar::F32 { Tolerance { atol: 0.0, ..tolerance } } else { tolerance };
            tolerance.check(&format!("{scalar} {shape:?}"), &got, &wanted);
        }
    }
}

#[test]
fn layers_work_in_place() {
    let (gpu, values) = (plain_device(), Random::new(5).floats(Scalar::F32, &[9, 130, 2]));
    let x = gpu.add_tensor::<f32>((&values).into()).unwrap();
    for layer in [Algorithm::operator(Add).bind(&x), Algorithm::operator(Tanh), Algorithm::operator(Softmax)] {
        gpu.eval(Op::dispatch(&gpu.algorithm(layer.bind_all([&x, &x])).unwrap())).unwrap();
    }
    let wanted = cpu::softmax(&cpu::tanh(&cpu::add(&values, &values).unwrap())).unwrap();
    Tolerance::of_roundings(Scalar::F32).check("x", &array(&x.shape(), &x.read().unwrap()), &wanted);
}

#[test]
fn more_workgroups_than_one_axis_allows() {
    let (gpu, row) = (plain_device(), Random::new(6).floats(Scalar::F32, &[4099]).into_data());
    let values = row.repeat(4099);
    let x = gpu.add_tensor::<f32>(Tensor::new(&values).with_shape([1, 1, 4099, 4099])).unwrap();
    let mut copy = Algorithm::operator(Pool::max([1, 1])).bind(&x);
    let out = gpu.add_output::<f32>(&mut copy, "out").unwrap();
    gpu.eval(Op::dispatch(&gpu.algorithm(copy).unwrap())).unwrap();
    let bytes = tickgraph::bytemuck::cast_slice::<f32, u8>;
    assert!(bytes(&out.read().unwrap()) == bytes(&values));
}
