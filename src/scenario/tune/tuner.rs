//! The tuner's decisions, over measurements that a device or a test gives.
//!
//! The front and the choice follow from the searched rows and from each convolution's own times. Held-out rows and the
//! times of the whole scenario only check them: they can cause a warning, and never change the choice.

use std::collections::HashMap;

use itertools::Itertools;

use super::data_set::{DataSize, Score};
use super::results::{Goal, Measured, Point, Refused, TunedLayer, Tuning};
use super::search::{Choice, Tradeoff, front, search};
use super::speedup::{Speedup, Verdict, median};
use crate::ops::Knob;
use crate::scenario::problem::{Result, quoted};

/// A change must save this share of the time of its convolutions. Less may be noise, and is not worth an error.
const LEAST_SAVING: f64 = 0.02;
/// How many points are timed in turn with one exact run. More would leave the device's clock time to drift.
const POINTS_AT_ONCE: usize = 4;

/// The times of one convolution, in microseconds for all its dispatches.
#[derive(Default)]
pub struct LayerTimes {
    pub exact_us: f64,
    pub knobs: Vec<(Knob, f64)>,
    pub refused: Vec<Refused>,
}

/// All that the tuner learns of a network. Lists of knobs have one for each convolution.
pub trait Measurements {
    /// Each convolution's name, and the exact knob of its tensors' type.
    fn layers(&self) -> Vec<(String, Knob)>;
    fn data_size(&self) -> DataSize;
    fn time_layer(&mut self, layer: usize, knobs: &[Knob]) -> Result<LayerTimes>;
    fn score(&mut self, knobs: &[Knob]) -> Result<Score>;
    /// For each of the `settings`, the microseconds of the whole scenario in each run. They take turns.
    fn time_in_turn(&mut self, settings: &[&[Knob]]) -> Result<Vec<Vec<f64>>>;
}

struct Tuner<'a, M> {
    network: &'a mut M,
    goal: &'a Goal,
    exact: Vec<Knob>,
    /// Those that have been measured so far. Each has its exact knob until the end.
    layers: Vec<TunedLayer>,
    /// Of each combination that has been run.
    scores: HashMap<Vec<Knob>, Score>,
    warnings: Vec<String>,
}

pub fn tune(network: &mut impl Measurements, goal: &Goal) -> Result<Tuning> {
    let (names, exact): (Vec<_>, Vec<_>) = network.layers().into_iter().unzip();
    let mut tuner = Tuner { network, goal, exact, layers: Vec::new(), scores: HashMap::new(), warnings: Vec::new() };
    let tradeoffs = names.into_iter().map(|name| tuner.measure_layer(name)).collect::<Result<Vec<_>>>()?;
    tuner.warn_of_untried_knobs();
    let f16 = tuner.exact_f16();
    if let Some(knobs) = &f16 {
        tuner.score(knobs)?;
    }
    // The first search gets close to the budget, and the second goes on to the fastest end of the front.
    for budget in [goal.budget, f64::MAX] {
        search(&tradeoffs, budget, |choice| tuner.score(&tuner.knobs_of(choice)).map(|it| it.searched.error))?;
    }

    let settings: Vec<_> = tuner.front().into_iter().chain(f16.clone()).unique().collect();
    let (exact_us, points) = tuner.time_points(&settings)?;
    let point_of = |knobs: &Vec<Knob>| points.iter().find(|point| point.knobs == *knobs).cloned();
    let front: Vec<_> = [tuner.exact.clone()].iter().chain(&tuner.front()).filter_map(point_of).collect();
    let chosen = front.iter().rposition(|point| point.score.searched.error <= goal.budget).unwrap_or(0);
    tuner.warn_of_doubts(&front[chosen]);

    let Tuner { network, mut layers, warnings, .. } = tuner;
    for (layer, &knob) in layers.iter_mut().zip(&front[chosen].knobs) {
        layer.tuned_us = time_of(layer, knob);
        layer.knob = knob;
    }
    let f16 = f16.as_ref().and_then(point_of);
    Ok(Tuning { convolutions: layers, data: network.data_size(), exact_us, front, chosen, f16, warnings })
}

