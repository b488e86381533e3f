//! What a sweep's process and the worker of one of its devices say to each other.
//!
//! A worker has no state that the sweep needs: it is given runs, writes their files, and hands back their records. Each
//! run that it is given comes back once, as `Finished`, `PutBack` or `SetApart`, unless the worker dies.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::journal::Record;
use super::runs::RunSettings;
use crate::scenario::{Counts, Problem, Result, Setup};

/// All that a worker needs to know before it can take runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub scenario_path: OsString,
    /// The file may change during the sweep, or be a pipe.
    pub scenario_text: String,
    /// The text of each `--scalar`.
    pub scalars: Vec<String>,
    pub folder: OsString,
    pub setup: Setup,
}

/// To a worker.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Asks for `Gpus`, before a device is open.
    ListGpus,
    /// Asks for `Opened`.
    Open(Box<Opening>),
    /// Asks for `Mistake`.
    FindMistake(RunSettings),
    /// Starts a group of up to `together` runs, which lasts until `Done`.
    Group { first: RunSettings, together: usize },
    /// Answers `Take`.
    Runs(Vec<RunSettings>),
    /// Answers a `Filled` that waits, with whether the group is to run.
    Proceed(bool),
    /// Asks for `Done`, once every run that has ended is `Finished`.
    Flush,
    /// Asks for `Done`, once the device is closed.
    Close,
}

/// From a worker.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The indices of all the GPUs of the best kind.
    Gpus(Result<Vec<String>>),
    /// The device's name.
    Opened(Result<String>),
    /// What makes the scenario invalid under the settings, if anything does.
    Mistake(Option<Problem>),
    /// Asks for up to this many more runs for the group.
    Take(usize),
    /// The group has no room for this run.
    PutBack(usize),
    /// The group has this many runs and takes no more. They read these files. It `waits` for `Proceed` if one of them is
    /// new, since a file's first hash must be taken before the runs' steps read it.
    Filled { runs: usize, inputs: Vec<OsString>, waits: bool },
    /// These runs are to start again, in a group of their own.
    SetApart(Vec<usize>),
    /// How many runs' worth of ticks the unfinished runs have had.
    UnderWay(f64),
    /// A run's files are written. This may come after its group is `Done`.
    Finished(Record),
    /// All that the worker's engines have done so far.
    Counts(Counts),
    /// A problem means that the device could not be opened again, or closed.
    Done(Result<()>),
}
