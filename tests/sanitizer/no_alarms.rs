//! The scenarios, the built-in operators and the examples have nothing to find.
//!
//! `flock` and `jacobi` have a test of their own, `circles` is also a scenario, and `inventory` dispatches nothing.

use tickgraph::{Algorithm, Options, Shader};

use crate::sandbox::{ROOT, Sandbox};
use crate::support::{add_one, manager_with};
use crate::{counting, run};

#[test]
fn the_scenarios_pass() {
    let sandbox = Sandbox::new();
    let test = |args: &[&str]| {
        let folder = format!("{ROOT}/scenarios");
        let common = ["test", &folder, "--sanitize", "--no-validation", "--timeout", "900", "--jobs", "2"];
        sandbox.tickgraph(&[&common, args].concat()).passes().prints(&["sanitized"]);
    };
    // One is about NaNs, and writes one on purpose.
    test(&["--trap-nan", "--exclude", "expectations.toml"]);
    test(&["--filter", "expectations.toml"]);
}

#[test]
fn the_scenarios_use_every_operator() {
    let files = std::fs::read_dir(format!("{ROOT}/scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let scenarios: String = files.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    let rows = include_str!("../../src/ops/table.rs").lines().filter(|line| line.contains("\", |args|"));
    let names: Vec<_> = rows.filter_map(|row| row.split('"').nth(1)).collect();
    assert!(names.contains(&"conv2d"));
    for name in names {
        assert!(scenarios.contains(&format!("op = \"{name}\"")), "no scenario uses `{name}`");
    }
}

#[test]
fn the_shaders_of_square_and_simulation_pass() {
    let gpu = manager_with(Options::default().sanitize(true).trap_nan(true));
    let square = Shader::glsl(include_str!("../../examples/square.rs").split('"').nth(1).unwrap());
    for (shader, len, last) in [(square, 3, 4.0), (add_one(), 256, 256.0)] {
        let values = counting(&gpu, "values", len);
        run(&gpu, Algorithm::new(shader).bind(&values)).unwrap();
        assert_eq!(values.read().unwrap().last(), Some(&last));
    }
}

#[test]
fn an_operator_that_many_invalid_values_reach_gives_its_own_error() {
    let scenario = "tensors = { pseudo.data = [[2], [nan], [2]], basis = {}, index = {} }
        algorithms.k = { op = 'spline_basis', bind = ['pseudo', 'basis', 'index'], args = { kernel_size = [2], is_open = [true] } }
        sequences.main.ops = [{ dispatch = 'k' }]
        steps = [{ run = 'main', error = 'is not within [0, 1]' }]";
    Sandbox::new().run_with(scenario, &["--sanitize", "--trap-nan"]).passes();
}

#[test]
fn a_sort_of_rows_in_an_odd_number_of_passes_reads_nothing_unwritten() {
    let scenario = "tensors = { keys = { dtype = 'u32', data = [2, 1] }, rows.data = [[1, 2], [3, 4]] }
        algorithms.k = { op = 'sort', bind = ['keys', 'rows'], args.key_bits = 2 }
        sequences.main.ops = [{ dispatch = 'k' }]
        steps = [{ run = 'main' }, { expect = 'rows', values = [[3, 4], [1, 2]] }]";
    Sandbox::new().run_with(scenario, &["--sanitize"]).passes();
}
