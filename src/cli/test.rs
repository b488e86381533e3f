//! `tickgraph test`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::{DeviceArgs, ParamArgs, SanitizerArgs, progress_bar};
use crate::harness::report::{self, Report};
use crate::harness::{Case, Conditions, Outcome, Pool, Verdict, discover};
use crate::scenario::{Problem, Result, Setup, Validation, print, printable, quoted, write_file};

#[derive(Args)]
pub struct Test {
    /// Scenario files, and folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Run only cases whose name contains this text
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Leave out cases whose name contains this text
    #[arg(long, value_name = "TEXT")]
    exclude: Vec<String>,
    /// Print the cases' names, and run nothing
    #[arg(long)]
    list: bool,
    /// Write a JUnit XML report
    #[arg(long, value_name = "OUT.xml")]
    junit: Option<PathBuf>,
    /// Write a JSON report
    #[arg(long, value_name = "OUT.json")]
    json: Option<PathBuf>,
    /// The time for each case whose scenario gives none
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60")]
    timeout: Duration,
    /// How many cases run at once [default: the number of cores, at most 4]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Count a skipped case as a failure
    #[arg(long)]
    fail_on_skip: bool,
    /// Rerun unfused, with poisoned scratch memory, with all barriers, all batched and fused, and report any difference
    #[arg(long)]
    paranoid: bool,
    #[command(flatten)]
    sanitizer: SanitizerArgs,
    /// Rewrite the files of expectations that fail or are missing
    #[arg(long, conflicts_with = "jobs")]
    bless: bool,
    /// Do not use the validation layer
    #[arg(long)]
    no_validation: bool,
    /// Show what passing cases print, too
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    params: ParamArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0")
}

impl Test {
    pub fn execute(self) -> Result<ExitCode> {
        let cases = self.cases()?;
        if self.list {
            cases.iter().try_for_each(|case| print(format_args!("{}\n", printable(&case.name))))?;
            return Ok(ExitCode::SUCCESS);
        }
        let began = Instant::now();
        let verdicts = self.run(&cases)?;
        let results = cases.into_iter().zip(verdicts).collect();
        let Setup { sanitize, trap_nan, .. } = self.sanitizer.added_to(Setup::default());
        let report = Report { results, time: began.elapsed(), paranoid: self.paranoid, sanitize, trap_nan };
        print(report.summary())?;
        if let Some(path) = &self.junit {
            write_file(path, report.junit()?.as_bytes())?;
        }
        if let Some(path) = &self.json {
            write_file(path, report.json().as_bytes())?;
        }
        Ok(if report.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn cases(&self) -> Result<Vec<Case>> {
        let mut cases = discover(&self.paths, &self.params.settings()?)?;
        let found = cases.len();
        let names_any = |case: &Case, texts: &[String]| texts.iter().any(|text| case.name.contains(text));
        cases.retain(|case| self.filter.is_empty() || names_any(case, &self.filter));
        cases.retain(|case| !names_any(case, &self.exclude));
        if cases.is_empty() {
            let filters = quoted(self.filter.iter().chain(&self.exclude));
            let loss = if found == 1 { "out the only case".to_owned() } else { format!("none of the {found} cases") };
            return Err(Problem::invalid(format!("the filters {filters} leave {loss}")));
        }
        Ok(cases)
    }

    /// The verdicts in the order of `cases`. They are printed in the order that they arrive.
    fn run(&self, cases: &[Case]) -> Result<Vec<Verdict>> {
        let validation = if self.no_validation { Validation::Off } else { Validation::IfInstalled };
        let setup = self.sanitizer.added_to(self.device.engine.setup(self.device.device.clone(), validation));
        let pool = Pool::new(Conditions { setup, paranoid: self.paranoid, bless: self.bless, timeout: self.timeout });
        let bar = progress_bar(cases.len() as u64, "cases");
        let run_case = |(index, case)| {
            let mut verdict = pool.run(case);
            if self.fail_on_skip && verdict.outcome == Outcome::Skip {
                verdict.outcome = Outcome::Fail;
            }
            let shows_output = (self.show_output || self.bless) && !verdict.outcome.is_bad();
            let output = if shows_output { verdict.output.as_str() } else { "" };
            bar.suspend(|| print(format!("{}\n{output}", report::line(case, &verdict))))?;
            bar.inc(1);
            Ok((index, verdict))
        };
        // Cases may share a golden file.
        let jobs = if self.bless { 1 } else { self.jobs.map_or_else(Pool::default_size, usize::from) };
        let threads = ThreadPoolBuilder::new().num_threads(jobs.min(cases.len())).build().map_err(Problem::fault)?;
        // A bridge starts the cases in order, which a parallel slice would not.
        let verdicts: Result<BTreeMap<_, _>> =
            threads.install(|| cases.iter().enumerate().par_bridge().map(run_case).collect());
        Ok(verdicts?.into_values().collect())
    }
}
