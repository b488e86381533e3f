//! The exact output for all batches, with each row's label and part, and the scoring of another output against it.
//!
//! The last rows are held out. A batch that repeats an earlier one is split as that one is, so that data which a
//! scenario runs twice is never both searched on and held out.

use std::collections::HashMap;

use serde::Serialize;

use super::metric::{Comparison, Metric, Quality};
use crate::scenario::problem::{At, Result, refuse};
use crate::scenario::report::Batch;
use crate::scenario::values::{Array, as_f64};

/// The label of a row that only fills up its batch.
const PADDING: f64 = -1.0;

/// How good an output is on the rows that the search sees, and on the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Score {
    #[serde(flatten)]
    pub searched: Quality,
    pub held_out: Option<Quality>,
}

/// How much data is scored.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct DataSize {
    pub batches: usize,
    pub searched_rows: usize,
    pub held_out_rows: usize,
}

/// A row that is scored.
struct Row {
    /// In its batch.
    position: usize,
    label: Option<usize>,
    /// Its number among the rows of the batches that repeat no other.
    number: usize,
}

pub struct DataSet {
    batches: Vec<(Array, Vec<Row>)>,
    /// The rows from this number on are held out.
    first_held_out: usize,
}

/// The length of the first axis, if there are several.
fn row_count(output: &Array) -> usize {
    if let [rows, _, ..] = output.shape[..] { rows as usize } else { 1 }
}

fn row_width(output: &Array) -> usize {
    output.len() as usize / row_count(output).max(1)
}

fn numbers(array: &Array) -> Vec<f64> {
    array.values().map(|value| as_f64(&value)).collect()
}

impl DataSet {
    /// From the batches of an exact run. `hold_out` is the share of the rows to keep from the search.
    pub fn new(exact: Vec<Batch>, hold_out: f64) -> Result<Self> {
        let labels = labels_by_batch(&exact).about("--labels")?;
        let mut all_rows = Vec::new();
        let mut first_numbers = HashMap::new();
        let mut distinct = 0;
        for (index, (batch, labels)) in exact.iter().zip(labels).enumerate() {
            let mut rows = scored_rows(&batch.output, labels).about(format_args!("--labels: batch {index}"))?;
            let first = *first_numbers.entry((&batch.output.bytes, rows.len())).or_insert(distinct);
            for (number, row) in (first..).zip(&mut rows) {
                row.number = number;
            }
            distinct = distinct.max(first + rows.len());
            all_rows.push(rows);
        }
        if distinct == 0 {
            let cause = if exact.iter().all(|batch| batch.output.len() == 0) { "" } else { ": every label is -1" };
            refuse!("the output has no row to score{cause}");
        }
        let held_out = (hold_out * distinct as f64).round() as usize;
        if hold_out > 0.0 && !(1..distinct).contains(&held_out) {
            refuse!("--hold-out {hold_out} holds out {held_out} of {distinct} rows, and each part needs at least 1");
        }
        let batches = exact.into_iter().map(|batch| batch.output).zip(all_rows).collect();
        Ok(Self { batches, first_held_out: distinct - held_out })
    }

    pub fn size(&self) -> DataSize {
        let rows = || self.batches.iter().flat_map(|(_, rows)| rows);
        let held_out_rows = rows().filter(|row| row.number >= self.first_held_out).count();
        DataSize { batches: self.batches.len(), searched_rows: rows().count() - held_out_rows, held_out_rows }
    }

    /// How many elements of the exact output are NaN.
    pub fn nans(&self) -> usize {
        self.batches.iter().flat_map(|(exact, _)| numbers(exact)).filter(|number| number.is_nan()).count()
    }

    /// The score of the exact output itself, which has its accuracy.
    pub fn exact_score(&self, metric: Metric) -> Score {
        self.score(&self.batches.iter().map(|(exact, _)| exact).collect::<Vec<_>>(), metric)
    }

