//! Which share of a sweep this process has, from the variables that its launcher set.
//!
//! It knows Open MPI, MPICH, and Slurm's steps and job arrays. Variables that contradict each other are refused: a
//! wrong guess would leave runs undone, or do them twice.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use crate::scenario::{Problem, Result};

/// Each launcher's variables for a process's rank and for the number of ranks.
const OPEN_MPI_RANK: (&str, &str) = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
const PMI_RANK: (&str, &str) = ("PMI_RANK", "PMI_SIZE");
const SLURM_RANK: (&str, &str) = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
/// Each MPI's variables for the same on the process's own machine.
const MPI_LOCAL_RANKS: [(&str, &str); 2] =
    [("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"), ("MPI_LOCALRANKID", "MPI_LOCALNRANKS")];

/// One of `count` processes, numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("rank {index} of {count}")]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

/// A process's place among those on its machine. Not every launcher says how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    pub index: usize,
    pub count: Option<usize>,
}

impl Share {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Runs are dealt out in turn, so that neighbours, which cost about the same, are spread.
    pub fn runs(self, runs: usize) -> impl Iterator<Item = usize> {
        (self.index..runs).step_by(self.count)
    }
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(index, count): (&str, &str)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?));
        match text.split_once('/').and_then(parse) {
            Some((index, count)) if index < count => Ok(Self { index, count }),
            _ => Err("write it as R/N, where R counts from 0 and is less than N"),
        }
    }
}

/// What Linux says of a process.
pub(super) struct Process {
    name: String,
    group: u32,
    has_terminal: bool,
}

impl Process {
    /// `None` if there is no such process, and on systems that Slurm does not run on.
    fn find(id: &str) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{id}/stat")).ok()?))
    }

    /// The line starts with its id, name in brackets, state, parent, group, session and terminal.
    pub fn parse(stat: &str) -> Option<Self> {
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = fields.split_whitespace().collect();
        Some(Self { name: name.to_owned(), group: fields.get(2)?.parse().ok()?, has_terminal: *fields.get(4)? != "0" })
    }
}

/// How this process was started.
pub struct Environment {
    pub(super) variables: HashMap<String, String>,
    pub(super) own: Option<Process>,
    /// The process that Slurm started, which is this one or an ancestor.
    pub(super) task: Option<Process>,
}

impl Environment {
    pub fn of_this_process() -> Self {
        let as_text = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
        let variables: HashMap<_, _> = std::env::vars_os().filter_map(as_text).collect();
        let task = variables.get("SLURM_TASK_PID").and_then(|id| Process::find(id));
        Self { variables, own: Process::find("self"), task }
    }

    /// Each task of a job array is split among the ranks that it launches.
    pub fn share(&self) -> Result<Share> {
        let task = self.array_task()?;
        let rank = self.rank()?;
        match task.count.checked_mul(rank.count) {
            Some(count) => Ok(Share { index: task.index * rank.count + rank.index, count }),
            None => Err(unclear(format!("{} tasks of {} ranks are too many", task.count, rank.count))),
        }
    }

    /// The process's place on its machine, if a launcher says.
    pub fn local(&self) -> Result<Option<Local>> {
        for (index, count) in MPI_LOCAL_RANKS {
            if let Some(index) = self.number(index)? {
                return Ok(Some(Local { index, count: self.number(count)? }));
            }
        }
        let index = if self.is_under_srun()? { self.number("SLURM_LOCALID")? } else { None };
        Ok(index.map(|index| Local { index, count: self.tasks_on_node() }))
    }

    /// MPI comes first: inside a Slurm job, its ranks inherit the variables of the daemons that `srun` started.
    fn rank(&self) -> Result<Share> {
        let pmi = (!self.has_pmi_of_slurm()).then_some(PMI_RANK);
        let slurm = self.is_under_srun()?.then_some(SLURM_RANK);
        for (rank, size) in [Some(OPEN_MPI_RANK), pmi, slurm].into_iter().flatten() {
            let (Some(index), Some(count)) = (self.number(rank)?, self.number(size)?) else { continue };
            if index >= count {
                return Err(unclear(format!("{rank} is {index}, and {size} only {count}")));
            }
            return Ok(Share { index, count });
        }
        Ok(Share::WHOLE)
    }

