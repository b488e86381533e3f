//! `run`, `check`, `plan`, `devices` and `schema`.

use std::process::Command;

use serde_json::json;

use crate::sandbox::*;

fn without_driver(sandbox: &Sandbox, args: &[&str]) -> Output {
    let nowhere = sandbox.path("no-driver.json");
    Output::of(sandbox.command(args).env("VK_DRIVER_FILES", &nowhere).env("VK_ICD_FILENAMES", &nowhere))
}

#[test]
fn logistic_regression_replays_its_ticks_in_either_memory() {
    let sandbox = Sandbox::new();
    for memory in ["memory=device", "memory=host"] {
        let args = ["run", &tour("logistic_regression"), "--validate", "--set", memory, "--stats", "stats.json"];
        sandbox.tickgraph(&args).passes().prints(&["w: f32 [2]", "1.587"]);
        let stats = sandbox.json("stats.json");
        // The two dispatches of a tick are fused.
        assert_eq!([&stats["ticks"], &stats["dispatches"], &stats["pipelines"]], [100, 100, 2]);
        assert_eq!(stats["version"], 1);
        assert!(stats["recordings"].as_u64().unwrap() < 10, "{stats}");
        for key in ["submits", "barriers", "bytes_uploaded", "bytes_downloaded"] {
            assert!(stats[key].is_u64(), "{key} in {stats}");
        }
    }
}

#[test]
fn exit_status_tells_failures_from_mistakes() {
    let sandbox = Sandbox::new();
    let failed = sandbox.tickgraph(&["run", &tour("hello"), "--validate", "--set", "gain=3"]).exits(1);
    assert_eq!(failed.says(&["4 of 4 elements differ"]).stdout, "");
    sandbox.tickgraph(&["run", &tour("hello"), "--set", "gian=3"]).exits(2).says(&["did you mean `gain`"]);
    sandbox.tickgraph(&["run", "absent.toml"]).exits(2).says(&["cannot read `absent.toml`"]);
    sandbox.tickgraph(&["run"]).exits(2);
    sandbox.tickgraph(&["run", &tour("hello"), "--device", "abacus"]).exits(2).says(&["abacus", "the devices are: 0:"]);
    without_driver(&sandbox, &["run", &tour("hello")]).exits(1).says(&["lavapipe"]);
}

#[test]
fn check_and_plan_need_no_device() {
    let sandbox = Sandbox::new();
    without_driver(&sandbox, &["check", &tour("matrix"), &tour("structs"), &tour("destruction"), &tour("image")])
        .passes()
        .prints(&["matrix.toml[dtype=i64,type=int64_t,n=100]", "structs.toml"]);
    let plan = without_driver(&sandbox, &["plan", &tour("logistic_regression"), "--json"]).passes();
    assert_eq!(plan.json()["steps"][0]["levels"], json!([["gradient"], ["update"]]));
    sandbox.write("s.toml", ADD_ONE.replace("[1, 2, 3]", "[1, 2, 3]\ndtype = 'i32'"));
    without_driver(&sandbox, &["check", "s.toml"]).exits(2).says(&["f32", "i32", "s.toml:5:"]);
}

#[test]
fn plan_gives_levels_and_the_reason_for_each_barrier() {
    let sandbox = Sandbox::new();
    let plan = sandbox.tickgraph(&["plan", &tour("scheduling"), "--json"]).passes();
    assert_eq!(plan.json()["steps"][0]["levels"], json!([["low", "high"], ["product"]]));
    sandbox.tickgraph(&["plan", &tour("logistic_regression")]).passes().prints(&[
        "run train (line ",
        "level 0: gradient (train[0])\n  barrier on ",
        ": update (train[1]) waits for gradient (train[0])\n  level 1: update (train[1])\n",
    ]);
}

#[test]
fn plan_batches_only_what_a_run_would() {
    let sandbox = Sandbox::new();
    sandbox.write("add.comp", include_str!("../../shaders/add_one.comp"));
    let each = |text: &str| ["0", "1", "2", "3"].map(|number| text.replace('#', number)).concat();
    let declarations = each("tensors.t#.shape = [4]\nalgorithms.a# = { shader = 'add.comp', bind = ['t#'] }\n");
    let steps = format!("sequences.s.ops = [{}]\nsteps = [{{ run = 's' }}]", each("{ dispatch = 'a#' },"));
    sandbox.write("s.toml", format!("params.printf = false\nprintf = '$printf'\n{declarations}{steps}"));
    sandbox.tickgraph(&["plan", "s.toml"]).passes().prints(&["are batched into 1"]);
    sandbox.tickgraph(&["plan", "s.toml", "--set", "printf=true"]).passes().prints(&["not batched: in debug mode"]);
    sandbox.tickgraph(&["plan", "s.toml", "--no-batching"]).passes().prints(&["not batched: batching is off"]);
}

#[test]
fn a_mistyped_feature_is_refused() {
    let (sandbox, suggestion) = (Sandbox::new(), ["did you mean `shaderFloat64`"]);
    sandbox.check(&format!("requires = ['shaderFloat46']\n{ADD_ONE}")).exits(2).says(&suggestion);
    sandbox.tickgraph(&["test", "s.toml"]).exits(1).prints(&suggestion);
    for name in ["shaderFloat46", "shaderfloat64"] {
        sandbox.tickgraph(&["run", &tour("hello"), "--without", name]).exits(2).says(&suggestion);
    }
    let offered = Vec::from_iter(tickgraph::list_devices().unwrap().remove(0).features);
    sandbox.check(&format!("requires = {offered:?}\n{ADD_ONE}")).passes();
}

