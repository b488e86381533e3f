//! The results of a run of the harness: for people, as JUnit XML and as JSON.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde_json::json;

use super::{Case, Outcome, Verdict};
use crate::scenario::{Problem, Result, printable};

pub struct Report {
    pub results: Vec<(Case, Verdict)>,
    pub time: Duration,
    pub paranoid: bool,
    pub sanitize: bool,
    pub trap_nan: bool,
}

/// The line that is printed as a case ends.
pub fn line(case: &Case, verdict: &Verdict) -> String {
    let reason = match verdict.outcome {
        Outcome::Skip | Outcome::ExpectedFailure if !verdict.message.is_empty() => format!(": {}", verdict.message),
        _ => String::new(),
    };
    let outcome = verdict.outcome.to_string().replace('_', " ").to_uppercase();
    printable(&format!("{outcome:<7} {} ({:.2} s){reason}", case.name, verdict.time.as_secs_f64()))
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.results.iter().any(|(_, verdict)| verdict.outcome.is_bad())
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.results.iter().filter(|(_, verdict)| verdict.outcome == outcome).count()
    }

    fn device(&self) -> Option<&str> {
        self.results.iter().find_map(|(_, verdict)| Some(verdict.start.as_ref()?.device.as_str()))
    }

    fn was_validated(&self) -> bool {
        let mut starts = self.results.iter().filter_map(|(_, verdict)| verdict.start.as_ref()).peekable();
        starts.peek().is_some() && starts.all(|start| start.validated)
    }

    /// Each failure in full, and the totals.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        for (case, verdict) in self.results.iter().filter(|(_, verdict)| verdict.outcome.is_bad()) {
            text += &format!("\n---- {} ----\n{}{}\n", printable(&case.name), verdict.output, verdict.details);
        }
        let met = Outcome::ALL.into_iter().filter(|&outcome| self.count(outcome) > 0);
        let counts: Vec<_> = met.map(|it| format!("{} {}", self.count(it), it.to_string().replace('_', " "))).collect();
        let cases = if self.results.len() == 1 { "case" } else { "cases" };
        let seconds = self.time.as_secs_f64();
        text += &format!("\n{} {cases} in {seconds:.2} s: {}\n", self.results.len(), counts.join(", "));
        if let Some(device) = self.device() {
            let validation = if self.was_validated() { "on" } else { "off" };
            let checks =
                [(self.paranoid, "; paranoid"), (self.sanitize, "; sanitized"), (self.trap_nan, "; NaNs trapped")];
            let checks: String = checks.into_iter().filter_map(|(is_on, name)| is_on.then_some(name)).collect();
            text += &format!("device: {device}; validation: {validation}{checks}\n");
        }
        if let Some(warning) = self.results.iter().find_map(|(_, verdict)| verdict.layer_warning()) {
            text += &format!("warning: {warning}\n");
        }
        text
    }

    pub fn junit(&self) -> Result<String> {
        let mut suite = TestSuite::new("scenarios");
        suite.set_time(self.time).add_properties([
            ("device", self.device().unwrap_or_default()),
            ("validation", &self.was_validated().to_string()),
            ("paranoid", &self.paranoid.to_string()),
            ("sanitize", &self.sanitize.to_string()),
            ("trap_nan", &self.trap_nan.to_string()),
        ]);
        for (case, verdict) in &self.results {
            let mut status = match verdict.outcome {
                Outcome::Pass => TestCaseStatus::success(),
                Outcome::Fail | Outcome::UnexpectedPass => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Outcome::Error | Outcome::Timeout => TestCaseStatus::non_success(NonSuccessKind::Error),
                Outcome::Skip | Outcome::ExpectedFailure => TestCaseStatus::skipped(),
            };
            status.set_type(verdict.outcome.to_string()).set_message(xml_text(&verdict.message));
            status.set_description(xml_text(&verdict.details));
            let mut entry = TestCase::new(xml_text(&printable(&case.name)), status);
            entry.set_classname(xml_text(&printable(&case.path.to_string_lossy()))).set_time(verdict.time);
            if !verdict.output.is_empty() {
                entry.set_system_out(xml_text(&verdict.output));
            }
            suite.add_test_case(entry);
        }
        let mut report = quick_junit::Report::new("tickgraph");
        report.set_time(self.time).add_test_suite(suite).to_string().map_err(Problem::fault)
    }

    pub fn json(&self) -> String {
        let cases = self.results.iter().map(|(case, verdict)| {
            json!({
                "name": case.name,
                "file": case.path.to_string_lossy(),
                "outcome": verdict.outcome.to_string(),
                "seconds": verdict.time.as_secs_f64(),
                "message": verdict.message,
                "details": verdict.details,
                "output": verdict.output,
            })
        });
        let counts = Outcome::ALL.map(|outcome| (outcome.to_string(), self.count(outcome).into()));
        let report = json!({
            "version": 1,
            "device": self.device(),
            "validation": self.was_validated(),
            "paranoid": self.paranoid,
            "sanitize": self.sanitize,
            "trap_nan": self.trap_nan,
            "seconds": self.time.as_secs_f64(),
            "counts": serde_json::Map::from_iter(counts),
            "cases": cases.collect::<Vec<_>>(),
        });
        format!("{report:#}\n")
    }
}

/// quick-junit drops control characters, but not these two, which XML forbids as well.
fn xml_text(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
