//! Gathers the arrays that steps save to one `.safetensors` file, since each writing of it copies all that it holds.
//!
//! A file's first array is written at once, so that a path that cannot be written stops the scenario there. Later ones
//! wait, but never past the scenario's end, a step that uses the file, or a `run` that may be long. So no step can tell,
//! and a process that is killed loses only its last moments. One that is interrupted writes them before it ends.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bevy_ecs::entity::Entity;

use super::StepRunner;
use crate::scenario::console::print_to_stderr;
use crate::scenario::exit::{FinishedAtExit, Unfinished};
use crate::scenario::files::unwritable;
use crate::scenario::format::{FileKeys, Name};
use crate::scenario::problem::{Cause, Problem, Result};
use crate::scenario::report::RunOutput;
use crate::scenario::values::{Array, forget_archives, write_safetensors};
use crate::whole_file::{is_stream, replace_with};

/// Arrays may wait this long, or [`WAIT_PER_WRITE`] times as long as their file took to write if that is longer.
const LEAST_WAIT: Duration = Duration::from_secs(1);
const WAIT_PER_WRITE: u32 = 10;
/// Arrays are written once they take this much memory, or a quarter of their file's size if that is more.
const LEAST_BYTES: u64 = 64 << 20;

/// The sequences and the ticks of a `run` step.
type RunKind = (Vec<Entity>, u64);

#[derive(Default)]
pub(super) struct Unsaved {
    files: FinishedAtExit<WaitingFiles>,
    /// The last writing of each file.
    written: HashMap<PathBuf, Written>,
    /// How long each kind of run took last, and the one under way.
    run_times: HashMap<RunKind, Duration>,
    run: Option<(RunKind, Instant)>,
}

/// The files that have arrays waiting, by [`StepRunner::name_of`].
type WaitingFiles = BTreeMap<PathBuf, Waiting>;

impl Unfinished for WaitingFiles {
    fn finish(&mut self) {
        for waiting in std::mem::take(self).into_values().filter(Waiting::is_written_at_exit) {
            if let Err(problem) = waiting.write() {
                print_to_stderr(&problem.render("", ""));
            }
        }
    }
}

struct Waiting {
    /// The `file` key of the step that saved the first array.
    file: Name,
    /// Its [destination](StepRunner::destination).
    path: PathBuf,
    is_in_sweep: bool,
    since: Instant,
    arrays: BTreeMap<String, Array>,
    bytes: u64,
}

impl Waiting {
    /// A sweep takes an interrupted run again from its start, and a pipe might keep the process from ending.
    fn is_written_at_exit(&self) -> bool {
        !self.is_in_sweep && !is_stream(&self.path)
    }

    /// Gives the size of the new file.
    fn write(&self) -> Result<u64> {
        let Self { path, arrays, .. } = self;
        let _lock = lock_folder_of(path);
        replace_with(path, write_safetensors(arrays, Some(path))?).map_err(unwritable(path))?;
        Ok(path.metadata().map_or(0, |file| file.len()))
    }

    /// In a sweep, only what this run has saved is kept, and it may still be in memory.
    fn write_in_sweep(&self, output: &mut RunOutput) -> Result<u64> {
        let Self { file, path, arrays, .. } = self;
        let old = output.sizes.contains_key(path).then(|| output.folder.join(path));
        if old.is_some() {
            output.write()?;
        }
        let mut bytes = Vec::new();
        write_safetensors(arrays, old.as_deref())?(&mut bytes).map_err(unwritable(path))?;
        let size = bytes.len() as u64;
        output.save(&FileKeys::of(file), bytes).map(|()| size)
    }
}

struct Written {
    time: Duration,
    bytes: u64,
}

impl Unsaved {
    pub fn note_end_of_run(&mut self) {
        if let Some((kind, began)) = self.run.take() {
            self.run_times.insert(kind, began.elapsed());
        }
    }
}

impl StepRunner<'_, '_> {
    /// Saves `array` as `key` in a `.safetensors` file, now or later.
    pub(super) fn save_array(&mut self, file: &FileKeys, key: String, array: Array) -> Result<()> {
        let name = self.name_of(file)?;
        let path = self.destination(file)?;
        let Unsaved { files, written, .. } = &self.state.unsaved;
        let mut files = files.lock();
        let waiting = files.entry(name.clone()).or_insert_with(|| Waiting {
            file: file.path.cloned().unwrap_or_default(),
            path,
            is_in_sweep: self.context.output.is_some(),
            since: Instant::now(),
            arrays: BTreeMap::new(),
            bytes: 0,
        });
        waiting.bytes += array.bytes.len() as u64;
        waiting.bytes -= waiting.arrays.insert(key, array).map_or(0, |replaced| replaced.bytes.len() as u64);
        let can_wait = written.get(&name).is_some_and(|last| waiting.bytes < LEAST_BYTES.max(last.bytes / 4));
        drop(files);
        if can_wait { Ok(()) } else { self.write_waiting(&name) }
    }

