//! Progress on standard error: a bar on a terminal, and otherwise a line now and then, which suits a job's log.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::rank::Share;
use crate::scenario::printable;

/// Runs that share a world end together, so their ticks count too, in this many parts of a run.
const PARTS: f64 = 1e6;
/// The pause before the next line is a tenth of the time so far, within these limits.
const LEAST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MOST_FAILURES_SHOWN: usize = 20;

/// Counts that any thread may add to. One thread shows them.
pub struct Progress {
    /// Names the rank, if there are several.
    prefix: String,
    runs: usize,
    ended: AtomicUsize,
    failed: AtomicUsize,
    /// For each device, the parts that its unfinished runs have done.
    under_way: Vec<AtomicU64>,
    bar: ProgressBar,
    began: Instant,
    last_line: Mutex<Instant>,
    printed: Mutex<HashSet<String>>,
}

impl Progress {
    pub fn new(share: Share, runs: usize, devices: usize) -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {msg}, {eta} left").unwrap_or(ProgressStyle::default_bar());
        // Several ranks would draw over one another.
        let bar = if share.count > 1 { ProgressBar::hidden() } else { ProgressBar::new(runs as u64 * PARTS as u64) };
        Self {
            prefix: if share.count > 1 { format!("{share}: ") } else { String::new() },
            runs,
            ended: 0.into(),
            failed: 0.into(),
            under_way: (0..devices).map(|_| 0.into()).collect(),
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            began: Instant::now(),
            last_line: Instant::now().into(),
            printed: Mutex::default(),
        }
    }

    /// One write, so that the lines of several ranks do not mix.
    pub fn print(&self, text: &str) {
        let line = format!("{}{}\n", self.prefix, printable(text));
        let _ = self.bar.suspend(|| io::stderr().write_all(line.as_bytes()));
    }

    /// For what may happen many times over.
    pub fn print_once(&self, text: &str) {
        if self.printed.lock().insert(text.to_owned()) {
            self.print(text);
        }
    }

    /// Sets how many runs' worth of ticks a device's unfinished runs have had.
    pub fn set_under_way(&self, device: usize, runs: f64) {
        self.under_way[device].store((runs * PARTS) as u64, Relaxed);
    }

    /// Counts a run that has ended, and prints its `failure` if it is among the first.
    pub fn count(&self, failure: Option<String>) {
        self.ended.fetch_add(1, Relaxed);
        let Some(failure) = failure else { return };
        match self.failed.fetch_add(1, Relaxed) {
            ..MOST_FAILURES_SHOWN => self.print(&failure),
            MOST_FAILURES_SHOWN => self.print("more runs have failed, and the table will list them"),
            _ => {}
        }
    }

    /// Redraws the bar, or prints a line if one is due.
    pub fn show(&self) {
        let ended = self.ended.load(Relaxed);
        let parts = ended as u64 * PARTS as u64 + self.under_way.iter().map(|parts| parts.load(Relaxed)).sum::<u64>();
        let counts = match self.failed.load(Relaxed) {
            0 => format!("{ended}/{} runs ended", self.runs),
            failed => format!("{ended}/{} runs ended, {failed} failed", self.runs),
        };
        let mut last_line = self.last_line.lock();
        let spent = self.began.elapsed();
        if !self.bar.is_hidden() {
            self.bar.set_message(counts);
            self.bar.set_position(parts);
        } else if last_line.elapsed() >= (spent / 10).clamp(LEAST_PAUSE, LONGEST_PAUSE) {
            *last_line = Instant::now();
            let done = (parts as f64 / PARTS / self.runs as f64).min(1.0);
            let left = Duration::try_from_secs_f64(spent.as_secs_f64() * (1.0 - done) / done);
            let left = left.map(|left| format!(", {} left", HumanDuration(left))).unwrap_or_default();
            self.print(&format!("{:.0}%, {counts}{left}", 100.0 * done));
        }
    }
}
