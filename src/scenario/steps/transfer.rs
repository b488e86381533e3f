//! The steps that move values between the host and a tensor: `write`, `save` and `print`.

use super::{Mode, Walk};
use crate::scenario::console::{print, show};
use crate::scenario::data::{Array, reserve, row_width};
use crate::scenario::format::{FileFormat, FileKeys, Origin, Print, Save, Source, Write};
use crate::scenario::layout::Selection;
use crate::scenario::patch::{Patch, Patcher};
use crate::scenario::problem::{Cause, Problem, Result, refuse};
use crate::{Scalar, View};

impl Walk<'_, '_> {
    /// The run of elements that holds the selection.
    fn cover(&self, selection: &Selection) -> View {
        let tensor = &self.stage.tensors[&selection.tensor];
        let cover = selection.region.cover();
        if cover == (0..tensor.len()) { tensor.entity.into() } else { View::new(tensor.entity, cover) }
    }

    /// The bytes of the selection's cover, even if its tensor has been destroyed.
    pub(super) fn fetch(&mut self, selection: &Selection) -> Result<Vec<u8>> {
        if let Some(remains) = self.remains.get(&self.stage.tensors[&selection.tensor].entity) {
            let (cover, size) = (selection.region.cover(), selection.dtype.size());
            let bytes = remains.as_ref().map_err(Problem::clone)?;
            return Ok(bytes[(cover.start * size) as usize..(cover.end * size) as usize].to_vec());
        }
        let view = self.cover(selection);
        self.gpu(|gpu| gpu.read_bytes(view))
    }

    /// Fetches for the current step, and remembers what it saw.
    pub(super) fn observe(&mut self, selection: &Selection) -> Result<Vec<u8>> {
        let bytes = self.fetch(selection)?;
        self.trace.record.iter_mut().for_each(|record| record.saw(&self.step, &bytes));
        Ok(bytes)
    }

    /// None before the run, for a file that is yet to be saved.
    pub(super) fn patches(&self, source: &Source, selection: &Selection, is_expected: bool) -> Result<Vec<Patch>> {
        if self.mode != Mode::Run && self.is_saved(source)? {
            return Ok(Vec::new());
        }
        Patcher { folder: self.stage.job.folder(), selection, is_expected }.patches(source)
    }

    fn is_saved(&self, source: &Source) -> Result<bool> {
        match source.value {
            Origin::File(file) => Ok(self.saved.contains(&file.path(self.stage.job.folder())?)),
            Origin::Members(members) => members.values().try_fold(false, |found, member| {
                Ok(found || member.source()?.map(|source| self.is_saved(&source)).transpose()?.unwrap_or(false))
            }),
            _ => Ok(false),
        }
    }

    pub(super) fn write(&mut self, write: &Write) -> Result<()> {
        let selection = self.select(&write.write, &write.part())?;
        self.check_live(&write.write, self.stage.tensors[&selection.tensor].entity)?;
        let Some(source) = write.source()? else {
            refuse!("a write needs `data`, `fill`, `range`, `random`, `members` or `file`")
        };
        let mut patches = self.patches(&source, &selection, false)?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        let bytes = if !selection.is_struct() && selection.region.is_contiguous() {
            patches.swap_remove(0).values.bytes
        } else {
            // What lies between the numbers keeps its value.
            let mut bytes = self.fetch(&selection)?;
            patches.iter().for_each(|patch| patch.store(&selection, &mut bytes));
            bytes
        };
        let view = self.cover(&selection);
        self.gpu(|gpu| gpu.write_streaming(view.reinterpreted(), &bytes))
    }

    pub(super) fn save(&mut self, save: &Save) -> Result<()> {
        let (selection, file) = (self.select(&save.save, &save.part())?, save.file());
        self.plan_to_save(&selection, &file)?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        let bytes = self.observe(&selection)?;
        if self.trace.is_rerun { Ok(()) } else { self.store(&selection, bytes, &file) }
    }

    /// Refuses what the file's format cannot hold, and notes that the file will exist.
    pub(super) fn plan_to_save(&mut self, selection: &Selection, file: &FileKeys) -> Result<()> {
        self.saved.insert(file.path(self.stage.job.folder())?);
        file.check()?;
        if !matches!(file.format()?, FileFormat::Csv | FileFormat::Raw) {
            selection.scalar()?;
        }
        let shape = selection.shape_with(&selection.leaves);
        file.check_can_save(&shape, if selection.is_struct() { selection.leaves.len() } else { row_width(&shape) })
    }

    /// Saves the selection, whose cover's bytes are `cover`.
    pub(super) fn store(&self, selection: &Selection, cover: Vec<u8>, file: &FileKeys) -> Result<()> {
        let (folder, tensor) = (self.stage.job.folder(), &selection.tensor);
        let saved = match file.format()? {
            FileFormat::Csv if selection.is_struct() => {
                let header = selection.leaves.iter().map(|leaf| leaf.path.clone()).collect();
                file.save_table(folder, header, selection.cells(&cover))
            }
            FileFormat::Raw if selection.is_struct() && selection.member.is_empty() => {
                let (size, region) = (selection.dtype.size(), &selection.region);
                let mut bytes = reserve(size, &region.shape)?;
                for nth in 0..region.len() {
                    bytes
                        .extend(&cover[((region.element(nth) - region.element(0)) * size) as usize..][..size as usize]);
                }
                file.save(folder, tensor, Array { scalar: Scalar::U8, shape: vec![bytes.len() as u64], bytes })
            }
            _ => selection.to_array(cover).and_then(|array| file.save(folder, tensor, array)),
        };
        saved.map_err(|problem| Problem { cause: Cause::Fault, ..problem })
    }

    pub(super) fn print(&mut self, step: &Print) -> Result<()> {
        let selection = self.select(&step.print, &step.part())?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        let bytes = self.observe(&selection)?;
        self.say(&show(&selection, &bytes))
    }

    pub(super) fn say(&self, text: &str) -> Result<()> {
        match &self.trace.progress {
            _ if self.trace.is_rerun => Ok(()),
            Some(bar) => bar.suspend(|| print(text)),
            None => print(text),
        }
    }
}
