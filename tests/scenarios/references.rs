//! The simulations of the tour, against the same models on the CPU.

#[path = "../../bench/src/bin/fusion/fluid_on_cpu.rs"]
mod fluid_on_cpu;

use fluid_on_cpu::Grid;

use crate::sandbox::*;

/// Runs a copy of a scenario of the tour, so that its files go to the sandbox.
fn run_copy(name: &str, settings: &[&str]) -> Sandbox {
    let scenario = std::fs::read_to_string(tour(name)).unwrap();
    let scenario = scenario.replace("\"shaders/", &format!("\"{}/scenarios/shaders/", ROOT.replace('\\', "/")));
    let args: Vec<_> = settings.iter().flat_map(|&setting| ["--set", setting]).collect();
    let sandbox = Sandbox::new();
    sandbox.run_with(&scenario, &args).passes();
    sandbox
}

/// The values of a `.npy` file of `f32`.
fn floats(sandbox: &Sandbox, file: &str) -> Vec<f32> {
    let bytes = sandbox.read(file);
    let header = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
    bytes[header..].as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

#[test]
fn the_fluid_equals_the_cpus() {
    let sandbox = run_copy("fluid", &["frames=2"]);
    for (frame, steps) in [(0, 10), (1, 20)] {
        let expected = Grid::after(32, steps).velocities();
        let found = floats(&sandbox, &format!("out/fluid/u-00{frame}.npy"));
        assert_eq!(found.len(), expected.len());
        assert!(expected.iter().any(|&speed| speed > 0.1), "the fluid is at rest");
        for (nth, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!((found - expected).abs() < 1e-4, "number {nth} after {steps} steps: {found}, not {expected}");
        }
    }
}

/// The shortest way from one coordinate to another, found by trying each image.
fn nearest(from: f64, to: f64, width: f64) -> f64 {
    [to - width - from, to - from, to + width - from].into_iter().min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap()
}

/// One tick of the flock, in which every bird looks at every other.
fn fly(birds: &[[f64; 4]], width: f64) -> Vec<[f64; 4]> {
    const RADIUS: f64 = 1.25;
    const DT: f64 = 0.1;
    let fly_one = |bird: &[f64; 4]| {
        let mut steering = [0.0; 2];
        let mut weights = 0.0;
        for other in birds {
            let towards = [nearest(bird[0], other[0], width), nearest(bird[1], other[1], width)];
            let weight = 1.0 - (towards[0].hypot(towards[1]) / RADIUS).powi(2);
            if weight > 0.0 {
                weights += weight;
                for axis in 0..2 {
                    let aligning = 2.0 * (other[2 + axis] - bird[2 + axis]);
                    steering[axis] += weight * (aligning + (1.0 - 4.0 * weight * weight) * towards[axis]);
                }
            }
        }
        let thrust = 1.0 - bird[2].hypot(bird[3]).powi(2);
        let velocity = [0, 1].map(|axis| bird[2 + axis] + DT * (steering[axis] / weights + thrust * bird[2 + axis]));
        let position = [0, 1].map(|axis| (bird[axis] + DT * velocity[axis]).rem_euclid(width));
        [position[0], position[1], velocity[0], velocity[1]]
    };
    birds.iter().map(fly_one).collect()
}

#[test]
fn the_flock_equals_a_search_of_all_pairs() {
    // Nine cells along each axis, two, and one.
    for width in [12_u32, 3, 2] {
        let sandbox = run_copy("flock", &[&format!("width={width}"), "frames=1", "duration=1"]);
        let read =
            |file| floats(&sandbox, file).as_chunks().0.iter().map(|bird| bird.map(f64::from)).collect::<Vec<_>>();
        let start: Vec<[f64; 4]> = read("out/flock/start.npy");
        assert_eq!(start.len() as u32, 3 * width * width);
        let width = f64::from(width);
        let expected = (0..10).fold(start, |birds, _| fly(&birds, width));
        let found = read("out/flock/birds-000.npy");
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            let is_near = |axis: usize| nearest(found[axis], expected[axis], width).abs() < 1e-4;
            let is_as_fast = |axis: usize| (found[2 + axis] - expected[2 + axis]).abs() < 1e-4;
            assert!((0..2).all(|axis| is_near(axis) && is_as_fast(axis)), "width {width}: {found:?}, not {expected:?}");
        }
    }
}

#[test]
fn conjugate_gradients_need_only_their_side_set() {
    let sandbox = Sandbox::new();
    // The tensors have 32 × 32 elements, and the expected values of the default size are left out.
    let output = sandbox.tickgraph(&["run", &tour("cg"), "--validate", "--set", "n=32", "--print", "x[1023]"]);
    output.passes().prints(&["x"]);
    sandbox.tickgraph(&["run", &tour("cg"), "--set", "n=32", "--print", "x[1024]"]).exits(2).says(&["1024"]);
}
