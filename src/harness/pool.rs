//! Worker processes, seen from the harness. One is reused until it crashes or overruns.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, bounded};
use parking_lot::Mutex;

use super::outcome::{Ending, Verdict};
use super::protocol::{Case, Conditions, DEFAULT_TIMEOUT, Reply, Request, Start, WORKER_VARIABLE, receive, send};
use crate::scenario::warn;

/// The most that is kept of what a case prints.
const OUTPUT_BYTES: usize = 1 << 20;
/// The longest line that is held while its end is awaited.
const LINE_BYTES: u64 = 64 << 20;
/// How long a worker has to close its device.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Workers that are started as they are needed.
pub struct Pool {
    conditions: Conditions,
    idle: Mutex<Vec<Worker>>,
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
        let idle = self.idle.lock().pop().and_then(Worker::if_alive);
        let mut start = None;
        let mut output = String::new();
        let ending = match idle.map_or_else(Worker::spawn, Ok) {
            Ok(mut worker) => {
                let request = Request { case: case.clone(), conditions: self.conditions.clone() };
                let ending = worker.run(&request, &mut start, &mut output);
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

struct Worker {
    child: Child,
    /// Its standard output and error, together and in order.
    lines: Receiver<String>,
}

impl Worker {
    fn spawn() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let (sender, lines) = bounded(256);
        thread::Builder::new().spawn(move || {
            let mut reader = BufReader::new(reader);
            let mut line = Vec::new();
            while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0)
                && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
            {
                line.clear();
            }
        })?;
        let mut command = Command::new(std::env::current_exe()?);
        command.env(WORKER_VARIABLE, "1").stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        Ok(Self { child: command.spawn()?, lines })
    }

    fn if_alive(mut self) -> Option<Self> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
    }

    /// Runs one case. What is learnt on the way goes into `start` and `output`, which outlast a crash.
    fn run(&mut self, request: &Request, start: &mut Option<Start>, output: &mut String) -> Ending {
        if let Some(Err(error)) = self.child.stdin.as_mut().map(|stdin| send(stdin, request)) {
            return Ending::Died(error.to_string());
        }
        // Opening the device is not the case's time.
        let mut limit = request.conditions.timeout.max(DEFAULT_TIMEOUT);
        let mut since = Instant::now();
        loop {
            let line = match limit.checked_sub(since.elapsed()).map(|left| self.lines.recv_timeout(left)) {
                Some(Ok(line)) => line,
                Some(Err(RecvTimeoutError::Disconnected)) => return Ending::Died(self.stop()),
                Some(Err(RecvTimeoutError::Timeout)) | None => {
                    self.stop();
                    return Ending::TimedOut(limit);
                }
            };
            let (printed, reply) = receive(&line);
            // The output of a case that passes is not shown, and its warnings must be.
            if let Some(warning) = printed.strip_prefix("warning: ") {
                warn(warning.trim_end());
            }
            if output.len() < OUTPUT_BYTES {
                *output += printed;
                if output.len() >= OUTPUT_BYTES {
                    *output += "(the rest is left out)\n";
                }
            }
            match reply {
                Some(Reply::Started(started)) => {
                    limit = started.timeout;
                    since = Instant::now();
                    *start = Some(started);
                }
                Some(Reply::Finished(failure)) => return Ending::Finished(failure),
                None => {}
            }
        }
    }

    /// Ends the process if it has not ended, and says how it did.
    fn stop(&mut self) -> String {
        let status = self.child.kill().and_then(|()| self.child.wait());
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Worker {
    /// Lets it leave by itself, so that it writes its pipeline cache.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while self.lines.recv_deadline(deadline).is_ok() {}
        self.stop();
    }
}
