//! Finds the fastest knobs for a scenario's convolutions that keep an output within an error budget.
//!
//! Each knob of each convolution is measured with all the others exact. `search` combines them from those figures, and
//! every combination that it takes is run to confirm its error. `trials` does the running.

mod metric;
mod search;
mod trials;

use std::collections::HashMap;

use indicatif::ProgressBar;
pub use metric::Metric;
use search::{Choice, Tradeoff, search};
use serde::Serialize;
use trials::{Layer, Trial, median};

use super::engine::Engine;
use super::load::Job;
use super::problem::{At, Result, refuse};
use crate::ops::Knob;

/// A knob must save this share of its convolution's time. Less may be noise, and is not worth an error.
const LEAST_SAVING: f64 = 0.02;

/// What the user asks for.
pub struct Goal {
    /// The tensor whose error counts.
    pub output: String,
    pub metric: Metric,
    pub budget: f64,
    pub knobs: Vec<Knob>,
    /// How many runs each time is the median of.
    pub runs: u32,
}

/// Times are the device's, in microseconds, for all of the scenario's steps.
#[derive(Serialize)]
pub struct Tuning {
    pub convolutions: Vec<TunedLayer>,
    pub exact_us: f64,
    pub tuned_us: f64,
    pub speedup: f64,
    pub error: f64,
}

/// One convolution, with the knob that was chosen for it.
#[derive(Serialize)]
pub struct TunedLayer {
    pub name: String,
    #[serde(serialize_with = "as_number")]
    pub knob: Knob,
    pub exact_us: f64,
    pub tuned_us: f64,
    pub measured: Vec<Measured>,
}

/// One knob of one convolution.
#[derive(Serialize)]
pub struct Measured {
    #[serde(serialize_with = "as_number")]
    knob: Knob,
    us: f64,
    /// With all other convolutions exact. It is not measured for a knob that saves nothing.
    error: Option<f64>,
}

fn as_number<S: serde::Serializer>(knob: &Knob, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(knob.number())
}

struct Tuner<'a> {
    job: &'a Job<'a>,
    engine: &'a mut Engine,
    goal: &'a Goal,
    layers: Vec<Layer<'a>>,
    exact_output: Vec<f64>,
    /// The error of each combination of knobs that has been run.
    errors: HashMap<Vec<Knob>, f64>,
}

/// `engine` must time its sequences. `progress` counts convolutions.
pub fn tune(job: &Job, engine: &mut Engine, goal: &Goal, progress: &ProgressBar) -> Result<Tuning> {
    let mut trial = Trial::new(job, &engine.world)?;
    trial.read(&goal.output).about("--output")?;
    let layers = trial.layers(job)?;
    drop(trial);
    if layers.is_empty() {
        refuse!("the scenario's steps run no `conv2d`, so it has no knobs to tune");
    }
    progress.set_length(layers.len() as u64);
    let mut tuner = Tuner { job, engine, goal, layers, exact_output: Vec::new(), errors: HashMap::new() };
    let exact = tuner.exact();
    tuner.exact_output = tuner.output(&exact)?.0;

    let measure = |layer| tuner.measure_layer(layer).inspect(|_| progress.inc(1));
    let mut convolutions = (0..exact.len()).map(measure).collect::<Result<Vec<_>>>()?;
    let knob_of = |(layer, at): (&TunedLayer, &Option<usize>)| at.map_or(layer.knob, |at| layer.measured[at].knob);
    let knobs_of = |choice: &Choice| convolutions.iter().zip(choice).map(knob_of).collect::<Vec<_>>();
    let tradeoffs: Vec<_> = convolutions.iter().map(TunedLayer::tradeoffs).collect();
    let (choice, error) = search(&tradeoffs, goal.budget, |choice| tuner.error(knobs_of(choice)))?;

    let [exact_us, tuned_us] = tuner.time_in_turn([&exact, &knobs_of(&choice)])?;
    if tuned_us >= exact_us || choice.iter().all(Option::is_none) {
        return Ok(Tuning { convolutions, exact_us, tuned_us: exact_us, speedup: 1.0, error: 0.0 });
    }
    for (layer, position) in convolutions.iter_mut().zip(choice) {
        let Some(position) = position else { continue };
        layer.knob = layer.measured[position].knob;
        layer.tuned_us = layer.measured[position].us;
    }
    Ok(Tuning { convolutions, exact_us, tuned_us, speedup: exact_us / tuned_us, error })
}

