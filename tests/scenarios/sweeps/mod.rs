//! `tickgraph sweep`, on a model whose results the host can work out.

mod appending;
#[cfg(target_os = "linux")]
mod crashes;
mod groups;
mod parameters;
#[cfg(target_os = "linux")]
mod ranks;
#[cfg(target_os = "linux")]
mod resuming;

use std::collections::BTreeMap;

use crate::sandbox::*;

const PLAIN_STEPS: &str = "{ run = 'main', ticks = '$ticks' }, { save = 'x', file = 'x.bin' }";

/// `x` starts as `seed`, `seed` + 1 and so on. A run of `main` triples it and adds `gain`.
fn model(steps: &str) -> String {
    format!(
        "params = {{ seed = 0, gain = 1, n = 3, ticks = 2, label = '', source = 'plain.bin', size = 1 }}
        steps = [{steps}]
        tensors.x = {{ dtype = 'u32', shape = ['$n'], range.start = '$seed' }}
        tensors.spare = {{ dtype = 'u32', shape = ['$size'] }}
        sequences.main.ops = [{{ dispatch = 'triple' }}]
        [algorithms.triple]
        bind = ['x']
        push.gain = '$gain'
        glsl = '''#version 450
        layout(binding = 0) buffer X {{ uint x[]; }};
        layout(push_constant) uniform Knobs {{ uint gain; }};
        void main() {{ x[gl_WorkGroupID.x] = 3 * x[gl_WorkGroupID.x] + gain; }}'''"
    )
}

fn tripled(start: u32, gain: u32, ticks: u32) -> u32 {
    (0..ticks).fold(start, |x, _| x.wrapping_mul(3).wrapping_add(gain))
}

fn with_model(steps: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", model(steps));
    sandbox
}

/// The arguments of a sweep of `s.toml` with `x[0]` in its table. No `option` has a space.
fn args(options: &str) -> Vec<&str> {
    "sweep s.toml --scalar x[0] --validate".split(' ').chain(options.split_whitespace()).collect()
}

fn sweep(sandbox: &Sandbox, options: &str) -> Output {
    sandbox.tickgraph(&args(options))
}

type Row = BTreeMap<String, String>;

fn table(sandbox: &Sandbox, folder: &str) -> Vec<Row> {
    let mut reader = csv::Reader::from_path(sandbox.path(folder).join("results.csv")).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

fn column(sandbox: &Sandbox, name: &str) -> Vec<String> {
    table(sandbox, "s.sweep").iter().map(|row| row[name].clone()).collect()
}

fn words(sandbox: &Sandbox, file: &str) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&sandbox.read(file))
}

/// Each of `count` runs is ok, and its scalar and its saved `x` are those of the model.
#[track_caller]
fn check_results(sandbox: &Sandbox, folder: &str, count: usize) {
    let rows = table(sandbox, folder);
    assert_eq!(rows.len(), count);
    for (run, row) in rows.iter().enumerate() {
        let of = |name: &str, default: u32| row.get(name).map_or(default, |value| value.parse().unwrap());
        let x: Vec<_> = (0..of("n", 3)).map(|i| tripled(of("seed", 0) + i, of("gain", 1), of("ticks", 2))).collect();
        assert_eq!([&row["run"], &row["status"], &row["x[0]"]], [&run.to_string(), "ok", &x[0].to_string()]);
        assert_eq!(words(sandbox, &format!("{folder}/runs/{run}/x.bin")), x, "run {run}");
    }
}
