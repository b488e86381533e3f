//! Takes a scenario's steps, for real or only to find mistakes in them.
//!
//! A [`StepRunner`] takes steps until it reaches a `run`, and then waits. `lockstep` ticks the world for all the
//! runners in it, and lets each go on when its run is over. So no other step meets work that is still on the device.
//!
//! Every step first checks what it can without a device, and has its effect only in the modes that allow it. A dry run
//! comes before each real one, so a mistake in the last step shows before the first has run.

mod append;
mod batches;
mod checkpoint;
mod checkpoint_file;
mod clock;
mod cursor;
mod expect;
mod jobs;
mod lockstep;
mod resume;
mod run;
mod sources;
mod transfer;
mod unsaved;
mod until;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use append::Appended;
use bevy_ecs::prelude::{Component, Entity};
use checkpoint::UnwrittenCheckpoints;
use cursor::Cursor;
use expect::UsedFiles;
pub use jobs::{JobGroup, RunFailure};
use lockstep::in_lockstep;
use resume::Edits;
use run::ActiveRun;
use tickgraph_systems::internal::next_wait;
use unsaved::Unsaved;

use super::engine::engine_problem;
use super::format::{Change, Name, Part, Placed, Resize, Sides, Step};
use super::problem::{At, Cause, Problem, Result, Span, refuse};
use super::report::{PlannedStep, RunContext};
use super::spawn::{SpawnedScenario, find};
use super::values::{Selection, count};
use crate::{Clock, Error, ErrorKind, Gpu};

/// How much of each step is really done. Each mode does all that the one before it does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Checks names, shapes and data, and leaves the world as it is.
    DryRun,
    /// Also changes the world and sees whether each run could start, with no device.
    Check,
    /// Also keeps the plan of each run.
    Plan,
    /// Also runs the sequences, and moves and checks values.
    Run,
}

/// Takes the steps of one spawned scenario.
pub struct StepRunner<'w, 'a> {
    spawned: &'w mut SpawnedScenario<'a>,
    mode: Mode,
    context: &'w mut RunContext,
    cursor: Cursor<'a>,
    state: State<'a>,
}

