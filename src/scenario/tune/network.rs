//! A scenario on a device, as the source of the tuner's measurements.
//!
//! Every output and every time comes from a fresh trial, since the steps may change their own inputs, shapes and flags.

use indicatif::ProgressBar;

use super::data_set::{DataSet, DataSize, Score};
use super::results::Goal;
use super::trials::{Layer, Trial};
use super::tuner::{LayerTimes, Measurements};
use crate::ops::Knob;
use crate::scenario::console::warn;
use crate::scenario::engine::Engine;
use crate::scenario::load::Job;
use crate::scenario::problem::{At, Result, refuse};

pub struct Network<'a> {
    job: &'a Job<'a>,
    engine: &'a Engine,
    goal: &'a Goal,
    layers: Vec<Layer<'a>>,
    data: DataSet,
    progress: ProgressBar,
}

fn exact_knobs(layers: &[Layer]) -> Vec<Knob> {
    layers.iter().map(|layer| layer.exact).collect()
}

impl<'a> Network<'a> {
    /// Runs the scenario exactly. `engine` must time its operations. `progress` counts convolutions.
    pub fn new(job: &'a Job<'a>, engine: &'a Engine, goal: &'a Goal, progress: ProgressBar) -> Result<Self> {
        job.check_requirements(engine)?;
        let mut trial = Trial::new(job, &engine.world)?;
        trial.check_readable(&goal.output).about("--output")?;
        if let Some(labels) = &goal.labels {
            trial.check_readable(labels).about("--labels")?;
        }
        let layers = trial.layers(job)?;
        drop(trial);
        if layers.is_empty() {
            refuse!("the scenario's steps run no `conv2d`, so it has no knobs to tune");
        }
        progress.set_length(layers.len() as u64);
        let mut trial = Trial::new(job, &engine.world)?;
        trial.set(&layers, &exact_knobs(&layers))?;
        let batches = trial.batches(&layers, goal, goal.labels.as_deref())?;
        trial.warn_of_unscored_values(&batches, &goal.output);
        let data = DataSet::new(batches, goal.hold_out)?;
        if let count @ 1.. = data.nans() {
            warn(format_args!("the exact output has {count} NaNs, and a knob that keeps them has no error there"));
        }
        Ok(Self { job, engine, goal, layers, data, progress })
    }

    fn trial(&self, knobs: &[Knob]) -> Result<Trial<'a>> {
        let mut trial = Trial::new(self.job, &self.engine.world)?;
        trial.set(&self.layers, knobs)?;
        Ok(trial)
    }
}

impl Measurements for Network<'_> {
    fn layers(&self) -> Vec<(String, Knob)> {
        self.layers.iter().map(|layer| (layer.name.to_string(), layer.exact)).collect()
    }

    fn data_size(&self) -> DataSize {
        self.data.size()
    }

    fn time_layer(&mut self, layer: usize, knobs: &[Knob]) -> Result<LayerTimes> {
        self.progress.set_position(layer as u64);
        let mut trial = self.trial(&exact_knobs(&self.layers))?;
        // So that the layer is timed on its real inputs.
        trial.take_steps()?;
        trial.time_knobs(&self.layers[layer], knobs, self.goal.runs)
    }

    fn score(&mut self, knobs: &[Knob]) -> Result<Score> {
        if knobs == exact_knobs(&self.layers) {
            return Ok(self.data.exact_score(self.goal.metric));
        }
        let batches = self.trial(knobs)?.batches(&self.layers, self.goal, None)?;
        Ok(self.data.score(&batches.iter().map(|batch| &batch.output).collect::<Vec<_>>(), self.goal.metric))
    }

    fn time_in_turn(&mut self, settings: &[&[Knob]]) -> Result<Vec<Vec<f64>>> {
        self.progress.set_position(self.layers.len() as u64);
        let mut times = vec![Vec::new(); settings.len()];
        for _ in 0..self.goal.runs {
            for (knobs, times) in settings.iter().zip(&mut times) {
                let mut trial = self.trial(knobs)?;
                trial.pack_filters(&self.layers)?;
                times.push(trial.take_steps()?.nanoseconds().max(1) as f64 / 1e3);
            }
        }
        Ok(times)
    }
}
