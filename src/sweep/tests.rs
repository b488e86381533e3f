//! What the binary cannot be made to meet: a lost device, and the variables of launchers that are not installed.

use std::fs;

use crossbeam::channel::{Receiver, Sender, unbounded};

use super::device::{Link, own_devices};
use super::protocol::{Reply, Request};
use super::rank::{Local, Process};
use super::*;
use crate::Options;
use crate::harness::process::Death;
use crate::scenario::{Document, Setup};
use crate::testing::{Faults, Testing};

fn environment(variables: &str) -> Environment {
    let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
    let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    Environment { variables, own: None, task: None }
}

fn array(id: u32, first: u32, last: u32, step: u32, count: u32) -> String {
    let values = [("ID", id), ("MIN", first), ("MAX", last), ("STEP", step), ("COUNT", count)];
    values.map(|(name, value)| format!("SLURM_ARRAY_TASK_{name}={value} ")).concat()
}

const BATCH: &str = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NTASKS=8";
const SRUN: &str = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 SLURM_NTASKS=8 SLURM_PROCID=6 SLURM_LOCALID=1 SLURM_NODEID=2
    SLURM_STEP_TASKS_PER_NODE=3,2(x2),1";
const OPEN_MPI: &str =
    "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1";

#[test]
fn each_launcher_gives_its_rank() {
    let local = |index, count| Some(Local { index, count });
    for (variables, share, on_machine) in [
        (String::new(), "0/1", None),
        (BATCH.to_owned(), "0/1", None),
        (format!("{BATCH} SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8"), "0/1", None),
        (SRUN.to_owned(), "6/8", local(1, Some(2))),
        (format!("{SRUN} PMI_RANK=6 PMI_SIZE=8"), "6/8", local(1, Some(2))),
        (format!("{SRUN} {OPEN_MPI}"), "3/4", local(0, Some(1))),
        (format!("{BATCH} PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1"), "1/2", local(1, None)),
        (array(1, 1, 4, 1, 4) + BATCH, "0/4", None),
        (array(16, 10, 19, 3, 4) + BATCH, "2/4", None),
        (array(7, 2, 7, 1, 2), "1/2", None),
        (array(5, 5, 5, 1, 1), "0/1", None),
        (array(16, 10, 19, 3, 4) + SRUN, "22/32", local(1, Some(2))),
        (array(2, 1, 2, 1, 2) + OPEN_MPI, "7/8", local(0, Some(1))),
    ] {
        let environment = environment(&variables);
        assert_eq!(environment.share().unwrap(), share.parse().unwrap(), "{variables}");
        assert_eq!(environment.local().unwrap(), on_machine, "{variables}");
    }
}

/// The variables and the lines of `/proc/ID/stat` are those that Slurm 22.05 gave, with `--mpi=pmi2`.
#[test]
fn only_a_command_that_all_tasks_run_is_a_rank() {
    let step = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_PTY_PORT=34767
        PMI_JOBID=3.0 PMI_RANK=0 PMI_SIZE=4";
    let share = |variables: &str, own, task| {
        let environment =
            Environment { own: Process::parse(own), task: Process::parse(task), ..environment(variables) };
        environment.share().unwrap().to_string()
    };
    let shell = "20307 (bash) S 20298 20307 20307 34817 20690";
    let typed = "20690 (tickgraph) S 20307 20690 20307 34817 20690";
    assert_eq!(share(step, typed, shell), "rank 0 of 1");
    assert_eq!(share(step, typed, ""), "rank 0 of 1");
    assert_eq!(environment(step).local().unwrap(), None);
    let batch_script = "20797 (slurm_script) S 20791 20797 20790 0 -1";
    assert_eq!(share(step, "20798 (tickgraph) S 20797 20797 20790 0 -1", batch_script), "rank 0 of 1");

    // `srun --pty tickgraph`, and then `srun` and `mpirun` typed into the shell.
    let with_terminal = "20229 (tickgraph) S 20217 20229 20229 34817 20229";
    assert_eq!(share(step, with_terminal, with_terminal), "rank 0 of 4");
    let nested = "20718 (tickgraph) S 20711 20718 20710 0 -1";
    assert_eq!(share(step, nested, nested), "rank 0 of 4");
    assert_eq!(share(&format!("{step} SLURM_PROCID=2"), nested, nested), "rank 2 of 4");
    assert_eq!(share(&format!("{step} MPI_LOCALRANKID=0"), typed, shell), "rank 0 of 4");
    assert_eq!(share(&format!("{step} {OPEN_MPI}"), typed, shell), "rank 3 of 4");
}

