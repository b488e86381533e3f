//! The threads of one process: a worker for each device, and a few writers that record what the runs leave.

use std::thread;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};

use super::Sweep;
use super::device::Device;
use super::rank_runner::{FinishedRun, RankRunner};
use super::worker::Worker;
use crate::scenario::Result;

/// Making a file costs far more than filling a small one, so several are made at a time.
const WRITERS: usize = 4;
/// A device waits when this many runs are still to be written.
const MOST_UNWRITTEN_RUNS: usize = 256;
const REDRAW: Duration = Duration::from_millis(100);

impl RankRunner<'_> {
    pub fn work(self, sweep: &Sweep, devices: &mut [Device]) -> Result<()> {
        thread::scope(|scope| {
            let (endings, arrivals) = bounded(MOST_UNWRITTEN_RUNS);
            for arrivals in vec![arrivals; WRITERS] {
                let rank = &self;
                scope.spawn(move || {
                    arrivals.iter().for_each(|ending| rank.write(sweep, ending).unwrap_or_else(|why| rank.stop(why)));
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
        self.fatal_problem.into_inner().map_or(Ok(()), Err)
    }

    /// Lets the devices work until they find no more runs, and says how each fared.
    fn round(&self, sweep: &Sweep, devices: &mut [&mut Device], endings: &Sender<FinishedRun>) -> Vec<Result<()>> {
        // Each device has a run before any can take a second.
        let sources: Vec<_> = devices.iter().map_while(|_| self.queue.source()).collect();
        thread::scope(|scope| {
            let (alive, all_gone) = bounded::<()>(0);
            let workers = devices.iter_mut().zip(sources).enumerate().map(|(number, (device, source))| {
                let (worker, alive) = (Worker { sweep, rank: self, number, endings: endings.clone() }, alive.clone());
                scope.spawn(move || {
                    let _alive = alive;
                    worker.work(device, source)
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
}
