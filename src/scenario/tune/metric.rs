//! How far some rows of an approximated output are from the exact ones, and from their labels.

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// The Euclidean length of the difference, over that of the exact output
    #[display("relative")]
    Relative,
    /// The largest difference of any element
    #[display("absolute")]
    Absolute,
    /// The share of rows whose largest element has moved
    #[display("top1")]
    Top1,
    /// The share of rows by which the accuracy on the labels has fallen
    #[display("accuracy")]
    Accuracy,
}

/// How good an output is on one part of the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Quality {
    pub error: f64,
    /// The share of rows whose largest element is at their label, if there are labels.
    pub accuracy: Option<f64>,
    /// What the search ranks knobs by. A count of rows is the same for most small changes, so for those metrics this
    /// is the square of the relative error, which independent changes add to.
    #[serde(skip)]
    pub cost: f64,
}

/// Sums over the rows so far.
#[derive(Default)]
pub struct Comparison {
    rows: u64,
    squared_difference: f64,
    squared_exact: f64,
    largest_difference: f64,
    moved: u64,
    labelled: u64,
    correct: u64,
    correct_if_exact: u64,
}

impl Comparison {
    pub fn add_row(&mut self, got: &[f64], exact: &[f64], label: Option<usize>) {
        for (&got, &exact) in got.iter().zip(exact) {
            if exact.is_finite() {
                self.squared_exact += exact * exact;
            }
            if got != exact && !(got.is_nan() && exact.is_nan()) {
                let difference = if (got - exact).is_nan() { f64::INFINITY } else { (got - exact).abs() };
                self.squared_difference += difference * difference;
                self.largest_difference = self.largest_difference.max(difference);
            }
        }
        let [got, exact] = [got, exact].map(position_of_largest);
        self.rows += 1;
        self.moved += u64::from(got != exact);
        if label.is_some() {
            self.labelled += 1;
            self.correct += u64::from(got == label);
            self.correct_if_exact += u64::from(exact == label);
        }
    }

    /// A NaN or an infinity that is not in both counts as infinitely far. A gain in accuracy is an error of 0.
    pub fn quality(&self, metric: Metric) -> Quality {
        let share = |rows: u64| rows as f64 / self.rows.max(1) as f64;
        let relative = match self.largest_difference {
            0.0 => 0.0,
            _ => self.squared_difference.sqrt() / self.squared_exact.sqrt(),
        };
        let (error, cost) = match metric {
            _ if self.largest_difference.is_infinite() => (f64::INFINITY, f64::INFINITY),
            Metric::Relative => (relative, relative),
            Metric::Absolute => (self.largest_difference, self.largest_difference),
            Metric::Top1 => (share(self.moved), relative * relative),
            Metric::Accuracy => (share(self.correct_if_exact.saturating_sub(self.correct)), relative * relative),
        };
        Quality { error, accuracy: (self.labelled > 0).then(|| share(self.correct)), cost }
    }
}

/// Of equal elements, the first is the largest. A NaN never is.
fn position_of_largest(row: &[f64]) -> Option<usize> {
    (0..row.len()).filter(|&at| !row[at].is_nan()).reduce(|best, at| if row[at] > row[best] { at } else { best })
}

#[cfg(test)]
mod tests {
    use super::Metric::{Absolute, Accuracy, Relative, Top1};
    use super::{Comparison, position_of_largest};

    /// Rows of two elements.
    fn compared(got: &[f64], exact: &[f64], labels: &[usize]) -> Comparison {
        let mut comparison = Comparison::default();
        for (row, (got, exact)) in got.chunks(2).zip(exact.chunks(2)).enumerate() {
            comparison.add_row(got, exact, labels.get(row).copied());
        }
        comparison
    }

    #[test]
    fn each_metric_on_a_worked_example() {
        let comparison = compared(&[6.0, 0.0, 0.0, 12.0], &[3.0, 4.0, 0.0, 12.0], &[1, 1]);
        let errors = [Relative, Absolute, Top1, Accuracy].map(|metric| comparison.quality(metric).error);
        assert_eq!(errors, [5.0 / 13.0, 4.0, 0.5, 0.5]);
    }

    #[test]
    fn a_gain_in_accuracy_is_no_error() {
        let quality = compared(&[6.0, 0.0, 0.0, 12.0], &[3.0, 4.0, 0.0, 12.0], &[0, 1]).quality(Accuracy);
        assert_eq!((quality.error, quality.accuracy), (0.0, Some(1.0)));
    }

    #[test]
    fn a_new_nan_is_outside_every_budget() {
        for metric in [Relative, Absolute, Top1, Accuracy] {
            assert_eq!(compared(&[1.0, f64::NAN], &[1.0, 0.0], &[0]).quality(metric).error, f64::INFINITY);
            assert_eq!(compared(&[0.0, f64::NAN], &[0.0, f64::NAN], &[0]).quality(metric).error, 0.0);
            assert_eq!(compared(&[], &[], &[]).quality(metric).error, 0.0);
        }
    }

    #[test]
    fn neither_a_nan_nor_the_sign_of_zero_picks_a_class() {
        assert_eq!(position_of_largest(&[f64::NAN, -0.0, 0.0]), Some(1));
        assert_eq!(position_of_largest(&[f64::NAN]), None);
    }
}
