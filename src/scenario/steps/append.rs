//! The `save` step with `append`, which adds a row or a frame to a file.
//!
//! A run's first entry replaces the file, and each later one is added whole or not at all. Nothing waits in memory.
//! A sweep's files count only once their run is recorded, so they are changed in place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::StepRunner;
use crate::scenario::exit::FinishedAtExit;
use crate::scenario::files::{resolve, unwritable, write_file};
use crate::scenario::format::{FileKeys, Name, Step};
use crate::scenario::growing_file::{Edit, Spares};
use crate::scenario::problem::{Problem, Result, refuse};
use crate::scenario::values::{AppendedFile, AppendedKind, Colouring, Selection};
use crate::whole_file::is_stream;

#[derive(Default)]
pub(super) struct Appended {
    /// By [`StepRunner::name_of`].
    files: BTreeMap<PathBuf, AppendedFile>,
    spares: FinishedAtExit<Spares>,
}

impl StepRunner<'_, '_> {
    /// Refuses an entry that the file cannot take, and notes that the file will exist.
    pub(super) fn plan_to_append(&mut self, selection: &Selection, file: &FileKeys, is_coloured: bool) -> Result<()> {
        let name = self.name_of(file)?;
        file.check()?;
        let new = AppendedFile::new(file, selection, is_coloured)?;
        if new.kind != AppendedKind::Table {
            file.check_can_save(selection)?;
        }
        let is_saved = !self.state.saved.insert(name.clone());
        match self.state.appended.files.get(&name) {
            Some(old) if old.form != new.form => refuse!("`{}` has {}, and this adds {}", old.file, old.form, new.form),
            Some(_) => {}
            None if is_saved => {
                refuse!("an earlier step replaces `{}`; give all its saves `append`, or none", new.file)
            }
            None => drop(self.state.appended.files.insert(name, new)),
        }
        Ok(())
    }

    /// Refuses to replace a file that an earlier step appends to.
    pub(super) fn check_not_appended(&self, name: &Path) -> Result<()> {
        match self.state.appended.files.get(name) {
            Some(old) => refuse!("an earlier step appends to `{}`; give all its saves `append`, or none", old.file),
            None => Ok(()),
        }
    }

    /// Adds the selection, whose cover's bytes are `cover`, as [`Self::plan_to_append`] has allowed.
    pub(super) fn append(
        &mut self,
        selection: &Selection,
        cover: Vec<u8>,
        file: &FileKeys,
        colouring: Option<&Colouring>,
    ) -> Result<()> {
        let name = self.name_of(file)?;
        let Some(mut appended) = self.state.appended.files.get(&name).cloned() else { return Ok(()) };
        let path = self.path_on_disk(file)?;
        if appended.kind != AppendedKind::Table && is_stream(&path) {
            refuse!("`{}` is not a regular file, so only CSV rows can be appended to it", path.display());
        }
        let entry = match appended.kind {
            AppendedKind::Table => appended.row(file, selection, &cover)?,
            AppendedKind::Animation => appended.frame(&file.encode(selection, cover, colouring)?)?,
            AppendedKind::Grids | AppendedKind::Points => {
                // The frame is whole before the collection names it.
                self.save_frame(&appended, file.encode(selection, cover, None)?)?;
                appended.listing()
            }
        };
        let edit = appended.add(entry);
        self.change_file(&path, &edit)?;
        if appended.entries == 1 {
            remove_later_frames(&appended, &path);
        }
        self.record(name, appended, edit.size());
        Ok(())
    }

    /// The files that have been appended to, for a checkpoint. They are on the disk when this returns.
    pub(super) fn appended_files(&self) -> Result<Vec<AppendedFile>> {
        for appended in self.state.appended.files.values() {
            let path = self.path_on_disk(&FileKeys::of(&unplaced(&appended.file)))?;
            if !is_stream(&path) {
                File::options().write(true).open(&path).and_then(|file| file.sync_all()).map_err(unwritable(&path))?;
            }
        }
        Ok(self.state.appended.files.values().cloned().collect())
    }