impl TunedLayer {
    fn tradeoffs(&self) -> Vec<Tradeoff> {
        let error = |knob: &Measured| knob.error.unwrap_or(f64::INFINITY);
        self.measured.iter().map(|knob| Tradeoff { saving: self.exact_us - knob.us, error: error(knob) }).collect()
    }
}

impl Tuner<'_> {
    /// The exact knob of each convolution.
    fn exact(&self) -> Vec<Knob> {
        self.layers.iter().map(|layer| layer.exact).collect()
    }

    /// The output's values and rows under these knobs. It spawns the scenario anew, since a run may change its own
    /// inputs.
    fn output(&mut self, knobs: &[Knob]) -> Result<(Vec<f64>, usize)> {
        let mut trial = Trial::new(self.job, &self.engine.world)?;
        trial.set(&self.layers, knobs)?;
        trial.take_steps()?;
        trial.read(&self.goal.output)
    }

    fn error(&mut self, knobs: Vec<Knob>) -> Result<f64> {
        if let Some(&known) = self.errors.get(&knobs) {
            return Ok(known);
        }
        let (output, rows) = self.output(&knobs)?;
        Ok(*self.errors.entry(knobs).or_insert(self.goal.metric.error(&output, &self.exact_output, rows)))
    }

    /// The layer left exact, with the time and the error of each of its knobs.
    fn measure_layer(&mut self, index: usize) -> Result<TunedLayer> {
        let layer = &self.layers[index];
        let name = layer.name.to_string();
        let exact = layer.exact;
        // From the nanoseconds of one dispatch to the microseconds of all.
        let to_us = layer.dispatches as f64 / 1e3;
        // Tensors of f16 have no f32 knobs.
        let applies = |knob: &&Knob| **knob != exact && (knob.is_f16() || !exact.is_f16());
        let knobs: Vec<_> = self.goal.knobs.iter().filter(applies).copied().collect();
        let mut trial = Trial::new(self.job, &self.engine.world)?;
        // So that the layer is timed on its real inputs.
        trial.take_steps()?;
        let (exact_ns, times) = trial.time_knobs(layer, &knobs, self.goal.runs)?;
        drop(trial);

        let mut measured = Vec::new();
        for (knob, nanoseconds) in times {
            let mut knobs = self.exact();
            knobs[index] = knob;
            let saves_time = nanoseconds < (1.0 - LEAST_SAVING) * exact_ns;
            let error = if saves_time { Some(self.error(knobs)?) } else { None };
            measured.push(Measured { knob, us: nanoseconds * to_us, error });
        }
        Ok(TunedLayer { name, knob: exact, exact_us: exact_ns * to_us, tuned_us: exact_ns * to_us, measured })
    }

    /// The microseconds of the whole scenario under each setting.
    fn time_in_turn(&mut self, settings: [&[Knob]; 2]) -> Result<[f64; 2]> {
        let mut trial = Trial::new(self.job, &self.engine.world)?;
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..self.goal.runs {
            for (knobs, times) in settings.iter().zip(&mut times) {
                trial.set(&self.layers, knobs)?;
                // The first run after a change of knobs only warms up.
                trial.take_steps()?;
                times.push(trial.take_steps()?.nanoseconds().max(1) as f64 / 1e3);
            }
        }
        Ok(times.map(median))
    }
}
