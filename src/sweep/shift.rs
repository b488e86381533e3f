//! One process's work on a sweep: a thread for each device, and a few that write what the runs leave.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};

use super::Sweep;
use super::device::Device;
use super::inputs::Inputs;
use super::journal::{History, Journal, Record, Status};
use super::progress::Progress;
use super::queue::Queue;
use super::worker::Worker;
use crate::scenario::{Harvest, Problem, Result};

/// Making a file costs far more than filling a small one, so several are made at a time.
const WRITERS: usize = 4;
/// A device waits when this many runs are still to be written.
const MOST_UNWRITTEN_RUNS: usize = 256;
const REDRAW: Duration = Duration::from_millis(100);

pub struct Ending {
    pub run: usize,
    pub device: String,
    pub harvest: Harvest,
    pub outcome: Result<()>,
    pub time: Instant,
}

pub struct Shift<'a> {
    pub queue: Queue,
    /// The most runs in a group.
    pub together: usize,
    pub journal: &'a Journal,
    pub history: &'a History,
    pub inputs: Inputs<'a>,
    pub progress: Progress,
    /// What keeps the whole sweep from going on.
    pub obstacle: OnceLock<Problem>,
}

impl Shift<'_> {
    pub fn stop(&self, problem: Problem) {
        self.obstacle.get_or_init(|| problem);
    }

    pub fn has_stopped(&self) -> bool {
        self.obstacle.get().is_some()
    }

    pub fn work(self, sweep: &Sweep, devices: &mut [Device]) -> Result<()> {
        thread::scope(|scope| {
            let (endings, arrivals) = bounded(MOST_UNWRITTEN_RUNS);
            for arrivals in vec![arrivals; WRITERS] {
                let shift = &self;
                scope.spawn(move || {
                    arrivals.iter().for_each(|ending| shift.write(sweep, ending).unwrap_or_else(|why| shift.stop(why)));
                });
            }
            // A device that breaks may leave runs behind after the others have found none.
            let mut working: Vec<_> = devices.iter_mut().collect();
            while !self.queue.is_empty() && !self.has_stopped() {
                let mut outcomes = self.round(sweep, &mut working, &endings).into_iter();
                let mut last = None;
                working.retain(|_| {
                    let Some(Err(problem)) = outcomes.next() else { return true };
                    self.progress.say(&format!("giving up on {}", problem.message));
                    last = Some(problem);
                    false
                });
                if let Some(problem) = last.filter(|_| working.is_empty()) {
                    self.stop(problem.note("no device is left; the same command resumes the sweep"));
                }
            }
        });
        self.obstacle.into_inner().map_or(Ok(()), Err)
    }

    /// Lets the devices work until they find no more runs, and says how each fared.
    fn round(&self, sweep: &Sweep, devices: &mut [&mut Device], endings: &Sender<Ending>) -> Vec<Result<()>> {
        // Each device has a run before any can take a second.
        let supplies: Vec<_> = devices.iter().map_while(|_| self.queue.supply()).collect();
        thread::scope(|scope| {
            let (alive, all_gone) = bounded::<()>(0);
            let workers = devices.iter_mut().zip(supplies).enumerate().map(|(number, (device, supply))| {
                let (worker, alive) = (Worker { sweep, shift: self, number, endings: endings.clone() }, alive.clone());
                scope.spawn(move || {
                    let _alive = alive;
                    worker.work(device, supply)
                })
            });
            let workers: Vec<_> = workers.collect();
            drop(alive);
            while all_gone.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                self.progress.show();
            }
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// The files first, and then the entry that vouches for them.
    fn write(&self, sweep: &Sweep, Ending { run, device, mut harvest, outcome, time }: Ending) -> Result<()> {
        // Steps read their files as they come, so a change may lie behind a success as well as a failure.
        self.inputs.verify(time)?;
        let revision = self.history.records[run].revision + 1;
        let record = match outcome.and(harvest.write()) {
            Ok(()) => {
                let Harvest { scalars, places, sizes: files, .. } = harvest;
                Record { run, revision, status: Status::Ok, scalars, places, files, error: String::new(), device }
            }
            Err(problem) => {
                // The table has the message in any case.
                let _ = harvest.log(&(sweep.template.document.render(&problem) + "\n")).and_then(|()| harvest.write());
                let (status, error) = (Status::of(problem.cause), problem.message);
                Record { run, revision, status, error, device, ..Record::default() }
            }
        };
        self.journal.append(&record)?;
        let describe = || format!("run {run}{} {}: {}", sweep.label(run), record.status.name(), record.error);
        self.progress.count(record.status.is_bad().then(describe));
        Ok(())
    }
}
