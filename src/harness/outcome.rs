//! How a case ended.

use std::time::Duration;

use super::protocol::{Failure, Start};
use crate::scenario::Cause;

/// It displays as its name in the JSON report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    Fail,
    Error,
    Timeout,
    Skip,
    ExpectedFailure,
    UnexpectedPass,
}

impl Outcome {
    pub const ALL: [Self; 7] =
        [Self::Pass, Self::Fail, Self::Error, Self::Timeout, Self::Skip, Self::ExpectedFailure, Self::UnexpectedPass];

    /// Whether it makes the whole run fail.
    pub fn is_bad(self) -> bool {
        !matches!(self, Self::Pass | Self::Skip | Self::ExpectedFailure)
    }
}

/// How a worker left a case.
pub enum Ending {
    Finished(Option<Failure>),
    TimedOut(Duration),
    /// With the exit status, or the reason that it never started.
    Died(String),
}

/// All that is reported of one case.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub outcome: Outcome,
    /// One line, or nothing for a pass.
    pub message: String,
    pub details: String,
    /// What the case printed.
    pub output: String,
    pub time: Duration,
    pub start: Option<Start>,
}

impl Verdict {
    /// Says that the case ran without a validation layer that is installed and does not load.
    pub fn layer_warning(&self) -> Option<&str> {
        self.start.as_ref()?.layer_warning.as_deref()
    }

    /// Judges how the worker left the case, against what the scenario expects.
    pub fn new(ending: Ending, start: Option<Start>, output: String, time: Duration) -> Self {
        let is_invalid = matches!(ending, Ending::Finished(Some(Failure { cause: Cause::Invalid, .. })));
        let (outcome, message, details) = match ending {
            Ending::Finished(None) => (Outcome::Pass, String::new(), None),
            Ending::Finished(Some(Failure { cause, message, details })) => {
                let outcome = match cause {
                    Cause::Unmet => Outcome::Fail,
                    Cause::Unsupported => Outcome::Skip,
                    Cause::Invalid | Cause::Fault => Outcome::Error,
                };
                (outcome, message, Some(details))
            }
            Ending::TimedOut(limit) => (Outcome::Timeout, format!("still running after {limit:?}, and stopped"), None),
            Ending::Died(how) => (Outcome::Error, format!("the worker process died: {how}"), None),
        };
        let (outcome, message) = match (outcome, start.as_ref().and_then(|start| start.expected_failure.as_ref())) {
            (Outcome::Pass, Some(reason)) => {
                (Outcome::UnexpectedPass, format!("it passed, but `expected_failure` says that it fails: {reason}"))
            }
            // A mistake in the file is never the known failure.
            (outcome, Some(reason)) if outcome.is_bad() && !is_invalid => (Outcome::ExpectedFailure, reason.clone()),
            _ => (outcome, message),
        };
        Self { outcome, details: details.unwrap_or_else(|| message.clone()), message, output, time, start }
    }
}
