//! The runs of a sweep: every combination of the matrix's cases, a list's rows and the varied values.

use std::path::PathBuf;

use xxhash_rust::xxh3::Xxh3;

use super::vary::{MOST_RUNS, Vary};
use crate::scenario::{Parameter, Problem, Result, Setting, Template, read_parameter_list};

/// The alternatives for some parameters.
type Axis = Vec<Vec<Parameter>>;

/// What the command line says of the parameters.
#[derive(Default)]
pub struct ParameterSpace {
    pub set: Vec<Setting>,
    pub list: Option<PathBuf>,
    pub vary: Vec<Vary>,
}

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
        let (defaults, cases) = template.parameters(&space.set)?;
        let mut known = defaults.clone();
        cases.iter().flatten().for_each(|parameter| add_new(&mut known, parameter));
        let mut axes = Vec::from_iter(space.list.map(|path| read_parameter_list(&path, &known)).transpose()?);
        for vary in &space.vary {
            axes.push(
                axis(vary, &known, template).map_err(|problem| problem.about(format!("varying `{}`", vary.name)))?,
            );
        }

        let mut pinned = space.set.clone();
        for parameter in axes.iter().flat_map(|axis| &axis[0]) {
            if pinned.iter().any(|setting| setting.name == parameter.name) {
                return Err(Problem::invalid(format!("parameter `{}` is given values twice", parameter.name)));
            }
            pinned.push(parameter.setting());
        }
        let (_, mut cases) = template.parameters(&pinned)?;
        for case in &mut cases {
            case.retain(|parameter| pinned.iter().all(|setting| setting.name != parameter.name));
        }
        let mut varying = Vec::new();
        cases.iter().chain(axes.iter().map(|axis| &axis[0])).flatten().for_each(|one| add_new(&mut varying, one));
        axes.insert(0, cases);

        let count = axes.iter().fold(1_u128, |count, axis| count.saturating_mul(axis.len() as u128));
        if count > MOST_RUNS as u128 {
            return Err(Problem::invalid(format!("the sweep has {count} runs; the limit is {MOST_RUNS}")));
        }
        Ok(Self { set: space.set, names: varying.into_iter().map(|one| one.name).collect(), defaults, axes })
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
    pub fn settings(&self, run: usize) -> (Vec<Setting>, usize) {
        let mut choices = self.choices(run);
        let case = choices.next().map_or(0, |(case, _)| case);
        (self.set.iter().cloned().chain(choices.flat_map(|(_, chosen)| chosen).map(Parameter::setting)).collect(), case)
    }

    /// The run's value for each of the names, and whether it is text. It is empty where its part of the matrix has none.
    pub fn values(&self, run: usize) -> Vec<(&str, bool)> {
        let own: Vec<_> = self.choices(run).flat_map(|(_, chosen)| chosen).chain(&self.defaults).collect();
        let value = |name: &String| {
            own.iter().find(|one| one.name == *name).map_or(("", true), |one| (one.shown.as_str(), one.is_text))
        };
        self.names.iter().map(value).collect()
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

fn add_new(parameters: &mut Vec<Parameter>, parameter: &Parameter) {
    if parameters.iter().all(|known| known.name != parameter.name) {
        parameters.push(parameter.clone());
    }
}

fn axis(vary: &Vary, known: &[Parameter], template: &Template) -> Result<Axis> {
    let name = &vary.name;
    let Some(parameter) = known.iter().find(|parameter| parameter.name == *name) else {
        let problem = Problem::unknown("parameter", name, known.iter().map(|parameter| &parameter.name));
        return Err(problem.note(format!("declare it under [params], and write \"${name}\" where it is to stand")));
    };
    if ![format!("${name}"), format!("${{{name}")].iter().any(|usage| template.document.text.contains(usage)) {
        return Err(Problem::invalid(format!(
            "the scenario has no \"${name}\", so all its values would give one result"
        )));
    }
    Ok(vary.values(parameter.is_text)?.into_iter().map(|value| vec![value]).collect())
}
