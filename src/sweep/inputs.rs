//! The data and shader files that a sweep's runs have read, which must stay as they were until it is done.
//!
//! Otherwise one table would mix results from different inputs. A file's hash goes into the journal when a run first
//! reads it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3;

use super::journal::{Input, Journal};
use crate::scenario::{At, Problem, Result};

/// When a file was changed, and its size.
type Stamp = (Option<SystemTime>, u64);

/// The files that runs have read so far, in this process or an earlier one.
pub struct Inputs<'a> {
    /// The scenario's.
    folder: &'a Path,
    /// By path from the folder: the hash, and the stamp that the file had then.
    known: Mutex<HashMap<String, (String, Stamp)>>,
    /// When the last check of all of them began, or the change that a check has found.
    verified: Mutex<Result<Option<Instant>>>,
}

impl<'a> Inputs<'a> {
    /// Fails with what has become of one of the `recorded` files.
    pub fn check(folder: &'a Path, recorded: &[Input]) -> Result<Self, String> {
        let inputs = Self { folder, known: Mutex::default(), verified: Mutex::new(Ok(None)) };
        for Input { input, hash } in recorded {
            let path = folder.join(input);
            match inputs.hash(input) {
                Ok((now, _)) if now == *hash => {}
                Ok(_) => return Err(format!("`{}` has changed since its runs read it", path.display())),
                Err(error) => return Err(format!("its runs read `{}`: {error}", path.display())),
            }
        }
        Ok(inputs)
    }

    /// Writes the files that are new to the journal, and fails if another has changed.
    pub fn add(&self, paths: impl IntoIterator<Item = PathBuf>, journal: &Journal) -> Result<()> {
        // A pipe cannot be read twice.
        for path in paths.into_iter().filter(|path| path.is_file()) {
            let input = self.name_of(&path);
            match self.hash(&input).map_err(Problem::fault).about(format_args!("`{}`", path.display()))? {
                (hash, None) => journal.append(&Input { input, hash })?,
                (hash, Some(first)) if hash == first => {}
                _ => return Err(changed(&path)),
            }
        }
        Ok(())
    }

    /// Fails unless every known file was still as it had been, at some time after `moment`. Runs that end together
    /// thus share one check.
    pub fn verify(&self, moment: Instant) -> Result<()> {
        let mut verified = self.verified.lock();
        if verified.clone()? > Some(moment) {
            return Ok(());
        }
        let began = Instant::now();
        let inputs: Vec<_> = self.known.lock().keys().cloned().collect();
        let is_intact = |input: &str| self.hash(input).is_ok_and(|(hash, first)| first == Some(hash));
        *verified = match inputs.iter().find(|input| !is_intact(input)) {
            Some(input) => Err(changed(&self.folder.join(input))),
            None => Ok(Some(began)),
        };
        verified.clone().map(drop)
    }

    /// Relative where it can be, so that the scenario may move with its files.
    fn name_of(&self, path: &Path) -> String {
        let real_folder = fs::canonicalize(self.folder.join(".")).unwrap_or_default();
        let within = path.strip_prefix(&real_folder).or_else(|_| path.strip_prefix(self.folder));
        within.unwrap_or(path).to_string_lossy().into_owned()
    }

    /// The file's hash now, and the first that it had. It is read only if its stamp has changed.
    fn hash(&self, input: &str) -> io::Result<(String, Option<String>)> {
        let path = self.folder.join(input);
        let mut known = self.known.lock();
        let stamp = fs::metadata(&path).map(|file| (file.modified().ok(), file.len()))?;
        let Some((first, seen)) = known.get_mut(input) else {
            let hash = hash_of(&path)?;
            known.insert(input.to_owned(), (hash.clone(), stamp));
            return Ok((hash, None));
        };
        let hash = if *seen == stamp { first.clone() } else { hash_of(&path)? };
        if hash == *first {
            *seen = stamp;
        }
        Ok((hash, Some(first.clone())))
    }
}

fn changed(path: &Path) -> Problem {
    Problem::fault(format!("`{}` has changed during the sweep", path.display()))
        .note("put it back as it was, and the same command resumes")
}

fn hash_of(path: &Path) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut BufReader::with_capacity(1 << 16, File::open(path)?), &mut hasher)?;
    Ok(format!("{:032x}", hasher.digest128()))
}