#[test]
fn a_share_is_never_guessed() {
    for (variables, why) in [
        (array(1, 1, 7, 1, 3), "not given as one range"),
        (array(9, 1, 3, 1, 3), "not given as one range"),
        (array(0, 0, 0, 0, 0).replace("COUNT", "OTHER"), "without"),
        ("PMI_RANK=2 PMI_SIZE=2".to_owned(), "PMI_RANK is 2"),
        ("PMI_RANK=one PMI_SIZE=2".to_owned(), "\"one\", not a number"),
    ] {
        let message = environment(&variables).share().unwrap_err().message;
        assert!(message.contains(why), "{message}");
    }
}

#[test]
fn a_machines_devices_are_dealt_out_among_its_ranks() {
    let dealt =
        |index, count| own_devices(vec!['a', 'b', 'c'], Some(Local { index, count })).into_iter().collect::<String>();
    assert_eq!([dealt(0, Some(1)), dealt(0, Some(2)), dealt(1, Some(2))], ["abc", "ac", "b"]);
    assert_eq!([dealt(2, Some(3)), dealt(4, Some(5)), dealt(1, None)], ["c", "b", "b"]);
}

/// A worker within this process, which shares the test's `Faults`.
struct WorkerThread(Sender<Request>, Receiver<Reply>);

impl WorkerThread {
    fn spawn(options: Options) -> Self {
        let (to_worker, requests) = unbounded();
        let (to_parent, replies) = unbounded();
        std::thread::spawn(move || worker::serve(options, &requests, &|reply| _ = to_parent.send(reply)));
        Self(to_worker, replies)
    }
}

impl Link for WorkerThread {
    fn send(&mut self, request: Request) {
        self.0.send(request).unwrap();
    }

    fn receive(&mut self) -> Result<Reply, Death> {
        Ok(self.1.recv().unwrap())
    }
}

/// The table of a sweep whose device is lost at a submit or a wait, the number of groups, and whether it was lost.
fn sweep_that_loses_the_device(seeds: u32, skip: u64) -> (String, u64, bool) {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "params.seed = 0
        tensors = { x = { shape = [1], fill = 1 }, by.data = ['$seed'] }
        algorithms.k = { op = 'multiply', bind = { a = 'x', b = 'by', out = 'x' } }
        sequences.main.ops = [{ dispatch = 'k' }]
        steps = [{ run = 'main', ticks = 3 }]";
    fs::write(folder.path().join("s.toml"), scenario).unwrap();
    let (document, scalars) = (Document::read(&folder.path().join("s.toml")).unwrap(), ["x".to_owned()]);
    let space = ParameterSpace { vary: vec![Vary::seeds(seeds)], ..ParameterSpace::default() };
    let sweep = Sweep::new(document.template().unwrap(), space, &scalars, Folder(folder.path().join("out"))).unwrap();

    let faults = Faults::default();
    let options = Options::default().testing(Testing { faults: faults.clone(), ..Testing::default() });
    let starter = Starter(Arc::new(move || Ok(Box::new(WorkerThread::spawn(options.clone())))));
    let mut devices = starter.open_devices(&[], None, &sweep.opening(Setup::default())).unwrap();
    devices.truncate(1);
    sweep.begin(&mut devices[0]).unwrap();
    faults.lose_device(skip);
    let options = RankOptions { share: Share::WHOLE, together: 256, retries_failed: false };
    sweep.resume(&options, &mut devices, || unreachable!()).unwrap();
    sweep.table.merge(true).unwrap();
    devices[0].close().unwrap();
    (fs::read_to_string(sweep.table.folder.table()).unwrap(), devices[0].groups, !faults.disarm())
}

#[test]
fn a_lost_device_costs_no_run_that_shared_it() {
    let cubes = "run,status,seed,x,error\n0,ok,0,0.0,\n1,ok,1,1.0,\n2,ok,2,8.0,\n3,ok,3,27.0,\n";
    for skip in 0..4 {
        assert_eq!(sweep_that_loses_the_device(4, skip), (cubes.to_owned(), 3, true));
    }
    let (table, ..) = sweep_that_loses_the_device(1, 0);
    assert!(table.contains("0,error,0,") && table.contains("the device was lost"), "{table}");
}
