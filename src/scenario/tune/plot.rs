//! The front as an SVG picture, with the error across and the speed-up upwards.
//!
//! The fastest points often have many times the error of the budget, so a second panel then enlarges the start.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::metric::Metric;
use super::results::{Goal, Point, Tuning};
use super::tables::short;
use crate::scenario::console::printable;
use crate::scenario::problem::{Problem, Result};

const FONT: &str = "sans-serif";
// These stay apart for readers who confuse red and green.
const SEARCHED: RGBColor = RGBColor(0, 114, 178);
const HELD_OUT: RGBColor = RGBColor(230, 130, 0);
const F16: RGBColor = RGBColor(0, 158, 115);
const BUDGET: RGBColor = RGBColor(204, 121, 167);
const GREY: RGBColor = RGBColor(130, 130, 130);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub fn plot(tuning: &Tuning, goal: &Goal, device: &str) -> Result<String> {
    let mut svg = String::new();
    draw(&mut svg, tuning, goal, device).map_err(|error| Problem::fault(error).about("cannot draw the plot"))?;
    Ok(svg)
}

fn draw(svg: &mut String, tuning: &Tuning, goal: &Goal, device: &str) -> Drawn {
    let scores = tuning.front.iter().chain(&tuning.f16).map(|point| point.score);
    let errors = scores.flat_map(|score| [Some(score.searched), score.held_out]).flatten().map(|quality| quality.error);
    let largest = errors.filter(|error| error.is_finite()).fold(0.0, f64::max);
    // A budget far beyond every point would squeeze them all into a corner.
    let end = if largest > 0.0 { largest.max(goal.budget.min(2.0 * largest)) } else { 1.0 };
    let mut panels = vec![("the whole front", end)];
    if goal.budget > 0.0 && largest > 5.0 * goal.budget {
        panels.push(("up to three times the budget", 3.0 * goal.budget));
    }

    let size = (if panels.len() == 1 { 800 } else { 1200 }, 600);
    let picture = SVGBackend::with_string(svg, size).into_drawing_area();
    picture.fill(&WHITE)?;
    // The legend has a strip of its own, where it covers no point.
    let (top, strip) = picture.split_vertically(540);
    let body = top.titled(&format!("Speed against error on {}", printable(device)), (FONT, 20))?;
    for (area, &(title, end)) in body.split_evenly((1, panels.len())).iter().zip(&panels) {
        panel(area, tuning, goal, title, end)?;
    }
    legend(&strip, tuning, goal.budget <= end)?;
    picture.present()
}