    /// Writes the arrays that would have waited too long by the end of this run. A run of a new kind may take any time.
    pub(super) fn write_unsaved_before(&mut self, sequences: &[Entity], ticks: u64) -> Result<()> {
        let Unsaved { files, written, run_times, .. } = &self.state.unsaved;
        if written.is_empty() {
            return Ok(());
        }
        let kind = (sequences.to_vec(), ticks);
        let is_due = |name: &PathBuf, waiting: &Waiting| {
            let wait = written.get(name).map_or(Duration::ZERO, |last| LEAST_WAIT.max(last.time * WAIT_PER_WRITE));
            run_times.get(&kind).is_none_or(|&time| waiting.since.elapsed() + time > wait)
        };
        let due: Vec<_> =
            files.lock().iter().filter(|(name, it)| is_due(name, it)).map(|(name, _)| name.clone()).collect();
        due.iter().try_for_each(|name| self.write_waiting(name))?;
        self.state.unsaved.run = Some((kind, Instant::now()));
        Ok(())
    }

    /// Writes the arrays that wait for `file`, before it is read or replaced.
    pub(super) fn write_unsaved_of(&mut self, file: &FileKeys) -> Result<()> {
        if self.state.unsaved.files.lock().is_empty() {
            return Ok(());
        }
        // A file that no step could save has nothing waiting.
        self.name_of(file).map_or(Ok(()), |name| self.write_waiting(&name))
    }

    /// Writes all that waits. One file's failure does not cost the others their arrays.
    pub(super) fn write_unsaved(&mut self) -> Result<()> {
        let names: Vec<_> = self.state.unsaved.files.lock().keys().cloned().collect();
        let outcomes: Vec<_> = names.iter().map(|name| self.write_waiting(name)).collect();
        outcomes.into_iter().collect()
    }

    fn write_waiting(&mut self, name: &Path) -> Result<()> {
        let mut files = self.state.unsaved.files.lock();
        let Some(waiting) = files.remove(name) else { return Ok(()) };
        // An interrupt no longer finds these arrays, so it must wait until they are written.
        let _files = waiting.is_written_at_exit().then_some(files);
        tracing::debug!(target: "tickgraph::data", "writing {}", waiting.path.display());
        let began = Instant::now();
        let bytes = self.context.output.as_mut().map_or_else(|| waiting.write(), |it| waiting.write_in_sweep(it));
        forget_archives();
        let bytes = bytes.map_err(|problem| Problem { cause: Cause::Fault, ..problem.at(waiting.file.span()) })?;
        self.state.unsaved.written.insert(name.to_owned(), Written { time: began.elapsed(), bytes });
        Ok(())
    }
}

/// Keeps other processes from changing the file between our reading and replacing it. The lock is on its folder, since
/// a save replaces the file. Where nothing can be locked, the save goes ahead.
fn lock_folder_of(path: &Path) -> std::io::Result<File> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    lock_folder(folder)
}

#[cfg(not(windows))]
fn lock_folder(folder: &Path) -> std::io::Result<File> {
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}

/// Windows cannot lock a folder. So the lock is a file in it, which one process at a time can have open, and which the
/// system removes when it is closed, even by a kill.
#[cfg(windows)]
fn lock_folder(folder: &Path) -> std::io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
    use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_DELETE_ON_CLOSE;

    let mut options = File::options();
    options.write(true).create(true).truncate(false).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    // Access is denied for a moment while the file is being removed, and for good in a folder that is not ours.
    let mut denials_left = 100;
    loop {
        let opened = options.open(folder.join(".tickgraph.lock"));
        match opened.as_ref().err().and_then(std::io::Error::raw_os_error).map(i32::cast_unsigned) {
            Some(ERROR_SHARING_VIOLATION) => {}
            Some(ERROR_ACCESS_DENIED) if denials_left > 0 => denials_left -= 1,
            _ => return opened,
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
