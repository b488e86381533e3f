//! One case of a scenario, loaded: the front through which it is checked, planned and run.

use std::path::Path;
use std::time::Duration;

use super::document::{Document, Template};
use super::params::Setting;
use crate::scenario::engine::{Engine, Setup, check_feature};
use crate::scenario::format::{Name, Placed, Print, Scenario, Step};
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};

pub struct Job<'a> {
    pub document: &'a Document,
    pub scenario: Scenario,
    /// What a sweep takes from the final values, each with the text that chose it.
    pub scalars: Vec<(&'a str, Print)>,
}

impl<'a> Job<'a> {
    pub fn load(document: &'a Document, settings: &[Setting], case: usize) -> Result<Self> {
        Self::new(document, document.scenario(settings, case)?)
    }

    /// As [`load`](Self::load), with no need to parse the file again.
    pub fn of(template: &Template<'a>, settings: &[Setting], case: usize) -> Result<Self> {
        Self::new(template.document, template.scenario(settings, case)?)
    }

    fn new(document: &'a Document, scenario: Scenario) -> Result<Self> {
        let job = Self { document, scenario, scalars: Vec::new() };
        job.timeout()?;
        job.scenario.requires.iter().try_for_each(|feature| check_feature(feature).at(feature.span()))?;
        let Scenario { tensors, algorithms, sequences, .. } = &job.scenario;
        if tensors.is_empty() && algorithms.is_empty() && sequences.is_empty() {
            refuse!("`{}` declares no tensor, algorithm or sequence", document.path.display());
        }
        if let Some(text) = job.expected_errors().iter().find(|text| text.trim().is_empty()) {
            refuse!(at text.span(), "`error` needs part of the error's message");
        }
        Ok(job)
    }

    /// Adds a last step that prints part of a tensor.
    pub fn print_at_end(&mut self, what: &str) -> Result<()> {
        let step = self.pick(what).map_err(|problem| problem.about("--print"))?;
        self.scenario.steps.push(Placed { span: step.print.span(), value: Step::Print(Box::new(step)) });
        Ok(())
    }

    /// Has the final values of part of a tensor harvested.
    pub fn add_scalar(&mut self, what: &'a str) -> Result<()> {
        self.scalars.push((what, self.pick(what).map_err(|problem| problem.about("--scalar"))?));
        Ok(())
    }

    /// Reads `name`, `name[slice]`, `name.member` or `name[slice].member`. A name may have dots and brackets too.
    fn pick(&self, what: &str) -> Result<Print> {
        let tensors = &self.scenario.tensors;
        let ends = || what.match_indices(['[', '.']).map(|(end, _)| end).chain([what.len()]);
        let Some((print, _)) = ends().rev().find_map(|end| tensors.get_key_value(&what[..end])) else {
            let name = &what[..ends().next().unwrap_or_default()];
            return Err(Problem::unknown("tensor", name, tensors.keys().map(|name| name.as_str())));
        };
        let rest = &what[print.len()..];
        let (slice, rest) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((slice, rest)) => (Some(slice), rest),
            None => (None, rest),
        };
        let member = rest.strip_prefix('.');
        if member.is_none() && !rest.is_empty() {
            refuse!("`{what}` is not written as `name`, `name[slice]` or `name[slice].member`");
        }
        let placed = |text: &str| Name { span: print.span(), value: text.to_owned() };
        Ok(Print {
            print: print.clone(),
            slice: slice.map(placed),
            offset: None,
            len: None,
            member: member.map(placed),
        })
    }

    pub fn folder(&self) -> &'a Path {
        self.document.folder()
    }

    pub fn timeout(&self) -> Result<Option<Duration>> {
        let Some(seconds) = &self.scenario.timeout else { return Ok(None) };
        match Duration::try_from_secs_f64(seconds.value) {
            Ok(timeout) if !timeout.is_zero() => Ok(Some(timeout)),
            _ => refuse!(at seconds.span(), "`timeout` is a number of seconds above 0, not {seconds}"),
        }
    }

    /// What the scenario asks of the device that is opened for it.
    pub fn setup(&self) -> Setup {
        let extensions = self.scenario.extensions.iter().map(ToString::to_string).collect();
        Setup { extensions, printf: self.scenario.printf, ..Setup::default() }
    }

    /// Points a failure to open the device at the extension that it names.
    pub fn locate(&self, problem: Problem) -> Problem {
        match self.scenario.extensions.iter().find(|extension| problem.message.contains(extension.as_str())) {
            Some(extension) => problem.at(extension.span()),
            None => problem,
        }
    }

    /// The reason, if the scenario expects to fail on this device.
    pub fn expected_failure(&self, device: &str, driver: &str) -> Option<String> {
        let names = format!("{device} {driver}").to_lowercase().replace("llvmpipe", "llvmpipe lavapipe");
        let known = self.scenario.expected_failure.iter().find(|known| names.contains(&known.device.to_lowercase()));
        known.map(|known| known.reason.clone())
    }

    /// The ticks of all its steps.
    pub fn ticks(&self) -> u64 {
        fn of(steps: &[Placed<Step>]) -> u64 {
            let each = steps.iter().map(|step| match &step.value {
                Step::Run(run) => run.ticks.unwrap_or(1),
                Step::Repeat(group) => group.repeat.saturating_mul(of(&group.steps)),
                _ => 0,
            });
            each.fold(0, u64::saturating_add)
        }
        of(&self.scenario.steps)
    }

    /// The steps, with those in groups.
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

    pub fn expected_errors(&self) -> Vec<&Placed<String>> {
        let errors = self.all_steps().into_iter().filter_map(|step| match step {
            Step::Run(run) => run.error.as_ref(),
            Step::Expect(expect) => expect.error.as_ref(),
            _ => None,
        });
        errors.collect()
    }

    pub fn check_requirements(&self, engine: &Engine) -> Result<()> {
        let Some(device) = self.scenario.requires.first().and_then(|_| engine.info()) else { return Ok(()) };
        match self.scenario.requires.iter().find(|feature| !device.supports(feature)) {
            Some(feature) => {
                let message = format!("the scenario requires {feature}, which device `{}` lacks", device.name);
                Err(Problem::new(Cause::Unsupported, message).at(feature.span()))
            }
            None => Ok(()),
        }
    }
}
