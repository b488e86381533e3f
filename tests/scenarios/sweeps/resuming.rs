//! Kills, and what a folder holds afterwards.

use std::fs;
use std::process::{Command, Stdio};

use super::*;
use crate::processes::{signal, wait_until};

pub const GATED: &str = "--params list.csv --set size=100000 --together 1";

/// Six runs, of which run 4 saves a file and then hangs in reading a named pipe, until [`open_gate`].
pub fn gated() -> Sandbox {
    let steps = format!(
        "{{ save = 'spare', file = 'early.bin' }}, {{ expect = 'x', slice = '0', file = '$source', atol = 9 }}, {PLAIN_STEPS}"
    );
    let sandbox = with_model(&steps);
    let rows = (0..6).map(|seed| format!("{seed},{}.bin\n", if seed == 4 { "gate" } else { "plain" }));
    sandbox.write("list.csv", format!("seed,source\n{}", rows.collect::<String>())).write("plain.bin", [0; 4]);
    assert!(Command::new("mkfifo").arg(sandbox.path("gate.bin")).status().unwrap().success());
    sandbox
}

fn finished(sandbox: &Sandbox) -> usize {
    let journals = fs::read_dir(sandbox.path("s.sweep/journals")).unwrap();
    journals.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap().matches("\"ok\"").count()).sum()
}

/// Lets run 4 past the check before its first step, and waits until it hangs and `others` have finished.
pub fn reach_gate(sandbox: &Sandbox, others: usize) {
    let gate = sandbox.path("gate.bin");
    std::thread::spawn(|| fs::write(gate, [0; 4]));
    wait_until("the gate is reached", || {
        sandbox.path("s.sweep/runs/4/early.bin").exists() && finished(sandbox) == others
    });
}

pub fn open_gate(sandbox: &Sandbox) {
    fs::remove_file(sandbox.path("gate.bin")).unwrap();
    sandbox.write("gate.bin", [0; 4]);
}

#[test]
fn a_killed_sweep_resumes_and_keeps_what_had_finished() {
    for (name, status) in [("KILL", None), ("INT", Some(130))] {
        let sandbox = gated();
        let mut child = sandbox.command(&args(GATED)).stderr(Stdio::null()).spawn().unwrap();
        reach_gate(&sandbox, 4);
        for other in ["", "--rank 1/2"] {
            sweep(&sandbox, &format!("{GATED} {other}")).exits(2).says(&["another process is running this sweep"]);
        }
        // On Windows and on SMB, nobody could read a journal that was locked.
        fs::File::open(sandbox.path("s.sweep/journals/0-of-1.jsonl")).unwrap().try_lock().unwrap();
        signal(name, child.id());
        assert_eq!(child.wait().unwrap().code(), status);
        if status.is_none() {
            sweep(&sandbox, &format!("{GATED} --table-only")).passes().prints(&["6 runs: 4 ok, 2 pending"]);
        }
        assert_eq!(column(&sandbox, "status"), ["ok", "ok", "ok", "ok", "pending", "pending"]);

        open_gate(&sandbox);
        sandbox.write("s.sweep/runs/3/mark", "").write("s.sweep/runs/4/mark", "");
        sweep(&sandbox, GATED).passes().says(&["running 2 of 6 runs"]);
        check_results(&sandbox, "s.sweep", 6);
        assert_eq!([3, 4].map(|run| sandbox.path(&format!("s.sweep/runs/{run}/mark")).exists()), [true, false]);
    }
}

#[test]
fn a_torn_entry_or_a_damaged_file_does_not_count() {
    let sandbox = with_model(PLAIN_STEPS);
    sweep(&sandbox, "--seeds 4").passes();
    let journal = sandbox.read("s.sweep/journals/0-of-1.jsonl");
    sandbox.write("s.sweep/journals/0-of-1.jsonl", &journal[..journal.len() - 2]);
    sweep(&sandbox, "--seeds 4").passes().says(&["running 1 of 4 runs"]);
    sandbox.write("s.sweep/runs/1/x.bin", "");
    fs::remove_dir_all(sandbox.path("s.sweep/runs/2")).unwrap();
    sweep(&sandbox, "--seeds 4").passes().says(&["2 finished runs have lost files", "running 2 of 4 runs"]);
    check_results(&sandbox, "s.sweep", 4);
    assert_eq!(sweep(&sandbox, "--seeds 4").passes().stderr, "");
    sweep(sandbox.write("s.sweep/runs/1/x.bin", ""), "--seeds 4").passes().says(&["1 finished run has lost files"]);
}

