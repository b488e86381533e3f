//! The values that `write` and `expect` take, which may come from a file that an earlier step saved.
//!
//! In a sweep, saved files lie in the run's own folder, and all others in the scenario's.

use std::path::PathBuf;

use super::{Mode, StepRunner};
use crate::scenario::files::identity;
use crate::scenario::format::{FileKeys, Member, Named, Origin, Placed, Source};
use crate::scenario::problem::Result;
use crate::scenario::report::RunOutput;
use crate::scenario::values::{Patch, Selection, load_patches};

impl StepRunner<'_, '_> {
    /// The source's values for the selection. There are none before the run, if a file is yet to be saved.
    pub(super) fn patches(&mut self, source: &Source, selection: &Selection, is_expected: bool) -> Result<Vec<Patch>> {
        let folder = self.spawned.job.folder();
        files(source).iter().try_for_each(|file| self.write_unsaved_of(file))?;
        let (saved, given): (Vec<_>, Vec<_>) = files(source).into_iter().partition(|file| self.is_saved(file));
        self.note_inputs(&given);
        if !saved.is_empty() && self.mode != Mode::Run {
            return Ok(Vec::new());
        }
        let Some(output) = self.context.output.as_mut().filter(|_| !saved.is_empty()) else {
            return load_patches(source, selection, folder, is_expected);
        };
        // The saved files may still be in memory.
        output.write()?;
        let run_folder = &output.folder.clone();
        let Origin::Members(members) = source.value else {
            return load_patches(source, selection, run_folder, is_expected);
        };
        // Each member has a file of its own, in one folder or the other.
        let mut patches = Vec::new();
        for (folder, is_saved) in [(folder, false), (run_folder, true)] {
            let some = filter_members(members, &|member| self.is_saved(&member.file()) == is_saved);
            let source = Placed { span: source.span(), value: Origin::Members(&some) };
            patches.extend(load_patches(&source, selection, folder, is_expected)?);
        }
        Ok(patches)
    }

    /// Remembers files that are read, which a sweep watches for changes.
    pub(super) fn note_inputs(&mut self, files: &[FileKeys]) {
        self.state.inputs.extend(files.iter().filter_map(|file| file.path(self.spawned.job.folder()).ok()));
    }

    /// Where the file goes when it is saved. In a sweep, that is relative to the run's folder.
    pub(super) fn destination(&self, file: &FileKeys) -> Result<PathBuf> {
        if self.context.output.is_some() { RunOutput::place(file) } else { file.path(self.spawned.job.folder()) }
    }

    /// Its destination, the same for all ways to spell the path.
    pub(super) fn name_of(&self, file: &FileKeys) -> Result<PathBuf> {
        let path = self.destination(file)?;
        Ok(if self.context.output.is_some() { path } else { identity(&path) })
    }

    /// Whether an earlier step saves the file.
    pub(super) fn is_saved(&self, file: &FileKeys) -> bool {
        !self.state.saved.is_empty() && self.name_of(file).is_ok_and(|name| self.state.saved.contains(&name))
    }
}

/// The files that a source reads, including those of its members.
pub(super) fn files<'a>(source: &Source<'a>) -> Vec<FileKeys<'a>> {
    match source.value {
        Origin::File(file) => vec![file],
        Origin::Members(members) => {
            let sources = members.values().filter_map(|member| member.source().ok().flatten());
            sources.flat_map(|source| files(&source)).collect()
        }
        _ => Vec::new(),
    }
}

/// The members to `keep`, at any depth.
fn filter_members(members: &Named<Member>, keep: &dyn Fn(&Member) -> bool) -> Named<Member> {
    let mut members = members.clone();
    members.retain(|_, member| {
        let Some(inner) = &mut member.value.members else { return keep(member) };
        inner.value = filter_members(inner, keep);
        true
    });
    members
}
