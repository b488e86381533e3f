//! Recognises the short text that Git LFS leaves in place of a file that it has not fetched.
//!
//! It is in this crate, the lowest that reads users' files, so that every reader says the same.

/// A pointer is shorter than this, by the specification of Git LFS.
pub const LFS_POINTER_BYTES: u64 = 1024;

/// Fails with the reason if `file` is a pointer. It is enough to give the first [`LFS_POINTER_BYTES`].
pub fn refuse_lfs_pointer(file: &[u8]) -> Result<(), &'static str> {
    if (file.len() as u64) < LFS_POINTER_BYTES && file.starts_with(b"version https://git-lfs.github.com/spec/") {
        return Err("it is a Git LFS pointer, not the file itself; fetch the file with `git lfs pull`");
    }
    Ok(())
}
