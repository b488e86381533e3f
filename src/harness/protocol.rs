//! What the harness and a worker say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::scenario::{Cause, Setting, Setup};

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
    /// Says that the validation layer is installed and does not load.
    pub layer_warning: Option<String>,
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
