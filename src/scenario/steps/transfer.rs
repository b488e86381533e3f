//! The steps that move values between the host and a tensor: `write`, `save` and `print`.
//!
//! The host reads and writes a selection's whole cover, and picks its numbers out of that.

use super::{Mode, StepRunner};
use crate::View;
use crate::scenario::console::print;
use crate::scenario::files::write_file;
use crate::scenario::format::{FileFormat, FileKeys, Name, Part, Print, Save, Step, Write};
use crate::scenario::problem::{At, Cause, Problem, Result, Span, refuse};
use crate::scenario::report::{Reading, show};
use crate::scenario::values::{Colouring, Selection};

/// How many steps ahead reads are looked for.
const STEPS_AHEAD: usize = 64;
/// The most columns that one `--scalar` may make.
const MOST_SCALARS: u64 = 1000;

impl StepRunner<'_, '_> {
    /// The run of elements that holds the selection.
    fn cover(&self, selection: &Selection) -> View {
        let tensor = &self.spawned.tensors[&selection.tensor];
        let cover = selection.region.cover();
        if cover == (0..tensor.len()) { tensor.entity.into() } else { View::new(tensor.entity, cover) }
    }

    /// The bytes of the selection's cover, even if its tensor has been destroyed.
    pub(super) fn fetch(&mut self, selection: &Selection) -> Result<Vec<u8>> {
        if let Some(final_bytes) = self.state.final_bytes.get(&self.spawned.tensors[&selection.tensor].entity) {
            let bytes = final_bytes.as_ref().map_err(Problem::clone)?;
            let cover = selection.region.cover();
            let size = selection.dtype.size();
            return Ok(bytes[(cover.start * size) as usize..(cover.end * size) as usize].to_vec());
        }
        let view = self.cover(selection);
        self.gpu(|gpu| gpu.read_bytes(view))
    }

    /// What the steps up to the next `run` will read, for a sweep to fetch along with other runs' reads.
    pub(super) fn next_reads(&self) -> Vec<View> {
        if self.context.output.is_none() {
            return Vec::new();
        }
        let mut steps = self.cursor.clone();
        let mut reads = Vec::new();
        // A step that is wrong reports that when it is taken.
        let mut read = |name: &Name, part: Part| reads.extend(self.select(name, &part));
        let is_partial = |write: &Write| self.select(&write.write, &write.part()).is_ok_and(|it| !it.fills_cover());
        for _ in 0..STEPS_AHEAD {
            match steps.next().map(|step| &step.value) {
                Some(Step::Run(_) | Step::Resize(_) | Step::LoadCheckpoint(_)) => break,
                Some(Step::Repeat(group)) if let Some(flag) = &group.until => {
                    read(&flag.tensor_name(), Part { offset: flag.0.offset, len: flag.0.len, ..Part::default() });
                }
                Some(Step::SaveCheckpoint(_)) => {
                    for name in self.spawned.job.scenario.tensors.keys() {
                        read(name, Part::default());
                    }
                }
                Some(Step::Save(save)) => read(&save.save, save.part()),
                Some(Step::Print(print)) => read(&print.print, print.part()),
                Some(Step::Expect(expect)) => {
                    read(&expect.expect, expect.part());
                    if let Some(view) = &expect.tensor {
                        read(&view.tensor_name(), Part::default());
                    }
                }
                // A write reads its cover first, unless it replaces all of it.
                Some(Step::Write(write)) if is_partial(write) => read(&write.write, write.part()),
                Some(Step::Destroy(step)) => {
                    for name in step.destroy.iter() {
                        read(name, Part::default());
                    }
                }
                Some(Step::Write(_) | Step::Change(_) | Step::Repeat(_)) => {}
                None => {
                    for (_, pick) in &self.spawned.job.scalars {
                        read(&pick.print, pick.part());
                    }
                    break;
                }
            }
        }
        let is_readable = |selection: &Selection| {
            let entity = self.spawned.tensors[&selection.tensor].entity;
            !self.state.destroyed.contains(&entity) && self.spawned.error_of(entity).is_none()
        };
        reads.into_iter().filter(is_readable).map(|selection| self.cover(&selection)).collect()
    }

    /// After the last step, puts the values that `--scalar` asks for in the run's output.
    pub(super) fn take_scalars(&mut self) -> Result<()> {
        for (what, pick) in &self.spawned.job.scalars {
            self.take_scalar(what, pick).about(format_args!("--scalar {what}")).at(pick.print.span())?;
        }
        Ok(())
    }

    pub(super) fn take_scalar(&mut self, what: &str, pick: &Print) -> Result<()> {
        let selection = self.select(&pick.print, &pick.part())?;
        let count = selection.region.len().saturating_mul(selection.leaves.len() as u64);
        if !(1..=MOST_SCALARS).contains(&count) {
            refuse!("it picks {count} numbers, and may pick 1 to {MOST_SCALARS}; give a slice, as in `name[0]`");
        }
        if self.mode != Mode::Run {
            return Ok(());
        }
        let bytes = self.fetch(&selection)?;
        let Some(output) = &mut self.context.output else { return Ok(()) };
        for ((nth, leaf), cell) in selection.numbers().zip(selection.cells(&bytes)) {
            // A lone number's column is called as the user wrote it.
            let place = selection.place(nth, leaf);
            output.scalars.push((if count == 1 { what.to_owned() } else { place.clone() }, cell));
            if count == 1 && place != what {
                output.places.insert(what.to_owned(), place);
            }
        }
        Ok(())
    }

