//! How far an approximated output is from the exact one.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// The Euclidean length of the difference, over that of the exact output
    Relative,
    /// The largest difference of any element
    Absolute,
    /// The share of rows whose largest element has moved
    Top1,
}

impl Metric {
    /// A NaN or an infinity that is not in both counts as infinitely far.
    pub fn error(self, got: &[f64], exact: &[f64], rows: usize) -> f64 {
        let same = |(got, exact): &(&f64, &f64)| got == exact || (got.is_nan() && exact.is_nan());
        let differences = got.iter().zip(exact).filter(|pair| !same(pair)).map(|(got, exact)| (got - exact).abs());
        if differences.clone().any(|difference| !difference.is_finite()) {
            return f64::INFINITY;
        }
        match self {
            _ if differences.clone().next().is_none() => 0.0,
            Self::Relative => length(differences) / length(exact.iter().copied().filter(|value| value.is_finite())),
            Self::Absolute => differences.fold(0.0, f64::max),
            Self::Top1 => {
                // Of equal elements, the first is the largest.
                let winner = |row: &[f64]| (0..row.len()).min_by(|&a, &b| row[b].total_cmp(&row[a]));
                let pairs = got.chunks(got.len() / rows).zip(exact.chunks(got.len() / rows));
                pairs.filter(|(got, exact)| winner(got) != winner(exact)).count() as f64 / rows as f64
            }
        }
    }
}

/// The Euclidean length.
fn length(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use super::Metric::{Absolute, Relative, Top1};

    #[test]
    fn each_metric_on_a_worked_example() {
        let (exact, got) = ([3.0, 4.0, 0.0, 12.0], [6.0, 0.0, 0.0, 12.0]);
        assert_eq!([Relative, Absolute, Top1].map(|metric| metric.error(&got, &exact, 2)), [5.0 / 13.0, 4.0, 0.5]);
    }

    #[test]
    fn a_new_nan_is_outside_every_budget() {
        for metric in [Relative, Absolute, Top1] {
            assert_eq!(metric.error(&[1.0, f64::NAN], &[1.0, 0.0], 1), f64::INFINITY);
            assert_eq!(metric.error(&[0.0, f64::NAN], &[0.0, f64::NAN], 1), 0.0);
            assert_eq!(metric.error(&[], &[], 0), 0.0);
        }
    }
}
