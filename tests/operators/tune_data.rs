//! Which data `tickgraph tune` scores. A knob that `--knobs` names is always scored, so no test depends on a time.

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox};

/// A classifier whose scores for a row `[a, b]` are `[a, b]`. Knob 232 keeps only the first weight of each filter and
/// doubles it, which gives `[2a, 0]`. So it puts every row with a positive `a` in class 0.
const CLASSIFIER: &str = "
[tensors]
x = { shape = [2, 2, 1, 1] }
w = { shape = [2, 2, 1, 1], data = [1, 0, 0, 1] }
scores = {}
other = { shape = [2, 2, 1, 1] }
labels = { dtype = 'i32', shape = [2] }
all_labels = { dtype = 'u8', data = [1, 1, 0, 1, 1, 0, 0, 0] }
[algorithms]
conv = { op = 'conv2d', bind = ['x', 'w', 'scores'] }
double = { op = 'add', bind = ['scores', 'scores', 'scores'] }
[sequences]
main.ops = [{ dispatch = 'conv' }]
double.ops = [{ dispatch = 'double' }]
clear.ops = [{ fill = 'scores', value = 0 }]
idle.ops = [{ fill = 'other', value = 0 }]
swap.ops = [{ swap = ['scores', 'other'] }]
drain.ops = [{ dispatch = 'conv' }, { fill = 'x', value = 0 }]
";

/// Two rows each, with their labels. The exact classes are 1, 1, 0, 1, 1, 1, 0, 1.
const BATCHES: [([i32; 4], [i32; 2]); 4] =
    [([1, 9, 1, 2], [1, 1]), ([3, 1, 1, 3], [0, 1]), ([1, 4, 2, 3], [1, 0]), ([2, 1, 1, 2], [0, 0])];

/// Steps that write each batch, and then take the steps `then`.
fn steps(batches: &[([i32; 4], [i32; 2])], then: &str) -> String {
    let one = |(x, labels): &(_, _)| {
        format!("{{ write = 'x', data = {x:?} }}, {{ write = 'labels', data = {labels:?} }}, {then},")
    };
    batches.iter().map(one).collect()
}

fn tune(scenario: &str, more: &[&str]) -> Output {
    let start = ["tune", "s.toml", "--budget", "0", "--runs", "1", "--json"];
    Sandbox::new().write("s.toml", scenario).tickgraph(&[&start, more].concat())
}

fn tune_classifier(steps: &str, more: &[&str]) -> Output {
    let output = if more.contains(&"--output") { &[][..] } else { &["--output", "scores"] };
    tune(&format!("steps = [{steps}]{CLASSIFIER}"), &[&["--knobs", "232"], output, more].concat())
}

/// The error of the only knob, and the numbers of batches, searched rows and held-out rows.
fn scored(output: Output) -> (f64, [u64; 3]) {
    let report = output.passes().json();
    let error = report["convolutions"][0]["measured"][0]["error"].as_f64().unwrap();
    (error, ["batches", "searched_rows", "held_out_rows"].map(|key| report["data"][key].as_u64().unwrap()))
}

const RUN: &str = "{ run = 'main' }";

#[test]
fn a_knob_that_changes_only_an_early_batch_is_outside_the_budget() {
    let steps = steps(&[BATCHES[0], ([0; 4], [0; 2])], RUN);
    let output = tune_classifier(&steps, &["--metric", "top1"]);
    assert_eq!(output.json()["convolutions"][0]["knob"], 11);
    assert_eq!(scored(output), (0.5, [2, 4, 0]));
    assert_eq!(scored(tune_classifier(&steps, &["--metric", "top1", "--last-only"])), (0.0, [1, 2, 0]));
}

#[test]
fn every_tick_of_a_step_is_scored() {
    let steps = steps(&BATCHES[..1], "{ run = 'drain', ticks = 2 }");
    assert_eq!(scored(tune_classifier(&steps, &["--metric", "absolute"])), (9.0, [2, 4, 0]));
}

#[test]
fn other_runs_make_no_batch() {
    let steps = steps(&BATCHES, "{ run = 'clear' }, { run = 'main' }, { run = 'idle' }, { run = 'double' }");
    // Each batch counts once, and as `double` leaves it.
    assert_eq!(scored(tune_classifier(&steps, &["--metric", "absolute"])), (18.0, [4, 8, 0]));
}

#[test]
fn an_output_that_a_later_run_swaps_in_is_scored() {
    let steps = steps(&BATCHES, "{ run = 'main' }, { run = 'swap' }");
    assert_eq!(scored(tune_classifier(&steps, &["--metric", "top1", "--output", "other"])), (0.75, [4, 8, 0]));
}

#[test]
fn an_output_that_no_run_writes_gets_a_warning() {
    let output = tune_classifier(RUN, &["--output", "other"]).says(&["no run binds `other` to write it"]);
    assert_eq!(scored(output), (0.0, [1, 2, 0]));
}