    /// Cuts the files back to what [`Self::appended_files`] once gave, so that later steps go on from there.
    pub(super) fn restore_appended_files(&mut self, files: Vec<AppendedFile>) -> Result<()> {
        let keys = self.spawned.job.all_steps().into_iter().filter_map(|step| match step {
            Step::Save(save) if save.append => save.file.as_ref(),
            _ => None,
        });
        let keys: BTreeSet<_> = keys.map(|key| key.as_str()).collect();
        if let Some(other) = files.iter().find(|appended| !keys.contains(appended.file.as_str())) {
            refuse!("no step of this scenario appends to `{}`, so it is not cut back", other.file);
        }
        for appended in files.into_iter().filter(|appended| appended.entries > 0) {
            let key = unplaced(&appended.file);
            let file = FileKeys::of(&key);
            let path = self.path_on_disk(&file)?;
            let ending = appended.ending();
            if !is_stream(&path) && !self.context.is_rerun {
                check_size(&path, ending.keep)?;
                self.state.appended.spares.lock().forget(&path);
                ending.apply_in_place(&path).map_err(unwritable(&path))?;
                remove_later_frames(&appended, &path);
            }
            let name = self.name_of(&file)?;
            self.state.saved.insert(name.clone());
            self.record(name, appended, ending.size());
        }
        Ok(())
    }

    fn record(&mut self, name: PathBuf, appended: AppendedFile, size: u64) {
        if let Some(output) = &mut self.context.output {
            output.sizes.insert(name.clone(), size);
        }
        self.state.appended.files.insert(name, appended);
    }

    fn path_on_disk(&self, file: &FileKeys) -> Result<PathBuf> {
        let path = self.destination(file)?;
        Ok(self.context.output.as_ref().map_or(path.clone(), |output| output.folder.join(path)))
    }

    /// Saves the file of a collection's next frame.
    fn save_frame(&mut self, collection: &AppendedFile, bytes: Vec<u8>) -> Result<()> {
        let frame = collection.frame_file(collection.entries).unwrap_or_default();
        let path = resolve(Path::new(""), &collection.file).with_file_name(frame);
        self.replace_file(&FileKeys::of(&unplaced(&path.to_string_lossy())), bytes)?;
        self.context.output.as_mut().map_or(Ok(()), |output| output.write())
    }

    fn change_file(&self, path: &Path, edit: &Edit) -> Result<()> {
        if is_stream(path) {
            return write_file(path, &edit.tail);
        }
        let is_in_sweep = self.context.output.is_some();
        let mut spares = self.state.appended.spares.lock();
        let outcome = match edit.keep {
            0 if is_in_sweep => {
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, &edit.tail))
            }
            0 => {
                spares.forget(path);
                return write_file(path, &edit.tail);
            }
            written => {
                check_size(path, written)?;
                if is_in_sweep { edit.apply_in_place(path) } else { spares.apply(edit, path) }
            }
        };
        outcome.map_err(unwritable(path))
    }
}

/// A `file` key that is not written in the scenario.
fn unplaced(file: &str) -> Name {
    Name { value: file.to_owned(), ..Name::default() }
}

/// Going on with a file that has lost entries would leave a gap in it.
fn check_size(path: &Path, written: u64) -> Result<()> {
    let size = path.metadata().map_err(unwritable(path))?.len();
    if size < written {
        let path = path.display();
        return Err(Problem::fault(format!("`{path}` has {size} bytes, where this run has appended {written}")));
    }
    Ok(())
}

/// Removes the frames that an earlier run left beyond those of the collection at `path`.
fn remove_later_frames(collection: &AppendedFile, path: &Path) {
    for frame in (collection.entries..u64::MAX).map_while(|nth| collection.frame_file(nth)) {
        if fs::remove_file(path.with_file_name(frame)).is_err() {
            break;
        }
    }
}
