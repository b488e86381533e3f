//! Worker processes, seen from the harness. One is reused until it crashes or overruns.

use std::thread;
use std::time::Instant;

use crossbeam::channel::RecvTimeoutError;
use parking_lot::Mutex;

use super::messages::{FromWorker, receive};
use super::outcome::{Ending, Verdict};
use super::process::{Stderr, WorkerProcess};
use super::protocol::{Case, Conditions, DEFAULT_TIMEOUT, Reply, Request, Start};
use crate::scenario::warn;

/// The most that is kept of what a case prints.
const OUTPUT_BYTES: usize = 1 << 20;

/// Workers that are started as they are needed.
pub struct Pool {
    conditions: Conditions,
    idle: Mutex<Vec<WorkerProcess>>,
}

impl Pool {
    pub fn new(conditions: Conditions) -> Self {
        Self { conditions, idle: Mutex::default() }
    }

    /// A worker for each core, but few, since each opens the device.
    pub fn default_size() -> usize {
        thread::available_parallelism().map_or(1, usize::from).min(4)
    }

    /// Blocks until the case has ended. Calls from several threads use several workers.
    pub fn run(&self, case: &Case) -> Verdict {
        let began = Instant::now();
        let idle = self.idle.lock().pop().and_then(|mut worker| worker.is_alive().then_some(worker));
        let mut start = None;
        let mut output = String::new();
        let ending = match idle.map_or_else(|| WorkerProcess::spawn("test", Stderr::Captured), Ok) {
            Ok(mut worker) => {
                let request = Request { case: case.clone(), conditions: self.conditions.clone() };
                let ending = run_in(&mut worker, &request, &mut start, &mut output);
                if matches!(ending, Ending::Finished(_)) {
                    self.idle.lock().push(worker);
                }
                ending
            }
            Err(error) => Ending::Died(error.to_string()),
        };
        Verdict::new(ending, start, output, began.elapsed())
    }
}

/// Runs one case. What is learnt on the way goes into `start` and `output`, which outlast a crash.
fn run_in(worker: &mut WorkerProcess, request: &Request, start: &mut Option<Start>, output: &mut String) -> Ending {
    if let Err(error) = worker.send(request) {
        return Ending::Died(error.to_string());
    }
    // Opening the device is not the case's time.
    let mut limit = request.conditions.timeout.max(DEFAULT_TIMEOUT);
    let mut since = Instant::now();
    loop {
        let line = match limit.checked_sub(since.elapsed()).map(|left| worker.lines.recv_timeout(left)) {
            Some(Ok(line)) => line,
            Some(Err(RecvTimeoutError::Disconnected)) => return Ending::Died(worker.stop().to_string()),
            Some(Err(RecvTimeoutError::Timeout)) | None => {
                worker.stop();
                return Ending::TimedOut(limit);
            }
        };
        let (printed, message) = receive(&line);
        keep(output, printed);
        match message {
            Some(FromWorker::Reply(Reply::Started(started))) => {
                limit = started.timeout;
                since = Instant::now();
                *start = Some(started);
            }
            Some(FromWorker::Reply(Reply::Finished(failure))) => return Ending::Finished(failure),
            Some(FromWorker::Warning(text)) => {
                // The output is for the reports, and is not shown if the case passes.
                let line = format!("warning: {text}\n");
                if !output.contains(&line) {
                    keep(output, &line);
                }
                warn(text);
            }
            None => {}
        }
    }
}

fn keep(output: &mut String, printed: &str) {
    if output.len() < OUTPUT_BYTES {
        *output += printed;
        if output.len() >= OUTPUT_BYTES {
            *output += "(the rest is left out)\n";
        }
    }
}
