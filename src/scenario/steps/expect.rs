//! The `expect` step, and blessing its file.
//!
//! To bless a golden file is to rewrite it with the values that the run gave. A file that the scenario also loads or
//! saves is never blessed.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::sources::files;
use super::{Mode, StepRunner};
use crate::scenario::files::identity;
use crate::scenario::format::{Expect, FileFormat, FileKeys, Origin, Part, Source, Step};
use crate::scenario::load::Job;
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};
use crate::scenario::values::{Bound, Patch, Selection, Tolerance};

impl StepRunner<'_, '_> {
    pub(super) fn expect(&mut self, expect: &Expect) -> Result<()> {
        let source = expect.source()?;
        let tolerance = Tolerance::of(expect)?;
        let bounds = Bound::all_of(expect);
        let has_values = source.is_some() || expect.tensor.is_some();
        if let (Some(_), Some(tensor)) = (&source, &expect.tensor) {
            refuse!(at tensor.span(), "`tensor` and another key both give values; keep one");
        }
        if !has_values && !tolerance.is_exact() {
            refuse!("a tolerance needs `values`, `file` or `tensor` to compare with");
        }
        let is_about_state = expect.live.is_some() || expect.error.is_some();
        if is_about_state {
            self.expect_state(expect)?;
        }
        if !has_values && bounds.is_empty() {
            if !is_about_state {
                refuse!("this expectation checks nothing; give `values`, `file`, `tensor`, a bound, `live` or `error`");
            }
            return Ok(());
        }

        let selection = self.select(&expect.expect, &expect.part())?;
        if selection.region.len() == 0 && !selection.tensor_shape.contains(&0) {
            refuse!("this expectation picks no element of `{}`", expect.expect);
        }
        // Before the run there is nothing to compare, but the expected values are loaded to find mistakes in them.
        let mut got = None;
        if self.mode == Mode::Run {
            let got = got.insert(self.observe(&selection)?);
            bounds.iter().try_for_each(|bound| bound.check(&selection, got, expect.nan))?;
        }
        if let Some(source) = &source {
            return self.compare(got, source, &selection, &tolerance);
        }
        let Some(other) = self.select_other(expect, &selection)? else { return Ok(()) };
        let Some(got) = got else { return Ok(()) };
        tolerance.check(&selection, &got, &Patch::copy(&other, &self.observe(&other)?, &selection)?)
    }

    /// Checks `live` and `error`.
    fn expect_state(&mut self, expect: &Expect) -> Result<()> {
        let name = &expect.expect;
        let entity = self.spawned.find_any(name)?;
        if self.mode != Mode::Run {
            return Ok(());
        }
        self.spawned.settle()?;
        let is_live = self.spawned.world.borrow().get_entity(entity).is_ok();
        if expect.live.is_some_and(|live| live != is_live) {
            let (is, should) = if is_live { ("is live", "destroyed") } else { ("was destroyed", "live") };
            return Err(Problem::new(Cause::Unmet, format!("`{name}` {is}, and was expected to be {should}")));
        }
        let Some(text) = &expect.error else { return Ok(()) };
        self.check_error(&format!("`{name}`"), text, self.spawned.error_of(entity).as_ref())
    }

    /// The numbers in the step's `tensor`, if it has one, that `selection` should equal.
    fn select_other(&self, expect: &Expect, selection: &Selection) -> Result<Option<Selection>> {
        let Some(view) = &expect.tensor else { return Ok(None) };
        let name = view.tensor_name();
        let mut part = Part { offset: view.0.offset, len: view.0.len, ..Part::default() };
        let other = self.select(&name, &part).at(view.span())?;
        // A whole tensor of the same shape is cut as this one is.
        if part.offset.is_none() && part.len.is_none() && other.tensor_shape == selection.tensor_shape {
            part = expect.part();
        }
        part.member = if other.is_struct() { expect.member.as_ref() } else { None };
        let other = self.select(&name, &part).at(view.span())?;
        other.check_comparable(selection).at(view.span())?;
        Ok(Some(other))
    }

    /// Compares `got` with the source's values. With no `got`, it only loads them.
    fn compare(
        &mut self,
        got: Option<Vec<u8>>,
        source: &Source,
        selection: &Selection,
        rule: &Tolerance,
    ) -> Result<()> {
        let golden = if let Origin::File(file) = source.value { Some(file) } else { None };
        let to_bless = golden.filter(|file| self.context.bless && !self.is_input(file));
        let folder = self.spawned.job.folder();
        let Some(got) = got else {
            if let Some(file) = to_bless {
                return self.plan_to_save(selection, &file);
            }
            let is_missing = golden.is_some_and(|file| file.path(folder).is_ok_and(|path| !path.exists()));
            let hint = "`tickgraph test --bless` writes golden files";
            return self
                .patches(source, selection, true)
                .map(drop)
                .map_err(|problem| problem.note_if(is_missing, hint));
        };
        let check = |runner: &mut Self| rule.check(selection, &got, &runner.patches(source, selection, true)?);
        let outcome = check(self);
        let (Err(_), Some(file)) = (&outcome, to_bless) else { return outcome };
        file.check_can_replace(folder).at(source.span())?;
        self.store(selection, got.clone(), &file)?;
        self.write_unsaved_of(&file)?;
        self.print_text(&format!("blessed {}\n", file.path(folder)?.display()))?;
        // It may still fail, as for a NaN that the rule refuses, and then so would the next run.
        check(self)
    }

    /// Whether the scenario takes values from the file or saves it. Blessing it would destroy an input, or hide a change.
    fn is_input(&self, file: &FileKeys) -> bool {
        let job = self.spawned.job;
        let users = self.state.used_files.get_or_init(|| used_files(job));
        let Ok(path) = file.path(job.folder()) else { return false };
        let Some(keys) = users.get(&identity(&path)) else { return false };
        // A .safetensors file may hold inputs and golden values side by side, under different keys.
        let own_key = file.key.filter(|_| file.format().is_ok_and(|format| format == FileFormat::Safetensors));
        own_key.is_none_or(|key| keys.contains(key.as_str()))
    }
}

/// The files that a scenario loads or saves, each with the keys that it names in it.
pub(super) type UsedFiles = HashMap<PathBuf, HashSet<String>>;

fn used_files(job: &Job) -> UsedFiles {
    let mut sources: Vec<_> = job.scenario.tensors.values().map(|tensor| tensor.source()).collect();
    let mut all = Vec::new();
    for step in job.all_steps() {
        match step {
            Step::Write(write) => sources.push(write.source()),
            Step::Save(save) => all.push(save.file()),
            _ => {}
        }
    }
    all.extend(sources.into_iter().filter_map(|source| source.ok()?).flat_map(|source| files(&source)));
    let mut used = UsedFiles::new();
    for file in all {
        let Ok(path) = file.path(job.folder()) else { continue };
        used.entry(identity(&path)).or_default().extend(file.key.map(ToString::to_string));
    }
    used
}
