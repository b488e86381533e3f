//! The runs of a sweep: every combination of the matrix's cases, a list's rows and the varied values.
//!
//! Runs are numbered as the digits of a number are, with one digit for each axis. The numbers are the same in every
//! process, so they can name runs in journals and folders.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::vary::{MOST_RUNS, Vary};
use crate::scenario::{
    At, Job, Parameter, Problem, Result, Setting, Template, arithmetic_uses, read_parameter_list, refuse,
};

/// The alternatives for some parameters.
type Axis = Vec<Vec<Parameter>>;

/// What the command line says of the parameters.
#[derive(Default)]
pub struct ParameterSpace {
    pub set: Vec<Setting>,
    /// A CSV file with a row for each run.
    pub list: Option<PathBuf>,
    pub vary: Vec<Vary>,
}

/// What makes one run's scenario.
#[derive(Serialize, Deserialize)]
pub struct RunSettings {
    pub run: usize,
    pub settings: Vec<Setting>,
    /// The case of the matrix.
    pub case: usize,
}

impl RunSettings {
    pub fn load<'a>(&self, template: &Template<'a>, scalars: &'a [String]) -> Result<Job<'a>> {
        let mut job = Job::new(template, &self.settings, self.case)?;
        scalars.iter().try_for_each(|what| job.add_scalar(what))?;
        Ok(job)
    }
}

/// All the runs, each of which is worked out from its number.
pub struct Runs {
    pub set: Vec<Setting>,
    /// The parameters that can differ from run to run.
    pub names: Vec<String>,
    defaults: Vec<Parameter>,
    /// The matrix comes first, and the last varies fastest.
    axes: Vec<Axis>,
}

impl Runs {
    pub fn new(template: &Template, space: ParameterSpace) -> Result<Self> {
        let (defaults, cases) = template.params.with(&space.set)?.describe();
        let mut known: Vec<_> =
            defaults.iter().chain(cases.iter().flatten()).unique_by(|one| &one.name).cloned().collect();
        known.extend(template.params.knobs());
        let mut axes = Vec::new();
        if let Some(path) = &space.list {
            axes.push(read_parameter_list(path, &known)?);
        }
        for vary in &space.vary {
            axes.push(axis(vary, &known, template, &space.set).about(format!("varying `{}`", vary.name))?);
        }

        // What the command line gives values drops out of the matrix.
        let mut given = space.set.clone();
        for parameter in axes.iter().flat_map(|axis| &axis[0]) {
            if given.iter().any(|setting| setting.name == parameter.name) {
                refuse!("parameter `{}` is given values twice", parameter.name);
            }
            given.push(parameter.setting());
        }
        let (_, mut cases) = template.params.with(&given)?.describe();
        for case in &mut cases {
            case.retain(|parameter| given.iter().all(|setting| setting.name != parameter.name));
        }
        let varying = cases.iter().chain(axes.iter().map(|axis| &axis[0])).flatten();
        let names = varying.map(|parameter| &parameter.name).unique().cloned().collect();
        axes.insert(0, cases);

        let count = axes.iter().fold(1_u128, |count, axis| count.saturating_mul(axis.len() as u128));
        if count > MOST_RUNS as u128 {
            refuse!("the sweep has {count} runs; the limit is {MOST_RUNS}");
        }
        Ok(Self { set: space.set, names, defaults, axes })
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(Vec::len).product()
    }

    /// The run's place along each axis, with what it has there.
    fn choices(&self, run: usize) -> impl Iterator<Item = (usize, &[Parameter])> {
        self.axes.iter().scan(self.len(), move |period, axis| {
            *period /= axis.len();
            let place = run / *period % axis.len();
            Some((place, &axis[place][..]))
        })
    }

    /// The settings, and the case of the matrix, that make the run's scenario.
    pub fn settings(&self, run: usize) -> RunSettings {
        let mut choices = self.choices(run);
        let case = choices.next().map_or(0, |(case, _)| case);
        let chosen = choices.flat_map(|(_, chosen)| chosen).map(Parameter::setting);
        RunSettings { run, settings: self.set.iter().cloned().chain(chosen).collect(), case }
    }

    /// The run's value for each of the names, and whether it is text. It is empty where its part of the matrix has none.
    pub fn values(&self, run: usize) -> Vec<(&str, bool)> {
        let own: Vec<_> = self.choices(run).flat_map(|(_, chosen)| chosen).chain(&self.defaults).collect();
        let value = |name: &String| {
            own.iter().find(|one| one.name == *name).map_or(("", true), |one| (one.shown.as_str(), one.is_text))
        };
        self.names.iter().map(value).collect()
    }

    /// Such as ` [gain=2,seed=7]`.
    pub fn label(&self, run: usize) -> String {
        let pair = |(name, (value, _)): (&String, (&str, bool))| format!("{name}={value:.40}");
        let pairs: Vec<_> = self.names.iter().zip(self.values(run)).map(pair).collect();
        if pairs.is_empty() { String::new() } else { format!(" [{}]", pairs.join(",")) }
    }

    /// Tells these values from those of another sweep over the same scenario.
    pub fn hash(&self) -> String {
        let mut hasher = Xxh3::new();
        for axis in &self.axes[1..] {
            for Setting { name, value } in axis.iter().flatten().map(Parameter::setting) {
                hasher.update(format!("{name}\0{value}\0").as_bytes());
            }
            hasher.update(b"\n");
        }
        format!("{:032x}", hasher.digest128())
    }
}

/// The values of one `--vary`.
fn axis(vary: &Vary, known: &[Parameter], template: &Template, set: &[Setting]) -> Result<Axis> {
    let name = &vary.name;
    let Some(parameter) = known.iter().find(|parameter| parameter.name == *name) else {
        let problem = Problem::unknown("parameter", name, known.iter().map(|parameter| &parameter.name));
        return Err(problem.note(format!("declare it under [params], and write \"${name}\" where it is to stand")));
    };
    let text = &template.document.text;
    let is_substituted = [format!("${name}"), format!("${{{name}")].iter().any(|usage| text.contains(usage));
    let mut texts = set.iter().map(|setting| &setting.value).chain([text]);
    if !is_substituted && !template.params.is_knob(name) && !texts.any(|text| arithmetic_uses(text, name)) {
        refuse!("the scenario has no \"${name}\", so all its values would give one result");
    }
    Ok(vary.values(parameter.is_text)?.into_iter().map(|value| vec![value]).collect())
}
