//! The record of what has finished: for each rank, a file that only grows, with a line of JSON for each entry.
//!
//! A run is recorded after its files are written, and a line that a kill has torn does not parse. So whatever the
//! journals list is whole. No two processes write one file, which network file systems need.
//!
//! A process holds a lock on an empty file beside its journal, and never on the journal. On Windows and on SMB, a lock
//! keeps every other handle from reading the file, even within the process.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use derive_more::Display;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, names_in};
use super::rank::Share;
use crate::scenario::{Cause, Document, Problem, Result, RunOutput, unreadable, unwritable};

/// How a run ended, as the table's `status` column says it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Failed,
    Error,
    Invalid,
    Unsupported,
    #[default]
    Pending,
}

impl Status {
    pub fn of(cause: Cause) -> Self {
        match cause {
            Cause::Unmet => Self::Failed,
            Cause::Fault => Self::Error,
            Cause::Invalid => Self::Invalid,
            Cause::Unsupported => Self::Unsupported,
        }
    }

    /// Whether the run ended, and did not succeed.
    pub fn is_bad(self) -> bool {
        !matches!(self, Self::Ok | Self::Pending)
    }
}

/// How a run ended, or that it is to run again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub run: usize,
    /// Of a run's records, in any journals, the highest counts.
    pub revision: u64,
    pub status: Status,
    pub scalars: Vec<(String, String)>,
    /// See [`RunOutput::places`](crate::scenario::RunOutput::places).
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub places: BTreeMap<String, String>,
    /// The size of each file in the run's folder.
    pub files: BTreeMap<PathBuf, u64>,
    pub error: String,
    /// For a run that failed, see [`Problem::is_transient`]. Version 0.1.0 does not write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_transient: Option<bool>,
    pub device: String,
}

impl Record {
    /// Writes the files of a run that has ended, and gives its record, which has no revision yet.
    pub fn after_writing(run: usize, mut output: RunOutput, outcome: Result<()>, document: &Document) -> Self {
        let Err(problem) = outcome.and_then(|()| output.write()) else {
            let RunOutput { scalars, places, sizes: files, .. } = output;
            return Self { run, status: Status::Ok, scalars, places, files, ..Self::default() };
        };
        // Its files and its log show why it failed, so a run that has lost them is worth another try.
        let written = output.write().and(output.log(&(document.render(&problem) + "\n")).and_then(|()| output.write()));
        let is_transient = Some(problem.is_transient || written.is_err());
        let status = Status::of(problem.cause);
        let mut record = Self { run, status, error: problem.one_line(), is_transient, ..Self::default() };
        if status == Status::Failed {
            record.scalars = output.scalars;
            record.places = output.places;
        }
        record
    }

    /// Whether the run failed for a cause outside it, which may be gone by now.
    pub fn deserves_another_try(&self) -> bool {
        // In the records of version 0.1.0, only the message tells.
        const SIGNS: [&str; 6] = [
            "cannot write `",
            "the host has no memory",
            "the driver could not allocate",
            "do not fit in the memory budget",
            "the device was lost",
            "cannot remove `",
        ];
        let has_sign = || self.status == Status::Error && SIGNS.iter().any(|sign| self.error.contains(sign));
        self.is_transient.unwrap_or_else(has_sign)
    }

    /// A power cut can empty files that the journal lists.
    pub fn has_its_files(&self, folder: &Path) -> bool {
        self.files.iter().all(|(path, &size)| fs::metadata(folder.join(path)).is_ok_and(|file| file.len() == size))
    }
}

/// A file that runs have read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// From the scenario's folder.
    pub input: String,
    pub hash: String,
}

/// One line of a journal.
#[derive(Deserialize)]
#[serde(untagged)]
enum Entry {
    Record(Record),
    Input(Input),
}

/// All the journals, merged.
#[derive(PartialEq)]
pub struct History {
    /// One for each run.
    pub records: Vec<Record>,
    pub inputs: Vec<Input>,
}

