//! The tuner and its reports, on a network whose times and errors are made up.

use itertools::Itertools;

use super::data_set::{DataSize, Score};
use super::metric::{Metric, Quality};
use super::results::{Goal, Tuning};
use super::speedup::Verdict;
use super::tuner::{LayerTimes, Measurements, tune};
use super::{plot, saved_choice, saved_settings, tables};
use crate::ops::Knob;
use crate::scenario::Result;

/// A knob, its microseconds and its error.
type Figures = (u32, f64, f64);

/// Some knobs of each layer. Exact takes 100 µs, and any other knob takes 99.
const LAYERS: [(&str, [Figures; 3]); 2] = [
    ("a<b>&\"c\"", [(12, 80.0, 0.0), (123, 60.0, 0.25), (153, 40.0, 0.25)]),
    ("second", [(12, 120.0, 0.0), (233, 70.0, 0.125), (231, 50.0, 1.0)]),
];

/// Errors add up, and are twice as large on the held-out rows. All else in the scenario takes 100 µs.
struct Network {
    /// What the time of an approximated scenario is multiplied by, in each run.
    noise: [f64; 3],
}

fn figures(layer: usize, knob: Knob) -> (f64, f64) {
    match LAYERS[layer].1.iter().find(|(number, ..)| *number == knob.number()) {
        Some(&(_, us, error)) => (us, error),
        None => (if knob.number() == 11 { 100.0 } else { 99.0 }, 0.0),
    }
}

impl Measurements for Network {
    fn layers(&self) -> Vec<(String, Knob)> {
        LAYERS.iter().map(|(name, _)| (name.to_string(), Knob::new(11).unwrap())).collect()
    }

    fn data_size(&self) -> DataSize {
        DataSize { batches: 2, searched_rows: 48, held_out_rows: 16 }
    }

    fn time_layer(&mut self, layer: usize, knobs: &[Knob]) -> Result<LayerTimes> {
        let knobs = knobs.iter().map(|&knob| (knob, figures(layer, knob).0)).collect();
        Ok(LayerTimes { exact_us: 100.0, knobs, refused: Vec::new() })
    }

    fn score(&mut self, knobs: &[Knob]) -> Result<Score> {
        let error: f64 = knobs.iter().enumerate().map(|(layer, &knob)| figures(layer, knob).1).sum();
        let quality = |error| Quality { error, accuracy: None, cost: error };
        Ok(Score { searched: quality(error), held_out: Some(quality(2.0 * error)) })
    }

    fn time_in_turn(&mut self, settings: &[&[Knob]]) -> Result<Vec<Vec<f64>>> {
        let times = |knobs: &&[Knob]| {
            let us = 100.0 + knobs.iter().enumerate().map(|(layer, &knob)| figures(layer, knob).0).sum::<f64>();
            self.noise.map(|noise| if us == 300.0 && knobs[0].number() == 11 { us } else { us * noise }).to_vec()
        };
        Ok(settings.iter().map(times).collect())
    }
}

fn tuned(budget: f64, noise: [f64; 3]) -> (Tuning, Goal) {
    let output = "<out> & more".to_owned();
    let metric = Metric::Relative;
    let goal = Goal { output, labels: None, metric, budget, hold_out: 0.25, last_only: false, knobs: None, runs: 3 };
    (tune(&mut Network { noise }, &goal).unwrap(), goal)
}

fn numbers(knobs: &[Knob]) -> Vec<u32> {
    knobs.iter().map(|knob| knob.number()).collect()
}

