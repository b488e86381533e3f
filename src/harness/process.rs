//! A worker process, seen from its parent. The harness and sweeps both keep the driver in one.
//!
//! A worker is a copy of the running program. It reads messages from its standard input, writes them to its standard
//! output, and ends when its input does. So it does not outlive its parent, however that ends.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, bounded};
use serde::Serialize;

use super::messages::{WORKER_VARIABLE, send};

/// The longest line that is held while its end is awaited.
const LINE_BYTES: u64 = 64 << 20;
/// How long a worker has to close its device.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// The program and the arguments that start a worker, if the running program is only an interpreter.
static WORKER_COMMAND: OnceLock<(OsString, Vec<OsString>)> = OnceLock::new();

/// Has workers started by this command, which must lead to the command line's `main`.
#[cfg(feature = "bindings")]
pub fn set_worker_command(program: OsString, arguments: Vec<OsString>) {
    WORKER_COMMAND.get_or_init(|| (program, arguments));
}

/// Where a worker's standard error goes.
pub enum Stderr {
    /// Into its [`lines`](WorkerProcess::lines), in order with its standard output.
    Captured,
    Inherited,
}

pub struct WorkerProcess {
    child: Child,
    /// What it prints. The channel closes when the process ends.
    pub lines: Receiver<String>,
}

/// How a worker ended before its time.
#[derive(derive_more::Display)]
#[display("{status}")]
pub struct Death {
    status: String,
    /// Whether a user or the system ended it, as for a lack of memory. Otherwise it crashed.
    pub was_killed: bool,
}

impl WorkerProcess {
    /// The worker finds its `role` in its environment.
    pub fn spawn(role: &str, stderr: Stderr) -> io::Result<Self> {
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
        let (program, arguments) = match WORKER_COMMAND.get() {
            Some(command) => command.clone(),
            None => (std::env::current_exe()?.into(), Vec::new()),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        if let Stderr::Captured = stderr {
            command.stderr(writer.try_clone()?);
        }
        command.env(WORKER_VARIABLE, role).stdin(Stdio::piped()).stdout(writer);
        Ok(Self { child: command.spawn()?, lines })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn send(&mut self, request: &impl Serialize) -> io::Result<()> {
        self.child.stdin.as_mut().map_or(Ok(()), |stdin| send(stdin, request))
    }

    /// Ends the process if it has not ended, and says how it did.
    pub fn stop(&mut self) -> Death {
        match self.child.kill().and_then(|()| self.child.wait()) {
            Ok(status) => Death { status: status.to_string(), was_killed: was_killed(status) },
            Err(error) => Death { status: error.to_string(), was_killed: false },
        }
    }
}

impl Drop for WorkerProcess {
    /// Lets it leave by itself, so that it writes its pipeline cache.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while self.lines.recv_deadline(deadline).is_ok() {}
        self.stop();
    }
}

#[cfg(unix)]
fn was_killed(status: ExitStatus) -> bool {
    use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXCPU, SIGXFSZ};
    use std::os::unix::process::ExitStatusExt;
    matches!(status.signal(), Some(SIGKILL | SIGTERM | SIGINT | SIGHUP | SIGXCPU | SIGXFSZ))
}

/// On Windows a crash ends a process with the exception's code, and `taskkill` and the Task Manager end it with 1.
#[cfg(not(unix))]
fn was_killed(status: ExitStatus) -> bool {
    status.code() == Some(1)
}