    /// `srun --mpi=pmi2` repeats Slurm's rank in MPICH's variables, and shells and batch scripts inherit those too.
    fn has_pmi_of_slurm(&self) -> bool {
        let Some(tasks) = self.text("SLURM_STEP_NUM_TASKS") else { return false };
        let is_under_mpich = self.text("MPI_LOCALRANKID").is_some();
        !is_under_mpich && (self.text("PMI_JOBID").is_some() || self.text("PMI_SIZE") == Some(tasks))
    }

    /// Whether every task of a step runs this command. Three kinds of lone process have a step's variables too:
    ///
    /// - what runs in the shell of `salloc`, whose step has one of the reserved numbers;
    /// - a batch script that was submitted from within a step;
    /// - what is typed into the shell of `srun --pty`.
    fn is_under_srun(&self) -> Result<bool> {
        const FIRST_RESERVED_STEP: usize = 0xffff_fff0;
        let is_reserved = self.number("SLURM_STEP_ID").is_ok_and(|step| step >= Some(FIRST_RESERVED_STEP));
        let is_batch_script = self.task.as_ref().is_some_and(|task| task.name == "slurm_script");
        Ok(self.number("SLURM_STEP_NUM_TASKS")?.is_some() && !is_reserved && !is_batch_script && !self.is_typed())
    }

    /// Whether the shell of `srun --pty` started this process. Only task 0 gets the terminal.
    fn is_typed(&self) -> bool {
        if self.text("SLURM_PTY_PORT").is_none() || self.text("SLURM_PROCID") != Some("0") {
            return false;
        }
        // A step that is started from that shell inherits the variable, but has no terminal. And `--pty` may start
        // this command or a script, neither of which makes a process group for it as an interactive shell does.
        match (&self.task, &self.own) {
            (Some(task), Some(own)) => task.has_terminal && own.group != task.group,
            _ => true,
        }
    }

    /// This task's place in a Slurm job array, whose ids must be evenly spaced.
    fn array_task(&self) -> Result<Share> {
        let [id, first, last, count, step] =
            ["ID", "MIN", "MAX", "COUNT", "STEP"].map(|name| self.number(&format!("SLURM_ARRAY_TASK_{name}")));
        let Some(id) = id? else { return Ok(Share::WHOLE) };
        let (Some(first), Some(last), Some(count)) = (first?, last?, count?) else {
            return Err(unclear("SLURM_ARRAY_TASK_ID is set without SLURM_ARRAY_TASK_MIN, _MAX and _COUNT"));
        };
        // Any two ids are evenly spaced, whatever step Slurm reports.
        let step = if count == 2 { last.saturating_sub(first) } else { step?.unwrap_or(1) }.max(1);
        let place = |id: usize| id.checked_sub(first).filter(|past| past.is_multiple_of(step)).map(|past| past / step);
        match place(id) {
            Some(index) if index < count && place(last) == Some(count - 1) => Ok(Share { index, count }),
            _ => Err(unclear(format!(
                "the job array's {count} ids from {first} to {last} were not given as one range, FIRST-LAST:STEP"
            ))),
        }
    }

    /// From a list such as `2(x3),1`, with an entry for each node.
    fn tasks_on_node(&self) -> Option<usize> {
        let mut node = self.number("SLURM_NODEID").ok()??;
        for entry in self.text("SLURM_STEP_TASKS_PER_NODE")?.split(',') {
            let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
            match node.checked_sub(nodes.parse().ok()?) {
                Some(later) => node = later,
                None => return tasks.parse().ok(),
            }
        }
        None
    }

    /// `None` for a variable that is unset or empty.
    fn text(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    fn number(&self, name: &str) -> Result<Option<usize>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        text.trim().parse().map(Some).map_err(|_| unclear(format!("{name} is {text:?}, not a number")))
    }
}

fn unclear(why: impl fmt::Display) -> Problem {
    Problem::invalid(why).about("cannot tell this process's share").note("give it with --rank R/N")
}
