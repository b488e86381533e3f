//! `plan` shows whatever repeats once: the rounds of a loop, and the turns of a group of steps.

use crate::sandbox::*;

/// Tensors `a` and `b`, algorithms `f` and `g` that add one to `a`, and a sequence `s` of these `ops`.
fn scenario(ops: &str, steps: &str) -> String {
    format!(
        "steps = [{steps}]
        tensors = {{ a.shape = [4], b.shape = [4] }}
        algorithms.f = {{ shader = '{ROOT}/shaders/add_one.comp', bind = ['a'] }}
        algorithms.g = {{ shader = '{ROOT}/shaders/add_one.comp', bind = ['a'] }}
        sequences.s.ops = [{ops}]"
    )
}

fn plan(ops: &str, steps: &str, form: &[&str]) -> Output {
    let args = [&["plan", "s.toml", "--no-fusion"], form].concat();
    Sandbox::new().write("s.toml", scenario(ops, steps)).tickgraph(&args).passes()
}

const LOOP: &str = "{ fill = 'a', value = 0 }, { repeat = 50, ops = [{ dispatch = 'f' }, { dispatch = 'g' }] },
                    { copy = 'a', to = 'b' }";
const RUN: &str = "{ run = 's' }";

#[test]
fn a_loop_is_shown_once_with_its_count() {
    let lines = [
        "run s (line 1)",
        "  level 0: fill a (s[0])",
        "  barrier on a: f (s[1]) waits for fill a (s[0])",
        "  levels 1 to 100, in 50 rounds:",
        "    level 1: f (s[1])",
        "    barrier on a: g (s[1]) waits for f (s[1])",
        "    level 2: g (s[1])",
        "    barrier on a between rounds: f (s[1]) waits for g (s[1])",
        "  barrier on a: copy a to b (s[2]) waits for g (s[1])",
        "  level 101: copy a to b (s[2])",
    ];
    plan(LOOP, RUN, &[]).prints(&[&lines.join("\n")]);
}

#[test]
fn a_loop_that_begins_beside_other_work_is_still_shown_once() {
    let ops = LOOP.replace("fill = 'a'", "fill = 'b'");
    plan(&ops, RUN, &[]).prints(&[
        "  level 0: fill b (s[0]), f (s[1])\n",
        "  levels 1 to 99, in 50 rounds, of which the last stops after level 1:\n",
        "waits for f (s[1])\n  barrier on a: copy a to b (s[2]) waits for g (s[1])\n  level 100: copy",
    ]);
    plan(&ops, RUN, &["--dot"]).prints(&["s0_l1_op0 -> s0_l100_op0"]);
}

#[test]
fn loops_nest() {
    let ops = "{ repeat = 4, ops = [{ repeat = 2000, ops = [{ dispatch = 'f' }] }, { dispatch = 'g' }] }";
    plan(ops, RUN, &[]).prints(&[
        "  levels 0 to 8003, in 4 rounds:\n    levels 0 to 1999, in 2000 rounds:\n      level 0: f (s[0])\n",
        "    level 2000: g (s[0])\n    barrier on a between rounds: f (s[0]) waits for g (s[0])\n",
    ]);
}

#[test]
fn graphs_draw_a_loop_once_and_leave_it_from_its_last_level() {
    let dot = plan(LOOP, RUN, &["--dot"]).prints(&[
        r#"label="levels 1 to 100, in 50 rounds";"#,
        r#"s0_l2_op0 -> s0_l1_op0 [label="a, between rounds"];"#,
        r#"s0_l2_op0 -> s0_l101_op0 [label="a"];"#,
    ]);
    assert_eq!([dot.stdout.matches('{').count(), dot.stdout.matches('}').count()], [7, 7]);
    let mermaid = plan(LOOP, RUN, &["--mermaid"]).prints(&[r#"["levels 1 to 100, in 50 rounds"]"#]).stdout;
    assert_eq!(["subgraph", "end\n", "-->"].map(|word| mermaid.matches(word).count()), [6, 6, 4]);
}

#[test]
fn json_keeps_every_round_and_every_turn() {
    let json = plan(LOOP, "{ repeat = 3, index = 'i', steps = [{ run = 's' }] }", &["--json"]).json();
    let steps = json["steps"].as_array().unwrap();
    assert_eq!(steps.iter().map(|step| step["levels"].as_array().unwrap().len()).collect::<Vec<_>>(), [100; 3]);
}

#[test]
fn the_turns_of_a_group_are_shown_once_for_each_plan_that_they_have() {
    let titles = |steps: &str| {
        let text = plan("{ dispatch = 'f' }", steps, &[]).stdout;
        text.lines().filter(|line| line.starts_with("run")).map(str::to_owned).collect::<Vec<_>>()
    };
    let nested = "{ repeat = 3, index = 'i', steps = [{ repeat = 5, steps = [{ run = 's' }] }] }, { run = 's' }";
    assert_eq!(titles(nested), ["run s (line 1), 15 times", "run s (line 1)"]);
    let changing = "{ repeat = 4, index = 'i', steps = [{ run = 's' }, { change = 's', ops = [{ dispatch = 'g' }] }] }";
    assert_eq!(titles(changing), ["run s (line 1)", "run s (line 1), 3 times"]);
}

#[test]
fn the_plans_of_long_simulations_fit_on_a_screen_or_two() {
    for (name, title) in [("cg", "in 50 rounds"), ("fluid", "levels 3 to 202, in 200 rounds:")] {
        let text = Sandbox::new().tickgraph(&["plan", &tour(name)]).passes().prints(&[title]).stdout;
        assert!(text.lines().count() < 60, "{text}");
    }
}
