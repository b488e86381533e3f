//! The threads of one process: a supervisor for each device, and one that keeps the journal.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};

use super::device::Device;
use super::rank_runner::{FinishedRun, RankRunner};
use super::supervisor::Supervisor;
use crate::scenario::{Problem, Result};

/// A device waits when this many runs are still to be recorded.
const MOST_UNRECORDED_RUNS: usize = 256;
const REDRAW: Duration = Duration::from_millis(100);

impl RankRunner<'_> {
    /// Does every run in the queue, unless a problem stops the whole sweep.
    pub fn run(self, devices: &mut [Device]) -> Result<()> {
        thread::scope(|scope| {
            let (finished, to_record) = bounded(MOST_UNRECORDED_RUNS);
            scope.spawn(|| {
                for run in to_record {
                    self.record(run).unwrap_or_else(|problem| self.stop(problem));
                }
            });
            // A device that breaks may leave runs behind after the others have found none.
            let mut working: Vec<_> = devices.iter_mut().collect();
            while !self.queue.is_empty() && !self.has_stopped() {
                for (removed, (number, problem)) in self.round(&mut working, &finished).into_iter().enumerate() {
                    self.progress.print(&format!("giving up on {}", problem.message));
                    working.remove(number - removed);
                    if working.is_empty() {
                        self.stop(problem.note("no device is left; the same command resumes the sweep"));
                    }
                }
            }
        });
        self.fatal_problem.into_inner().map_or(Ok(()), Err)
    }

    /// Lets the devices work until they find no more runs. Gives those that broke, by position and in order.
    fn round(&self, devices: &mut [&mut Device], finished: &Sender<FinishedRun>) -> Vec<(usize, Problem)> {
        // Each device has a run before any can take a second.
        let sources: Vec<_> = devices.iter().map_while(|_| self.queue.source()).collect();
        thread::scope(|scope| {
            // Nothing is sent. The channel closes when the last supervisor drops its end, even in a panic.
            let (alive, all_ended) = bounded::<()>(0);
            let mut threads = Vec::new();
            for (number, (device, source)) in devices.iter_mut().zip(sources).enumerate() {
                let alive = alive.clone();
                threads.push(scope.spawn(move || {
                    let _alive = alive;
                    let supervisor = Supervisor { rank: self, device, number, finished, unfinished: BTreeSet::new() };
                    supervisor.work(source).err().map(|problem| (number, problem))
                }));
            }
            drop(alive);
            while all_ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                self.progress.show();
            }
            let outcomes = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            outcomes.flatten().collect()
        })
    }
}
