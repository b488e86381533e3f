//! Which share of a sweep this process has, from the variables that its launcher set.
//!
//! It knows Open MPI, MPICH, and Slurm's steps and job arrays. Variables that contradict each other are refused: a
//! wrong guess would leave runs undone, or do them twice.

use std::fmt;
use std::str::FromStr;

use crate::scenario::{Problem, Result};

/// Each MPI's variables for a process's rank and for the number of ranks: in all, and on its own machine.
const MPI_RANKS: [(&str, &str); 2] = [("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")];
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

/// Looks up a variable.
pub struct Environment<F>(pub F);

impl<F: Fn(&str) -> Option<String>> Environment<F> {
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
        let slurm = self.is_under_srun()?.then_some(("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"));
        for (rank, size) in MPI_RANKS.into_iter().chain(slurm) {
            let (Some(index), Some(count)) = (self.number(rank)?, self.number(size)?) else { continue };
            if index >= count {
                return Err(unclear(format!("{rank} is {index}, and {size} only {count}")));
            }
            return Ok(Share { index, count });
        }
        Ok(Share::WHOLE)
    }

    /// A batch script has `SLURM_PROCID` and `SLURM_NTASKS` too, though it is one process. So has the shell of
    /// `salloc`, whose step has one of the reserved numbers.
    fn is_under_srun(&self) -> Result<bool> {
        const FIRST_RESERVED_STEP: usize = 0xffff_fff0;
        let is_reserved = self.number("SLURM_STEP_ID").is_ok_and(|step| step >= Some(FIRST_RESERVED_STEP));
        Ok(self.number("SLURM_STEP_NUM_TASKS")?.is_some() && !is_reserved)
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
        for entry in self.0("SLURM_STEP_TASKS_PER_NODE")?.split(',') {
            let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
            match node.checked_sub(nodes.parse().ok()?) {
                Some(later) => node = later,
                None => return tasks.parse().ok(),
            }
        }
        None
    }

    /// `None` for a variable that is unset or empty.
    fn number(&self, name: &str) -> Result<Option<usize>> {
        let Some(text) = self.0(name).filter(|text| !text.is_empty()) else { return Ok(None) };
        text.trim().parse().map(Some).map_err(|_| unclear(format!("{name} is {text:?}, not a number")))
    }
}

fn unclear(why: impl fmt::Display) -> Problem {
    Problem::invalid(why).about("cannot tell this process's share").note("give it with --rank R/N")
}