#[test]
fn sequences_with_no_steps_get_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", ADD_ONE);
    for command in ["run", "check", "test"] {
        sandbox.tickgraph(&[command, "s.toml"]).passes().says(&["warning: `s.toml` has sequences but no `steps`"]);
    }
    sandbox.tickgraph(&["test", "s.toml", "--filter", "other"]).exits(2).says(&["leave out the only case"]);
    assert_eq!(sandbox.check(&format!("{ADD_ONE}[[steps]]\nrun = 'main'")).passes().stderr, "");
}

#[test]
fn names_stay_text_in_graphs() {
    let name = r#"'a"] --> <b>x</b> \N'"#;
    let ops = format!("[{{ fill = {name}, value = 1 }}, {{ copy = {name}, to = 'b' }}]");
    let sandbox = Sandbox::new();
    let tensors = format!("tensors = {{ {name}.shape = [4], b.shape = [4] }}");
    sandbox.write("s.toml", format!("{tensors}\nsequences.s.ops = {ops}\nsteps = [{{ run = 's' }}]"));
    let edge = r#"s0_l0_op0 -> s0_l1_op0 [label="a\"] --> <b>x</b> \\N"];"#;
    sandbox.tickgraph(&["plan", "s.toml", "--dot"]).passes().prints(&["digraph plan {", edge]);
    let edge = r#"s0_l0_op0 -->|"a#34;] #45;#45;#62; #60;b#62;x#60;#47;b#62; #92;N"| s0_l1_op0"#;
    let mermaid = sandbox.tickgraph(&["plan", "s.toml", "--mermaid"]).passes().prints(&["flowchart TB", edge]);
    assert_eq!(mermaid.stdout.matches("-->").count(), 1);
}

#[test]
fn devices_lists_what_the_library_does() {
    let (sandbox, device) = (Sandbox::new(), tickgraph::list_devices().unwrap().remove(0));
    sandbox.tickgraph(&["devices"]).passes().prints(&[&format!("0: {}", device.name), "shared_bytes"]);
    let listed = &sandbox.tickgraph(&["devices", "--json"]).passes().json()["devices"][0];
    assert_eq!(listed["limits"]["workgroups"], json!(device.limits.workgroups));
    sandbox.tickgraph(&["run", &tour("hello"), "--validate", "--device", "0"]).passes();
}

#[test]
fn profile_times_each_operation_and_writes_a_trace() {
    let sandbox = Sandbox::new();
    let output = sandbox.tickgraph(&["run", &tour("logistic_regression"), "--validate", "--profile"]).passes();
    let row = output.stdout.lines().find(|line| line.starts_with("train[1] update")).unwrap();
    assert_eq!(row.split_whitespace().nth(2), Some("100"));
    let trace = sandbox.json("logistic_regression.trace.json");
    let slices: Vec<_> = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").collect();
    assert_eq!(slices.len(), 200);
    assert_eq!([&slices[0]["name"], &slices[199]["name"]], ["gradient", "update"]);
    assert!(slices.is_sorted_by_key(|slice| slice["ts"].as_f64().unwrap()));
    assert!(slices.iter().any(|slice| slice["dur"].as_f64().unwrap() > 0.0));
}

#[test]
fn run_prints_tensors() {
    let scenario = "tensors.m = { dtype = 'i32', data = [[1, -20], [300, 4]] }\ntensors.big = { shape = [10001] }";
    let output = Sandbox::new().run_with(scenario, &["--print", "m", "--print", "m[:, 1]"]).passes();
    assert_eq!(output.stdout, "m: i32 [2, 2]\n[  1, -20]\n[300,   4]\nm: i32 [2]\n[-20, 4]\n");
    assert_eq!(output.stderr, "");
    Sandbox::new().run_with(scenario, &["--print", "big"]).passes().prints(&["and 1 more"]);
    Sandbox::new().run_with(scenario, &["--print", "bog"]).exits(2).says(&["did you mean `big`"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_shows_progress() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", format!("{ADD_ONE}[[steps]]\nrun = 'main'\nticks = 1200"));
    for (command, progress) in [("run s.toml --validate", "/1,200 ticks"), ("test s.toml", "/1 cases")] {
        // util-linux's `script` lends the command a terminal.
        let mut script = Command::new("script");
        script.args(["-qec", &format!("\"$BINARY\" {command}"), "/dev/null"]).current_dir(sandbox.path(""));
        script.env("BINARY", env!("CARGO_BIN_EXE_tickgraph")).env("TERM", "xterm").env("TICKGRAPH_CACHE", "");
        Output::of(&mut script).passes().prints(&[progress]);
    }
}

#[test]
fn the_schema_describes_the_types() {
    let schema = Sandbox::new().tickgraph(&["schema"]).passes().json();
    let tensor = &schema["definitions"]["Tensor"];
    assert_eq!(tensor["additionalProperties"], false);
    assert!(tensor["properties"]["shape"]["description"].as_str().unwrap().contains("row-major"));
    let run = &schema["definitions"]["Run"];
    assert_eq!(run["required"], json!(["run"]));
    assert_eq!(run["properties"]["ticks"]["anyOf"][1], json!({ "type": "string", "pattern": "\\$" }));
}
