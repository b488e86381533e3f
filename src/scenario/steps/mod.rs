//! Takes a scenario's steps, for real or only to find mistakes in them.

mod cursor;
mod expect;
mod group;
mod job;
mod lockstep;
mod run;
mod sources;
mod transfer;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use bevy_ecs::prelude::{Bundle, Entity};
use cursor::Cursor;
use expect::UsedFiles;
pub use group::{JobGroup, RunFailure};
use lockstep::in_lockstep;
use run::ActiveRun;

use super::format::{Change, Name, Part, Placed, Resize, Step};
use super::problem::{At, Cause, Problem, Result, Span, refuse};
use super::report::{PlannedStep, RunContext};
use super::spawn::{SpawnedScenario, find};
use super::values::{Selection, count};
use crate::{Algorithm, Error, ErrorKind, Gpu, Sequence};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Checks names, shapes and data, and leaves the world as it is.
    DryRun,
    /// Also changes the world and sees whether each run could start, with no device.
    Check,
    /// Also keeps the plan of each run.
    Plan,
    Run,
}

pub struct StepRunner<'w, 'a> {
    pub spawned: &'w mut SpawnedScenario<'a>,
    mode: Mode,
    pub context: &'w mut RunContext,
    cursor: Cursor<'a>,
    /// The step being taken.
    step: Span,
    /// The `run` step that is waiting for its ticks.
    active_run: Option<ActiveRun<'a>>,
    ticks: u64,
    all_ticks: u64,
    destroyed: HashSet<Entity>,
    /// The final bytes of each destroyed tensor.
    remains: HashMap<Entity, Result<Vec<u8>>>,
    /// Files that earlier steps save, and so need not exist before the run.
    saved: HashSet<PathBuf>,
    /// The other files that have been read.
    inputs: HashSet<PathBuf>,
    /// What blessing must leave alone.
    used_files: OnceCell<UsedFiles>,
    plans: Vec<PlannedStep>,
    /// The lists of sequences that were found able to run since the world last changed.
    checked: HashSet<Vec<Entity>>,
}

impl<'w, 'a> StepRunner<'w, 'a> {
    pub fn new(spawned: &'w mut SpawnedScenario<'a>, mode: Mode, context: &'w mut RunContext) -> Self {
        let (destroyed, remains, saved, inputs, used_files, plans, checked) = Default::default();
        let cursor = Cursor::new(&spawned.job.scenario.steps, if mode == Mode::Run { u64::MAX } else { 1 });
        let (step, active_run, ticks, all_ticks) = (0..0, None, 0, spawned.job.ticks());
        Self {
            spawned,
            mode,
            context,
            cursor,
            step,
            active_run,
            ticks,
            all_ticks,
            destroyed,
            remains,
            saved,
            inputs,
            used_files,
            plans,
            checked,
        }
    }

    /// Finds a mistake in the last step without waiting for the others to run. Gives the data files that are read.
    pub fn dry_run(spawned: &mut SpawnedScenario<'a>, context: &mut RunContext) -> Result<HashSet<PathBuf>> {
        let (job, tensors) = (spawned.job, spawned.tensors.clone());
        let mut runner = StepRunner::new(spawned, Mode::DryRun, context);
        for source in job.scenario.tensors.values().filter_map(|tensor| tensor.source().ok().flatten()) {
            runner.note_inputs(&sources::files(&source));
        }
        runner.advance()?;
        runner.spawned.tensors = tensors;
        Ok(runner.inputs)
    }

    pub fn all(mut self) -> Result<Vec<PlannedStep>> {
        let mut outcome = Ok(());
        in_lockstep(std::slice::from_mut(&mut self), |_| {}, |_, _, ending| outcome = ending);
        outcome?;
        if self.mode == Mode::Run && self.context.record.is_some() {
            self.record_finals();
        }
        Ok(self.plans)
    }

    /// The part of its ticks that it has had.
    pub fn share_done(&self) -> f64 {
        self.ticks as f64 / self.all_ticks.max(1) as f64
    }

    /// Takes steps until one waits for ticks, or none is left. No work may be under way.
    fn advance(&mut self) -> Result<()> {
        self.take_steps().map_err(|problem| self.cursor.locate(problem))
    }

    fn take_steps(&mut self) -> Result<()> {
        self.end_run_if_over().at(self.step.clone())?;
        while self.active_run.is_none() {
            let Some(step) = self.cursor.next() else { return self.take_scalars() };
            self.step(step).at(step.span())?;
        }
        Ok(())
    }

