//! Fusion from the command line: switching it off, waiting for it, and seeing it in plans, profiles and paranoid runs.

use serde_json::json;

use crate::sandbox::*;

/// Twenty rounds of `x = 3x + 1` through a scratch tensor, on too many elements for one workgroup.
const CHAIN: &str = "
params = { ticks = 1, seed = 0, n = 65536 }
steps = [{ run = 'main', ticks = '$ticks' }]
tensors.x = { dtype = 'u32', shape = ['$n'], range.start = '$seed' }
tensors.t = { dtype = 'u32', shape = ['$n'], memory = 'scratch' }
sequences.main.ops = [{ repeat = 20, ops = [{ dispatch = 'triple' }, { dispatch = 'add' }] }]
algorithms.triple = { shader = 'map.comp', bind = ['t', 'x'], defines.VALUE = '3 * from[i]' }
algorithms.add = { shader = 'map.comp', bind = ['x', 't'], defines.VALUE = 'from[i] + 1' }";

const MAP: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer To { uint to[]; };
layout(binding = 1) buffer From { uint from[]; };
void main() { uint i = gl_GlobalInvocationID.x; to[i] = VALUE; }";

fn with_scenario(scenario: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", scenario).write("map.comp", MAP);
    sandbox
}

/// Runs a command that passes. No argument has a space.
fn command(sandbox: &Sandbox, line: &str) -> Output {
    sandbox.tickgraph(&line.split_whitespace().collect::<Vec<_>>()).passes()
}

fn dispatches(sandbox: &Sandbox, line: &str) -> u64 {
    command(sandbox, &format!("{line} --validate --stats stats.json"));
    sandbox.json("stats.json")["dispatches"].as_u64().unwrap()
}

#[test]
fn only_a_step_with_several_ticks_waits_for_fusion() {
    let sandbox = with_scenario(CHAIN);
    assert_eq!(dispatches(&sandbox, "run s.toml"), 40);
    assert_eq!(dispatches(&sandbox, "run s.toml --set ticks=3"), 3);
}

#[test]
fn either_switch_keeps_dispatches_apart_and_changes_no_result() {
    let sandbox = with_scenario(CHAIN);
    let last = (0..60).fold(65535_u32, |x, _| x.wrapping_mul(3).wrapping_add(1)).to_string();
    for switch in ["", "--no-fusion", "--no-batching"] {
        command(&sandbox, &format!("run s.toml --set ticks=3 --print x[-1] {switch}")).prints(&[&last]);
    }
    for switch in ["--no-fusion", "--no-batching"] {
        assert_eq!(dispatches(&sandbox, &format!("run s.toml --set ticks=3 {switch}")), 120);
        assert_eq!(command(&sandbox, &format!("plan s.toml --json {switch}")).json()["steps"][0]["fused"], json!([]));
        command(&sandbox, &format!("test s.toml --set ticks=3 --paranoid {switch}"));
    }
}

#[test]
fn a_sweep_waits_for_fusion_and_batches_the_fused_groups() {
    let sandbox = with_scenario(CHAIN);
    let sweep = "sweep s.toml --set n=128 --set ticks=3 --seeds 8 --scalar x[-1]";
    assert_eq!(dispatches(&sandbox, &format!("{sweep} --out fused")), 3);
    assert_eq!(dispatches(&sandbox, &format!("{sweep} --out apart --no-fusion")), 120);
    assert_eq!(sandbox.text("fused/results.csv"), sandbox.text("apart/results.csv"));
    // The switch is no part of what identifies a sweep.
    command(&sandbox, &format!("{sweep} --out fused --no-fusion")).prints(&["8 runs: 8 ok"]);
}

#[test]
fn plan_shows_a_group_in_every_form() {
    let sandbox = with_scenario(CHAIN);
    command(&sandbox, "plan s.toml").prints(&[
        "  with fusion, 40 levels become 1:\n    fused element by element: 20 × (triple, add)\n",
        "      scratch kept in variables: t\n",
    ]);
    let ties = ["s0_l0_op0 -> s0_group0 [style=dashed", "s0_l1_op0 -> s0_group0 [style=dashed"];
    command(&sandbox, "plan s.toml --dot").prints(&["20 × (triple, add); scratch kept"]).prints(&ties);
    command(&sandbox, "plan s.toml --mermaid").prints(&["20 × (triple, add)", "s0_l1_op0 -.- s0_group0"]);

    let step = command(&sandbox, "plan s.toml --json").json()["steps"][0].take();
    let ops = ["triple", "add"].repeat(20);
    let group = json!({ "kind": "own_element", "ops": ops, "level": 0, "batched": 1, "variables": ["t"] });
    let levels: Vec<_> = ops.iter().map(|op| [op]).collect();
    assert_eq!(step, json!({ "levels": levels, "fused": [group], "apart": [], "fused_levels": 1 }));
}

