//! Checks of tickgraph's source that the compiler does not make. `scripts/guard` runs them from the repository's root.
//!
//! Each check gives a list of findings, and passes only if that is empty.

mod api;
mod circles;
mod modules;
mod skips;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "usage: scripts/guard CHECK
  api               every name and signature in guards/released-api.txt still exists
  renew-api         writes that file from this tree, at a release
  circles           no modules import each other in a circle
  skips [LOG]       no test returns early in silence, and tests/skips.txt has each that LOG of cargo test ignored";

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let here = Path::new(".");
    let findings = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["api"] => api::check(here)?,
        ["renew-api"] => api::renew(here).map(|()| Vec::new())?,
        ["circles"] => circles::check(here)?,
        ["skips"] => skips::check(here, "")?,
        ["skips", log] => skips::check(here, &std::fs::read_to_string(log)?)?,
        _ => bail!(USAGE),
    };
    for finding in &findings {
        eprintln!("error: {finding}");
    }
    Ok(if findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The files of Rust under `root`, in a fixed order, without those that builds write.
fn rust_files(root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_source = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || (name != "target" && !name.starts_with('.'))
    };
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_source).flatten();
    entries.map(walkdir::DirEntry::into_path).filter(|path| path.extension().is_some_and(|it| it == "rs"))
}

/// A temporary folder with these files, each given by its path and its text.
#[cfg(test)]
fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}
