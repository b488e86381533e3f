//! `tickgraph tune`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, value_parser};
use serde_json::json;

use super::crash::report_crash_while;
use super::{DeviceArgs, ParamArgs, print_to_stderr, progress_bar, report_problem};
use crate::ops::Knob;
use crate::scenario::tune::{Goal, Metric, TunedLayer, Tuning, tune};
use crate::scenario::{Document, Engine, Job, Result, Setup, Timed, Validation, print, printable};

#[derive(Args)]
pub struct Tune {
    /// A scenario file whose steps run convolutions
    file: PathBuf,
    /// The tensor whose error counts
    #[arg(long, value_name = "TENSOR")]
    output: String,
    /// The largest error to accept, against a run with exact convolutions
    #[arg(long, value_name = "ERROR", value_parser = budget)]
    budget: f64,
    /// How the error is measured
    #[arg(long, value_enum, default_value_t = Metric::Relative)]
    metric: Metric,
    /// The knobs to try [default: all]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = knob)]
    knobs: Vec<Knob>,
    /// How many runs each time is the median of
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Print JSON, with the measurements of every knob
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    params: ParamArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

fn budget(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|budget| (0.0..f64::INFINITY).contains(budget)).ok_or("expected a number from 0 up")
}

fn knob(text: &str) -> Result<Knob, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Knob::new(text.parse()?)?)
}

impl Tune {
    pub fn execute(self) -> Result<ExitCode> {
        let document = Document::read(&self.file)?;
        Ok(self.tune(&document).map_or_else(|problem| report_problem(Some(&document), &problem), |()| 0).into())
    }

    fn tune(self, document: &Document) -> Result<()> {
        let template = document.template()?;
        if let [first, _, ..] = &template.params.with(&self.params.set)?.labels()[..] {
            print_to_stderr(&format!("tuning the first case, {}; --set picks another", printable(first)));
        }
        let job = Job::new(&template, &self.params.set, 0)?;
        report_crash_while(format_args!("tuning `{}`", self.file.display()));
        let asked = self.device.engine.setup(self.device.device, Validation::Off);
        let setup = job.setup(&Setup { timing: Some(Timed::Operations), ..asked });
        let mut engine = Engine::open(setup).map_err(|problem| job.locate(problem))?;
        let knobs = Knob::all().filter(|knob| self.knobs.is_empty() || self.knobs.contains(knob)).collect();
        let goal = Goal { output: self.output, metric: self.metric, budget: self.budget, knobs, runs: self.runs };
        let tuning = tune(&job, &mut engine, &goal, &progress_bar(0, "convolutions"))?;
        let (device, _) = engine.device();
        if !self.json {
            return print(table(&tuning, &goal, &device));
        }
        let mut report = json!(tuning);
        report["device"] = device.into();
        report["output"] = goal.output.into();
        report["metric"] = json!(goal.metric);
        report["budget"] = goal.budget.into();
        print(format_args!("{report:#}\n"))
    }
}

fn table(tuning: &Tuning, goal: &Goal, device: &str) -> String {
    let Tuning { convolutions, exact_us, tuned_us, speedup, error } = tuning;
    let width = convolutions.iter().map(|layer| printable(&layer.name).chars().count()).fold(11, usize::max);
    let mut text = format!("{:width$}   exact µs   tuned µs  knob\n", "convolution");
    for TunedLayer { name, knob, exact_us, tuned_us, .. } in convolutions {
        text += &format!("{:width$} {exact_us:>10.1} {tuned_us:>10.1}  {knob}\n", printable(name));
    }
    text += &format!("{:width$} {exact_us:>10.1} {tuned_us:>10.1}\n\n", "all steps");
    text += &format!("speed-up {speedup:.2} on {device}\n");
    let metric = format!("{:?}", goal.metric).to_lowercase();
    text + &format!("{metric} error {error:.3e} in `{}`, within {}\n", printable(&goal.output), goal.budget)
}
