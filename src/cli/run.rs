//! `tickgraph run`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::crash::report_crash_while;
use super::{DeviceArgs, ParamArgs, SanitizerArgs, for_each_case, print_to_stderr, progress_bar};
use crate::scenario::{
    Counts, Document, Engine, Job, Profile, Result, RunContext, Timed, Validation, print, printable, write_file,
};

#[derive(Args)]
pub struct Run {
    /// A scenario file
    file: PathBuf,
    /// Print a tensor at the end, whole or as in "a[0:4, 2]"
    #[arg(long, value_name = "TENSOR")]
    print: Vec<String>,
    /// Write counts of what the scheduler did
    #[arg(long, value_name = "OUT.json")]
    stats: Option<PathBuf>,
    /// Print the GPU time of each operation, and write a trace for Perfetto
    #[arg(long)]
    profile: bool,
    /// Print the GPU time of each level as it really runs, fused and batched, and write a trace
    #[arg(long, conflicts_with = "profile")]
    profile_levels: bool,
    /// Where the trace goes; alone, it implies --profile [default: the scenario's name with .trace.json, here]
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    /// Run under the Vulkan validation layer, and fail on any message
    #[arg(long)]
    validate: bool,
    #[command(flatten)]
    sanitizer: SanitizerArgs,
    #[command(flatten)]
    params: ParamArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let document = Document::read(&self.file)?;
        let profile = self.timed().map(Profile::new);
        let mut context = RunContext { profile, resumes: true, ..RunContext::default() };
        let mut counts = Counts::default();
        let settings = self.params.settings()?;
        let status = for_each_case(&document, &settings, |template, case, label| {
            let job = Job::new(template, &settings, case)?;
            if !label.is_empty() {
                print(format_args!("case {}\n", printable(label)))?;
            }
            report_crash_while(format_args!("running `{}{label}`", self.file.display()));
            self.run(job, &mut context, &mut counts)
        });
        // With no counts, no device was opened, and older reports are worth more than empty ones.
        if !counts.is_empty() {
            self.report(&context, &counts)?;
        }
        Ok(status.into())
    }

    /// What to time, if a profile is asked for.
    fn timed(&self) -> Option<Timed> {
        if self.profile_levels {
            return Some(Timed::Levels);
        }
        (self.profile || self.trace.is_some()).then_some(Timed::Operations)
    }

    fn run(&self, mut job: Job, context: &mut RunContext, counts: &mut Counts) -> Result<()> {
        self.print.iter().try_for_each(|what| job.print_at_end(what))?;
        let validation = if self.validate { Validation::On } else { Validation::Off };
        let mut setup = job.setup(&self.device.engine.setup(self.device.device.clone(), validation));
        setup = self.sanitizer.added_to(setup);
        setup.timing = self.timed();
        if let Some(profile) = &mut context.profile {
            profile.restart_clock();
        }
        let mut engine = Engine::open(setup).map_err(|problem| job.locate(problem))?;
        context.progress = Some(progress_bar(job.ticks(), "ticks"));
        let outcome = job.run(&mut engine, context);
        context.progress = None;
        counts.add_stats(engine.stats());
        outcome.and(engine.close())
    }

    fn report(&self, context: &RunContext, counts: &Counts) -> Result<()> {
        if let Some(path) = &self.stats {
            write_file(path, format!("{:#}\n", counts.to_json()).as_bytes())?;
        }
        if let Some(profile) = &context.profile {
            print(profile.table())?;
            let default = || PathBuf::from(self.file.file_name().unwrap_or_default()).with_extension("trace.json");
            let path = self.trace.clone().unwrap_or_else(default);
            write_file(&path, profile.trace().as_bytes())?;
            print_to_stderr(&format!("wrote {}, which Perfetto opens", path.display()));
        }
        Ok(())
    }
}
