//! A speed-up from noisy times, and whether those times bear it out.

use serde::Serialize;

/// Fewer runs say nothing about the noise.
const LEAST_RUNS: usize = 3;

/// Over the ratios of an exact run's time to that of the tuned run beside it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Speedup {
    /// The median.
    pub speedup: f64,
    /// The lower and the upper quartile.
    pub speedup_range: [f64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It is the exact choice itself.
    Exact,
    Faster,
    Slower,
    Unclear,
}

impl Speedup {
    pub const NONE: Self = Self { speedup: 1.0, speedup_range: [1.0; 2] };

    /// Both lists have one time for each run, and at least one.
    pub fn of(exact: &[f64], tuned: &[f64]) -> (Self, Verdict) {
        let mut ratios: Vec<_> = exact.iter().zip(tuned).map(|(exact, tuned)| exact / tuned).collect();
        ratios.sort_by(f64::total_cmp);
        let quarter = ratios.len() / 4;
        let [low, high] = [ratios[quarter], ratios[ratios.len() - 1 - quarter]];
        let verdict = match ratios.len() {
            LEAST_RUNS.. if low > 1.0 => Verdict::Faster,
            LEAST_RUNS.. if high < 1.0 => Verdict::Slower,
            _ => Verdict::Unclear,
        };
        (Self { speedup: median(ratios), speedup_range: [low, high] }, verdict)
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or_default()
}
