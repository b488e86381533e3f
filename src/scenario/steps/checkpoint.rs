//! The steps `save_checkpoint` and `load_checkpoint`.
//!
//! A checkpoint holds only this scenario's tensors and clock, though a sweep's runs share a world. All that earlier
//! steps have saved is on disk before the checkpoint is, since a run that resumes from it will not take them again.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::checkpoint_file::{Checkpoint, Progress, checksum, encode};
use super::{Mode, StepRunner};
use crate::scenario::files::read_file;
use crate::scenario::format::{FileKeys, LoadCheckpoint, Name, Part, SaveCheckpoint};
use crate::scenario::problem::{At, Result, refuse};
use crate::scenario::spawn::SpawnedTensor;
use crate::scenario::values::forget_archives;

/// The checkpoints of a run that writes no files, by [`StepRunner::name_of`].
pub(super) type UnwrittenCheckpoints = HashMap<PathBuf, Vec<u8>>;

impl StepRunner<'_, '_> {
    pub(super) fn save_checkpoint(&mut self, step: &SaveCheckpoint) -> Result<()> {
        let file = FileKeys::of(&step.save_checkpoint);
        let name = self.name_of(&file)?;
        self.check_not_appended(&name)?;
        self.state.saved.insert(name.clone());
        let tensors = self.checkpointed_tensors();
        if tensors.contains_key("__metadata__") {
            refuse!("a checkpoint cannot hold a tensor called `__metadata__`; rename it");
        }
        if self.mode != Mode::Run {
            return Ok(());
        }
        self.write_unsaved()?;
        let mut values = Vec::new();
        for (name, tensor) in &tensors {
            let whole = self.select(&Name { span: self.state.step.clone(), value: name.clone() }, &Part::default())?;
            values.push((name.as_str(), tensor, self.fetch(&whole)?));
        }
        let writes_files = !self.context.is_rerun && !self.context.only_computes;
        let progress = Progress {
            scenario: checksum(&self.spawned.job.document.text),
            params: self.spawned.job.params.clone(),
            position: self.cursor.position(),
            edits: self.state.edits.in_order(),
            appended: if writes_files { self.appended_files()? } else { Vec::new() },
            ticks: self.state.ticks,
        };
        let bytes = encode(&values, &self.state.clock, &progress)?;
        if !writes_files {
            self.state.checkpoints.insert(name, bytes);
            return Ok(());
        }
        let written = self.replace_file(&file, bytes);
        // A `file` source may have read arrays from the older checkpoint.
        forget_archives();
        written
    }

    pub(super) fn load_checkpoint(&mut self, step: &LoadCheckpoint) -> Result<()> {
        let file = FileKeys::of(&step.load_checkpoint);
        if step.resume {
            return self.resume(&file);
        }
        let is_saved = self.is_saved(&file);
        if !is_saved {
            self.note_inputs(&[file]);
        } else if self.mode != Mode::Run {
            return Ok(());
        }
        let mut path = file.path(self.spawned.job.folder())?;
        if let Some(output) = self.context.output.as_mut().filter(|_| is_saved) {
            output.write()?;
            path = file.path(&output.folder)?;
        }
        let bytes = match self.name_of(&file).ok().and_then(|name| self.state.checkpoints.get(&name)) {
            Some(unwritten) => unwritten.clone(),
            None => read_file(&path, u64::MAX - 1)?,
        };
        let restored = Checkpoint::decode(&bytes).and_then(|checkpoint| self.restore(&checkpoint));
        restored.about(format_args!("checkpoint `{}`", path.display()))
    }

    /// Gives the tensors and the clock their saved values. Before the run, it only sees whether they fit.
    pub(super) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let tensors = self.checkpointed_tensors();
        let values = checkpoint.values_for(&tensors)?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        for (tensor, bytes) in tensors.values().zip(values) {
            match self.state.final_bytes.get_mut(&tensor.entity) {
                Some(final_bytes) => *final_bytes = Ok(bytes.to_vec()),
                None => self.gpu(|gpu| gpu.write_bytes(tensor.entity, bytes))?,
            }
        }
        self.state.clock = checkpoint.clock;
        self.write_clock()
    }

    /// The tensors that have values to keep. That includes destroyed ones, which later steps may still read.
    fn checkpointed_tensors(&self) -> BTreeMap<String, SpawnedTensor> {
        let has_values = |tensor: &SpawnedTensor| {
            let has_failed = self.spawned.error_of(tensor.entity).is_some()
                || self.state.final_bytes.get(&tensor.entity).is_some_and(Result::is_err);
            !tensor.is_scratch && !has_failed && !self.spawned.is_clock(tensor.entity)
        };
        let tensors = self.spawned.tensors.iter().filter(|(_, tensor)| has_values(tensor));
        tensors.map(|(name, tensor)| (name.clone(), tensor.clone())).collect()
    }
}
