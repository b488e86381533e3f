//! Runs a scenario with other knobs than its own, for its output or for its time.

use std::cell::RefCell;

use bevy_ecs::world::World;

use crate::ops::conv::args::conv2d;
use crate::ops::{Conv2d, Knob};
use crate::scenario::engine::engine_problem;
use crate::scenario::format::{Name, Values};
use crate::scenario::load::Job;
use crate::scenario::problem::{Cause, Problem, Result, refuse};
use crate::scenario::report::{Profile, RunContext};
use crate::scenario::spawn::SpawnedScenario;
use crate::scenario::steps::{Mode, StepRunner};
use crate::scenario::values::{Array, as_f64};
use crate::{Algorithm, DType, Error, Op, Scalar, Sequence, Timings};

/// How many knobs are set up together. Their shaders compile in parallel, and each holds scratch memory.
const KNOBS_AT_ONCE: usize = 14;

/// A convolution that the scenario runs.
pub struct Layer<'a> {
    pub name: &'a Name,
    /// The exact knob of its tensors' type.
    pub exact: Knob,
    pub dispatches: u64,
    conv: Conv2d,
}

/// The scenario, freshly set up.
pub struct Trial<'a>(SpawnedScenario<'a>);

fn fault(error: Error) -> Problem {
    engine_problem(&error, Cause::Fault)
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied().unwrap_or_default()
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

    /// Takes the steps that compute, and none that check, save, print or destroy.
    pub fn take_steps(&mut self) -> Result<Profile> {
        let mut context =
            RunContext { profile: Some(Profile::default()), only_computes: true, ..RunContext::default() };
        StepRunner::new(&mut self.0, Mode::Run, &mut context).take_all()?;
        Ok(context.profile.unwrap_or_default())
    }

    /// A tensor's values, and the length of its first axis if it has several.
    pub fn read(&mut self, name: &str) -> Result<(Vec<f64>, usize)> {
        let tensors = &self.0.tensors;
        let tensor = tensors.get(name).ok_or_else(|| Problem::unknown("tensor", name, tensors.keys()))?.clone();
        let (DType::Scalar(scalar), false) = (tensor.layout.dtype, tensor.is_scratch) else {
            refuse!("`{name}` must hold numbers, and not in scratch memory");
        };
        let bytes = self.0.gpu(|gpu| gpu.read_bytes(tensor.entity)).map_err(fault)?;
        let rows = if let [rows, _, ..] = tensor.shape[..] { rows as usize } else { 1 };
        Ok((Array { scalar, shape: tensor.shape, bytes }.values().map(|value| as_f64(&value)).collect(), rows))
    }

    /// The nanoseconds of one dispatch of `layer`: exact, and with each of the knobs that its shape allows.
    pub fn time_knobs(&mut self, layer: &Layer, knobs: &[Knob], runs: u32) -> Result<(f64, Vec<(Knob, f64)>)> {
        let mut exact = Vec::new();
        // Each knob's time, as a share of the exact time in its group.
        let mut shares = Vec::new();
        // With no knobs there is still one group, which times the exact one.
        for group in knobs.chunks(KNOBS_AT_ONCE).chain(knobs.is_empty().then_some(knobs)) {
            // The exact one runs in every group, so that a device whose clock drifts favours none.
            let times = self.time_in_turn(layer, &[&[layer.exact], group].concat(), runs)?;
            let Some(own) = times[0] else { continue };
            shares.extend(group.iter().zip(&times[1..]).filter_map(|(&knob, &time)| Some((knob, time? / own))));
            exact.push(own);
        }
        let exact = median(exact);
        Ok((exact, shares.into_iter().map(|(knob, share)| (knob, share * exact)).collect()))
    }

    /// `None` for a knob that the operator or the device refuses.
    fn time_in_turn(&mut self, layer: &Layer, knobs: &[Knob], runs: u32) -> Result<Vec<Option<f64>>> {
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
                    self.0.gpu(|gpu| gpu.run(sequence).and_then(|ticket| gpu.wait(&ticket))).map_err(fault)?;
                    // The first round only warms up.
                    if let (1.., Some(timings)) = (round, world.borrow().get::<Timings>(sequence)) {
                        times.push(timings.nanoseconds().max(1) as f64);
                    }
                }
            }
        }
        for entity in spawned.into_iter().flatten().rev() {
            world.borrow_mut().despawn(entity);
        }
        Ok(times.into_iter().map(|times| (!times.is_empty()).then(|| median(times))).collect())
    }

    /// `conv` with the bindings of the scenario's algorithm `name`.
    fn algorithm(&self, name: &Name, conv: Conv2d) -> Result<Algorithm> {
        let bind = &self.0.job.scenario.algorithms[name].bind;
        self.0.adjusted(Algorithm::operator(conv).named(name.to_string()), bind, &Values::new(), &None)
    }
}
