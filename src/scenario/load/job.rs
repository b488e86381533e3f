//! One case of a scenario, typed and ready to be spawned.
//!
//! A job holds no entities, so it can be checked, planned or run any number of times. `steps` does those.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::document::{Document, Template};
use super::params::Setting;
use crate::scenario::engine::{Engine, Setup, check_feature};
use crate::scenario::format::{Name, Placed, Print, Scenario, Step};
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};

/// A scenario with its parameters filled in, and whatever the command line adds to it.
pub struct Job<'a> {
    pub document: &'a Document,
    pub scenario: Scenario,
    /// The parameters as TOML, by which a checkpoint knows its run. It is empty if no step has a checkpoint.
    pub params: BTreeMap<String, String>,
    /// What a sweep takes from the final values, each with the text that chose it.
    pub scalars: Vec<(&'a str, Print)>,
}

impl<'a> Job<'a> {
    /// Loads one case of the matrix, and refuses the mistakes that show without spawning anything.
    pub fn new(template: &Template<'a>, settings: &[Setting], case: usize) -> Result<Self> {
        let scenario = template.scenario(settings, case)?;
        let mut job = Self { document: template.document, scenario, params: BTreeMap::new(), scalars: vec![] };
        if job.all_steps().iter().any(|step| matches!(step, Step::SaveCheckpoint(_) | Step::LoadCheckpoint(_))) {
            job.params = template.params.with(settings)?.texts(case)?;
        }
        job.timeout()?;
        for feature in job.scenario.requires.iter() {
            check_feature(feature).at(feature.span())?;
        }
        let Scenario { tensors, algorithms, sequences, .. } = &job.scenario;
        if tensors.is_empty() && algorithms.is_empty() && sequences.is_empty() {
            refuse!("`{}` declares no tensor, algorithm or sequence", job.document.path.display());
        }
        if let Some(text) = job.expected_errors().iter().find(|text| text.trim().is_empty()) {
            refuse!(at text.span(), "`error` needs part of the error's message");
        }
        Ok(job)
    }

    /// Adds a last step that prints part of a tensor.
    pub fn print_at_end(&mut self, what: &str) -> Result<()> {
        let step = self.pick(what).about("--print")?;
        self.scenario.steps.push(Placed { span: step.print.span(), value: Step::Print(Box::new(step)) });
        Ok(())
    }

    /// Asks for the final values of part of a tensor, for a sweep's table.
    pub fn add_scalar(&mut self, what: &'a str) -> Result<()> {
        self.scalars.push((what, self.pick(what).about("--scalar")?));
        Ok(())
    }

    /// Reads `name`, `name[slice]`, `name.member` or `name[slice].member`. A name may have dots and brackets too.
    fn pick(&self, what: &str) -> Result<Print> {
        // The longest start of the text that names a tensor wins.
        let tensors = &self.scenario.tensors;
        let name_ends: Vec<_> = what.match_indices(['[', '.']).map(|(end, _)| end).chain([what.len()]).collect();
        let Some((name, _)) = name_ends.iter().rev().find_map(|&end| tensors.get_key_value(&what[..end])) else {
            return Err(Problem::unknown("tensor", &what[..name_ends[0]], tensors.keys().map(|name| name.as_str())));
        };
        let placed = |text: &str| Some(Name { span: name.span(), value: text.to_owned() });
        let mut print = Print { print: name.clone(), slice: None, offset: None, len: None, member: None };
        let mut rest = &what[name.len()..];
        if let Some((slice, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            print.slice = placed(slice);
            rest = after;
        }
        if let Some(member) = rest.strip_prefix('.') {
            print.member = placed(member);
        } else if !rest.is_empty() {
            refuse!("`{what}` is not written as `name`, `name[slice]` or `name[slice].member`");
        }
        Ok(print)
    }

    /// The folder that the scenario's paths start from.
    pub fn folder(&self) -> &'a Path {
        self.document.folder()
    }

    /// The scenario's own time limit, if it gives one.
    pub fn timeout(&self) -> Result<Option<Duration>> {
        let Some(seconds) = &self.scenario.timeout else { return Ok(None) };
        match Duration::try_from_secs_f64(seconds.value) {
            Ok(timeout) if !timeout.is_zero() => Ok(Some(timeout)),
            _ => refuse!(at seconds.span(), "`timeout` is a number of seconds above 0, not {seconds}"),
        }
    }

    /// `base`, with what the scenario asks of the device that is opened for it.
    pub fn setup(&self, base: &Setup) -> Setup {
        let extensions = self.scenario.extensions.iter().map(ToString::to_string).collect();
        Setup { extensions, printf: self.scenario.printf, ..base.clone() }
    }

    /// Points a failure to open the device at the extension that it names.
    pub fn locate(&self, problem: Problem) -> Problem {
        let named = self.scenario.extensions.iter().find(|extension| problem.message.contains(extension.as_str()));
        Problem { span: problem.span.or(named.map(Placed::span)), ..problem }
    }

    /// The reason, if the scenario expects to fail on this device.
    pub fn expected_failure(&self, device: &str, driver: &str) -> Option<String> {
        // Mesa's software driver calls itself llvmpipe, and people call it lavapipe.
        let names = format!("{device} {driver}").to_lowercase().replace("llvmpipe", "llvmpipe lavapipe");
        let known = self.scenario.expected_failure.iter().find(|known| names.contains(&known.device.to_lowercase()));
        known.map(|known| known.reason.clone())
    }

    /// The ticks of all its steps, unless an `until` ends a group early.
    pub fn ticks(&self) -> u64 {
        fn of(steps: &[Placed<Step>]) -> u64 {
            let each = steps.iter().map(|step| match &step.value {
                Step::Run(run) => run.ticks.unwrap_or(1),
                Step::Repeat(group) => group.passes().saturating_mul(of(&group.steps)),
                _ => 0,
            });
            each.fold(0, u64::saturating_add)
        }
        of(&self.scenario.steps)
    }

    /// Every step once, in no useful order, including those in groups.
    pub fn all_steps(&self) -> Vec<&Step> {
        let mut steps: Vec<_> = self.scenario.steps.iter().map(|step| &step.value).collect();
        let mut next = 0;
        while let Some(&step) = steps.get(next) {
            if let Step::Repeat(group) = step {
                steps.extend(group.steps.iter().map(|step| &step.value));
            }
            next += 1;
        }
        steps
    }

    /// The text of each `error` key.
    pub fn expected_errors(&self) -> Vec<&Placed<String>> {
        let errors = self.all_steps().into_iter().filter_map(|step| match step {
            Step::Run(run) => run.error.as_ref(),
            Step::Expect(expect) => expect.error.as_ref(),
            _ => None,
        });
        errors.collect()
    }

    /// Fails if the engine's device lacks a feature that the scenario `requires`.
    pub fn check_requirements(&self, engine: &Engine) -> Result<()> {
        for feature in self.scenario.requires.iter() {
            if let Some(device) = engine.info().filter(|device| !device.supports(feature)) {
                let message = format!("the scenario requires {feature}, which device `{}` lacks", device.name);
                return Err(Problem::new(Cause::Unsupported, message).at(feature.span()));
            }
        }
        Ok(())
    }
}
