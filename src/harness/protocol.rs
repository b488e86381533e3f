//! What the harness and a worker say to each other: one line of JSON for each message.

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::scenario::{Cause, Setting, Setup};

/// Set in a worker's environment. It is not an argument, so that any test binary can be its own worker.
pub const WORKER_VARIABLE: &str = "TICKGRAPH_WORKER";
/// Starts each message, since drivers and shaders print to the same pipe.
pub const MARK: &str = "\u{1e}tickgraph:";

/// The time for a case, unless the scenario or the command line gives another.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// One scenario file with one choice from its matrix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub path: OsString,
    /// Its number in the matrix.
    pub index: usize,
    pub settings: Vec<Setting>,
}

/// How all the cases run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditions {
    /// Each scenario adds what it asks for itself.
    pub setup: Setup,
    pub paranoid: bool,
    pub bless: bool,
    /// For scenarios that give none.
    pub timeout: Duration,
}

/// From the harness to a worker.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub case: Case,
    pub conditions: Conditions,
}

/// From a worker to the harness.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The device is open. The harness needs this to judge a worker that never finishes.
    Started(Start),
    Finished(Option<Failure>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub device: String,
    pub validated: bool,
    pub timeout: Duration,
    /// The reason, if the scenario expects to fail on this device.
    pub expected_failure: Option<String>,
}

/// A problem, rendered by the worker, which has the scenario's text.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    pub details: String,
}

pub fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(format!("{MARK}{}\n", serde_json::to_string(message)?).as_bytes())?;
    pipe.flush()
}

/// What was printed on a line, and the message that ends it, if any.
pub fn receive<'a, T: Deserialize<'a>>(line: &'a str) -> (&'a str, Option<T>) {
    let message = line.rsplit_once(MARK).and_then(|(printed, json)| Some((printed, serde_json::from_str(json).ok()?)));
    message.map_or((line, None), |(printed, message)| (printed, Some(message)))
}
