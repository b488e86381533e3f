//! One case of a scenario, loaded: the front through which it is checked, planned and run.

use std::path::Path;
use std::time::Duration;

use super::document::Document;
use super::engine::{Engine, Setup};
use super::format::{Name, Placed, Print, Scenario, Step};
use super::params::Setting;
use super::plan::PlannedStep;
use super::problem::{Cause, Problem, Result, refuse};
use super::stage::Stage;
use super::steps::{Mode, Walk};
use super::trace::Trace;
use crate::GpuWorld;

pub struct Job<'a> {
    pub(super) document: &'a Document,
    pub(super) scenario: Scenario,
}

impl<'a> Job<'a> {
    pub fn load(document: &'a Document, settings: &[Setting], case: usize) -> Result<Self> {
        let job = Self { document, scenario: document.scenario(settings, case)? };
        job.timeout()?;
        let Scenario { tensors, algorithms, sequences, .. } = &job.scenario;
        if tensors.is_empty() && algorithms.is_empty() && sequences.is_empty() {
            refuse!("`{}` declares no tensor, algorithm or sequence", document.path.display());
        }
        if let Some(text) = job.expected_errors().iter().find(|text| text.trim().is_empty()) {
            refuse!(at text.span(), "`error` needs part of the error's message");
        }
        Ok(job)
    }

    /// Adds a last step that prints a tensor, given as `name` or `name[slice]`.
    pub fn print_at_end(&mut self, what: &str) -> Result<()> {
        let sliced = what.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let (name, slice) = match sliced.filter(|_| !self.scenario.tensors.contains_key(what)) {
            Some((name, slice)) => (name, Some(slice)),
            None => (what, None),
        };
        let Some((print, _)) = self.scenario.tensors.get_key_value(name) else {
            return Err(Problem::unknown("tensor", name, self.scenario.tensors.keys().map(|name| name.as_str()))
                .about("--print"));
        };
        let slice = slice.map(|slice| Name { span: print.span(), value: slice.to_owned() });
        let step = Print { print: print.clone(), slice, offset: None, len: None, member: None };
        self.scenario.steps.push(Placed { span: print.span(), value: Step::Print(Box::new(step)) });
        Ok(())
    }

    pub(super) fn folder(&self) -> &'a Path {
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
    pub(super) fn all_steps(&self) -> Vec<&Step> {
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

    pub(super) fn expected_errors(&self) -> Vec<&Placed<String>> {
        let errors = self.all_steps().into_iter().filter_map(|step| match step {
            Step::Run(run) => run.error.as_ref(),
            Step::Expect(expect) => expect.error.as_ref(),
            _ => None,
        });
        errors.collect()
    }

    /// Does all that needs no device, and gives the plan of each `run` step.
    pub fn check(&self, engine: &mut Engine) -> Result<Vec<PlannedStep>> {
        let mut stage = Stage::new(self, &mut engine.world)?;
        Walk::new(&mut stage, Mode::Plan, &mut Trace::default()).all()
    }

    /// Leaves the engine empty, for the next job.
    pub fn run(&self, engine: &mut Engine, trace: &mut Trace) -> Result<()> {
        let outcome = self.check_requirements(engine).and_then(|()| {
            let mut stage = Stage::new(self, &mut engine.world)?;
            // A mistake in the last step should not wait for the others to run.
            let tensors = stage.tensors.clone();
            Walk::new(&mut stage, Mode::Rehearse, trace).all()?;
            stage.tensors = tensors;
            Walk::new(&mut stage, Mode::Run, trace).all().map(drop)
        });
        let drained = engine.world.gpu().and_then(|mut gpu| gpu.finish()).map_err(Problem::fault);
        match (outcome.and(drained), engine.check_log()) {
            (Err(mut problem), Err(messages)) => {
                problem.notes.extend(messages.notes);
                Err(problem)
            }
            (outcome, log) => outcome.and(log),
        }
    }

    fn check_requirements(&self, engine: &mut Engine) -> Result<()> {
        let Some(device) = engine.info() else { return Ok(()) };
        match self.scenario.requires.iter().find(|feature| !device.supports(feature)) {
            Some(feature) => {
                let message = format!("the scenario requires {feature}, which device `{}` lacks", device.name);
                Err(Problem::new(Cause::Unsupported, message).at(feature.span()))
            }
            None => Ok(()),
        }
    }
}
