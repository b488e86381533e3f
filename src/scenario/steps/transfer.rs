//! The steps that move values between the host and a tensor: `write`, `save` and `print`.

use std::fs::{self, File};
use std::path::Path;

use super::{Mode, StepRunner};
use crate::View;
use crate::scenario::console::print;
use crate::scenario::files::write_file;
use crate::scenario::format::{FileFormat, FileKeys, Name, Part, Print, Save, Step, Write};
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};
use crate::scenario::report::show;
use crate::scenario::values::{Selection, reserve, row_width};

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
        if let Some(remains) = self.remains.get(&self.spawned.tensors[&selection.tensor].entity) {
            let (cover, size) = (selection.region.cover(), selection.dtype.size());
            let bytes = remains.as_ref().map_err(Problem::clone)?;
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
        let (mut steps, mut reads) = (self.cursor.clone(), Vec::new());
        for _ in 0..STEPS_AHEAD {
            let Some(step) = steps.next() else {
                reads.extend(self.spawned.job.scalars.iter().map(|(_, pick)| self.select(&pick.print, &pick.part())));
                break;
            };
            match &step.value {
                Step::Run(_) | Step::Resize(_) => break,
                Step::Save(save) => reads.push(self.select(&save.save, &save.part())),
                Step::Print(print) => reads.push(self.select(&print.print, &print.part())),
                Step::Expect(expect) => {
                    reads.push(self.select(&expect.expect, &expect.part()));
                    let others =
                        expect.tensor.iter().map(|view| Name { span: view.span(), value: view.0.tensor.clone() });
                    reads.extend(others.map(|name| self.select(&name, &Part::default())));
                }
                Step::Write(write) => {
                    let selection = self.select(&write.write, &write.part());
                    reads.extend(selection.ok().filter(|selection| !is_solid(selection)).map(Ok));
                }
                Step::Destroy(step) => {
                    reads.extend(step.destroy.iter().map(|name| self.select(name, &Part::default())))
                }
                Step::Change(_) | Step::Repeat(_) => {}
            }
        }
        let is_sound = |selection: &Selection| {
            let entity = self.spawned.tensors[&selection.tensor].entity;
            !self.destroyed.contains(&entity) && self.spawned.error_of(entity).is_none()
        };
        reads.into_iter().flatten().filter(is_sound).map(|selection| self.cover(&selection)).collect()
    }

    pub(super) fn take_scalars(&mut self) -> Result<()> {
        let job = self.spawned.job;
        let mut take = |(what, pick): &(&str, Print)| {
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
                let mut name = selection.place(nth, leaf);
                if count == 1 && name != *what {
                    output.places.insert((*what).to_owned(), std::mem::replace(&mut name, (*what).to_owned()));
                }
                output.scalars.push((name, cell));
            }
            Ok(())
        };
        job.scalars.iter().try_for_each(|scalar| {
            take(scalar).map_err(|problem| problem.about(format!("--scalar {}", scalar.0))).at(scalar.1.print.span())
        })
    }

    /// Fetches for the current step, and remembers what it saw.
    pub(super) fn observe(&mut self, selection: &Selection) -> Result<Vec<u8>> {
        let bytes = self.fetch(selection)?;
        self.context.record.iter_mut().for_each(|record| record.saw(&self.step, &bytes));
        Ok(bytes)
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
        let bytes = if is_solid(&selection) {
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
        if self.context.is_rerun { Ok(()) } else { self.store(&selection, bytes, &file) }
    }

    /// Refuses what the file's format cannot hold, and notes that the file will exist.
    pub(super) fn plan_to_save(&mut self, selection: &Selection, file: &FileKeys) -> Result<()> {
        self.saved.insert(self.destination(file)?);
        file.check()?;
        if !matches!(file.format()?, FileFormat::Csv | FileFormat::Raw) {
            selection.scalar()?;
        }
        let shape = selection.shape_with(&selection.leaves);
        file.check_can_save(&shape, if selection.is_struct() { selection.leaves.len() } else { row_width(&shape) })
    }

    /// Saves the selection, whose cover's bytes are `cover`.
    pub(super) fn store(&mut self, selection: &Selection, cover: Vec<u8>, file: &FileKeys) -> Result<()> {
        let (path, has_others) = (self.destination(file)?, file.format()? == FileFormat::Safetensors);
        let saved = match &mut self.context.output {
            Some(output) => {
                let old = (has_others && output.sizes.contains_key(&path)).then(|| output.folder().join(path));
                let written = if old.is_some() { output.write() } else { Ok(()) };
                written.and_then(|()| output.save(file, encode(selection, cover, file, old.as_deref())?))
            }
            None => {
                let _turn = has_others.then(|| wait_for_turn(&path));
                encode(selection, cover, file, Some(&path)).and_then(|bytes| write_file(&path, &bytes))
            }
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

    pub(super) fn say(&mut self, text: &str) -> Result<()> {
        match (&mut self.context.output, &self.context.progress) {
            _ if self.context.is_rerun => Ok(()),
            (Some(output), _) => output.log(text),
            (None, Some(bar)) => bar.suspend(|| print(text)),
            (None, None) => print(text),
        }
    }
}

/// Whether the selection is all of its cover.
fn is_solid(selection: &Selection) -> bool {
    !selection.is_struct() && selection.region.is_contiguous()
}

fn encode(selection: &Selection, cover: Vec<u8>, file: &FileKeys, old: Option<&Path>) -> Result<Vec<u8>> {
    match file.format()? {
        FileFormat::Csv if selection.is_struct() => {
            let header = selection.leaves.iter().map(|leaf| leaf.path.clone()).collect();
            file.encode_table(header, selection.cells(&cover))
        }
        FileFormat::Raw if selection.is_struct() && selection.member.is_empty() => {
            let (size, region) = (selection.dtype.size(), &selection.region);
            let mut bytes = reserve(size, &region.shape)?;
            for nth in 0..region.len() {
                bytes.extend(&cover[((region.element(nth) - region.element(0)) * size) as usize..][..size as usize]);
            }
            Ok(bytes)
        }
        _ => file.encode(old, &selection.tensor, selection.to_array(cover)?),
    }
}

/// Keeps other processes from changing the file between our reading and replacing it. The lock is on its folder, since
/// a save replaces the file. Where nothing can be locked, the save goes ahead.
fn wait_for_turn(path: &Path) -> std::io::Result<File> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}
