//! A worker process: it runs the cases that arrive on its standard input, and keeps its devices open between them.

use std::path::Path;
use std::time::Duration;

use super::messages::{become_idle, listen_to_parent, reply, worker_role};
use super::paranoid::{check_reruns, with_finding};
use super::protocol::{Conditions, Failure, Reply, Request, Start};
use crate::scenario::{Cause, Document, Engine, Job, Observations, Problem, Result, RunContext, Setup, log_to_stderr};

/// In a process that the harness started, serves it and then exits. Otherwise returns at once.
pub fn serve_if_worker() {
    if worker_role().is_none() {
        return;
    }
    log_to_stderr(0);
    let requests = listen_to_parent::<Request>();
    let mut worker = Worker::default();
    let mut requests = requests.into_iter().peekable();
    while let Some(path) = requests.peek().map(|request| request.case.path.clone()) {
        // The cases of a matrix come one after another, and share one parsing.
        let document = Document::read(Path::new(&path));
        let template = document.as_ref().map_err(Problem::clone).and_then(Document::template);
        while let Some(Request { case, conditions }) = requests.next_if(|request| request.case.path == path) {
            let job = template.as_ref().map_err(Problem::clone).and_then(|it| Job::new(it, &case.settings, case.index));
            let failure = job.and_then(|job| worker.test(&job, &conditions)).err().map(|problem| {
                let details = document.as_ref().map_or_else(|_| problem.render("", ""), |it| it.render(&problem));
                Failure { cause: problem.cause, message: problem.one_line(), details }
            });
            become_idle();
            reply(&Reply::Finished(failure));
        }
    }
    drop(worker);
    std::process::exit(0);
}

#[derive(Default)]
struct Worker {
    /// The most recently used comes last.
    engines: Vec<Engine>,
}

impl Worker {
    /// Enough for the usual run, the five paranoid ones and the sanitized one.
    const OPEN_ENGINES: usize = 7;

    /// Runs a case, and again in each paranoid mode if that is asked for.
    fn test(&mut self, job: &Job, conditions: &Conditions) -> Result<()> {
        let timeout = job.timeout()?.unwrap_or(conditions.timeout);
        let setup = job.setup(&conditions.setup);
        let unchecked = Setup { sanitize: false, trap_nan: false, ..setup.clone() };
        let observations = conditions.paranoid.then(Observations::default);
        let mut usual = RunContext { bless: conditions.bless, observations, ..RunContext::default() };
        self.run(job, &setup, timeout, &mut usual)?;
        let Some(mut usual) = usual.observations else { return Ok(()) };

        let mut rerun = |paranoid_mode| {
            let observations = Some(Observations::default());
            let mut again = RunContext { is_rerun: true, observations, ..RunContext::default() };
            self.run(job, &Setup { paranoid_mode, ..unchecked.clone() }, timeout, &mut again)?;
            Ok(again.observations.unwrap_or_default())
        };
        // Checks rule out fusion and batching, which the reruns are there to try.
        if setup != unchecked {
            usual = rerun(None).map_err(|problem: Problem| problem.about("without the sanitizer"))?;
        }
        check_reruns(&usual, unchecked.fusion(), |mode| rerun(Some(mode))).map_err(|problem| {
            if setup.sanitize || !matches!(problem.cause, Cause::Unmet | Cause::Fault) {
                return problem;
            }
            let mut again = RunContext { is_rerun: true, ..RunContext::default() };
            with_finding(problem, self.run(job, &Setup { sanitize: true, ..unchecked.clone() }, timeout, &mut again))
        })
    }

    fn run(&mut self, job: &Job, setup: &Setup, timeout: Duration, context: &mut RunContext) -> Result<()> {
        let mut engine = match self.engines.iter().position(|engine| engine.setup == *setup) {
            Some(open) => self.engines.remove(open),
            None => Engine::open(setup.clone()).map_err(|problem| job.locate(problem))?,
        };
        let (device, driver) = engine.device();
        let expected_failure = job.expected_failure(&device, &driver);
        let (validated, layer_warning) = (engine.log.is_some(), engine.layer_warning.clone());
        reply(&Reply::Started(Start { device, validated, layer_warning, timeout, expected_failure }));
        let outcome = job.run(&mut engine, context);
        // After a fault the device may be lost, so the next case gets a new one.
        if !matches!(outcome, Err(Problem { cause: Cause::Fault, .. })) {
            self.engines.push(engine);
        }
        if self.engines.len() > Self::OPEN_ENGINES {
            self.engines.remove(0);
        }
        outcome
    }
}
