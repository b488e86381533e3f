//! The `expect` step, and blessing its file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::sources::files;
use super::{Mode, StepRunner};
use crate::scenario::format::{Expect, FileFormat, FileKeys, Name, Origin, Part, Source, Step};
use crate::scenario::load::Job;
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};
use crate::scenario::values::{Bound, Patch, Selection, Tolerance};

impl StepRunner<'_, '_> {
    pub(super) fn expect(&mut self, expect: &Expect) -> Result<()> {
        let (source, tolerance, bounds) = (expect.source()?, Tolerance::of(expect)?, Bound::all_of(expect));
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
        let got = if self.mode == Mode::Run { Some(self.observe(&selection)?) } else { None };
        if let Some(got) = &got {
            bounds.iter().try_for_each(|bound| bound.check(&selection, got, expect.nan))?;
        }
        match (source, got) {
            (Some(source), got) => self.expect_source(&source, &selection, got, &tolerance),
            (None, got) => self.expect_tensor(expect, &selection, got, &tolerance),
        }
    }

    fn expect_state(&mut self, expect: &Expect) -> Result<()> {
        let (name, entity) = (&expect.expect, self.spawned.any(&expect.expect)?);
        if self.mode != Mode::Run {
            return Ok(());
        }
        self.spawned.settle()?;
        let is_live = self.spawned.world.borrow().get_entity(entity).is_ok();
        if expect.live.is_some_and(|live| live != is_live) {
            let (is, should) = if is_live { ("is live", "destroyed") } else { ("was destroyed", "live") };
            return Err(Problem::new(Cause::Unmet, format!("`{name}` {is}, and was expected to be {should}")));
        }
        expect
            .error
            .iter()
            .try_for_each(|text| self.check_error(&format!("`{name}`"), text, self.spawned.error_of(entity).as_ref()))
    }

    fn expect_tensor(
        &mut self,
        expect: &Expect,
        selection: &Selection,
        got: Option<Vec<u8>>,
        tolerance: &Tolerance,
    ) -> Result<()> {
        let Some(view) = &expect.tensor else { return Ok(()) };
        let name = Name { span: view.span(), value: view.0.tensor.clone() };
        let own = Part { offset: view.0.offset, len: view.0.len, ..Part::default() };
        let mut other = self.select(&name, &own).at(view.span())?;
        // A whole tensor of the same shape is cut as this one is.
        let is_twin = own.offset.or(own.len).is_none() && other.tensor_shape == selection.tensor_shape;
        let member = expect.member.as_ref().filter(|_| other.is_struct());
        other = self.select(&name, &Part { member, ..if is_twin { expect.part() } else { own } }).at(view.span())?;
        other.check_comparable(selection).at(view.span())?;
        let Some(got) = got else { return Ok(()) };
        tolerance.check(selection, &got, &Patch::copy(&other, &self.observe(&other)?, selection)?)
    }

    fn expect_source(
        &mut self,
        source: &Source,
        selection: &Selection,
        got: Option<Vec<u8>>,
        tolerance: &Tolerance,
    ) -> Result<()> {
        let golden = if let Origin::File(file) = source.value { Some(file) } else { None };
        let blessed = golden.filter(|file| self.context.bless && !self.is_input(file));
        let Some(got) = got else {
            return match (blessed, golden) {
                (Some(file), _) => self.plan_to_save(selection, &file),
                (None, Some(file)) if !file.path(self.spawned.job.folder())?.exists() => {
                    let loaded = self.patches(source, selection, true).map(drop);
                    loaded.map_err(|problem| problem.note("`tickgraph test --bless` writes golden files"))
                }
                _ => self.patches(source, selection, true).map(drop),
            };
        };
        let check = |runner: &mut Self| tolerance.check(selection, &got, &runner.patches(source, selection, true)?);
        match (check(self), blessed) {
            (Err(_), Some(file)) => {
                file.check_can_replace(self.spawned.job.folder()).at(source.span())?;
                self.store(selection, got.clone(), &file)?;
                self.say(&format!("blessed {}\n", file.path(self.spawned.job.folder())?.display()))?;
                // Such as a NaN that the rule refuses, which would fail the next run.
                check(self)
            }
            (outcome, _) => outcome,
        }
    }

    /// Whether the scenario takes values from the file or saves it. Blessing it would destroy an input, or hide a change.
    fn is_input(&self, file: &FileKeys) -> bool {
        let job = self.spawned.job;
        let users = self.used_files.get_or_init(|| used_files(job));
        let Some(keys) = file.path(job.folder()).ok().and_then(|path| users.get(&identity(&path))) else {
            return false;
        };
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
    all.extend(sources.iter().flatten().flatten().flat_map(files));
    let mut used = UsedFiles::new();
    for (path, file) in all.iter().filter_map(|file| Some((file.path(job.folder()).ok()?, file))) {
        used.entry(identity(&path)).or_default().extend(file.key.map(ToString::to_string));
    }
    used
}

/// One name for all paths to a file, whether or not it exists yet.
fn identity(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let resolved = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
    path.ancestors().find_map(resolved).unwrap_or(path.clone())
}
