//! The command line. Results go to standard output, and everything else to standard error.
//!
//! The exit status is 0 for success, 2 for a mistake in what the user gave, and 1 for any other failure.

mod crash;
mod devices;
mod inspect;
mod run;
mod sweep;
mod test;
mod tune;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{ArgAction, Args, Parser, Subcommand};
#[cfg(feature = "bindings")]
pub use devices::as_json as device_as_json;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::scenario::tune::saved_settings;
use crate::scenario::{
    Cause, Document, Problem, Result, Setting, Setup, Template, Validation, check_feature, exit_between_saves,
    log_to_stderr, print, print_to_stderr, schema,
};

/// Runs, tests and inspects GPU compute jobs that are described in scenario files.
#[derive(Parser)]
#[command(name = "tickgraph", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more; give it up to three times
    #[arg(long, short, action = ArgAction::Count, global = true)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Run a scenario
    Run(run::Run),
    /// Run a scenario under many parameters and seeds, and gather the results in one table
    Sweep(sweep::Sweep),
    /// Run every scenario under some paths as test cases
    Test(test::Test),
    /// Parse, compile and match interfaces, with no device
    Check(inspect::Check),
    /// Show the levels of each run step, what is fused and why the rest is not, with no device
    Plan(inspect::Plan),
    /// Trade error for speed in convolutions, and find the fastest knobs within a budget
    Tune(tune::Tune),
    /// List devices and their limits
    Devices(devices::Devices),
    /// Print the JSON Schema of scenario files, for editors
    Schema,
}

#[derive(Args)]
struct ParamArgs {
    /// Give a parameter another value
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Setting>,
    /// Give the convolutions the knobs that `tune` has saved
    #[arg(long, value_name = "FILE.json")]
    tuned: Option<PathBuf>,
    /// Take this point of the saved front [default: the one that was chosen]
    #[arg(long, value_name = "N", requires = "tuned")]
    point: Option<usize>,
}

impl ParamArgs {
    /// Those of `--set` come last, so that they override the file's.
    fn settings(&self) -> Result<Vec<Setting>> {
        let saved = self.tuned.as_ref().map(|path| saved_settings(path, self.point)).transpose()?;
        Ok(saved.into_iter().flatten().chain(self.set.iter().cloned()).collect())
    }
}

#[derive(Args)]
struct DeviceArgs {
    /// A device's index, or part of its name [default: TICKGRAPH_DEVICE, or else the best]
    #[arg(long, short)]
    device: Option<String>,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Args)]
struct EngineArgs {
    /// Treat a feature or an extension as missing
    #[arg(long, value_name = "FEATURE", value_parser = feature)]
    without: Vec<String>,
    #[command(flatten)]
    passes: PassArgs,
}

#[derive(Args)]
struct PassArgs {
    /// Issue each dispatch by itself, with its shader as written; it implies --no-fusion
    #[arg(long)]
    no_batching: bool,
    /// Keep dispatches that depend on each other apart
    #[arg(long)]
    no_fusion: bool,
}

#[derive(Args)]
struct SanitizerArgs {
    /// Fail when a shader goes out of bounds, races, or reads shared or scratch memory that nothing has written
    #[arg(long)]
    sanitize: bool,
    /// Fail at the first dispatch that writes a NaN or an infinity
    #[arg(long)]
    trap_nan: bool,
}

impl SanitizerArgs {
    fn added_to(&self, setup: Setup) -> Setup {
        setup.with_checks(self.sanitize, self.trap_nan)
    }
}

fn feature(name: &str) -> Result<String, String> {
    check_feature(name).map(|()| name.to_owned()).map_err(|problem| problem.message)
}

impl EngineArgs {
    fn setup(&self, device: Option<String>, validation: Validation) -> Setup {
        Setup { device, validation, without: self.without.clone(), ..self.passes.setup() }
    }
}

impl PassArgs {
    fn setup(&self) -> Setup {
        Setup { no_batching: self.no_batching, no_fusion: self.no_fusion, ..Setup::default() }
    }
}

static BEFORE_INTERRUPT: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

/// Has `action` done, on another thread, before a signal ends the process.
fn before_interrupt(action: impl Fn() + Send + Sync + 'static) {
    BEFORE_INTERRUPT.get_or_init(|| Box::new(action));
}

/// The whole `main` of the `tickgraph` binary. It reads the arguments of the process, and handles its signals.
pub fn command_line() -> ExitCode {
    command_line_with(std::env::args_os())
}

/// As [`command_line`], with other `arguments`, of which the first names the program.
pub fn command_line_with(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> ExitCode {
    const INTERRUPTED: i32 = 130;
    crate::sweep::serve_if_worker();
    crate::harness::serve_if_worker();
    let cli = Cli::parse_from(arguments);
    log_to_stderr(cli.verbose);
    // Without the handler, the signal's default still ends the process.
    let _ = ctrlc::set_handler(|| {
        if let Some(action) = BEFORE_INTERRUPT.get() {
            action();
        }
        exit_between_saves(INTERRUPTED)
    });
    let outcome = match cli.command {
        Command::Run(run) => run.execute(),
        Command::Sweep(sweep) => sweep.execute(cli.verbose),
        Command::Test(test) => test.execute(),
        Command::Check(check) => check.execute(),
        Command::Plan(plan) => plan.execute(),
        Command::Tune(tune) => tune.execute(),
        Command::Devices(devices) => devices.execute().map(|()| ExitCode::SUCCESS),
        Command::Schema => print(format_args!("{:#}\n", schema().as_value())).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|problem| report_problem(None, &problem).into())
}

/// Shows a problem, and gives the exit status for it.
fn report_problem(document: Option<&Document>, problem: &Problem) -> u8 {
    let text = document.map_or_else(|| problem.render("", ""), |document| document.render(problem));
    print_to_stderr(&text);
    if problem.cause == Cause::Invalid { 2 } else { 1 }
}

/// Calls `each` with the index and label of every case, shows the problems, and gives the worst exit status.
fn for_each_case(
    document: &Document,
    settings: &[Setting],
    mut each: impl FnMut(&Template, usize, &str) -> Result<()>,
) -> u8 {
    let parsed = document.template().and_then(|template| Ok((template.params.with(settings)?.labels(), template)));
    let (labels, template) = match parsed {
        Ok(parsed) => parsed,
        Err(problem) => return report_problem(Some(document), &problem),
    };
    template.warn_if_idle();
    let mut status = 0;
    for (case, label) in labels.iter().enumerate() {
        if let Err(problem) = each(&template, case, label) {
            let problem = problem.note_if(!label.is_empty(), format!("in case {label}"));
            status = status.max(report_problem(Some(document), &problem));
        }
    }
    status
}

/// It shows only on a terminal, and leaves no trace.
fn progress_bar(len: u64, unit: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left"));
    let style = style.unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(len).with_style(style).with_finish(ProgressFinish::AndClear)
}
