//! Runs a scenario with other knobs than its own, for its output or for its time.

use std::cell::RefCell;

use bevy_ecs::entity::Entity;
use bevy_ecs::world::World;

use super::results::{Goal, Refused};
use super::speedup::median;
use super::tuner::LayerTimes;
use crate::ops::conv::args::conv2d;
use crate::ops::{Conv2d, Knob};
use crate::scenario::console::{printable, warn};
use crate::scenario::engine::engine_problem;
use crate::scenario::format::{Name, Values};
use crate::scenario::load::Job;
use crate::scenario::problem::{Cause, Problem, Result, refuse};
use crate::scenario::report::{Batch, Batches, Profile, RunContext};
use crate::scenario::spawn::SpawnedScenario;
use crate::scenario::steps::{Mode, StepRunner};
use crate::{Algorithm, DType, Error, Op, Scalar, Sequence, Timings};

/// How many knobs are set up together. Their shaders compile in parallel, and each holds scratch memory.
const KNOBS_AT_ONCE: usize = 14;

/// A convolution that the scenario runs.
pub struct Layer<'a> {
    pub name: &'a Name,
    /// The exact knob of its tensors' type.
    pub exact: Knob,
    dispatches: u64,
    conv: Conv2d,
}

/// The scenario, freshly set up.
pub struct Trial<'a>(SpawnedScenario<'a>);

fn fault(error: Error) -> Problem {
    engine_problem(&error, Cause::Fault)
}

impl<'a> Trial<'a> {
    pub fn new(job: &'a Job<'a>, world: &'a RefCell<World>) -> Result<Self> {
        SpawnedScenario::new(job, world).map(Self)
    }

    /// The convolutions that the steps run, in the order of the file.
    pub fn layers<'j>(&mut self, job: &'j Job<'j>) -> Result<Vec<Layer<'j>>> {
        let profile = self.take_steps()?;
        let mut layers = Vec::new();
        for (name, spec) in &job.scenario.algorithms {
            let dispatches = profile.runs_of(name);
            if dispatches == 0 || spec.op.as_ref().is_none_or(|op| op.as_str() != "conv2d") {
                continue;
            }
            let conv = match &spec.args {
                Some(args) => conv2d(args.parse()?).map_err(fault)?,
                None => Conv2d::new(),
            };
            if conv != conv.simulate(false) {
                warn(format_args!(
                    "`{}` is timed without `simulate`; remove that to get the speed-up",
                    printable(name)
                ));
            }
            let algorithm = self.algorithm(name, conv)?;
            let out = self.0.gpu(|gpu| gpu.describe_output(&algorithm, "out")).map_err(fault)?;
            let exact = Knob::new(if out.dtype() == Scalar::F16.into() { 12 } else { 11 }).map_err(fault)?;
            layers.push(Layer { name, exact, dispatches, conv: conv.simulate(false) });
        }
        layers.sort_by_key(|layer| layer.name.span.start);
        Ok(layers)
    }

    /// Gives each of the `layers` its knob.
    pub fn set(&mut self, layers: &[Layer], knobs: &[Knob]) -> Result<()> {
        for (layer, &knob) in layers.iter().zip(knobs) {
            let algorithm = self.algorithm(layer.name, layer.conv.knob(knob))?;
            self.0.insert(self.0.algorithms[layer.name.as_str()], algorithm);
        }
        Ok(())
    }

    /// Runs each of the `layers` once, so that the steps' times leave out the packing of its filters. That overwrites
    /// the layers' outputs, so the steps' values no longer count.
    pub fn pack_filters(&mut self, layers: &[Layer]) -> Result<()> {
        let world = self.0.world;
        let dispatches = layers.iter().map(|layer| self.0.algorithms[layer.name.as_str()]);
        let sequence = world.borrow_mut().spawn(dispatches.fold(Sequence::new(), Sequence::dispatch)).id();
        self.0.settle()?;
        // A layer may not fit its tensors until the steps have resized them.
        if self.0.error_of(sequence).is_none() {
            self.run(sequence)?;
        }
        world.borrow_mut().despawn(sequence);
        Ok(())
    }

    /// Takes the steps that compute, and none that check, save, print or destroy.
    pub fn take_steps(&mut self) -> Result<Profile> {
        Ok(self.take_steps_for(None)?.profile.unwrap_or_default())
    }

    fn take_steps_for(&mut self, batches: Option<Batches>) -> Result<RunContext> {
        let profile = Some(Profile::default());
        let mut context = RunContext { profile, batches, only_computes: true, ..RunContext::default() };
        StepRunner::new(&mut self.0, Mode::Run, &mut context).take_all()?;
        Ok(context)
    }

    /// Refuses a tensor that cannot be an output or hold labels.
    pub fn check_readable(&self, name: &str) -> Result<()> {
        let tensors = &self.0.tensors;
        let tensor = tensors.get(name).ok_or_else(|| Problem::unknown("tensor", name, tensors.keys()))?;
        if tensor.is_scratch || !matches!(tensor.layout.dtype, DType::Scalar(_)) {
            refuse!("`{name}` must hold numbers, and not in scratch memory");
        }
        Ok(())
    }

