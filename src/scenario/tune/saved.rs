//! The file that `tune --save` writes and `--tuned` reads: the knobs of every point of the front.
//!
//! It is a stored format. Only `version`, `chosen` and each point's `knobs` are read, and the rest is for people. It is
//! JSON, so that `test` and `check` do not take it for a scenario.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::results::{Goal, Point, Tuning};
use crate::ops::Knob;
use crate::scenario::files::read_file;
use crate::scenario::limits;
use crate::scenario::load::{Setting, knob_parameter};
use crate::scenario::problem::{At, Problem, Result, refuse};

const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Saved {
    chosen: usize,
    points: Vec<SavedPoint>,
}

#[derive(Deserialize)]
struct SavedPoint {
    knobs: BTreeMap<String, u32>,
}

/// The text of the file.
pub fn saved_choice(tuning: &Tuning, goal: &Goal, device: &str) -> String {
    let point = |point: &Point| {
        let names = tuning.convolutions.iter().map(|layer| &layer.name);
        let knobs: BTreeMap<_, _> = names.zip(point.knobs.iter().map(|knob| knob.number())).collect();
        json!({
            "knobs": knobs,
            "error": point.score.searched.error,
            "held_out_error": point.score.held_out.map(|quality| quality.error),
            "speedup": point.measured.speedup,
        })
    };
    let file = json!({
        "version": VERSION,
        "device": device,
        "output": goal.output,
        "metric": goal.metric,
        "budget": goal.budget,
        "chosen": tuning.chosen,
        "points": tuning.front.iter().map(point).collect::<Vec<_>>(),
    });
    format!("{file:#}\n")
}

/// The settings that give the convolutions the knobs of a `point`, or else those of the chosen one.
pub fn saved_settings(path: &Path, point: Option<usize>) -> Result<Vec<Setting>> {
    let bytes = read_file(path, limits::SCENARIO_BYTES)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    settings(&text, point).about(format_args!("`{}`", path.display()))
}

fn settings(text: &str, point: Option<usize>) -> Result<Vec<Setting>> {
    let malformed = |error| Problem::invalid(error).note("--tuned takes a file that `tune --save` wrote");
    // The version comes first, since a later one may have other keys.
    match serde_json::from_str::<Value>(text).map_err(malformed)?.get("version") {
        Some(version) if *version == VERSION => {}
        Some(version) => refuse!("it has version {version}, and this tickgraph reads version {VERSION}"),
        None => return Err(malformed(serde::de::Error::missing_field("version"))),
    }
    let Saved { chosen, points } = serde_json::from_str(text).map_err(malformed)?;
    let position = point.unwrap_or(chosen);
    let Some(SavedPoint { knobs }) = points.get(position) else {
        refuse!("there is no point {position}; it has {}, numbered from 0", points.len());
    };
    let setting = |(name, &number): (&String, &u32)| {
        Knob::new(number).map_err(Problem::invalid).about(format_args!("`{name}`"))?;
        Ok(Setting { name: knob_parameter(name), value: number.to_string() })
    };
    knobs.iter().map(setting).collect()
}
