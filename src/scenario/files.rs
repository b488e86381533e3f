//! Reading a file within a limit, and writing one whole or not at all.

use std::any::Any;
use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use tickgraph_shader::{LFS_POINTER_BYTES, refuse_lfs_pointer};

use super::problem::{Problem, Result, refuse};
use crate::whole_file::replace;

/// The file's bytes, unless it has more than `limit`. It may be a pipe.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(unreadable(path))?;
    let mut size = file.metadata().map_err(unreadable(path))?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        if bytes.try_reserve_exact(size as usize).is_err() {
            return Err(Problem::transient(format!(
                "the host has no memory for the {size} bytes of `{}`",
                path.display()
            )));
        }
        // A pipe claims to be empty, so the limit is checked again on what was read.
        size = file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable(path))? as u64;
    }
    if size > limit {
        refuse!("`{}` has {size} bytes; the limit is {limit}", path.display());
    }
    refuse_lfs_pointer(&bytes).map_err(unreadable(path))?;
    Ok(bytes)
}

/// A file of which any part can be read.
pub trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

/// Opens a file to read parts of it. A pipe is read whole, within `limit`, and so is what may be a Git LFS pointer.
pub fn open_seekable(path: &Path, limit: u64) -> Result<Box<dyn Seekable>> {
    if path.metadata().is_ok_and(|file| file.is_file() && file.len() >= LFS_POINTER_BYTES) {
        return Ok(Box::new(BufReader::new(File::open(path).map_err(unreadable(path))?)));
    }
    Ok(Box::new(Cursor::new(read_file(path, limit)?)))
}

/// Makes the folders on the way. If anything fails, an older file stays as it was.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).map_err(unwritable(path))
}

/// A path as a scenario gives it. One typed on Windows works everywhere.
pub fn resolve(folder: &Path, path: &str) -> PathBuf {
    folder.join(path.replace('\\', "/"))
}

/// One name for all paths to a file, whether or not it exists yet.
pub fn identity(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let resolved = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
    path.ancestors().find_map(resolved).unwrap_or(path.clone())
}

/// For `map_err`. A file that cannot be read counts as the scenario's mistake.
pub fn unreadable<E: std::fmt::Display + Any>(path: &Path) -> impl Fn(E) -> Problem {
    move |error| {
        let is_transient = (&error as &dyn Any).downcast_ref().is_some_and(is_of_the_system);
        Problem { is_transient, ..Problem::invalid(format!("cannot read `{}`: {error}", path.display())) }
    }
}

/// For `map_err` on reading a file that is open, where the caller names the file.
pub fn read_failure(error: io::Error) -> Problem {
    Problem { is_transient: is_of_the_system(&error), ..Problem::invalid(error) }
}

/// Whether the system failed to read a file that is there, as when a file server is down.
fn is_of_the_system(error: &io::Error) -> bool {
    use ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound, OutOfMemory, PermissionDenied};
    match error.kind() {
        NotFound | PermissionDenied | IsADirectory | NotADirectory | InvalidFilename => false,
        OutOfMemory => true,
        _ => error.raw_os_error().is_some(),
    }
}

/// For `map_err`. A file that cannot be written is not the scenario's mistake.
pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::transient(format!("cannot write `{}`: {error}", path.display()))
}
