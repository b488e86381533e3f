//! What the tuner is asked, and what it answers. The answer's fields are the keys of `tune --json`.
//!
//! Times are the device's, in microseconds, for all of the scenario's steps.

use serde::{Serialize, Serializer};

use super::data_set::{DataSize, Score};
use super::metric::Metric;
use super::speedup::{Speedup, Verdict};
use crate::ops::Knob;

/// What the user asks for.
pub struct Goal {
    /// The tensor whose error counts.
    pub output: String,
    /// The tensor that holds the class of each row.
    pub labels: Option<String>,
    pub metric: Metric,
    pub budget: f64,
    /// The share of the rows that the search does not see.
    pub hold_out: f64,
    /// Whether only the output's final values count.
    pub last_only: bool,
    /// `None` stands for all.
    pub knobs: Option<Vec<Knob>>,
    /// How many runs each time is the median of.
    pub runs: u32,
}

#[derive(Serialize)]
pub struct Tuning {
    pub convolutions: Vec<TunedLayer>,
    pub data: DataSize,
    pub exact_us: f64,
    /// By rising error and falling time. The first point is exact.
    pub front: Vec<Point>,
    /// The position of the last point within the budget.
    pub chosen: usize,
    /// Exact f16 wherever a convolution has f32 tensors, whether or not that is on the front.
    pub f16: Option<Point>,
    /// All in the answer that the user may not expect.
    pub warnings: Vec<String>,
}

impl Tuning {
    pub fn choice(&self) -> &Point {
        &self.front[self.chosen]
    }
}

/// A knob for each convolution, and what that gives.
#[derive(Clone, Serialize)]
pub struct Point {
    #[serde(serialize_with = "as_numbers")]
    pub knobs: Vec<Knob>,
    #[serde(flatten)]
    pub score: Score,
    /// From the time of each convolution alone. It orders the front.
    pub expected_speedup: f64,
    /// From the whole scenario.
    #[serde(flatten)]
    pub measured: Speedup,
    pub verdict: Verdict,
    pub tuned_us: f64,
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
    pub refused: Vec<Refused>,
}

/// One knob of one convolution.
#[derive(Serialize)]
pub struct Measured {
    #[serde(serialize_with = "as_number")]
    pub knob: Knob,
    pub us: f64,
    /// With all other convolutions exact. It is not measured for a knob that saves nothing, unless the user named it.
    pub error: Option<f64>,
}

/// A knob that the convolution's shape or the device rules out.
#[derive(Serialize)]
pub struct Refused {
    #[serde(serialize_with = "as_number")]
    pub knob: Knob,
    pub reason: String,
}

fn as_number<S: Serializer>(knob: &Knob, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(knob.number())
}

fn as_numbers<S: Serializer>(knobs: &[Knob], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(knobs.iter().map(|knob| knob.number()))
}
