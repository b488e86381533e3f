//! Worker processes that crash or are killed.

use std::process::Stdio;

use super::resuming::{GATED, gated, open_gate, reach_gate};
use super::*;
use crate::processes::{FOLLOW, only_worker, signal, status_of, wait_until};

#[test]
fn a_drivers_crash_costs_only_its_run() {
    // The first file is too large to wait in memory, so the runs that start again have left some of their output.
    let steps =
        format!("{{ print = 'x' }}, {{ save = 'spare', file = 'early.bin' }}, {{ run = 'risky' }}, {PLAIN_STEPS}");
    let model =
        model(&steps).replace("params = {", "sequences.risky.ops = [{ dispatch = 'follow' }]\nparams = { address = 0,");
    let crashing = [0, 5, 6];
    let rows = (0..9).map(|seed| format!("{seed},{}\n", if crashing.contains(&seed) { 8 } else { 0 }));
    let list = format!("seed,address\n{}", rows.collect::<String>());
    for sharing in ["--device lavapipe", "--device lavapipe --together 1", "--device lavapipe,lavapipe"] {
        let sandbox = Sandbox::new();
        sandbox.write("s.toml", format!("{model}\n{FOLLOW}")).write("list.csv", &list);
        let options = format!("--params list.csv --set size=100000 {sharing}");
        let said = "run 5 [seed=5,address=8] error: the worker process crashed, probably in the driver";
        sweep(&sandbox, &options).exits(1).prints(&["9 runs: 6 ok, 3 error"]).says(&[said]);
        for (seed, row) in (0..).zip(table(&sandbox, "s.sweep")) {
            let log = sandbox.text(&format!("s.sweep/runs/{seed}.log"));
            assert_eq!(log.matches("x: u32 [3]").count(), 1, "{log}");
            if crashing.contains(&seed) {
                contains_all(&row["error"], &["SIGSEGV"]);
                contains_all(&log, &["SIGSEGV"]);
            } else {
                assert_eq!(row["x[0]"], tripled(seed, 1, 2).to_string());
            }
        }
        assert_eq!(sweep(&sandbox, &options).exits(1).stderr, "");
    }
}

#[test]
fn a_killed_worker_is_replaced() {
    let sandbox = gated();
    let child = sandbox.command(&args(GATED)).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    reach_gate(&sandbox, 4);
    let worker = only_worker(&child);
    // It is stopped first, so that its successor cannot find the pipe.
    signal("STOP", worker);
    open_gate(&sandbox);
    signal("KILL", worker);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    contains_all(&String::from_utf8_lossy(&output.stderr), &["the worker process was killed", "start again"]);
    check_results(&sandbox, "s.sweep", 6);
}

#[test]
fn a_run_whose_own_worker_was_killed_is_tried_again_on_resuming() {
    let sandbox = gated();
    let options = format!("{GATED} --rank 4/6");
    let mut child = sandbox.command(&args(&options)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    reach_gate(&sandbox, 0);
    signal("KILL", only_worker(&child));
    assert!(child.wait().unwrap().success());
    contains_all(&column(&sandbox, "error")[4], &["was killed", "SIGKILL"]);
    open_gate(&sandbox);
    sweep(&sandbox, GATED).passes();
    check_results(&sandbox, "s.sweep", 6);
}

#[test]
fn no_worker_outlives_its_sweep() {
    for name in ["TERM", "KILL"] {
        let sandbox = gated();
        let mut child = sandbox.command(&args(GATED)).stderr(Stdio::null()).spawn().unwrap();
        reach_gate(&sandbox, 4);
        let worker = only_worker(&child);
        signal(name, child.id());
        child.wait().unwrap();
        wait_until("the worker ends", || status_of(worker).is_none_or(|(state, _)| state == 'Z'));
    }
}