/// The knob that does the same in f16.
fn in_f16(knob: Knob) -> Knob {
    Knob::all().find(|other| other.is_f16() && other.approximation() == knob.approximation()).unwrap_or(knob)
}

/// `knob` is exact, or has been measured.
fn time_of(layer: &TunedLayer, knob: Knob) -> f64 {
    layer.measured.iter().find(|measured| measured.knob == knob).map_or(layer.exact_us, |measured| measured.us)
}

impl<M: Measurements> Tuner<'_, M> {
    fn score(&mut self, knobs: &[Knob]) -> Result<Score> {
        if let Some(&known) = self.scores.get(knobs) {
            return Ok(known);
        }
        let score = self.network.score(knobs)?;
        self.scores.insert(knobs.to_vec(), score);
        Ok(score)
    }

    fn knobs_of(&self, choice: &Choice) -> Vec<Knob> {
        self.layers.iter().zip(choice).map(|(layer, at)| at.map_or(layer.knob, |at| layer.measured[at].knob)).collect()
    }

    /// Adds the next layer, with the time and the error of each of its knobs. Gives their tradeoffs in that order.
    fn measure_layer(&mut self, name: String) -> Result<Vec<Tradeoff>> {
        let index = self.layers.len();
        let exact = self.exact[index];
        let asked = Knob::all().filter(|knob| self.goal.knobs.as_ref().is_none_or(|named| named.contains(knob)));
        // On f16 tensors, a knob of f32 does what its counterpart does.
        let knobs = asked.map(|knob| if exact.is_f16() { in_f16(knob) } else { knob });
        let knobs: Vec<_> = knobs.filter(|&knob| knob != exact).unique().collect();
        let LayerTimes { exact_us, knobs, refused } = self.network.time_layer(index, &knobs)?;

        let mut measured = Vec::new();
        let mut tradeoffs = Vec::new();
        for (knob, us) in knobs {
            let mut alone = self.exact.clone();
            alone[index] = knob;
            let saves_time = us < (1.0 - LEAST_SAVING) * exact_us;
            let is_scored = saves_time || self.goal.knobs.is_some();
            let quality = if is_scored { Some(self.score(&alone)?.searched) } else { None };
            measured.push(Measured { knob, us, error: quality.map(|quality| quality.error) });
            tradeoffs.push(match quality.filter(|_| saves_time) {
                Some(quality) => Tradeoff { saving: exact_us - us, error: quality.error, cost: quality.cost },
                None => Tradeoff { error: f64::INFINITY, ..Tradeoff::default() },
            });
        }
        self.layers.push(TunedLayer { name, knob: exact, exact_us, tuned_us: exact_us, measured, refused });
        Ok(tradeoffs)
    }

    /// Exact f16 in every convolution, if all can have it and that is not how they are already.
    fn exact_f16(&self) -> Option<Vec<Knob>> {
        let knobs: Vec<_> = self.exact.iter().copied().map(in_f16).collect();
        let has_it = |(layer, &knob): (&TunedLayer, &Knob)| {
            layer.knob == knob || layer.measured.iter().any(|measured| measured.knob == knob)
        };
        (knobs != self.exact && self.layers.iter().zip(&knobs).all(has_it)).then_some(knobs)
    }

    /// The front of all combinations that have been run, without the exact one.
    fn front(&self) -> Vec<Vec<Knob>> {
        let candidates = self.scores.iter().filter_map(|(knobs, score)| {
            let changed = || self.layers.iter().zip(knobs).filter(|(layer, knob)| layer.knob != **knob);
            let before: f64 = changed().map(|(layer, _)| layer.exact_us).sum();
            let saving = before - changed().map(|(layer, &knob)| time_of(layer, knob)).sum::<f64>();
            let tradeoff = Tradeoff { saving, error: score.searched.error, cost: score.searched.cost };
            (saving > LEAST_SAVING * before).then(|| (knobs.clone(), tradeoff))
        });
        // Ties must not be broken by the order of a hash map.
        let numbers = |knobs: &[Knob]| knobs.iter().map(|knob| knob.number()).collect::<Vec<_>>();
        front(candidates.sorted_by_key(|(knobs, _)| numbers(knobs)).collect())
    }

    /// The time of the exact scenario, and a point for it and for each of the `settings`.
    fn time_points(&mut self, settings: &[Vec<Knob>]) -> Result<(f64, Vec<Point>)> {
        let mut exact_times = Vec::new();
        let mut speedups = vec![(self.exact.clone(), (Speedup::NONE, Verdict::Exact))];
        // With no settings there is still one group, which times the exact one.
        for group in settings.chunks(POINTS_AT_ONCE).chain(settings.is_empty().then_some(settings)) {
            let turns: Vec<_> = [&self.exact].into_iter().chain(group).map(Vec::as_slice).collect();
            let times = self.network.time_in_turn(&turns)?;
            speedups.extend(group.iter().cloned().zip(times[1..].iter().map(|tuned| Speedup::of(&times[0], tuned))));
            exact_times.extend(&times[0]);
        }
        let exact_us = median(exact_times);
        let convolutions_us: f64 = self.layers.iter().map(|layer| layer.exact_us).sum();
        let rest_us = (exact_us - convolutions_us).max(0.0);

        let mut points = Vec::new();
        for (knobs, (measured, verdict)) in speedups {
            let us: f64 = self.layers.iter().zip(&knobs).map(|(layer, &knob)| time_of(layer, knob)).sum();
            let expected_speedup = (rest_us + convolutions_us) / (rest_us + us);
            let score = self.score(&knobs)?;
            points.push(Point {
                knobs,
                score,
                expected_speedup,
                measured,
                verdict,
                tuned_us: exact_us / measured.speedup,
            });
        }
        Ok((exact_us, points))
    }

    /// Says which of the knobs that the user named were not tried under their number, and where none could be.
    fn warn_of_untried_knobs(&mut self) {
        let of_f16: Vec<_> = self.layers.iter().filter(|layer| layer.knob.is_f16()).map(|layer| &layer.name).collect();
        let named = self.goal.knobs.iter().flatten().unique().filter(|knob| !knob.is_f16());
        let pairs = named.map(|&knob| format!("{} as {}", knob.number(), in_f16(knob).number())).join(", ");
        if !of_f16.is_empty() && !pairs.is_empty() {
            self.warnings.push(format!("the tensors of {} are f16, so it tries knob {pairs}", quoted(of_f16)));
        }
        for layer in &self.layers {
            if self.goal.knobs.is_some() {
                for Refused { knob, reason } in &layer.refused {
                    self.warnings.push(format!("`{}` cannot take knob {}: {reason}", layer.name, knob.number()));
                }
            } else if let Some(Refused { knob, reason }) = layer.refused.first() {
                let (name, count, first) = (&layer.name, layer.refused.len(), knob.number());
                self.warnings.push(format!("`{name}` cannot take {count} of the knobs, such as {first}: {reason}"));
            }
        }
        if self.layers.iter().all(|layer| layer.measured.is_empty()) {
            self.warnings.push("no convolution has a knob to try but its exact one".to_owned());
        }
    }

    fn warn_of_doubts(&mut self, choice: &Point) {
        let Speedup { speedup, speedup_range: [low, high] } = choice.measured;
        let figures = format!(
            "its speed-up is {speedup:.2} ({low:.2} to {high:.2}), where {:.2} was expected",
            choice.expected_speedup
        );
        match choice.verdict {
            Verdict::Exact | Verdict::Faster => {}
            Verdict::Unclear => self.warnings.push(format!(
                "the times are too noisy to confirm the choice, which is kept: {figures}; give more --runs"
            )),
            Verdict::Slower => self.warnings.push(format!(
                "the choice is kept, but was slower than exact in the whole scenario: {figures}; point 0 is exact"
            )),
        }
        if let Some(held_out) = choice.score.held_out.filter(|quality| quality.error > self.goal.budget) {
            self.warnings.push(format!(
                "on the held-out rows the choice has an error of {:.3e}, above the budget of {}; \
                 give more data, or take an earlier point",
                held_out.error, self.goal.budget
            ));
        }
    }
}
