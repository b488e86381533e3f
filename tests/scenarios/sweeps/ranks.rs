//! Several processes on one sweep.

use std::process::{Command, Stdio};

use super::resuming::{GATED, gated, open_gate, reach_gate};
use super::*;
use crate::processes::signal;
use crate::skip::skip;

const MPIRUN: &str = "mpirun.openmpi";

/// Keeps to this machine. Each rank leaves its process id in `pid.RANK`.
fn mpirun(sandbox: &Sandbox, ranks: usize, options: &str) -> Command {
    let (tickgraph, mut command) = (sandbox.command(&args(options)), Command::new(MPIRUN));
    command.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", &ranks.to_string()]);
    command.args(["--mca", "btl", "self", "--mca", "oob_tcp_if_include", "lo"]);
    command.args(["sh", "-c", r#"echo $$ >pid.$OMPI_COMM_WORLD_RANK && exec "$0" "$@""#]);
    command.arg(tickgraph.get_program()).args(tickgraph.get_args()).current_dir(sandbox.path(""));
    command.envs(tickgraph.get_envs().filter_map(|(name, value)| Some((name, value?)))).stdin(Stdio::null());
    command
}

#[test]
fn three_ranks_of_open_mpi_give_the_table_of_one_also_after_a_kill() {
    if Command::new(MPIRUN).arg("--version").output().is_err() {
        return skip(&format!("{MPIRUN} is missing; scripts/test installs it"));
    }
    let sandbox = gated();
    let mut job = mpirun(&sandbox, 3, GATED).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    reach_gate(&sandbox, 5);
    signal("KILL", sandbox.text("pid.1").trim().parse::<u32>().unwrap());
    assert!(!job.wait().unwrap().success());
    open_gate(&sandbox);
    Output::of(&mut mpirun(&sandbox, 3, GATED)).passes().says(&["rank 1 of 3: running 1 of 6 runs"]);
    check_results(&sandbox, "s.sweep", 6);
    sweep(&sandbox, &format!("{GATED} --out one")).passes();
    assert_eq!(sandbox.text("s.sweep/results.csv"), sandbox.text("one/results.csv"));

    // A failed run must not make the launcher stop the other ranks.
    let grid = "--vary gain=1,-1,2 --seeds 4 --out";
    Output::of(&mut mpirun(&sandbox, 3, &format!("{grid} three"))).passes().says(&["rank 2 of 3: running 4 of 12"]);
    sweep(&sandbox, &format!("{grid} alone")).exits(1).prints(&["8 ok, 4 invalid"]);
    assert_eq!(sandbox.text("three/results.csv"), sandbox.text("alone/results.csv"));
}

#[test]
fn ranks_need_not_overlap_and_their_number_may_change() {
    let sandbox = with_model(PLAIN_STEPS);
    let task = |id: &str| {
        let array = [("ID", id), ("MIN", "10"), ("MAX", "20"), ("STEP", "5"), ("COUNT", "3")];
        let array = array.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value));
        Output::of(sandbox.command(&args("--seeds 7")).envs(array)).passes()
    };
    task("20").prints(&["2 ok, 5 pending"]).says(&["rank 2 of 3, and no other rank has begun", "--rank 0/1"]);
    assert_eq!(column(&sandbox, "status"), ["pending", "pending", "ok", "pending", "pending", "ok", "pending"]);
    sweep(&sandbox, "--seeds 7 --rank 1/2").passes().says(&["rank 1 of 2: running 2 of 7"]);
    sweep(&sandbox, "--seeds 7 --rank 8/9").passes().prints(&["4 ok, 3 pending"]);
    assert!(!task("10").says(&["running 2 of 7"]).stderr.contains("warning"));
    task("15").prints(&["7 runs: 7 ok"]);
    check_results(&sandbox, "s.sweep", 7);
}

#[test]
fn the_shell_of_srun_is_one_process_and_a_step_started_from_it_is_several() {
    let sandbox = with_model(PLAIN_STEPS);
    let shell = "export SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=34767";
    let step = format!("{shell} SLURM_TASK_PID=$$");
    Output::of(&mut sandbox.limited(&step, &args("--seeds 8"))).passes().prints(&["2 ok, 6 pending"]);
    Output::of(&mut sandbox.limited(shell, &args("--seeds 8"))).passes().prints(&["8 runs: 8 ok"]);
}

#[test]
fn the_local_rank_picks_the_device() {
    let sandbox = with_model(PLAIN_STEPS);
    let rank = |local: &str, options: &str| {
        let variables = [("MPI_LOCALRANKID", local), ("MPI_LOCALNRANKS", "2")];
        Output::of(sandbox.command(&args(&format!("--device abacus,0 {options}"))).envs(variables))
    };
    rank("0", "").exits(2).says(&["abacus"]);
    rank("1", "--rank 0/1").exits(2).says(&["abacus"]);
    rank("1", "").passes();
}