    /// Takes the steps, and gives at least one batch of the goal's output. Both tensors must be readable.
    pub fn batches(&mut self, layers: &[Layer], goal: &Goal, labels: Option<&str>) -> Result<Vec<Batch>> {
        let names = layers.iter().map(|layer| layer.name.to_string()).collect();
        let wanted = (!goal.last_only).then(|| Batches::new(goal.output.clone(), labels.map(str::to_owned), names));
        if let Some(batches) = self.take_steps_for(wanted)?.batches {
            let batches = batches.finish()?;
            if !batches.is_empty() {
                return Ok(batches);
            }
            let output = printable(&goal.output);
            warn(format_args!(
                "no run binds `{output}` to write it after a convolution, so only its last values count"
            ));
        }
        let read = |name| self.0.read_numbers(name).map_err(fault);
        Ok(vec![Batch { output: read(&goal.output)?, labels: labels.map(read).transpose()? }])
    }

    /// Warns if the steps, which have been taken, left `output` with other values than the last of its `batches`.
    pub fn warn_of_unscored_values(&self, batches: &[Batch], output: &str) {
        if let (Some(last), Ok(values)) = (batches.last(), self.0.read_numbers(output))
            && last.output.bytes != values.bytes
        {
            warn(format_args!(
                "the last values of `{}` are not scored, since no convolution ran between its last batch and them; \
                 --last-only scores them",
                printable(output)
            ));
        }
    }

    /// The time of all dispatches of `layer`: exact, and with each of the knobs that it can take.
    pub fn time_knobs(&mut self, layer: &Layer, knobs: &[Knob], runs: u32) -> Result<LayerTimes> {
        let mut exact = Vec::new();
        // Each knob's time, as a share of the exact time in its group.
        let mut shares = Vec::new();
        let mut refused = Vec::new();
        // With no knobs there is still one group, which times the exact one.
        for group in knobs.chunks(KNOBS_AT_ONCE).chain(knobs.is_empty().then_some(knobs)) {
            // The exact one runs in every group, so that a device whose clock drifts favours none.
            let mut times = self.time_in_turn(layer, &[&[layer.exact], group].concat(), runs)?;
            let own = times.remove(0).map_err(fault)?;
            for (&knob, time) in group.iter().zip(times) {
                match time {
                    Ok(time) => shares.push((knob, time / own)),
                    Err(error) => refused.push(Refused { knob, reason: error.root_cause().kind().to_string() }),
                }
            }
            exact.push(own);
        }
        let exact_us = median(exact) * layer.dispatches as f64 / 1e3;
        let knobs = shares.into_iter().map(|(knob, share)| (knob, share * exact_us)).collect();
        Ok(LayerTimes { exact_us, knobs, refused })
    }

    /// For each knob, the nanoseconds of one dispatch, or why the operator or the device refuses it.
    fn time_in_turn(&mut self, layer: &Layer, knobs: &[Knob], runs: u32) -> Result<Vec<Result<f64, Error>>> {
        let world = self.0.world;
        let mut spawned = Vec::new();
        for &knob in knobs {
            let algorithm = self.algorithm(layer.name, layer.conv.knob(knob))?;
            let algorithm = world.borrow_mut().spawn(algorithm).id();
            spawned.push([algorithm, world.borrow_mut().spawn(Sequence::from(Op::dispatch(algorithm))).id()]);
        }
        self.0.settle()?;

        let mut times = vec![Vec::new(); knobs.len()];
        for round in 0..=runs {
            for (&[_, sequence], times) in spawned.iter().zip(&mut times) {
                if self.0.error_of(sequence).is_none() {
                    self.run(sequence)?;
                    // The first round only warms up.
                    if let (1.., Some(timings)) = (round, world.borrow().get::<Timings>(sequence)) {
                        times.push(timings.nanoseconds().max(1) as f64);
                    }
                }
            }
        }
        let errors = spawned.iter().map(|&[_, sequence]| self.0.error_of(sequence));
        let times = errors.zip(times).map(|(error, times)| error.map_or(Ok(median(times).max(1.0)), Err)).collect();
        for entity in spawned.into_iter().flatten().rev() {
            world.borrow_mut().despawn(entity);
        }
        Ok(times)
    }

    fn run(&self, sequence: Entity) -> Result<()> {
        self.0.gpu(|gpu| gpu.run(sequence).and_then(|ticket| gpu.wait(&ticket))).map_err(fault)
    }

    /// `conv` with the bindings of the scenario's algorithm `name`.
    fn algorithm(&self, name: &Name, conv: Conv2d) -> Result<Algorithm> {
        let bind = &self.0.job.scenario.algorithms[name].bind;
        self.0.adjusted(Algorithm::operator(conv).named(name.to_string()), bind, &Values::new(), &None)
    }
}
