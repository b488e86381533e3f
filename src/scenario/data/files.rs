//! Reading a file within a limit, and writing one whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use parking_lot::RwLock;

use crate::scenario::problem::{Problem, Result, refuse};

/// Held while a temporary file exists.
static SAVING: RwLock<()> = RwLock::new(());

pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let unreadable = |error| Problem::invalid(format!("cannot read `{}`: {error}", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let mut size = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        // A pipe claims to be empty.
        size = file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64;
    }
    if size > limit {
        refuse!("`{}` has {size} bytes; the limit is {limit}", path.display());
    }
    Ok(bytes)
}

/// Makes the folders on the way. If anything fails, an older file stays as it was.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).map_err(|error| Problem::fault(format!("cannot write `{}`: {error}", path.display())))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // Such as /dev/stdout, which a rename would destroy.
        return fs::write(path, bytes);
    }
    let path = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let _saving = SAVING.read();
    // Opened by hand, because a temporary file's own permissions are private.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Ends the process once no save is under way, so that no temporary file is left.
pub fn exit_between_saves(status: i32) -> ! {
    let _no_more_saves = SAVING.write();
    // `std::process::exit` would run the driver's destructors under its own threads.
    signal_hook::low_level::exit(status)
}
