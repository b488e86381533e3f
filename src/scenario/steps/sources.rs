//! The values that `write` and `expect` take, which may come from a file that an earlier step saved.

use std::path::{Path, PathBuf};

use super::{Mode, StepRunner};
use crate::scenario::format::{FileKeys, Member, Named, Origin, Placed, Source};
use crate::scenario::problem::Result;
use crate::scenario::report::RunOutput;
use crate::scenario::values::{Patch, Patcher, Selection};

impl StepRunner<'_, '_> {
    /// None before the run, for a file that is yet to be saved.
    pub(super) fn patches(&mut self, source: &Source, selection: &Selection, is_expected: bool) -> Result<Vec<Patch>> {
        let folder = self.spawned.job.folder();
        let (saved, given): (Vec<_>, Vec<_>) = files(source).into_iter().partition(|file| self.is_saved(file));
        self.note_inputs(&given);
        let from = |folder: &Path, source: &Source| Patcher { folder, selection, is_expected }.patches(source);
        let own_folder = match &mut self.context.output {
            _ if saved.is_empty() => return from(folder, source),
            _ if self.mode != Mode::Run => return Ok(Vec::new()),
            None => return from(folder, source),
            Some(output) => output.write().map(|()| output.folder().to_owned())?,
        };
        let Origin::Members(members) = source.value else { return from(&own_folder, source) };
        let mut patches = Vec::new();
        for (folder, is_saved) in [(folder, false), (&own_folder, true)] {
            let some = only(members, &|member| self.is_saved(&member.file()) == is_saved);
            patches.extend(from(folder, &Placed { span: source.span(), value: Origin::Members(&some) })?);
        }
        Ok(patches)
    }

    pub(super) fn note_inputs(&mut self, files: &[FileKeys]) {
        self.inputs.extend(files.iter().filter_map(|file| file.path(self.spawned.job.folder()).ok()));
    }

    /// Where the file goes when it is saved. In a sweep, that is relative to the run's folder.
    pub(super) fn destination(&self, file: &FileKeys) -> Result<PathBuf> {
        if self.context.output.is_some() { RunOutput::place(file) } else { file.path(self.spawned.job.folder()) }
    }

    pub(super) fn is_saved(&self, file: &FileKeys) -> bool {
        self.destination(file).is_ok_and(|path| self.saved.contains(&path))
    }
}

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
fn only(members: &Named<Member>, keep: &dyn Fn(&Member) -> bool) -> Named<Member> {
    let mut members = members.clone();
    members.retain(|_, member| {
        let Some(inner) = &mut member.value.members else { return keep(member) };
        inner.value = only(inner, keep);
        true
    });
    members
}
