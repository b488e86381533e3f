//! `load_checkpoint` with `resume`, which goes on after the step that saved the checkpoint.
//!
//! The steps before that one are left out, but for the *edits*: `resize`, `change` and `destroy`, whose effects no
//! array holds. They are taken again, and then the tensors get their saved values.

use std::collections::HashMap;

use itertools::Itertools;

use super::checkpoint_file::{Checkpoint, Progress, checksum};
use super::cursor::StepPath;
use super::{Mode, StepRunner};
use crate::scenario::console::{print_to_stderr, printable, warn};
use crate::scenario::files::{read_file, unreadable};
use crate::scenario::format::{FileKeys, Step};
use crate::scenario::problem::{Problem, Result, refuse};

/// The edits that have been taken.
///
/// A group may repeat one without end, so only its first and last times are kept. Each edit sets what it names whatever
/// that was before, so the times between change nothing that lasts.
#[derive(Default)]
pub(super) struct Edits {
    count: u64,
    first_and_last: HashMap<StepPath, [u64; 2]>,
}

impl Edits {
    pub fn add(&mut self, step: StepPath) {
        self.count += 1;
        self.first_and_last.entry(step).or_insert([self.count; 2])[1] = self.count;
    }

    pub fn in_order(&self) -> Vec<StepPath> {
        let times = self.first_and_last.iter().flat_map(|(step, times)| times.map(|time| (time, step)));
        times.sorted().dedup().map(|(_, step)| step.clone()).collect()
    }
}

impl StepRunner<'_, '_> {
    pub(super) fn resume(&mut self, file: &FileKeys) -> Result<()> {
        if self.cursor.path() != [0] {
            refuse!("a step with `resume` must be the scenario's first, and not in a group");
        }
        let path = file.path(self.spawned.job.folder())?;
        if self.mode != Mode::Run || !self.context.resumes || !path.try_exists().map_err(unreadable(&path))? {
            return Ok(());
        }
        let bytes = read_file(&path, u64::MAX - 1)?;
        let shown = printable(&path.to_string_lossy());
        let explain = |problem: Problem| {
            problem.about(format_args!("checkpoint `{shown}`")).note("delete it to start from the first step")
        };
        let checkpoint = Checkpoint::decode(&bytes).map_err(explain)?;
        let progress = checkpoint.progress().map_err(explain)?;
        self.go_on_from(&checkpoint, &progress).map_err(explain)?;

        if progress.scenario != checksum(&self.spawned.job.document.text) {
            warn(format_args!("the scenario has been edited since it saved `{shown}`"));
        }
        let tell = || print_to_stderr(&format!("resuming from `{shown}`, after {} ticks", progress.ticks));
        match &self.context.progress {
            Some(bar) => {
                bar.set_position(progress.ticks);
                bar.reset_eta();
                bar.suspend(tell);
            }
            None => tell(),
        }
        Ok(())
    }

    fn go_on_from(&mut self, checkpoint: &Checkpoint, progress: &Progress) -> Result<()> {
        for (name, saved) in &progress.params {
            if let Some(value) = self.spawned.job.params.get(name).filter(|&value| value != saved) {
                refuse!("it was saved with `{name}` = {saved:.80}, and now that is {value:.80}");
            }
        }
        let lacks_step = || Problem::invalid("the scenario's steps are no longer those that saved it");
        let (cursor, step) = self.cursor.at(&progress.position).ok_or_else(lacks_step)?;
        if !matches!(step.value, Step::SaveCheckpoint(_)) {
            return Err(lacks_step());
        }
        for path in &progress.edits {
            let edit = self.cursor.step_at(path).filter(|step| step.is_edit()).ok_or_else(lacks_step)?;
            self.take_step(edit)?;
            self.state.edits.add(path.clone());
        }
        self.restore(checkpoint)?;
        // Last, so that a checkpoint that is refused costs no file its entries.
        self.restore_appended_files(progress.appended.clone())?;
        self.cursor = cursor;
        self.state.ticks = progress.ticks.min(self.state.all_ticks);
        Ok(())
    }
}
