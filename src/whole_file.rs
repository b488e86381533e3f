//! Writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use parking_lot::RwLock;

/// Held for reading while a temporary file exists.
pub(crate) static SAVING: RwLock<()> = RwLock::new(());

/// Names of what the process has open already. Even where that is a file, it must not be replaced.
const STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// Whether the path names something that can only be written to, and not replaced, such as a pipe.
pub(crate) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|old| !old.is_file()) || STREAMS.iter().any(|stream| path.starts_with(stream))
}

/// Makes the folders on the way. If anything fails, an older file stays as it was.
///
/// On Linux the new file has no name until it is whole, so even a kill leaves nothing behind.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// As [`replace`], for contents that `write` gives piece by piece.
pub(crate) fn replace_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let write_buffered = |file: &mut dyn Write| {
        let mut file = BufWriter::with_capacity(1 << 16, file);
        write(&mut file).and_then(|()| file.flush())
    };
    if is_stream(path) {
        return write_buffered(&mut File::options().append(true).open(path)?);
    }
    let path = if path.exists() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    let _saving = SAVING.read();
    let mut file = AtomicWriteFile::open(&path)?;
    write_buffered(&mut file)?;
    file.commit()
}
