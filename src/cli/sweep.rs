//! `tickgraph sweep`.

use std::cell::Cell;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use clap::Args;
use serde_json::json;

use super::{EngineArgs, ParamArgs, SanitizerArgs, before_interrupt, print_to_stderr, report_problem};
use crate::scenario::{Counts, Document, Result, Setup, Validation, print, refuse, write_file};
use crate::sweep::{
    self, Device, Environment, Folder, ParameterSpace, RankOptions, Share, Starter, StatusCounts, Vary, has_other_ranks,
};

#[derive(Args)]
pub struct Sweep {
    /// A scenario file
    file: PathBuf,
    /// Try each of these values, as in gain=1,2,5 or gain=0:1:0.25; several make a grid
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Vec<Vary>,
    /// Try each row of a CSV file whose columns are parameters
    #[arg(long, value_name = "FILE.csv")]
    params: Option<PathBuf>,
    /// Try everything with the parameter `seed` at 0, 1, and so on
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU32>,
    #[command(flatten)]
    fixed: ParamArgs,
    /// Put final values in the table, as in "energy", "a[0, 2]" or "bodies[3].mass"
    #[arg(long, value_name = "TENSOR")]
    scalar: Vec<String>,
    /// Where everything goes [default: the scenario's name with .sweep, in this folder]
    #[arg(long, short, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Run the runs that failed before again
    #[arg(long)]
    retry_failed: bool,
    /// Run nothing, and write the table from what has finished
    #[arg(long, conflicts_with = "retry_failed")]
    table_only: bool,
    /// The most runs that share a device at a time
    #[arg(long, value_name = "N", default_value = "256")]
    together: NonZeroUsize,
    /// The most memory that tensors take on each device, as in 4GiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Devices by index or part of the name [default: TICKGRAPH_DEVICE, or else all GPUs of the best kind]
    #[arg(long, short, value_name = "D,D", value_delimiter = ',')]
    device: Vec<String>,
    #[command(flatten)]
    engine: EngineArgs,
    /// Take share R of N, counted from 0 [default: as MPI or Slurm says, or else all]
    #[arg(long, value_name = "R/N")]
    rank: Option<Share>,
    /// Write this process's times, and counts of what the scheduler did
    #[arg(long, value_name = "OUT.json")]
    stats: Option<PathBuf>,
    /// Run under the Vulkan validation layer, and fail the runs that it speaks of
    #[arg(long)]
    validate: bool,
    #[command(flatten)]
    sanitizer: SanitizerArgs,
}

impl Sweep {
    pub fn execute(self, verbosity: u8) -> Result<ExitCode> {
        let began = Instant::now();
        let document = Document::read(&self.file)?;
        Ok(self
            .sweep(&document, began, verbosity)
            .unwrap_or_else(|problem| report_problem(Some(&document), &problem).into()))
    }

    fn sweep(&self, document: &Document, began: Instant, verbosity: u8) -> Result<ExitCode> {
        let sweep = sweep::Sweep::new(document.template()?, self.space()?, &self.scalar, self.folder())?;
        let has_begun = sweep.has_begun()?;
        let table = &sweep.table;
        if self.table_only {
            if !has_begun {
                refuse!("no sweep has begun in `{}`", table.folder.0.display());
            }
            return report(table, false).map(|_| ExitCode::SUCCESS);
        }
        let environment = Environment::of_this_process();
        let share = self.rank.map_or_else(|| environment.share(), Ok)?;
        // Devices are opened only if there is work, and that time is reported apart.
        let opening = Cell::new(Duration::ZERO);
        let open = || {
            let began = Instant::now();
            let is_placed_by_hand = self.rank.is_some() && !self.device.is_empty();
            let local = if is_placed_by_hand { None } else { environment.local()? };
            let devices =
                Starter::of_processes(verbosity).open_devices(&self.device, local, &sweep.opening(self.setup()));
            devices.inspect(|_| opening.set(began.elapsed()))
        };
        let mut devices = Vec::new();
        if !has_begun {
            devices = open()?;
            sweep.begin(&mut devices[0])?;
        }

        let interrupted = table.clone();
        before_interrupt(move || match interrupted.merge(share.count == 1) {
            Ok(counts) => print_to_stderr(&format!("\ninterrupted; the same command resumes\n{}", counts.summary())),
            Err(problem) => _ = report_problem(None, &problem),
        });
        let options = RankOptions { share, together: self.together.get(), retries_failed: self.retry_failed };
        let outcome = sweep.resume(&options, &mut devices, open);
        // A sweep that failed before it had a device has changed nothing, so there is no table to write.
        if devices.is_empty() {
            outcome.clone()?;
        }
        let counts = report(table, share.count == 1);
        let counts = outcome.and(counts)?;
        // A launcher's variables may have reached a process that has no other ranks beside it.
        if self.rank.is_none() && counts.has_pending() && share.count > 1 && !has_other_ranks(&table.folder, share) {
            print_to_stderr(&format!(
                "warning: the launcher's variables make this {share}, and no other rank has begun; \
                 if none will, pass --rank 0/1 to do all the runs"
            ));
        }
        if let Some(path) = &self.stats {
            write_file(path, stats(&devices, began.elapsed() - opening.get(), opening.get()).as_bytes())?;
        }
        devices.iter_mut().try_for_each(Device::close)?;
        // A launcher kills the other ranks when one fails.
        Ok(if counts.has_failures() && share.count == 1 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn space(&self) -> Result<ParameterSpace> {
        let vary = self.vary.iter().cloned().chain(self.seeds.map(|count| Vary::seeds(count.get()))).collect();
        Ok(ParameterSpace { set: self.fixed.settings()?, list: self.params.clone(), vary })
    }

    fn folder(&self) -> Folder {
        let default = || PathBuf::from(self.file.file_name().unwrap_or_default()).with_extension("sweep");
        Folder(self.out.clone().unwrap_or_else(default))
    }

    fn setup(&self) -> Setup {
        let validation = if self.validate { Validation::On } else { Validation::Off };
        Setup {
            memory_budget: self.memory.map(|size| size.0),
            ..self.sanitizer.added_to(self.engine.setup(None, validation))
        }
    }
}

/// Writes the table and prints its summary.
fn report(table: &sweep::Table, is_alone: bool) -> Result<StatusCounts> {
    let counts = table.merge(is_alone)?;
    print(format!("{}; see {}\n", counts.summary(), table.folder.table().display()))?;
    if counts.to_retry > 0 {
        let runs = if counts.to_retry == 1 { "1 run".to_owned() } else { format!("{} runs", counts.to_retry) };
        print_to_stderr(&format!("resuming the sweep retries {runs} whose failure may be temporary"));
    }
    Ok(counts)
}

fn stats(devices: &[Device], working: Duration, opening: Duration) -> String {
    let mut counts = Counts::default();
    for device in devices {
        device.add_counts_to(&mut counts);
    }
    let mut stats = counts.to_json();
    stats["groups"] = devices.iter().map(|device| device.groups).sum::<u64>().into();
    stats["seconds"] = working.as_secs_f64().into();
    stats["opening_seconds"] = opening.as_secs_f64().into();
    stats["devices"] = devices.iter().map(|device| json!({ "name": device.name, "groups": device.groups })).collect();
    format!("{stats:#}\n")
}