impl History {
    pub fn read(folder: &Folder, runs: usize) -> Result<Self> {
        let mut history = Self { records: vec![Record::default(); runs], inputs: Vec::new() };
        for name in names_in(&folder.journals())?.iter().filter(|name| name.ends_with(".jsonl")) {
            let path = folder.journals().join(name);
            for line in BufReader::new(File::open(&path).map_err(unreadable(&path))?).split(b'\n') {
                match serde_json::from_slice(&line.map_err(unreadable(&path))?) {
                    Ok(Entry::Record(new)) => {
                        if let Some(old) = history.records.get_mut(new.run)
                            && old.revision < new.revision
                        {
                            *old = new;
                        }
                    }
                    Ok(Entry::Input(input)) => history.inputs.push(input),
                    // A line that a kill has torn.
                    Err(_) => {}
                }
            }
        }
        Ok(history)
    }

    pub fn is_complete(&self) -> bool {
        self.records.iter().all(|record| record.status != Status::Pending)
    }
}

/// This process's journal.
pub struct Journal {
    path: PathBuf,
    file: Mutex<File>,
    _lock: File,
}

impl Journal {
    /// Refuses to work beside a process that may have the same runs. Where files cannot be locked, it goes ahead.
    pub fn open(folder: &Folder, share: Share) -> Result<Self> {
        let journals = folder.journals();
        let path = journals.join(format!("{}-of-{}.jsonl", share.index, share.count));
        fs::create_dir_all(&journals).map_err(unwritable(&journals))?;
        let Some(lock) = lock_share(&journals, share)? else {
            let message = format!("another process is running this sweep in `{}`", folder.0.display());
            return Err(Problem::invalid(message).note("--table-only shows how far it is"));
        };
        let mut file = File::options().append(true).create(true).open(&path).map_err(unwritable(&path))?;
        // Ends a line that a kill may have torn.
        if file.metadata().is_ok_and(|file| file.len() > 0) {
            file.write_all(b"\n").map_err(unwritable(&path))?;
        }
        Ok(Self { path, file: file.into(), _lock: lock })
    }

    /// Adds a [`Record`] or an [`Input`], in one write.
    pub fn append(&self, entry: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(entry).map_err(Problem::fault)? + "\n";
        self.file.lock().write_all(line.as_bytes()).map_err(unwritable(&self.path))
    }

    /// Lets other machines see all of it. Of two ranks that end together, at least one then reads the other's.
    pub fn publish(&self) -> Result<()> {
        self.file.lock().sync_data().map_err(unwritable(&self.path))
    }
}

/// Whether another of the share's number of ranks has ever begun.
pub fn has_other_ranks(folder: &Folder, share: Share) -> bool {
    let ending = format!("-of-{}.jsonl", share.count);
    let names = names_in(&folder.journals()).unwrap_or_default();
    names.iter().filter_map(|name| name.strip_suffix(&ending)).any(|index| index != share.index.to_string())
}

/// The share's lock, or `None` if another process may have some of its runs.
fn lock_share(journals: &Path, share: Share) -> Result<Option<File>> {
    let is_taken = |locking| matches!(locking, Err(TryLockError::WouldBlock));
    let is_held = |path: &Path| File::open(path).is_ok_and(|other| is_taken(other.try_lock_shared()));
    let own = format!("{}-of-{}", share.index, share.count);
    // Ranks of the same count have other runs. A process with another count may have any of ours.
    let has_other_count = |name: &str| !name.contains(&format!("-of-{}.", share.count));

    // Version 0.1.0 locks the journal itself, and makes no file beside it.
    for name in names_in(journals)? {
        let path = journals.join(&name);
        let may_overlap = has_other_count(&name) || name == format!("{own}.jsonl");
        if may_overlap && !path.with_extension("lock").exists() && is_held(&path) {
            return Ok(None);
        }
    }

    // Windows cannot lock a handle that only appends, and NFS needs one that writes.
    let path = journals.join(format!("{own}.lock"));
    let lock = File::options().read(true).write(true).create(true).truncate(false).open(&path);
    let lock = lock.map_err(unwritable(&path))?;
    if is_taken(lock.try_lock()) {
        return Ok(None);
    }
    // Listed after locking, so that of two processes that start together at least one sees the other.
    let mut others = names_in(journals)?.into_iter().filter(|name| name.ends_with(".lock") && has_other_count(name));
    Ok((!others.any(|name| is_held(&journals.join(name)))).then_some(lock))
}
