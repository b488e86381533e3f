//! What one run of a sweep leaves behind: files in a folder of its own, a log, and scalars.
//!
//! A run never writes outside its folder, but for the log beside it. Small outputs wait in memory, so that the device's
//! thread does not wait for the disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use crate::scenario::files::unwritable;
use crate::scenario::format::FileKeys;
use crate::scenario::problem::{Problem, Result};

/// Less than this waits in memory for the run's end, when another thread can write it.
const MOST_UNWRITTEN_BYTES: usize = 256 << 10;

/// The output of one run, of which some may not be on disk yet.
#[derive(Default)]
pub struct RunOutput {
    pub folder: PathBuf,
    /// Files by their path in the folder.
    unwritten: Vec<(PathBuf, Vec<u8>)>,
    unlogged: String,
    /// The size of each file that has been saved, by its path in the folder.
    pub sizes: BTreeMap<PathBuf, u64>,
    /// Each column's name and value.
    pub scalars: Vec<(String, String)>,
    /// For a column such as `x` that picked a lone number, the name that it would have among several, such as `x[0]`.
    pub places: BTreeMap<String, String>,
}

impl RunOutput {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    /// The file's path within a run's folder, which it must not leave.
    pub fn place(file: &FileKeys) -> Result<PathBuf> {
        let path = file.path(Path::new(""))?;
        let parts = || path.components().filter(|part| *part != Component::CurDir);
        if parts().next().is_none() || !parts().all(|part| matches!(part, Component::Normal(_))) {
            let problem = Problem::invalid(format!("`{}` is not inside the run's own folder", path.display()));
            return Err(problem.note("in a sweep, a saved file's path must be relative, and have no `..`"));
        }
        Ok(parts().collect())
    }

    /// Adds a file, which is written now or later.
    pub fn save(&mut self, file: &FileKeys, bytes: Vec<u8>) -> Result<()> {
        let place = Self::place(file)?;
        self.sizes.insert(place.clone(), bytes.len() as u64);
        self.unwritten.push((place, bytes));
        self.write_if_full()
    }

    /// Adds text to the log, which is written now or later.
    pub fn log(&mut self, text: &str) -> Result<()> {
        self.unlogged += text;
        self.write_if_full()
    }

    fn write_if_full(&mut self) -> Result<()> {
        let bytes = self.unlogged.len() + self.unwritten.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        if bytes > MOST_UNWRITTEN_BYTES { self.write() } else { Ok(()) }
    }

    /// Writes the files in place. They count only once the sweep has recorded the run, so a torn one does no harm.
    pub fn write(&mut self) -> Result<()> {
        if !self.unlogged.is_empty() {
            let path = log_of(&self.folder);
            let text = std::mem::take(&mut self.unlogged);
            let file = File::options().append(true).create(true).open(&path);
            file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(unwritable(&path))?;
        }
        for (place, bytes) in self.unwritten.drain(..) {
            let path = self.folder.join(place);
            let made = path.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| fs::write(&path, bytes)).map_err(unwritable(&path))?;
        }
        Ok(())
    }

    /// Removes all that a run with this `folder` has written, so that it can start afresh.
    pub fn remove(folder: &Path) -> Result<()> {
        let removals = [fs::remove_dir_all(folder), fs::remove_file(log_of(folder))];
        match removals.into_iter().filter_map(Result::err).find(|error| error.kind() != ErrorKind::NotFound) {
            Some(error) => Err(Problem::transient(format!("cannot remove `{}`: {error}", folder.display()))),
            None => Ok(()),
        }
    }
}

/// Beside the folder, where no saved file can have its name.
fn log_of(folder: &Path) -> PathBuf {
    folder.with_extension("log")
}
