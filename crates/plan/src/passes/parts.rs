//! Splits long work into parts that are submitted one by one, since drivers reset a GPU whose submit runs for seconds.

use std::time::Duration;

/// The indices of the commands that start a part, beside the first, so that no part of two or more takes over `longest`.
///
/// If the time of them all has been `measured`, the `estimates` say only how it is shared among them.
pub fn split_parts(estimates: &[Duration], measured: Option<Duration>, longest: Duration) -> Vec<usize> {
    let estimated = estimates.iter().copied().fold(Duration::ZERO, Duration::saturating_add);
    let total = measured.unwrap_or(estimated);
    if total <= longest {
        return Vec::new();
    }
    let allowed = estimated.as_secs_f64() * longest.div_duration_f64(total);
    let mut starts = Vec::new();
    let mut taken = 0.0;
    for (index, estimate) in estimates.iter().map(Duration::as_secs_f64).enumerate() {
        if index > 0 && taken + estimate > allowed {
            starts.push(index);
            taken = 0.0;
        }
        taken += estimate;
    }
    starts
}
