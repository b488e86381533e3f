//! `run`, `test` and `sweep` on the scenarios in `bugs`, each of which has one typical bug.

use crate::sandbox::{ADD_ONE, Output, ROOT, Sandbox, contains_all};

fn bug(name: &str) -> String {
    format!("{ROOT}/tests/sanitizer/bugs/{name}.toml")
}

const FINDINGS: [(&str, &[&str]); 5] = [
    ("missing_barrier", &["algorithm `k`: the sanitizer found a race in tick 1", "shared `tile[", "<inline>:6"]),
    ("nan", &["algorithm `speed`: the sanitizer found a NaN in tick 37", "element 20 of tensor `v`", "<inline>:5"]),
    ("overrun", &["algorithm `shift`", "invocation 99 of workgroup 1 reads element 100 of tensor `a`", "<inline>:5"]),
    ("stencil_race", &["algorithm `smooth`: the sanitizer found a race in tick 1", "of tensor `t`", "<inline>:4"]),
    ("unwritten_shared", &["algorithm `k`", "shared `sum`, which nothing has written", "<inline>:6"]),
];

#[test]
fn run_fails_on_each_bug() {
    for (name, parts) in FINDINGS {
        let option = if name == "nan" { "--trap-nan" } else { "--sanitize" };
        Sandbox::new().tickgraph(&["run", &bug(name), option]).exits(1).says(parts);
    }
}

#[test]
fn test_fails_each_case_and_counts_its_ticks_from_one() {
    let sandbox = Sandbox::new();
    let folder = format!("{ROOT}/tests/sanitizer/bugs");
    sandbox.tickgraph(&["test", &folder, "--sanitize", "--trap-nan", "--jobs", "1", "--json", "r.json"]).exits(1);
    let report = sandbox.json("r.json");
    assert_eq!([&report["sanitize"], &report["trap_nan"]], [true; 2]);
    assert_eq!(report["counts"]["fail"], 5);
    for (case, (_, parts)) in report["cases"].as_array().unwrap().iter().zip(FINDINGS) {
        contains_all(case["message"].as_str().unwrap(), parts);
    }
}

#[test]
fn the_environment_switches_the_checks_on() {
    let sandbox = Sandbox::new();
    let run = |value| Output::of(sandbox.command(&["run", &bug("overrun")]).env("TICKGRAPH_SANITIZE", value));
    run("0").passes();
    run("1").exits(1).says(&["an access out of bounds"]);
}

#[test]
fn a_sweep_fails_only_the_runs_with_the_bug() {
    let scenario = std::fs::read_to_string(bug("overrun")).unwrap().replace("[100]", "['$n']");
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", format!("params.n = 100\n{scenario}"));
    sandbox.tickgraph(&["sweep", "s.toml", "--vary", "n=101,100,102", "--sanitize", "--out", "out"]).exits(1);
    let table = sandbox.text("out/results.csv");
    contains_all(&table, &["0,ok,101", "1,failed,100", "2,ok,102", "in tick 1", "element 100 of tensor `a`"]);
}

#[test]
fn paranoid_names_the_bug_that_makes_a_rerun_differ() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "tensors = { s = { shape = [4], memory = 'scratch' }, out = {} }
         algorithms.square = { op = 'multiply', bind = ['s', 's', 'out'] }
         sequences.main.ops = [{ dispatch = 'square' }]
         steps = [{ run = 'main' }]",
    );
    let output = sandbox.tickgraph(&["test", "s.toml", "--paranoid"]).exits(1);
    let output =
        output.prints(&["--sanitize shows the likely cause", "algorithm `square`", "of tensor `s`, which nothing"]);
    assert!(!output.stdout.contains("scheduler") && !output.stdout.contains("at fault"), "{}", output.stdout);
}

#[test]
fn paranoid_and_the_checks_work_together() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", format!("steps = [{{ run = 'main' }}, {{ expect = 'a', values = [2, 3, 4] }}]\n{ADD_ONE}"));
    sandbox.tickgraph(&["test", "s.toml", "--paranoid", "--sanitize"]).passes().prints(&["paranoid; sanitized"]);
}

#[test]
fn printed_lines_name_their_algorithm_and_tick() {
    let scenario = "printf = true
        steps = [{ run = 'main', ticks = 2 }]
        tensors.v = { dtype = 'i32', data = [40] }
        sequences.main.ops = [{ dispatch = 'first' }, { dispatch = 'second' }]
        algorithms = { first = { shader = 'say.comp', bind = ['v'] }, second = { shader = 'say.comp', bind = ['v'] } }";
    let shader = "#version 450
        #extension GL_EXT_debug_printf : require
        layout(binding = 0) buffer V { int v; };
        void main() { debugPrintfEXT(\"v is %d\", v++); }";
    let lines = ["`first`, tick 1: v is 40", "`second`, tick 1: v is 41", "`first`, tick 2: v is 42"];
    for options in [&[][..], &["--sanitize"]] {
        Sandbox::new().write("say.comp", shader).run_with(scenario, options).passes().says(&lines);
    }
}