    fn step(&mut self, step: &'a Placed<Step>) -> Result<()> {
        self.step = step.span();
        if matches!(step.value, Step::Resize(_) | Step::Change(_) | Step::Destroy(_)) {
            self.checked = HashSet::new();
        }
        match &step.value {
            Step::Expect(_) | Step::Save(_) | Step::Print(_) | Step::Destroy(_) if self.context.only_computes => Ok(()),
            Step::Run(run) if self.context.only_computes && run.error.is_some() => Ok(()),
            Step::Run(run) => self.run(run),
            Step::Write(write) => self.write(write),
            Step::Expect(expect) => self.expect(expect),
            Step::Save(save) => self.save(save),
            Step::Print(print) => self.print(print),
            Step::Resize(resize) => self.resize(resize),
            Step::Change(change) => self.change(change),
            Step::Destroy(destroy) => destroy.destroy.iter().try_for_each(|name| self.destroy(name)),
            Step::Repeat(_) => Ok(()),
        }
    }

    /// An engine's error in a step. With no device, only the scenario can have caused it.
    fn fault(&self, error: &Error) -> Problem {
        let is_mistake = self.mode != Mode::Run || matches!(error.root_cause().kind(), ErrorKind::Cycle { .. });
        self.spawned.problem(error, if is_mistake { Cause::Invalid } else { Cause::Fault })
    }

    fn gpu<T>(&mut self, action: impl FnOnce(&mut Gpu) -> Result<T, Error>) -> Result<T> {
        self.spawned.gpu(action).map_err(|error| self.fault(&error))
    }

    fn select(&self, name: &Name, part: &Part) -> Result<Selection> {
        let tensor = find("tensor", &self.spawned.tensors, name)?;
        if tensor.is_scratch {
            refuse!(at name.span(), "`{name}` is scratch memory, which the host cannot reach; copy it to another tensor");
        }
        Selection::new(name, &tensor.shape, &tensor.layout, part)
    }

    fn gone(&self, name: &Name) -> Problem {
        let cause = if matches!(self.mode, Mode::Check | Mode::Plan) { Cause::Invalid } else { Cause::Fault };
        Problem::new(cause, format!("`{name}` was destroyed by an earlier step")).at(name.span())
    }

    fn check_live(&self, name: &Name, entity: Entity) -> Result<()> {
        if self.destroyed.contains(&entity) { Err(self.gone(name)) } else { Ok(()) }
    }

    fn resize(&mut self, Resize { resize: name, shape }: &Resize) -> Result<()> {
        let entity = find("tensor", &self.spawned.tensors, name)?.entity;
        self.check_live(name, entity)?;
        count(shape)?;
        if self.mode != Mode::DryRun {
            self.gpu(|gpu| gpu.resize(entity, &shape[..]))?;
        }
        self.spawned.tensors.entry(name.to_string()).and_modify(|tensor| tensor.shape.clone_from(shape));
        Ok(())
    }

    fn change(&mut self, change: &Change) -> Result<()> {
        let Change { change: name, bind, push, workgroups, ops } = change;
        let (scope, world) = (&*self.spawned, self.spawned.world);
        match (ops, bind.is_some() || !push.is_empty() || workgroups.is_some()) {
            (Some(ops), false) => {
                let entity = *find("sequence", &scope.sequences, name)?;
                let old = world.borrow().get::<Sequence>(entity).ok_or_else(|| self.gone(name))?.clone();
                let sequence = scope.with_ops(old, ops)?;
                self.replace(entity, sequence);
            }
            (None, true) => {
                let entity = *find("algorithm", &scope.algorithms, name)?;
                let old = world.borrow().get::<Algorithm>(entity).ok_or_else(|| self.gone(name))?.clone();
                let algorithm = scope.adjusted(old, bind.as_ref(), push, workgroups.as_ref())?;
                self.replace(entity, algorithm);
            }
            _ => refuse!("`change` takes `ops` for a sequence, or `bind`, `push` and `workgroups` for an algorithm"),
        }
        Ok(())
    }

    fn replace(&mut self, entity: Entity, description: impl Bundle) {
        if self.mode != Mode::DryRun {
            self.spawned.insert(entity, description);
        }
    }

    fn destroy(&mut self, name: &Name) -> Result<()> {
        let entity = self.spawned.any(name)?;
        if !self.destroyed.insert(entity) || self.mode == Mode::DryRun {
            return Ok(());
        }
        if self.mode == Mode::Run && self.spawned.tensors.get(name.as_str()).is_some_and(|tensor| !tensor.is_scratch) {
            let bytes = self.gpu(|gpu| gpu.read_bytes(entity));
            self.remains.insert(entity, bytes);
        }
        self.spawned.world.borrow_mut().despawn(entity);
        Ok(())
    }

    fn record_finals(&mut self) {
        for name in self.spawned.job.scenario.tensors.keys() {
            // Scratch and failed tensors have no values to compare.
            let Ok(selection) = self.select(name, &Part::default()) else { continue };
            let Ok(bytes) = self.fetch(&selection) else { continue };
            self.context.record.get_or_insert_default().finals.push((name.span(), selection, bytes));
        }
    }
}
