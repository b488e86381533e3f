//! A sweep's folder, and the file in it that says which sweep it belongs to.
//!
//! The folder holds that file, `sweep.json`, and `journals/`, `runs/` and `results.csv`. A folder that holds anything
//! else, or another sweep, is never written to.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

use super::runs::Runs;
use crate::scenario::{Document, Problem, Result, RunOutput, quoted, refuse, unreadable, unwritable};
use crate::whole_file::SAVING;

/// Of the whole folder: this file, the journals and the layout.
const VERSION: u64 = 1;

/// What makes a sweep the same one, so that it may be resumed.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u64,
    /// For people: a scenario may be moved or renamed.
    scenario: String,
    scenario_hash: String,
    runs: usize,
    parameters: Vec<String>,
    values_hash: String,
    set: Vec<String>,
    scalars: Vec<String>,
}

impl Manifest {
    pub fn new(document: &Document, runs: &Runs, scalars: &[String]) -> Self {
        // The last of a name counts, and their order does not.
        let set: std::collections::BTreeMap<_, _> = runs.set.iter().map(|one| (&one.name, &one.value)).collect();
        Self {
            version: VERSION,
            scenario: document.path.to_string_lossy().into_owned(),
            scenario_hash: format!("{:032x}", xxh3_128(document.text.as_bytes())),
            runs: runs.len(),
            parameters: runs.names.clone(),
            values_hash: runs.hash(),
            set: set.iter().map(|(name, value)| format!("{name}={value}")).collect(),
            scalars: scalars.to_vec(),
        }
    }

    /// The first way in which this sweep is not the `old` one.
    fn difference(&self, old: &Self) -> Option<String> {
        let list = |names: &Vec<String>| if names.is_empty() { "none".to_owned() } else { quoted(names) };
        let lists = [
            ("varied parameters are", &old.parameters, &self.parameters),
            ("--set options are", &old.set, &self.set),
            ("scalars are", &old.scalars, &self.scalars),
        ];
        if old.scenario_hash != self.scenario_hash {
            Some(format!("its scenario, `{}`, had another text", old.scenario))
        } else if let Some((what, old, new)) = lists.into_iter().find(|(_, old, new)| old != new) {
            Some(format!("its {what} {}, and this one's are {}", list(old), list(new)))
        } else if old.runs != self.runs {
            Some(format!("it has {} runs, and this one has {}", old.runs, self.runs))
        } else {
            (old.values_hash != self.values_hash).then(|| "its parameters have other values".to_owned())
        }
    }
}

/// The paths in a sweep's folder, which need not exist yet.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn run(&self, run: usize) -> PathBuf {
        self.runs().join(run.to_string())
    }

    fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    pub fn table(&self) -> PathBuf {
        self.0.join("results.csv")
    }

    fn manifest(&self) -> PathBuf {
        self.0.join("sweep.json")
    }

    /// Whether this sweep has begun here. It fails if the folder holds anything else.
    pub fn holds(&self, sweep: &Manifest) -> Result<bool> {
        // Listed first: another rank may be starting, and it makes the manifest before all else.
        let others: Vec<_> = names_in(&self.0)?.into_iter().filter(|name| !name.starts_with('.')).collect();
        let path = self.manifest();
        let text = match fs::read(&path) {
            Ok(text) => text,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(unreadable(&path)(error)),
            Err(_) if others.is_empty() => return Ok(false),
            Err(_) => {
                let problem = format!("`{}` is not a sweep's folder, and holds {}", self.0.display(), quoted(others));
                return Err(Problem::invalid(problem).note("give --out a new or empty folder"));
            }
        };
        let old: serde_json::Value = serde_json::from_slice(&text).map_err(unreadable(&path))?;
        if old["version"] != VERSION {
            refuse!("`{}` has version {}, and this tickgraph reads {VERSION}", path.display(), old["version"]);
        }
        let old = Manifest::deserialize(old).map_err(unreadable(&path))?;
        sweep.difference(&old).map_or(Ok(true), |why| Err(self.is_of_another_sweep(&why)))
    }

    pub fn is_of_another_sweep(&self, why: &str) -> Problem {
        Problem::invalid(format!("`{}` belongs to a different sweep: {why}", self.0.display()))
            .note("give --out another folder, or remove this one to start again")
    }

    /// Of ranks that start together one wins, and the others check that they agree with it.
    pub fn begin(&self, sweep: &Manifest) -> Result<()> {
        let write = || {
            fs::create_dir_all(&self.0)?;
            let _saving = SAVING.read();
            let file = self.temporary_file((serde_json::to_string_pretty(sweep)? + "\n").as_bytes())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(self.manifest()).map_err(|failure| failure.error)
        };
        match write() {
            Err(error) if !self.manifest().exists() => Err(unwritable(&self.manifest())(error)),
            _ => self.holds(sweep).map(drop),
        }
    }

    /// It does not wait for the disk, since the table can always be made again.
    pub fn replace_table(&self, bytes: &[u8]) -> Result<()> {
        let _saving = SAVING.read();
        let written = self.temporary_file(bytes).and_then(|file| Ok(file.persist(self.table())?));
        written.map(drop).map_err(unwritable(&self.table()))
    }

    /// A hidden file, to be given its name once it is whole.
    fn temporary_file(&self, bytes: &[u8]) -> std::io::Result<NamedTempFile> {
        // Opened by hand, because a temporary file's own permissions are private.
        let mut file = tempfile::Builder::new().make_in(&self.0, |path| File::create_new(path))?;
        file.write_all(bytes).map(|()| file)
    }

    /// Removes what earlier tries at the `runs`, which are in order, have left.
    pub fn clear(&self, runs: &[usize]) -> Result<()> {
        fs::create_dir_all(self.runs()).map_err(unwritable(&self.runs()))?;
        for name in names_in(&self.runs())? {
            if let Ok(run) = name.trim_end_matches(".log").parse()
                && runs.binary_search(&run).is_ok()
            {
                RunOutput::remove(&self.run(run))?;
            }
        }
        Ok(())
    }
}

/// The names in a folder, in order. A folder that does not exist has none.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let name = |entry: std::io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let mut names = match fs::read_dir(folder).and_then(|entries| entries.map(name).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        names => names.map_err(unreadable(folder))?,
    };
    names.sort_unstable();
    Ok(names)
}
