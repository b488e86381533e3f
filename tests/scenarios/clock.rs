//! A scenario's clock.

use crate::sandbox::*;

/// Each run of `main` copies the clock to the row of `log` that has the tick's number.
fn logging(steps: &str) -> String {
    format!(
        "params.dt = 0.5
        steps = [{steps}]
        tensors = {{ now.clock.step = '$dt', log.shape = [4, 2] }}
        sequences.main.ops = [{{ dispatch = 'note' }}]
        [algorithms.note]
        bind = ['log', 'now']
        workgroups = 1
        glsl = '''#version 450
        layout(binding = 0) buffer Log {{ vec2 rows[]; }};
        layout(binding = 1) uniform Clock {{ uint tick; float time; float step; }};
        void main() {{ rows[tick % 4] = vec2(time, step); }}'''"
    )
}

#[test]
fn each_tick_sees_the_sum_of_the_earlier_steps() {
    run(&logging(
        "{ expect = 'now', values = [{ tick = 0, time = 0, step = 0.5 }] },
        { run = 'main', ticks = 2 },
        { change = 'now', step = 2 },
        { expect = 'now', values = [{ tick = 2, time = 1, step = 2 }] },
        { run = 'main', ticks = 2 },
        { expect = 'log', values = [[0, 0.5], [0.5, 0.5], [1, 2], [3, 2]] },
        { expect = 'now', member = 'time', values = [5] }",
    ))
    .passes();
}

#[test]
fn more_ticks_need_no_more_recordings() {
    let sandbox = Sandbox::new();
    let [few, many] = [50, 500].map(|ticks| {
        let scenario = logging(&format!("{{ run = 'main', ticks = {ticks} }}"));
        sandbox.run_with(&scenario, &["--stats", "stats.json"]).passes();
        sandbox.json("stats.json")["recordings"].as_u64().unwrap()
    });
    // A tick in flight holds its place in staging memory, and each place has a recording.
    assert!(few <= 10 && many <= 10, "{few} and {many} recordings");
}

#[test]
fn each_case_and_each_run_of_a_sweep_has_its_own_clock() {
    let sandbox = Sandbox::new();
    let scenario =
        logging("{ run = 'main', ticks = 4 }, { expect = 'log', slice = '3', values = ['$(3 * dt)', '$dt'] }");
    sandbox.write("s.toml", format!("matrix.unused = [1, 2]\n{scenario}"));
    sandbox.tickgraph(&["sweep", "s.toml", "--vary", "dt=1,2,0.25", "--out", "out"]).passes().prints(&["6 ok"]);
    sandbox.tickgraph(&["test", "s.toml", "--jobs", "1", "--paranoid"]).passes();
}

#[test]
fn mistakes_are_refused() {
    refused(&logging("{ write = 'now', member = 'time', fill = 1 }"), &["`now` is the clock", "`change` its `step`"]);
    refused(&logging("{ resize = 'now', shape = 2 }"), &["`now` is the clock"]);
    refused(&logging("{ change = 'log', step = 1 }"), &["`log` is not the clock"]);
    refused(&logging("{ change = 'now', step = 1e39 }"), &["`step` is 1e39", "3.4028235e38"]);
    refused("tensors.a.clock.step = nan", &["`step` is NaN"]);
    refused("tensors.a = { clock.step = 1, shape = 4 }", &["takes no key but `clock`"]);
    refused("tensors = { a.clock.step = 1, b.clock.step = 1 }", &["`a` and `b` are both clocks"]);
}
