//! `tickgraph tune`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, value_parser};
use serde_json::{Value, json};

use super::crash::report_crash_while;
use super::{DeviceArgs, print_to_stderr, progress_bar, report_problem};
use crate::ops::Knob;
use crate::scenario::tune::{Goal, Metric, Network, Tuning, plot, saved_choice, tables, tune};
use crate::scenario::{
    Document, Engine, Job, Result, Setting, Setup, Timed, Validation, print, printable, refuse, warn, write_file,
};

/// The share of labelled rows that is held out, unless the user gives another.
const HOLD_OUT: f64 = 0.25;

#[derive(Args)]
pub struct Tune {
    /// A scenario file whose steps run convolutions
    file: PathBuf,
    /// The tensor whose error counts, in every batch
    #[arg(long, value_name = "TENSOR")]
    output: String,
    /// The largest error to accept, against a run with exact convolutions
    #[arg(long, value_name = "ERROR", value_parser = budget)]
    budget: f64,
    /// The tensor that holds the class of each row of the output
    #[arg(long, value_name = "TENSOR", required_if_eq("metric", "accuracy"))]
    labels: Option<String>,
    /// How the error is measured [default: accuracy with labels, or else relative]
    #[arg(long, value_enum)]
    metric: Option<Metric>,
    /// Keep this share of the rows, the last ones, from the search and report on them [default: 0.25 with labels, or else 0]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    hold_out: Option<f64>,
    /// Score only the values that the output has after the last step
    #[arg(long)]
    last_only: bool,
    /// The knobs to try [default: all]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = knob)]
    knobs: Option<Vec<Knob>>,
    /// How many runs each time is the median of
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Save the choice and the rest of the front, for other commands to take with --tuned
    #[arg(long, value_name = "OUT.json", value_parser = path_ending_in("json"))]
    save: Option<PathBuf>,
    /// Draw the front of speed against error
    #[arg(long, value_name = "OUT.svg", value_parser = path_ending_in("svg"))]
    plot: Option<PathBuf>,
    /// Print JSON, with the measurements of every knob
    #[arg(long)]
    json: bool,
    /// Give a parameter another value
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Setting>,
    #[command(flatten)]
    device: DeviceArgs,
}

fn budget(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|budget| (0.0..f64::INFINITY).contains(budget)).ok_or("expected a number from 0 up")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..1.0).contains(share)).ok_or("expected a number from 0 up and below 1")
}

fn knob(text: &str) -> Result<Knob, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Knob::new(text.parse()?)?)
}

/// Another extension would promise another format, or may be that of the scenario itself.
fn path_ending_in(extension: &'static str) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| match path.extension() {
        Some(own) if own.eq_ignore_ascii_case(extension) => Ok(path),
        _ => Err(format!("expected a name that ends in .{extension}")),
    })
}

impl Tune {
    pub fn execute(self) -> Result<ExitCode> {
        let document = Document::read(&self.file)?;
        Ok(self.tune(&document).map_or_else(|problem| report_problem(Some(&document), &problem), |()| 0).into())
    }

    fn goal(&self) -> Goal {
        let has_labels = self.labels.is_some();
        Goal {
            output: self.output.clone(),
            labels: self.labels.clone(),
            metric: self.metric.unwrap_or(if has_labels { Metric::Accuracy } else { Metric::Relative }),
            budget: self.budget,
            // Without labels, the budget holds for all of the data unless the user asks for less.
            hold_out: self.hold_out.unwrap_or(if has_labels { HOLD_OUT } else { 0.0 }),
            last_only: self.last_only,
            knobs: self.knobs.clone(),
            runs: self.runs,
        }
    }

    fn tune(&self, document: &Document) -> Result<()> {
        let template = document.template()?;
        if let Some(Setting { name, .. }) = self.set.iter().find(|setting| template.params.is_knob(&setting.name)) {
            refuse!("--set cannot give `{name}` a value, since `tune` chooses every knob; --knobs limits its choice");
        }
        if let [first, _, ..] = &template.params.with(&self.set)?.labels()[..] {
            print_to_stderr(&format!("tuning the first case, {}; --set picks another", printable(first)));
        }
        let job = Job::new(&template, &self.set, 0)?;
        report_crash_while(format_args!("tuning `{}`", self.file.display()));
        let asked = self.device.engine.setup(self.device.device.clone(), Validation::Off);
        let setup = job.setup(&Setup { timing: Some(Timed::Operations), ..asked });
        let engine = Engine::open(setup).map_err(|problem| job.locate(problem))?;
        let goal = self.goal();
        let tuning = tune(&mut Network::new(&job, &engine, &goal, progress_bar(0, "convolutions"))?, &goal)?;
        self.report(&tuning, &goal, &engine.device().0)
    }

    /// A search is long, so one output that fails does not cost the others.
    fn report(&self, tuning: &Tuning, goal: &Goal, device: &str) -> Result<()> {
        let printed = print(if self.json {
            format!("{:#}\n", as_json(tuning, goal, device))
        } else {
            tables(tuning, goal, device)
        });
        for warning in &tuning.warnings {
            warn(printable(warning));
        }
        let saved =
            self.save.iter().try_for_each(|path| write_file(path, saved_choice(tuning, goal, device).as_bytes()));
        let drawn = self.plot.iter().try_for_each(|path| write_file(path, plot(tuning, goal, device)?.as_bytes()));
        printed.and(saved).and(drawn)
    }
}

fn as_json(tuning: &Tuning, goal: &Goal, device: &str) -> Value {
    let mut report = json!(tuning);
    // The figures of the choice stand at the top too.
    for key in ["error", "accuracy", "held_out", "speedup", "verdict", "tuned_us"] {
        report[key] = report["front"][tuning.chosen][key].clone();
    }
    report["device"] = device.into();
    report["output"] = json!(goal.output);
    report["metric"] = json!(goal.metric);
    report["budget"] = goal.budget.into();
    report
}
