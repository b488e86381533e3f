//! Writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use parking_lot::RwLock;

/// Held for reading while a temporary file exists.
pub(crate) static SAVING: RwLock<()> = RwLock::new(());

/// Makes the folders on the way. If anything fails, an older file stays as it was.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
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
