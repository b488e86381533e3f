//! Changing the end of a file whole or not at all, at a cost that does not grow with the file.
//!
//! A kill can cut a write short wherever it crosses from one page of the file to the next. So only a change within one
//! page is made in place. Any other is made in a hidden *spare* copy, which then trades places with the file. The old
//! file becomes the spare, and lacks only the latest changes, so each byte is written twice in all.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::exit::Unfinished;

/// The smallest page of any system.
const PAGE: u64 = 4096;

/// A new end for a file.
pub struct Edit {
    /// How many of the file's bytes stay.
    pub keep: u64,
    /// What follows them.
    pub tail: Vec<u8>,
    /// An offset among the bytes that stay, and new bytes for it. Every edit of one file has the same offset.
    pub head: Option<(u64, Vec<u8>)>,
}

impl Edit {
    /// The size of the file afterwards.
    pub fn size(&self) -> u64 {
        self.keep.saturating_add(self.tail.len() as u64)
    }

    /// Changes the file itself, so a kill may leave a part of the change.
    pub fn apply_in_place(&self, path: &Path) -> io::Result<()> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let mut old_tail = Vec::new();
        file.seek(SeekFrom::Start(self.keep))?;
        (&file).take(self.tail.len() as u64).read_to_end(&mut old_tail)?;
        let outcome = self.write_to(&mut file);
        if outcome.is_err() {
            // A full disk takes a part of a write. Undoing that needs no more room.
            let _ = Self { keep: self.keep, tail: old_tail, head: None }.write_to(&mut file);
        }
        outcome
    }

    fn write_to(&self, file: &mut File) -> io::Result<()> {
        file.seek(SeekFrom::Start(self.keep))?;
        file.write_all(&self.tail)?;
        if let Some((offset, bytes)) = &self.head {
            file.seek(SeekFrom::Start(*offset))?;
            file.write_all(bytes)?;
        }
        file.set_len(self.size())
    }

    fn is_within_one_page(&self) -> bool {
        self.head.is_none() && self.size() <= (self.keep / PAGE + 1) * PAGE
    }
}

/// The spare of each file that has needed one, by the file's real path. Dropping this removes them.
#[derive(Default)]
pub struct Spares(HashMap<PathBuf, Spare>);

#[derive(Default)]
struct Spare {
    /// Which of the two names it has. The old file needs a name of its own before the spare can take its place.
    name: usize,
    /// How many of its first bytes are the file's, apart from an edit's `head`.
    current: u64,
    /// Whether the folder has refused a spare, as a file system without hard links does.
    is_refused: bool,
}

impl Spares {
    /// Changes the file at `path`, whole or not at all. Where no spare can be had, it is changed in place.
    pub fn apply(&mut self, edit: &Edit, path: &Path) -> io::Result<()> {
        if edit.is_within_one_page() {
            return edit.apply_in_place(path);
        }
        let path = fs::canonicalize(path)?;
        let spare = self.0.entry(path.clone()).or_insert_with(|| {
            remove_spares(&path);
            Spare::default()
        });
        if !spare.is_refused {
            let Err(error) = spare.replace(edit, &path) else { return Ok(()) };
            tracing::debug!(target: "tickgraph::data", "changing {} in place: {error}", path.display());
            spare.is_refused = true;
            remove_spares(&path);
        }
        edit.apply_in_place(&path)
    }

    /// Removes the spare of a file that is started afresh or cut back, even one that a killed process has left.
    pub fn forget(&mut self, path: &Path) {
        if let Ok(path) = fs::canonicalize(path) {
            self.0.remove(&path);
            remove_spares(&path);
        }
    }
}

impl Spare {
    fn replace(&mut self, edit: &Edit, path: &Path) -> io::Result<()> {
        let spare_path = spare_of(path, self.name);
        let mut file = File::open(path)?;
        let mut spare = File::options().write(true).create_new(self.current == 0).open(&spare_path)?;
        spare.set_permissions(file.metadata()?.permissions())?;
        let current = self.current.min(edit.keep);
        file.seek(SeekFrom::Start(current))?;
        spare.seek(SeekFrom::Start(current))?;
        io::copy(&mut file.take(edit.keep - current), &mut spare)?;
        edit.write_to(&mut spare)?;
        drop(spare);

        self.name = 1 - self.name;
        self.current = edit.keep;
        fs::hard_link(path, spare_of(path, self.name))?;
        fs::rename(spare_path, path)
    }
}

impl Unfinished for Spares {
    fn finish(&mut self) {
        for (path, _) in self.0.drain() {
            remove_spares(&path);
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.finish();
    }
}

fn spare_of(path: &Path, name: usize) -> PathBuf {
    path.with_file_name(format!(".{}.spare{name}", path.file_name().unwrap_or_default().display()))
}

fn remove_spares(path: &Path) {
    for name in 0..2 {
        let _ = fs::remove_file(spare_of(path, name));
    }
}