/// Draws the points whose error is at most `end`.
fn panel(area: &Area, tuning: &Tuning, goal: &Goal, title: &str, end: f64) -> Drawn {
    let is_shown = |point: &&Point| point.score.searched.error <= end;
    let front: Vec<_> = tuning.front.iter().take_while(is_shown).collect();
    let f16 = tuning.f16.as_ref().filter(is_shown);
    let speedups = || {
        let points = front.iter().copied().chain(f16);
        points.flat_map(|point| point.measured.speedup_range.into_iter().chain([point.expected_speedup]))
    };
    let (low, high) = (speedups().fold(1.0, f64::min), speedups().fold(1.05, f64::max));
    let margin = 0.08 * (high - low);
    let (bottom, top) = (low - margin, high + margin);
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 16))
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(60)
        .build_cartesian_2d(-0.04 * end..1.05 * end, bottom..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_labels(8)
        .label_style((FONT, 15))
        .x_label_formatter(&|&error| tick_label(error))
        .y_label_formatter(&|speedup| format!("{speedup:.2}"))
        .x_desc(error_title(goal))
        .y_desc("speed-up over exact")
        .draw()?;

    let place = |point: &Point| (point.score.searched.error, point.measured.speedup);
    if goal.budget <= end {
        chart.draw_series(LineSeries::new([(goal.budget, bottom), (goal.budget, top)], BUDGET.stroke_width(2)))?;
    }
    chart.draw_series(LineSeries::new(front.iter().map(|point| (place(point).0, point.expected_speedup)), GREY))?;
    for point in &front {
        let (error, speedup) = place(point);
        if let Some(held_out) = point.score.held_out {
            // The line ties the cross to its point, and runs to the edge if the cross lies beyond.
            let far_end = (held_out.error.min(1.05 * end), speedup);
            chart.draw_series([PathElement::new([(error, speedup), far_end], HELD_OUT.mix(0.5))])?;
            chart
                .draw_series((held_out.error == far_end.0).then(|| Cross::new(far_end, 4, HELD_OUT.stroke_width(2))))?;
        }
        let quartiles = point.measured.speedup_range.map(|speedup| (error, speedup));
        chart.draw_series([PathElement::new(quartiles, SEARCHED)])?;
    }
    chart.draw_series(f16.map(|point| TriangleMarker::new(place(point), 8, F16.filled())))?;
    chart.draw_series(front.iter().map(|point| Circle::new(place(point), 4, SEARCHED.filled())))?;
    chart.draw_series([Circle::new(place(tuning.choice()), 8, BLACK.stroke_width(2))])?;

    // A point's number is left out where it would cover another's.
    let mut numbered = Vec::<(i32, i32)>::new();
    for (position, point) in front.iter().enumerate() {
        let (x, y) = chart.backend_coord(&place(point));
        if numbered.iter().all(|&(other_x, other_y)| (x - other_x).abs() > 20 || (y - other_y).abs() > 14) {
            numbered.push((x, y));
            let number = Text::new(position.to_string(), (7, -19), (FONT, 14).into_font().color(&SEARCHED));
            chart.draw_series([EmptyElement::at(place(point)) + number])?;
        }
    }
    Ok(())
}

/// Names the marks that the panels have, in rows of three.
fn legend(area: &Area, tuning: &Tuning, has_budget: bool) -> Drawn {
    const COLUMN: i32 = 230;
    let left = area.dim_in_pixel().0 as i32 / 2 - 3 * COLUMN / 2 + 30;
    let mut entries = 0;
    // Writes the text, and gives the place of its mark.
    let mut entry = |text: &str| {
        let (x, y) = (left + entries % 3 * COLUMN, 12 + entries / 3 * 24);
        entries += 1;
        area.draw(&Text::new(text.to_owned(), (x + 16, y - 5), (FONT, 15))).map(|()| (x, y))
    };
    let line = |(x, y): (i32, i32)| [(x - 8, y), (x + 8, y)];
    area.draw(&Circle::new(entry("measured, with quartiles")?, 4, SEARCHED.filled()))?;
    area.draw(&PathElement::new(line(entry("expected from each convolution")?), GREY))?;
    area.draw(&Circle::new(entry(&format!("chosen: point {}", tuning.chosen))?, 7, BLACK.stroke_width(2)))?;
    if tuning.data.held_out_rows > 0 {
        area.draw(&Cross::new(entry("error on held-out rows")?, 4, HELD_OUT.stroke_width(2)))?;
    }
    if tuning.f16.is_some() {
        area.draw(&TriangleMarker::new(entry("exact f16 knobs")?, 7, F16.filled()))?;
    }
    if has_budget {
        area.draw(&PathElement::new(line(entry("budget")?), BUDGET.stroke_width(2)))?;
    }
    Ok(())
}

fn error_title(goal: &Goal) -> String {
    let error = match goal.metric {
        Metric::Relative => "relative error",
        Metric::Absolute => "absolute error",
        Metric::Top1 => "share of rows whose class changed",
        Metric::Accuracy => "loss of accuracy",
    };
    format!("{error} in `{}`", printable(&goal.output))
}

/// Three digits, without the noise that adding up steps leaves in a float.
fn tick_label(error: f64) -> String {
    short(format!("{error:.2e}").parse().unwrap_or(error))
}
