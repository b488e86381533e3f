//! Small whole programs with known answers.

use tickgraph::{Algorithm, Memory, Op, Sequence, Shader, Tensor};

use crate::support::manager;

#[test]
fn each_workgroup_writes_its_ids() {
    let gpu = manager();
    let (xs, ys) = (gpu.zeros::<f32>(128).unwrap(), gpu.zeros::<f32>(128).unwrap());
    let ids = Algorithm::new(Shader::file("shaders/workgroup_ids.comp")).bind_all([&xs, &ys]).workgroups([16, 8, 1]);
    gpu.eval(Op::dispatch(&gpu.algorithm(ids).unwrap())).unwrap();
    assert_eq!(xs.read().unwrap(), (0..128).map(|i| (i / 8) as f32).collect::<Vec<_>>());
    assert_eq!(ys.read().unwrap(), (0..128).map(|i| (i % 8) as f32).collect::<Vec<_>>());
}

#[test]
fn logistic_regression_converges_in_every_kind_of_memory() {
    for memory in [Memory::Device, Memory::Host, Memory::DeviceAndHost] {
        let gpu = manager();
        let xi = gpu.tensor(&[0.0_f32, 1.0, 1.0, 1.0, 1.0]).unwrap();
        let [xj, y] = [(); 2].map(|()| gpu.tensor(&[0.0_f32, 0.0, 0.0, 1.0, 1.0]).unwrap());
        let [w, b] = [&[0.001_f32, 0.001][..], &[0.0]]
            .map(|first| gpu.add_tensor::<f32>(Tensor::new(first).with_memory(memory)).unwrap());
        let [dwi, dwj, db, loss] = [(); 4].map(|()| gpu.zeros::<f32>(5).unwrap());
        let gradient = Algorithm::new(Shader::file("shaders/logistic_gradient.comp")).constant("SAMPLES", 5);
        let gradient = gpu.algorithm(gradient.bind_all([&xi, &xj, &y, &w, &dwi, &dwj, &b, &db, &loss])).unwrap();
        let step = Sequence::new().upload([&w, &b]).dispatch(&gradient).download([&dwi, &dwj, &db, &loss]);
        let step = gpu.sequence(step).unwrap();

        let mut losses = Vec::new();
        for _ in 0..100 {
            step.eval().unwrap();
            let [dwi, dwj, db, loss] = [&dwi, &dwj, &db, &loss].map(|t| t.read().unwrap().iter().sum::<f32>());
            let (old_w, old_b) = (w.read().unwrap(), b.read().unwrap());
            w.write(&[old_w[0] - 0.1 * dwi, old_w[1] - 0.1 * dwj]).unwrap();
            b.write(&[old_b[0] - 0.1 * db]).unwrap();
            losses.push(loss);
        }
        let learned = [w.read().unwrap(), b.read().unwrap()].concat();
        for (got, want) in learned.iter().zip([0.000327, 1.587459, -0.794009]) {
            assert!((got - want).abs() < 1e-4, "{memory:?}: {learned:?}");
        }
        assert!(losses.is_sorted_by(|earlier, later| earlier > later));
        let stats = gpu.stats().unwrap();
        // It is recorded for its first values, for the steady tick, and once more if its fused pipeline has come.
        assert!(stats.submits == 100 && stats.recordings <= 3, "{memory:?}: {stats:?}");
    }
}