#[test]
fn plan_gives_each_group_and_each_reason_once_with_its_count() {
    let sandbox = with_scenario(&CHAIN.replace("3 * from[i]", "3 * from[i ^ 1]"));
    let step = command(&sandbox, "plan s.toml --json").json()["steps"][0].take();
    let apart = step["apart"].as_array().unwrap();
    assert!(apart.len() >= 19, "{step}");
    let text = command(&sandbox, "plan s.toml").prints(&["not fused: ", " times)"]).stdout;
    for reason in apart.iter().map(|apart| apart["reason"].as_str().unwrap()) {
        assert_eq!(text.matches(&format!("      {reason}\n")).count(), 1, "{text}");
    }
    assert!(text.lines().count() < 20, "{text}");
    command(&sandbox, "plan s.toml --set n=128").prints(&["fused in one workgroup: 20 × (triple, add)"]);
}

#[test]
fn plan_says_how_many_groups_are_batched() {
    let each = |text: &str| ["0", "1", "2", "3"].map(|number| text.replace('#', number)).concat();
    let declarations = each(
        "tensors.x# = { dtype = 'u32', shape = [64] }
        algorithms.a# = { shader = 'map.comp', bind = ['x#', 'x#'], defines.VALUE = 'from[i] + 1' }
        sequences.s#.ops = [{ repeat = 9, ops = [{ dispatch = 'a#' }] }]\n",
    );
    let sandbox = with_scenario(&format!("{declarations}steps = [{{ run = [{}] }}]", each("'s#',")));
    command(&sandbox, "plan s.toml").prints(&["9 × a0\n      4 such groups are batched together\n"]);
}

#[test]
fn names_stay_text_in_groups_and_reasons() {
    let hostile = r#""a\"]\n--> \u001b<b>""#;
    for value in ["from[i]", "from[i ^ 1]"] {
        let scenario = CHAIN.replace("3 * from[i]", value).replace("'triple'", hostile).replace("'t'", hostile);
        let scenario = scenario.replace(".triple", &format!(".{hostile}")).replace(".t ", &format!(".{hostile} "));
        let sandbox = with_scenario(&scenario);
        for form in ["", "--dot", "--mermaid"] {
            let text = command(&sandbox, &format!("plan s.toml {form}")).stdout;
            assert!(!text.contains('\u{1b}') && !text.contains("\n-->"), "{text}");
            assert!(form.is_empty() || !text.contains("a\"]"), "{text}");
            assert!(form != "--mermaid" || !text.contains("<b>"), "{text}");
        }
    }
}

#[test]
fn a_profile_of_levels_times_what_really_runs() {
    let sandbox = with_scenario(CHAIN);
    let run = "run s.toml --set ticks=3";
    assert_eq!(dispatches(&sandbox, &format!("{run} --profile")), 120);
    assert_eq!(dispatches(&sandbox, &format!("{run} --profile-levels")), 3);
    let table = command(&sandbox, &format!("{run} --profile-levels --trace levels.json")).stdout;
    let rows: Vec<_> = table.lines().collect();
    assert!(rows.len() == 2 && rows[0].starts_with("level ") && rows[1].starts_with("main[0] triple + add"), "{table}");
    let trace = sandbox.json("levels.json");
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").count(), 3);
    sandbox.tickgraph(&["run", "s.toml", "--profile", "--profile-levels"]).exits(2);
}

/// Each workgroup reads what the one before it writes. With no threads, lavapipe takes them in order, every time.
const RACE: &str = "
steps = [{ run = 'main' }]
tensors.x = { dtype = 'u32', shape = [16] }
sequences.main.ops = [{ repeat = 4, ops = [{ dispatch = 'race' }] }]
algorithms.race = { bind = ['x'], glsl = '''#version 450
    layout(binding = 0) buffer X { uint x[]; };
    void main() { uint i = gl_GlobalInvocationID.x; if (i > 0) x[i] = x[i - 1] + 1; }''' }";

#[test]
fn paranoid_mode_finds_a_race_that_shows_only_with_fusion() {
    let sandbox = with_scenario(RACE);
    let test = |switch: &[&str]| {
        let args = [&["test", "s.toml", "--paranoid", "--device", "lavapipe"], switch].concat();
        Output::of(sandbox.command(&args).env("LP_NUM_THREADS", "0"))
    };
    let output = test(&[]).exits(1).prints(&["with fusion: `x`: ", "first: x[", "`race`: the sanitizer found a race"]);
    assert!(!output.stdout.contains("fusion is at fault"), "{}", output.stdout);
    test(&["--no-fusion"]).passes();
}