    /// Fetches for the current step, and remembers what it saw.
    pub(super) fn observe(&mut self, selection: &Selection) -> Result<Vec<u8>> {
        let bytes = self.fetch(selection)?;
        if self.context.observations.is_some() {
            let reading = self.reading(self.state.step.clone(), selection.clone(), bytes.clone());
            self.context.observations.get_or_insert_default().add_read(reading);
        }
        Ok(bytes)
    }

    /// The bytes of a selection's cover, as something to compare with another run's.
    pub(super) fn reading(&self, span: Span, selection: Selection, bytes: Vec<u8>) -> Reading {
        let spec = self.spawned.job.scenario.tensors.get(selection.tensor.as_str());
        Reading { span, selection, bytes, is_normalized: spec.is_some_and(|spec| spec.normalized) }
    }

    pub(super) fn write(&mut self, write: &Write) -> Result<()> {
        let selection = self.select(&write.write, &write.part())?;
        self.check_live(&write.write, self.spawned.tensors[&selection.tensor].entity)?;
        let Some(source) = write.source()? else {
            refuse!("a write needs `data`, `fill`, `range`, `random`, `members` or `file`")
        };
        let mut patches = self.patches(&source, &selection, false)?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        let bytes = if selection.fills_cover() {
            patches.swap_remove(0).values.bytes
        } else {
            // What lies between the numbers keeps its value.
            let mut bytes = self.fetch(&selection)?;
            for patch in &patches {
                patch.store(&selection, &mut bytes);
            }
            bytes
        };
        let view = self.cover(&selection);
        self.gpu(|gpu| gpu.write_streaming(view.reinterpreted(), &bytes))
    }

    pub(super) fn save(&mut self, save: &Save) -> Result<()> {
        let selection = self.select(&save.save, &save.part())?;
        let file = save.file();
        let colouring = Colouring::of(save, &selection.shape_with(&selection.leaves))?;
        if save.append {
            self.plan_to_append(&selection, &file, colouring.is_some())?;
        } else {
            self.plan_to_save(&selection, &file)?;
        }
        if self.mode != Mode::Run {
            return Ok(());
        }
        let cover = self.observe(&selection)?;
        if self.context.is_rerun {
            return Ok(());
        }
        let saved = match colouring.as_ref() {
            colouring if save.append => self.append(&selection, cover, &file, colouring),
            None => self.store(&selection, cover, &file),
            colouring => file.encode(&selection, cover, colouring).and_then(|bytes| self.replace_file(&file, bytes)),
        };
        saved.map_err(as_fault)
    }

    /// Refuses what the file's format cannot hold, and notes that the file will exist.
    pub(super) fn plan_to_save(&mut self, selection: &Selection, file: &FileKeys) -> Result<()> {
        let name = self.name_of(file)?;
        self.check_not_appended(&name)?;
        self.state.saved.insert(name);
        file.check()?;
        if file.is_collection() {
            refuse!("a .pvd file collects frames, so it needs `append = true`");
        }
        file.check_can_save(selection)
    }

    /// Saves the selection, whose cover's bytes are `cover`.
    pub(super) fn store(&mut self, selection: &Selection, cover: Vec<u8>, file: &FileKeys) -> Result<()> {
        let saved = if file.format()? == FileFormat::Safetensors {
            let key = file.key.map_or(selection.tensor.clone(), ToString::to_string);
            selection.to_array(cover).and_then(|array| self.save_array(file, key, array))
        } else {
            file.encode(selection, cover, None).and_then(|bytes| self.replace_file(file, bytes))
        };
        saved.map_err(as_fault)
    }

    pub(super) fn replace_file(&mut self, file: &FileKeys, bytes: Vec<u8>) -> Result<()> {
        self.write_unsaved_of(file)?;
        let path = self.destination(file)?;
        match &mut self.context.output {
            Some(output) => output.save(file, bytes),
            None => write_file(&path, &bytes),
        }
    }

    pub(super) fn print(&mut self, step: &Print) -> Result<()> {
        let selection = self.select(&step.print, &step.part())?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        let bytes = self.observe(&selection)?;
        self.print_text(&show(&selection, &bytes))
    }

    /// Prints to standard output, or to the run's log in a sweep.
    pub(super) fn print_text(&mut self, text: &str) -> Result<()> {
        match (&mut self.context.output, &self.context.progress) {
            _ if self.context.is_rerun => Ok(()),
            (Some(output), _) => output.log(text),
            (None, Some(bar)) => bar.suspend(|| print(text)),
            (None, None) => print(text),
        }
    }
}

/// The dry run has found the scenario's mistakes, so a save that fails is not one.
fn as_fault(problem: Problem) -> Problem {
    Problem { cause: Cause::Fault, ..problem }
}