#[test]
fn labels_give_the_loss_of_accuracy_on_the_searched_rows() {
    for labels in ["labels", "all_labels"] {
        let output = tune_classifier(&steps(&BATCHES, RUN), &["--labels", labels]);
        let exact = &output.json()["front"][0];
        assert_eq!([&exact["accuracy"], &exact["held_out"]["accuracy"]], [&json!(5.0 / 6.0), &json!(0.5)]);
        // Of the first six rows, five are right if exact, and the two of class 0 with the knob.
        assert_eq!(scored(output), (0.5, [4, 6, 2]));
    }
}

#[test]
fn held_out_rows_do_not_reach_the_search() {
    let steps = steps(&[BATCHES[3], BATCHES[0]], RUN);
    assert_eq!(scored(tune_classifier(&steps, &["--metric", "absolute", "--hold-out", "0.5"])), (2.0, [2, 2, 2]));
}

#[test]
fn padding_is_left_out_and_other_labels_must_be_classes() {
    let tune = |labels| {
        let more = ["--labels", "labels", "--hold-out", "0", "--metric", "absolute"];
        tune_classifier(&steps(&[BATCHES[1], (BATCHES[0].0, labels)], RUN), &more)
    };
    assert_eq!(scored(tune([-1, 1])), (3.0, [2, 3, 0]));
    tune([0, 2]).exits(2).says(&["batch 1: row 1 has the label 2", "from 0 to 1"]);
}

#[test]
fn an_f32_knob_on_f16_tensors_is_tried_as_its_counterpart() {
    let scenario = format!("steps = [{}]{CLASSIFIER}", steps(&BATCHES[..1], RUN));
    let scenario = scenario.replace("{ shape = [2, 2, 1, 1]", "{ dtype = 'f16', shape = [2, 2, 1, 1]");
    let output = tune(&scenario, &["--output", "scores", "--metric", "absolute", "--knobs", "232,262"]);
    let output = output.says(&["the tensors of `conv` are f16, so it tries knob 232 as 262"]);
    let report = output.json();
    let knobs: Vec<&Value> =
        report["convolutions"][0]["measured"].as_array().unwrap().iter().map(|it| &it["knob"]).collect();
    assert_eq!(knobs, [262]);
    assert_eq!(scored(output), (9.0, [1, 2, 0]));

    let output = tune(&scenario, &["--output", "scores", "--knobs", "11"]);
    output.passes().says(&["knob 11 as 12", "no convolution has a knob to try"]);
}

#[test]
fn each_timed_run_starts_from_the_scenario_as_it_is_written() {
    // A second pass through these steps would find `x` too short, or the flag set.
    let short = "{ resize = 'x', shape = [1, 2, 1, 1] }, { resize = 'scores', shape = [1, 2, 1, 1] }";
    let steps = format!(
        "{}{short}, {{ write = 'x', data = [1, 2] }}, {{ run = 'main' }}",
        steps(&BATCHES[..1], "{ run = 'main' }")
    );
    let scenario =
        format!("steps = [{steps}]{}", CLASSIFIER.replace("scores = {}", "scores = { shape = [2, 2, 1, 1] }"));
    assert_eq!(tune(&scenario, &["--output", "scores", "--knobs", "232"]).passes().json()["data"]["searched_rows"], 3);

    let steps = "{ repeat = 5, until = 'done', steps = [{ run = 'main' }, { write = 'done', fill = 1 }] }";
    let scenario = format!(
        "steps = [{steps}]{}",
        CLASSIFIER.replace("[tensors]", "[tensors]\ndone = { dtype = 'u32', shape = [1] }")
    );
    let report = tune(&scenario, &["--output", "scores", "--knobs", "232"]).passes().json();
    // No operation at all is given a nanosecond.
    assert!(report["exact_us"].as_f64().unwrap() > 0.001);
}

#[test]
fn what_cannot_be_scored_is_said() {
    let run = "{ run = 'main' }";
    let cleared = steps(&BATCHES[..1], "{ run = 'main' }, { run = 'clear' }");
    tune_classifier(&cleared, &[]).passes().says(&["the last values of `scores` are not scored"]);
    assert!(!tune_classifier(&steps(&BATCHES[..1], run), &[]).passes().stderr.contains("warning"));
    tune_classifier("{ write = 'x', fill = nan }, { run = 'main' }", &[])
        .passes()
        .says(&["the exact output has 4 NaNs"]);
    let padding = steps(&[([1, 2, 3, 4], [-1, -1])], run);
    tune_classifier(&padding, &["--labels", "labels"]).exits(2).says(&["every label is -1"]);

    let simulated = CLASSIFIER.replace("'w', 'scores'] }", "'w', 'scores'], args.simulate = true }");
    let tuned = tune(&format!("steps = [{run}]{simulated}"), &["--output", "scores", "--knobs", "232"]);
    tuned.passes().says(&["`conv` is timed without `simulate`"]);
}