#[test]
fn the_front_goes_from_exact_to_the_fastest_whatever_the_budget() {
    for (budget, chosen) in [(0.0, [12, 11]), (0.3, [153, 11]), (0.375, [153, 233]), (9.0, [153, 231])] {
        let (tuning, _) = tuned(budget, [1.0; 3]);
        let front: Vec<_> = tuning.front.iter().map(|it| (numbers(&it.knobs), it.score.searched.error)).collect();
        let expected = [
            ([11, 11], 0.0),
            ([12, 11], 0.0),
            ([12, 233], 0.125),
            ([153, 11], 0.25),
            ([153, 233], 0.375),
            ([153, 231], 1.25),
        ];
        assert_eq!(front, expected.map(|(knobs, error)| (knobs.to_vec(), error)));
        assert_eq!(numbers(&tuning.choice().knobs), chosen);
        assert_eq!(tuning.convolutions.iter().map(|layer| layer.knob.number()).collect_vec(), chosen);
        let fastest = &tuning.front[5];
        assert_eq!([fastest.expected_speedup, fastest.measured.speedup], [300.0 / 190.0; 2]);
        // It is beside the front, though it gains nothing.
        assert_eq!(tuning.f16.map(|point| (numbers(&point.knobs), point.measured.speedup)), Some((vec![12, 12], 1.0)));
    }
}

#[test]
fn a_noisy_last_timing_keeps_the_choice_and_says_so() {
    let cases = [
        ([1.0, 1.1, 0.9], Verdict::Faster, None),
        ([1.0, 3.0, 2.0], Verdict::Unclear, Some("too noisy to confirm")),
        ([2.0, 3.0, 2.0], Verdict::Slower, Some("slower than exact")),
    ];
    for (noise, verdict, warning) in cases {
        let (tuning, _) = tuned(9.0, noise);
        let choice = tuning.choice();
        assert_eq!((numbers(&choice.knobs), choice.score.searched.error), (vec![153, 231], 1.25));
        assert_eq!((choice.verdict, choice.measured.speedup), (verdict, 300.0 / (190.0 * noise[2].max(1.0))));
        assert_eq!(tuning.warnings.len(), warning.iter().len());
        assert!(tuning.warnings.iter().zip(warning).all(|(text, part)| text.contains(part)), "{:?}", tuning.warnings);
    }
}

#[test]
fn held_out_rows_warn_and_do_not_choose() {
    let (tuning, _) = tuned(0.375, [1.0; 3]);
    assert_eq!(tuning.choice().score.held_out.unwrap().error, 0.75);
    assert!(tuning.warnings[0].contains("error of 7.500e-1, above the budget of 0.375"), "{:?}", tuning.warnings);
}

#[test]
fn the_table_marks_the_choice_on_the_front() {
    let (tuning, goal) = tuned(0.375, [1.0; 3]);
    let text = tables(&tuning, &goal, "device");
    let rows: Vec<_> = text.lines().map(|line| line.split_whitespace().join(" ")).collect();
    for row in
        ["* 4 3.750e-1 7.500e-1 1.43 1.43 1.43 to 1.43 153,233", "f16 0.000e0 0.000e0 1.00 1.00 1.00 to 1.00 12,12"]
    {
        assert!(rows.contains(&row.to_owned()), "{text}");
    }
}

#[test]
fn the_plot_keeps_names_as_text() {
    let (tuning, goal) = tuned(0.125, [1.0, 1.1, 0.9]);
    let svg = plot(&tuning, &goal, "a\u{1}<device>").unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text")).filter_map(|node| node.text()).join("");
    for part in ["<out> & more", "a\\u{1}<device>", "exact f16", "held-out rows", "budget"] {
        assert!(texts.contains(part), "{part} in {texts}");
    }
}

#[test]
fn every_saved_point_reads_back() {
    let (tuning, goal) = tuned(0.125, [1.0; 3]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, saved_choice(&tuning, &goal, "device")).unwrap();
    let read = |point| {
        let settings = saved_settings(file.path(), point).unwrap();
        settings.iter().map(|setting| format!("{}={}", setting.name, setting.value)).join(" ")
    };
    assert_eq!(read(None), "a<b>&\"c\".knob=12 second.knob=233");
    assert_eq!(read(Some(5)), "a<b>&\"c\".knob=153 second.knob=231");
}
