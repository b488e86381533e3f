//! Standard output, standard error and the log.
//!
//! Nothing here panics when a stream is closed, as `println!` would.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::{Mutex, OnceLock, PoisonError};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::problem::{Problem, Result};

/// Writes to standard output. A reader that has gone, as `head` does, is no reason to stop a job.
pub fn print(text: impl Display) -> Result<()> {
    match write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Problem::fault(error).about("cannot print")),
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to report it.
pub fn print_to_stderr(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

static WARNING_RECEIVER: OnceLock<fn(String)> = OnceLock::new();

/// Has [`warn`] give every text to `receiver` from now on. A worker process leaves the warning to its parent.
pub fn redirect_warnings(receiver: fn(String)) {
    WARNING_RECEIVER.get_or_init(|| receiver);
}

/// Warns on standard error, once for each text, since the runs of a sweep or a matrix meet the same cause.
pub fn warn(text: impl Display) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if let Some(receiver) = WARNING_RECEIVER.get() {
        return receiver(text.to_string());
    }
    let line = format!("warning: {text}");
    if SAID.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone()) {
        print_to_stderr(&line);
    }
}

/// A name on one line, with no character that a terminal would act on, or that XML cannot hold.
pub fn printable(text: &str) -> String {
    let is_escaped = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars().map(|c| if is_escaped(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Shader printf always shows. Errors that become a scenario's problems show only when `verbosity` asks.
pub fn log_to_stderr(verbosity: u8) {
    let levels = [LevelFilter::OFF, LevelFilter::INFO, LevelFilter::DEBUG, LevelFilter::TRACE];
    let level = levels[usize::from(verbosity).min(levels.len() - 1)];
    let targets = Targets::new().with_default(level).with_target("tickgraph::printf", LevelFilter::INFO);
    let is_verbose = verbosity > 0;
    let format = tracing_subscriber::fmt::layer().without_time().with_level(is_verbose).with_target(is_verbose);
    // A host program's own subscriber stays.
    let _ = tracing_subscriber::registry().with(format.with_writer(io::stderr)).with(targets).try_init();
}