/// What the steps so far have left for later ones.
#[derive(Default)]
struct State<'a> {
    /// The step being taken.
    step: Span,
    /// The `run` step that is waiting for its ticks.
    active_run: Option<ActiveRun<'a>>,
    /// The ticks so far, and those of all the steps.
    ticks: u64,
    all_ticks: u64,
    clock: Clock,
    /// What a run that resumes must take again.
    edits: Edits,
    checkpoints: UnwrittenCheckpoints,
    destroyed: HashSet<Entity>,
    /// The last bytes of each destroyed tensor, which later steps may still read.
    final_bytes: HashMap<Entity, Result<Vec<u8>>>,
    /// Files that earlier steps save, and so need not exist before the run.
    saved: HashSet<PathBuf>,
    /// Arrays that have been saved, and wait to be written together.
    unsaved: Unsaved,
    /// The files that steps append to.
    appended: Appended,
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
        // One turn of a group shows all its mistakes.
        let cursor = Cursor::new(&spawned.job.scenario.steps, if mode == Mode::Run { u64::MAX } else { 1 });
        let clock = spawned.clock.map(|(_, clock)| clock).unwrap_or_default();
        let state = State { all_ticks: spawned.job.ticks(), clock, ..State::default() };
        Self { spawned, mode, context, cursor, state }
    }

    /// Finds a mistake in the last step without waiting for the others to run. Gives the data files that are read.
    pub fn dry_run(spawned: &mut SpawnedScenario<'a>, context: &mut RunContext) -> Result<HashSet<PathBuf>> {
        // `resize` steps change these shapes, which the real run must start from.
        let tensors = spawned.tensors.clone();
        let mut runner = StepRunner::new(spawned, Mode::DryRun, context);
        for source in runner.spawned.job.scenario.tensors.values().flat_map(|tensor| tensor.source()).flatten() {
            runner.note_inputs(&sources::files(&source));
        }
        runner.advance()?;
        runner.spawned.tensors = tensors;
        Ok(runner.state.inputs)
    }

    /// Takes every step, as the only runner in its world. Gives the plans, if the mode keeps them.
    pub fn take_all(mut self) -> Result<Vec<PlannedStep>> {
        let mut outcome = Ok(());
        in_lockstep(std::slice::from_mut(&mut self), |_| {}, |_, _, ending| outcome = ending);
        outcome?;
        if self.mode == Mode::Run && self.context.observations.is_some() {
            self.observe_final_values();
        }
        #[cfg(feature = "bindings")]
        if self.mode == Mode::Run && self.context.final_values.is_some() {
            self.context.final_values = Some(self.final_values()?);
        }
        Ok(self.state.plans)
    }

    /// The part of its ticks that it has had.
    fn share_done(&self) -> f64 {
        self.state.ticks as f64 / self.state.all_ticks.max(1) as f64
    }

    /// Takes steps until one waits for ticks, or none is left. No work may be under way.
    fn advance(&mut self) -> Result<()> {
        let outcome = self.take_steps_until_run().map_err(|problem| self.cursor.locate(problem));
        if outcome.is_ok() && self.state.active_run.is_some() {
            return outcome;
        }
        if outcome.as_ref().is_err_and(|problem| problem.cause == Cause::Unmet) {
            // The values show how far off the run was. One that cannot be read now is left out.
            for (what, pick) in &self.spawned.job.scalars {
                let _ = self.take_scalar(what, pick);
            }
        }
        // What was saved before a failure is kept too.
        match (outcome, self.write_unsaved()) {
            (Err(problem), Err(unwritten)) => {
                let is_transient = problem.is_transient || unwritten.is_transient;
                Err(Problem { is_transient, ..problem.note(unwritten) })
            }
            (outcome, written) => outcome.and(written),
        }
    }

    fn take_steps_until_run(&mut self) -> Result<()> {
        self.end_run_if_over().at(self.state.step.clone())?;
        if self.state.active_run.is_none() {
            self.state.unsaved.note_end_of_run();
        }
        while self.state.active_run.is_none() {
            let Some(step) = self.cursor.next() else { return self.take_scalars() };
            // Steps that never wait for the device must notice an interrupt too.
            next_wait(Duration::ZERO).map_err(|error| engine_problem(&error, Cause::Fault))?;
            self.take_step(step).at(step.span())?;
            if step.is_edit() {
                self.state.edits.add(self.cursor.path());
            }
        }
        Ok(())
    }

    fn take_step(&mut self, step: &'a Placed<Step>) -> Result<()> {
        self.state.step = step.span();
        if step.is_edit() {
            self.state.checked = HashSet::new();
        }
        match &step.value {
            Step::Expect(_) | Step::Save(_) | Step::Print(_) | Step::Destroy(_) if self.context.only_computes => Ok(()),
            Step::Run(run) if self.context.only_computes && run.error.is_some() => Ok(()),
            Step::Run(run) => self.run(run),
            Step::Write(write) => self.check_not_clock(&write.write).and_then(|()| self.write(write)),
            Step::Expect(expect) => self.expect(expect),
            Step::Save(save) => self.save(save),
            Step::Print(print) => self.print(print),
            Step::Resize(resize) => self.resize(resize),
            Step::Change(change) => self.change(change),
            Step::Destroy(destroy) => destroy.destroy.iter().try_for_each(|name| self.destroy(name)),
            Step::Repeat(group) => group.until.as_ref().map_or(Ok(()), |flag| self.leave_group_if(flag)),
            Step::SaveCheckpoint(step) => self.save_checkpoint(step),
            Step::LoadCheckpoint(step) => self.load_checkpoint(step),
        }
    }

    /// An engine's error in a step. With no device, only the scenario can have caused it.
    fn fault(&self, error: &Error) -> Problem {
        let is_mistake = self.mode != Mode::Run || matches!(error.root_cause().kind(), ErrorKind::Cycle { .. });
        self.spawned.problem(error, if is_mistake { Cause::Invalid } else { Cause::Fault })
    }

    /// Calls the engine, and turns its error into a problem of this step.
    fn gpu<T>(&mut self, action: impl FnOnce(&mut Gpu) -> Result<T, Error>) -> Result<T> {
        self.spawned.gpu(action).map_err(|error| self.fault(&error))
    }

    /// The `part` of the tensor called `name`.
    fn select(&self, name: &Name, part: &Part) -> Result<Selection> {
        let tensor = find("tensor", &self.spawned.tensors, name)?;
        if tensor.is_scratch {
            refuse!(at name.span(), "`{name}` is scratch memory, which the host cannot reach; copy it to another tensor");
        }
        Selection::new(name, &tensor.shape, &tensor.layout, part)
    }

    fn use_after_destroy(&self, name: &Name) -> Problem {
        let cause = if matches!(self.mode, Mode::Check | Mode::Plan) { Cause::Invalid } else { Cause::Fault };
        Problem::new(cause, format!("`{name}` was destroyed by an earlier step")).at(name.span())
    }

    fn check_live(&self, name: &Name, entity: Entity) -> Result<()> {
        if self.state.destroyed.contains(&entity) { Err(self.use_after_destroy(name)) } else { Ok(()) }
    }

    fn resize(&mut self, Resize { resize: name, shape: Sides(shape) }: &Resize) -> Result<()> {
        let entity = find("tensor", &self.spawned.tensors, name)?.entity;
        self.check_live(name, entity)?;
        self.check_not_clock(name)?;
        count(shape)?;
        if self.spawned.tensors[name.as_str()].layout.runtime_array.is_some() {
            refuse!(at name.span(), "`{name}` is a block with a header, which a scenario cannot resize");
        }
        if self.mode != Mode::DryRun {
            self.gpu(|gpu| gpu.resize(entity, &shape[..]))?;
        }
        if let Some(tensor) = self.spawned.tensors.get_mut(name.as_str()) {
            tensor.shape.clone_from(shape);
        }
        Ok(())
    }

    fn change(&mut self, Change { change: name, bind, push, workgroups, ops, step }: &Change) -> Result<()> {
        let changes_algorithm = bind.is_some() || !push.is_empty() || workgroups.is_some();
        match (ops, changes_algorithm, step) {
            (Some(ops), false, None) => {
                let entity = *find("sequence", &self.spawned.sequences, name)?;
                self.replace(name, entity, |old| self.spawned.with_ops(old, ops))
            }
            (None, true, None) => {
                let entity = *find("algorithm", &self.spawned.algorithms, name)?;
                self.replace(name, entity, |old| self.spawned.adjusted(old, bind, push, workgroups))
            }
            (None, false, Some(step)) => self.change_time_step(name, step),
            _ => refuse!(
                "`change` takes `ops` for a sequence, or `bind`, `push` and `workgroups` for an algorithm, \
                 or `step` for the clock"
            ),
        }
    }

    /// Replaces an entity's description with what `edit` makes of it. A dry run only sees whether it can be made.
    fn replace<T: Component + Clone>(&self, name: &Name, entity: Entity, edit: impl Fn(T) -> Result<T>) -> Result<()> {
        let old = self.spawned.world.borrow().get::<T>(entity).cloned();
        let new = edit(old.ok_or_else(|| self.use_after_destroy(name))?)?;
        if self.mode != Mode::DryRun {
            self.spawned.insert(entity, new);
        }
        Ok(())
    }

    fn destroy(&mut self, name: &Name) -> Result<()> {
        let entity = self.spawned.find_any(name)?;
        if !self.state.destroyed.insert(entity) || self.mode == Mode::DryRun {
            return Ok(());
        }
        if self.mode == Mode::Run && self.spawned.tensors.get(name.as_str()).is_some_and(|tensor| !tensor.is_scratch) {
            let bytes = self.gpu(|gpu| gpu.read_bytes(entity));
            self.state.final_bytes.insert(entity, bytes);
        }
        self.spawned.world.borrow_mut().despawn(entity);
        Ok(())
    }

    /// Scratch tensors have no values, and neither have those that a step expected to fail.
    #[cfg(feature = "bindings")]
    fn final_values(&mut self) -> Result<Vec<super::report::FinalValues>> {
        let mut all = Vec::new();
        for name in self.spawned.job.scenario.tensors.keys() {
            let tensor = find("tensor", &self.spawned.tensors, name)?.clone();
            if !tensor.is_scratch && self.spawned.error_of(tensor.entity).is_none() {
                let bytes = self.fetch(&self.select(name, &Part::default())?)?;
                all.push(super::report::FinalValues::new(name.to_string(), tensor.shape, &tensor.layout, bytes));
            }
        }
        Ok(all)
    }

    fn observe_final_values(&mut self) {
        for name in self.spawned.job.scenario.tensors.keys() {
            // Scratch and failed tensors have no values to compare.
            let Ok(selection) = self.select(name, &Part::default()) else { continue };
            let Ok(bytes) = self.fetch(&selection) else { continue };
            let reading = self.reading(name.span(), selection, bytes);
            self.context.observations.get_or_insert_default().add_final(reading);
        }
    }
}
