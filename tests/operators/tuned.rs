//! A saved choice, and the parameter `NAME.knob` that carries it, in every command that takes them.

use crate::sandbox::Sandbox;

/// A file of the first version. It must stay as it is, and keep its meaning.
const VERSION_1: &str = include_str!("tuning/version_1.json");

/// The exact output is `x`. The file's own approximation gives 1, 5, 9, 17, 25.
const SCENARIO: &str = "
params.expected = [1, 5, 9, 16, 16]
params.seed = 0
steps = [{ run = 'main' }, { expect = 'out', values = '$expected' }]
sequences.main.ops = [{ dispatch = 'layer.1' }]
[tensors]
x = { shape = [1, 1, 5, 1], data = [1, 4, 9, 16, 25] }
w = { shape = [1, 1, 1, 1], fill = 1 }
out = {}
[algorithms.'layer.1']
op = 'conv2d'
bind = ['x', 'w', 'out']
args.perforate = { axis = 'row', rate = 2, offset = 1 }
";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", SCENARIO).write("c.json", VERSION_1);
    sandbox
}

#[test]
fn a_file_of_version_1_replaces_the_scenarios_approximation() {
    let sandbox = sandbox();
    let run = |more: &[&str]| sandbox.tickgraph(&[&["run", "s.toml", "--tuned", "c.json"], more].concat());
    run(&[]).passes();
    run(&["--point", "2", "--set", "expected=[4,4,10,16,16]"]).passes();
    run(&["--set", "layer.1.knob=11", "--set", "expected=[1,4,9,16,25]"]).passes();
    sandbox.tickgraph(&["run", "s.toml", "--set", "expected=[1,5,9,17,25]"]).passes();
}

#[test]
fn test_check_and_plan_take_it() {
    let sandbox = sandbox();
    // A scenario without the convolution runs as it is.
    sandbox.write("other.toml", "tensors.a.data = [1]");
    sandbox.tickgraph(&["test", ".", "--tuned", "c.json"]).passes().prints(&["2 pass"]);
    sandbox.tickgraph(&["check", ".", "--tuned", "c.json"]).passes().prints(&["ok s.toml", "ok other.toml"]);
    // Knob 123 would skip the only row, which shows without a device.
    sandbox.write("s.toml", SCENARIO.replace("[1, 1, 5, 1]", "[1, 1, 1, 5]"));
    for command in ["check", "plan"] {
        sandbox.tickgraph(&[command, "s.toml", "--tuned", "c.json"]).passes();
        sandbox.tickgraph(&[command, "s.toml", "--tuned", "c.json", "--point", "2"]).exits(2).says(&["layer.1"]);
    }
}

#[test]
fn a_sweep_takes_it_and_resumes_with_no_other() {
    let sandbox = sandbox();
    let sweep = |more: &[&str]| sandbox.tickgraph(&[&["sweep", "s.toml", "--scalar", "out[0,0,4,0]"], more].concat());
    sweep(&["--tuned", "c.json"]).passes();
    sweep(&["--tuned", "c.json", "--point", "0"]).exits(2).says(&["layer.1.knob=129", "layer.1.knob=11"]);

    // Only knob 129 meets the expectation.
    sweep(&["--vary", "layer.1.knob=11,129", "--out", "varied"]).exits(1);
    let table = sandbox.text("varied/results.csv");
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split(',').collect()).collect();
    for (row, cells) in [(&rows[0], ["11", "25.0"]), (&rows[1], ["129", "16.0"])] {
        assert!(cells.iter().all(|cell| row.contains(cell)), "{table}");
    }
}

#[test]
fn a_checkpoint_resumes_with_no_other_knobs() {
    let sandbox = sandbox();
    let steps = "{ load_checkpoint = 'state', resume = true }, { run = 'main' }, { save_checkpoint = 'state' }";
    sandbox.write("s.toml", SCENARIO.replace("{ run = 'main' }", steps));
    sandbox.tickgraph(&["run", "s.toml", "--tuned", "c.json"]).passes();
    sandbox.tickgraph(&["run", "s.toml", "--tuned", "c.json"]).passes().says(&["resuming"]);
    sandbox.tickgraph(&["run", "s.toml"]).exits(2).says(&["`layer.1.knob` = 129, and now that is unset"]);
}

#[test]
fn a_declared_parameter_of_that_name_comes_first() {
    let sandbox = sandbox();
    sandbox.write("s.toml", SCENARIO.replace("params.seed", "params.'layer.1.knob'"));
    sandbox.tickgraph(&["run", "s.toml", "--set", "layer.1.knob=5", "--set", "expected=[1,5,9,17,25]"]).passes();
    sandbox.tickgraph(&["check", "s.toml"]).passes().says(&["neither it nor --tuned sets the knob of `layer.1`"]);
}

#[test]
fn what_tune_saves_is_what_it_reported() {
    let sandbox = sandbox();
    let goal = ["--output", "out", "--budget", "9", "--knobs", "123,12", "--runs", "1"];
    let files = ["--json", "--save", "new/c.json", "--plot", "front.svg"];
    let report = sandbox.tickgraph(&[&["tune", "s.toml"][..], &goal, &files].concat()).passes().json();
    let expected = if report["convolutions"][0]["knob"] == 123 { "[4,4,10,16,16]" } else { "[1,4,9,16,25]" };
    sandbox.tickgraph(&["run", "s.toml", "--tuned", "new/c.json", "--set", &format!("expected={expected}")]).passes();
    assert_eq!((&report["f16"]["knobs"][0], &report["f16"]["error"]), (&12.into(), &0.0.into()));
    assert!(roxmltree::Document::parse(&sandbox.text("front.svg")).unwrap().root_element().has_tag_name("svg"));
}

#[test]
fn mistakes_are_refused() {
    let sandbox = sandbox();
    for (old, new, message) in [
        ("\"version\": 1", "\"version\": 2", "`c.json`: it has version 2, and this tickgraph reads version 1"),
        ("\"version\": 1", "\"other\": 1", "missing field `version`"),
        ("\"points\": [", "points = [", "a file that `tune --save` wrote"),
        ("\"chosen\": 1", "\"chosen\": 3", "there is no point 3; it has 3"),
        ("129", "13", "`layer.1`: 13 is not a convolution knob"),
        ("layer.1", "layer.2", "unknown convolution `layer.2`; did you mean `layer.1`?"),
    ] {
        sandbox.write("c.json", VERSION_1.replace(old, new));
        for command in ["check", "test"] {
            sandbox.tickgraph(&[command, "s.toml", "--tuned", "c.json"]).exits(2).says(&[message]);
        }
    }
    for (more, message) in [
        (["--tuned", "none.json"], "cannot read `none.json`"),
        (["--point", "1"], "--tuned"),
        (["--set", "layer.1.knob=fast"], "`layer.1.knob`: expected the number of a knob, found \"fast\""),
    ] {
        sandbox.tickgraph(&[&["check", "s.toml"][..], &more].concat()).exits(2).says(&[message]);
    }
    let tested = sandbox.tickgraph(&["test", "s.toml", "--set", "layer.1.knob=13"]);
    tested.exits(1).prints(&["13 is not a convolution knob"]);
}
