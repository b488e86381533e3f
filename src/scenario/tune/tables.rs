//! The tuner's answer as text: the front, the chosen knobs, and a summary.

use itertools::Itertools;

use super::data_set::DataSize;
use super::metric::Quality;
use super::results::{Goal, Point, TunedLayer, Tuning};
use crate::scenario::console::printable;

pub fn tables(tuning: &Tuning, goal: &Goal, device: &str) -> String {
    [front(tuning), convolutions(tuning), summary(tuning, goal, device)].join("\n")
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Each column's heading, with the point's cell. All points of one front have the same columns.
fn cells(name: String, point: &Point) -> Vec<(&'static str, String)> {
    let mut cells = vec![("point", name)];
    let parts = [(Some(point.score.searched), "error", "accuracy"), (point.score.held_out, "held out", "held out")];
    for &(quality, heading, _) in &parts {
        cells.extend(quality.map(|quality| (heading, format!("{:.3e}", quality.error))));
    }
    for &(quality, _, heading) in &parts {
        cells.extend(quality.and_then(|quality| quality.accuracy).map(|accuracy| (heading, percent(accuracy))));
    }
    let [low, high] = point.measured.speedup_range;
    cells.push(("expected", format!("{:.2}", point.expected_speedup)));
    cells.push(("speed-up", format!("{:.2}", point.measured.speedup)));
    cells.push(("quartiles", format!("{low:.2} to {high:.2}")));
    cells
}

fn front(tuning: &Tuning) -> String {
    let name = |position| if position == tuning.chosen { format!("* {position}") } else { format!("{position}") };
    let numbered = tuning.front.iter().enumerate().map(|(position, point)| (name(position), point));
    let points = numbered.chain(tuning.f16.iter().map(|point| ("f16".to_owned(), point)));
    let rows: Vec<_> = points.map(|(name, point)| (cells(name, point), &point.knobs)).collect();
    let headings: Vec<_> = rows[0].0.iter().map(|&(heading, _)| heading).collect();
    let width =
        |column: usize| rows.iter().map(|(cells, _)| cells[column].1.len()).fold(headings[column].len(), usize::max);
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    let line = |cells: Vec<&str>, knobs: &str| {
        format!("{}  {knobs}\n", cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}")).join("  "))
    };
    let mut text = line(headings.clone(), "knobs");
    for (cells, knobs) in &rows {
        let knobs = knobs.iter().map(|knob| knob.number()).join(",");
        text += &line(cells.iter().map(|(_, cell)| cell.as_str()).collect(), &knobs);
    }
    text
}

fn convolutions(tuning: &Tuning) -> String {
    let width = tuning.convolutions.iter().map(|layer| printable(&layer.name).chars().count()).fold(11, usize::max);
    let mut text = format!("{:width$}   exact µs   tuned µs  knob\n", "convolution");
    for TunedLayer { name, knob, exact_us, tuned_us, .. } in &tuning.convolutions {
        text += &format!("{:width$} {exact_us:>10.1} {tuned_us:>10.1}  {knob}\n", printable(name));
    }
    text + &format!("{:width$} {:>10.1} {:>10.1}\n", "all steps", tuning.exact_us, tuning.choice().tuned_us)
}

fn summary(tuning: &Tuning, goal: &Goal, device: &str) -> String {
    let Point { score, measured, .. } = tuning.choice();
    let exact = tuning.front[0].score;
    let DataSize { batches, searched_rows, held_out_rows } = tuning.data;
    let accuracy = |tuned: Quality, exact: Quality| match (tuned.accuracy, exact.accuracy) {
        (Some(tuned), Some(exact)) => format!("; accuracy {}, and {} if exact", percent(tuned), percent(exact)),
        _ => String::new(),
    };
    let mut text = format!("speed-up {:.2} on {}", measured.speedup, printable(device));
    if let Some(f16) = &tuning.f16 {
        text += &format!(", and {:.2} over exact f16 knobs", measured.speedup / f16.measured.speedup);
    }
    text += &format!("\n{} error {:.3e} in `{}`", goal.metric, score.searched.error, printable(&goal.output));
    text += &format!(", within {}{}\n", short(goal.budget), accuracy(score.searched, exact.searched));
    if let (Some(tuned), Some(exact)) = (score.held_out, exact.held_out) {
        text += &format!("held-out error {:.3e}{}\n", tuned.error, accuracy(tuned, exact));
    }
    text + &format!("batches: {batches}; rows searched: {searched_rows}; rows held out: {held_out_rows}\n")
}

/// A number that is not negative, with an exponent if it would be long without.
pub(super) fn short(number: f64) -> String {
    if number == 0.0 || (1e-4..1e6).contains(&number) { number.abs().to_string() } else { format!("{number:e}") }
}