#[test]
fn a_run_whose_file_was_missing_can_be_retried() {
    let sandbox = with_model("{ write = 'x', slice = '0', file = '$source' }");
    sweep(sandbox.write("plain.bin", [1, 0, 0, 0]), "--vary source=plain.bin,late.bin").exits(1);
    sweep(&sandbox, "--vary source=plain.bin,late.bin --retry-failed --device abacus").exits(2);
    sweep(&sandbox, "--vary source=plain.bin,late.bin --table-only").passes().prints(&["1 ok, 1 invalid"]);
    assert!(sandbox.path("s.sweep/runs/1.log").exists());
    sweep(sandbox.write("late.bin", [2, 0, 0, 0]), "--vary source=plain.bin,late.bin --retry-failed").passes();
    assert_eq!(column(&sandbox, "x[0]"), ["1", "2"]);
    assert!(!sandbox.path("s.sweep/runs/1.log").exists());
}

#[test]
fn runs_that_met_a_full_disk_are_tried_again_also_if_version_1_recorded_them() {
    for is_released_version in [false, true] {
        let sandbox = gated();
        let output = std::thread::scope(|scope| {
            let sweeping = scope.spawn(|| sweep(&sandbox, GATED));
            reach_gate(&sandbox, 4);
            std::os::unix::fs::symlink("/dev/full", sandbox.path("s.sweep/runs/4/x.bin")).unwrap();
            sandbox.write("gate.bin", [0; 4]);
            sweeping.join().unwrap()
        });
        output.exits(1).prints(&["5 ok, 1 error"]).says(&["No space left", "resuming the sweep retries 1 run"]);
        if is_released_version {
            let journal = "s.sweep/journals/0-of-1.jsonl";
            let text = sandbox.text(journal);
            contains_all(&text, &[r#""is_transient":true,"#]);
            sandbox.write(journal, text.replace(r#""is_transient":true,"#, ""));
        }
        open_gate(&sandbox);
        sweep(&sandbox, GATED).passes().says(&["running 1 of 6 runs"]);
        check_results(&sandbox, "s.sweep", 6);
    }
}

#[test]
fn a_run_that_the_system_could_not_read_for_is_tried_again() {
    let sandbox = with_model("{ write = 'x', slice = '0', file = '$source' }");
    // Reading a process's memory at address 0 gives an input/output error, as a failing disk does.
    std::os::unix::fs::symlink("/proc/self/mem", sandbox.path("late.bin")).unwrap();
    let options = "--vary source=plain.bin,late.bin";
    sweep(sandbox.write("plain.bin", [1, 0, 0, 0]), options).exits(1).says(&["retries 1 run"]);
    fs::remove_file(sandbox.path("late.bin")).unwrap();
    sweep(sandbox.write("late.bin", [2, 0, 0, 0]), options).passes();
    assert_eq!(column(&sandbox, "x[0]"), ["1", "2"]);
}

#[test]
fn a_folder_from_a_different_sweep_is_refused() {
    let sandbox = Sandbox::new();
    let scenario = "params = { seed = 0, n = 1 }
        tensors = { x.file = 'x.csv', y.data = ['$seed', '$n'] }
        algorithms.k = { shader = 'k.comp', bind = ['x'] }
        steps = [{ expect = 'x', file = '../want.csv' }]";
    let shader =
        "#version 450\n#include \"one.glsl\"\nlayout(binding = 0) buffer X { float x; }; void main() { x = ONE; }";
    let files = [
        ("a/s.toml", scenario, "had another text"),
        ("a/x.csv", "1", "x.csv` has changed"),
        ("want.csv", "1", "want.csv` has changed"),
        ("a/k.comp", shader, "k.comp` has changed"),
        ("a/one.glsl", "#define ONE 1", "one.glsl` has changed"),
    ];
    files.iter().for_each(|(name, text, _)| _ = sandbox.write(name, text));
    let sweep = |options: &str| sandbox.tickgraph(&format!("sweep {options}").split(' ').collect::<Vec<_>>());
    sweep("a/s.toml --seeds 2").passes();
    let table = sandbox.text("s.sweep/results.csv");
    let refused = |options: &str, why| sweep(options).exits(2).says(&["`s.sweep` belongs to a different sweep", why]);
    for (name, text, why) in files {
        sandbox.write(name, format!("{text}\n"));
        refused("a/s.toml --seeds 2", why);
        sandbox.write(name, text);
    }
    refused("a/s.toml --seeds 3", "it has 2 runs, and this one has 3");
    refused("a/s.toml --vary seed=1,0", "other values");
    refused("a/s.toml --vary n=0,1", "varied parameters are `seed`");
    refused("a/s.toml --seeds 2 --set n=2", "--set options are none");
    refused("a/s.toml --seeds 2 --scalar x", "scalars are none");
    sweep("a/s.toml --seeds 2 --out a").exits(2).says(&["`a` is not a sweep's folder", "`k.comp`"]);
    assert_eq!(sandbox.text("s.sweep/results.csv"), table);

    fs::rename(sandbox.path("a"), sandbox.path("b")).unwrap();
    assert_eq!(sweep("b/s.toml --vary seed=0,1 --together 1").passes().stderr, "");
}

/// Sweeps with `plain.bin` as `change` leaves it while run 4 is under way.
fn sweep_with_a_change(change: impl Fn(&Sandbox)) -> (Sandbox, Output) {
    let sandbox = gated();
    let output = std::thread::scope(|scope| {
        let sweeping = scope.spawn(|| sweep(&sandbox, GATED));
        reach_gate(&sandbox, 4);
        change(&sandbox);
        sandbox.write("gate.bin", [0; 4]);
        sweeping.join().unwrap()
    });
    (sandbox, output)
}

#[test]
fn a_file_that_changes_stops_the_sweep_and_no_later_ending_counts() {
    for contents in [Some(&[1, 0, 0, 0][..]), Some(&[0]), None] {
        let (sandbox, output) = sweep_with_a_change(|sandbox| match contents {
            Some(contents) => _ = sandbox.write("plain.bin", contents),
            None => fs::remove_file(sandbox.path("plain.bin")).unwrap(),
        });
        output.exits(1).says(&["plain.bin` has changed during the sweep"]);
        assert_eq!(column(&sandbox, "status")[3..], ["ok", "pending", "pending"]);
        open_gate(&sandbox);
        sweep(sandbox.write("plain.bin", [0; 4]), GATED).passes();
        check_results(&sandbox, "s.sweep", 6);
    }
    sweep_with_a_change(|sandbox| _ = sandbox.write("plain.bin", [0; 4])).1.passes();
}

#[test]
fn a_folder_of_version_1_resumes() {
    let (sandbox, sample) = (Sandbox::new(), format!("{ROOT}/tests/scenarios/sweeps/version_1/."));
    assert!(Command::new("cp").args(["-R", &sample]).arg(sandbox.path("")).status().unwrap().success());
    let options = "--vary start=1,20,3,4";
    // The version that wrote it locks its journal while it runs.
    let journal = fs::File::open(sandbox.path("s.sweep/journals/1-of-4.jsonl")).unwrap();
    journal.lock().unwrap();
    for rank in ["0/1", "1/4"] {
        sweep(&sandbox, &format!("{options} --rank {rank}")).exits(2).says(&["another process is running"]);
    }
    journal.unlock().unwrap();
    sweep(&sandbox, options).exits(1).says(&["running 1 of 4 runs"]);
    assert_eq!(
        [column(&sandbox, "status"), column(&sandbox, "x[0]")],
        [["ok", "failed", "ok", "ok"], ["1.0", "", "3.0", "4.0"]]
    );
    sandbox.write("s.sweep/sweep.json", r#"{ "version": 2 }"#);
    sweep(&sandbox, options).exits(2).says(&["has version 2, and this tickgraph reads 1"]);
}