    /// An `until` can end a run after more or fewer batches than the exact one had. Its last batch then stands for the
    /// exact run's last, and for those that it lacks.
    pub fn score(&self, got: &[&Array], metric: Metric) -> Score {
        let (mut searched, mut held_out) = (Comparison::default(), Comparison::default());
        for (index, (exact, rows)) in self.batches.iter().enumerate() {
            let is_last = index + 1 == self.batches.len();
            let got = got.get(index).filter(|_| !is_last).or(got.last()).filter(|got| got.shape == exact.shape);
            let width = row_width(exact);
            let exact = numbers(exact);
            // An output of another shape is as far off as can be.
            let got = got.map_or_else(|| vec![f64::NAN; exact.len()], |got| numbers(got));
            for row in rows {
                let part = if row.number < self.first_held_out { &mut searched } else { &mut held_out };
                let elements = row.position * width..(row.position + 1) * width;
                part.add_row(&got[elements.clone()], &exact[elements], row.label);
            }
        }
        let held_out = (self.size().held_out_rows > 0).then(|| held_out.quality(metric));
        Score { searched: searched.quality(metric), held_out }
    }
}

/// The labels' tensor holds those of the current batch, or those of all batches in order.
fn labels_by_batch(batches: &[Batch]) -> Result<Vec<Option<Vec<f64>>>> {
    let all_rows: usize = batches.iter().map(|batch| row_count(&batch.output)).sum();
    let mut rows_before = 0;
    let mut by_batch = Vec::new();
    for batch in batches {
        let rows = row_count(&batch.output);
        by_batch.push(match batch.labels.as_ref().map(numbers) {
            Some(labels) if labels.len() == all_rows => Some(labels[rows_before..][..rows].to_vec()),
            Some(labels) if labels.len() != rows => refuse!(
                "there are {} labels, but the output has {rows} rows in a batch and {all_rows} in all",
                labels.len()
            ),
            labels => labels,
        });
        rows_before += rows;
    }
    Ok(by_batch)
}

/// The rows of a batch that are no padding, not yet numbered.
fn scored_rows(output: &Array, labels: Option<Vec<f64>>) -> Result<Vec<Row>> {
    let classes = row_width(output);
    let mut rows = Vec::new();
    // An empty output may claim any number of rows.
    for position in 0..row_count(output).min(output.len() as usize) {
        let label = match labels.as_ref().map(|labels| labels[position]) {
            None => None,
            Some(PADDING) => continue,
            Some(label) if label.fract() == 0.0 && (0.0..classes as f64).contains(&label) => Some(label as usize),
            Some(label) => refuse!(
                "row {position} has the label {label}; a label is a whole number from 0 to {}, or -1 for padding",
                classes - 1
            ),
        };
        rows.push(Row { position, label, number: 0 });
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::{Array, Batch, DataSet, Metric};

    fn batch(value: f32) -> Array {
        Array { scalar: crate::Scalar::F32, shape: vec![1, 1], bytes: value.to_le_bytes().to_vec() }
    }

    fn data_set(values: &[f32], hold_out: f64) -> DataSet {
        let batches = values.iter().map(|&value| Batch { output: batch(value), labels: None });
        DataSet::new(batches.collect(), hold_out).unwrap()
    }

    /// The absolute errors of the searched and the held-out rows.
    fn errors(data: &DataSet, got: &[f32]) -> (f64, Option<f64>) {
        let got: Vec<_> = got.iter().copied().map(batch).collect();
        let score = data.score(&got.iter().collect::<Vec<_>>(), Metric::Absolute);
        (score.searched.error, score.held_out.map(|quality| quality.error))
    }

    #[test]
    fn a_batch_that_comes_again_stays_in_its_part() {
        let data = data_set(&[1.0, 2.0, 1.0, 2.0], 0.5);
        assert_eq!(errors(&data, &[1.0, 2.0, 4.0, 2.0]), (3.0, Some(0.0)));
        assert_eq!(errors(&data, &[1.0, 7.0, 1.0, 2.0]), (0.0, Some(5.0)));
    }

    #[test]
    fn a_run_of_another_length_is_compared_by_its_end() {
        let data = data_set(&[1.0, 2.0, 3.0], 0.0);
        assert_eq!(errors(&data, &[1.0]), (2.0, None));
        assert_eq!(errors(&data, &[1.0, 2.0, 3.0, 9.0]), (6.0, None));
    }
}
