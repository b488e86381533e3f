//! The device's time for each operation or each level, as a table and as a trace.

use std::collections::BTreeMap;

use serde_json::json;

use crate::OpTiming;
use crate::scenario::console::printable;
use crate::scenario::engine::Timed;

/// Beyond this many, operations count in the table and are left out of the trace.
const MOST_EVENTS: usize = 200_000;
/// A level is named after all its operations, which may be thousands. The table shows this many characters.
const LEVEL_WIDTH: usize = 72;

/// An operation's sequence, position and name. A level has the sequence and the position of its first operation.
type Operation = (String, usize, String);

/// The times of any number of runs, which may be on several devices.
#[derive(Default)]
pub struct Profile {
    timed: Timed,
    totals: BTreeMap<Operation, Total>,
    events: Vec<Event>,
    /// What to add to a time on the current device's clock, to get its time in the trace.
    offset: Option<i128>,
}

#[derive(Default)]
struct Total {
    runs: u64,
    /// With every round of a loop.
    issued: u64,
    nanoseconds: u64,
    longest: u64,
}

/// One operation in the trace.
struct Event {
    sequence: String,
    name: String,
    tick: u64,
    start: i128,
    nanoseconds: u64,
}

impl Profile {
    pub fn new(timed: Timed) -> Self {
        Self { timed, ..Self::default() }
    }

    /// Adds one tick's operations, each with its sequence.
    pub fn add(&mut self, tick: u64, operations: &[(&str, OpTiming)]) {
        let Some(earliest) = operations.iter().map(|(_, op)| op.start).min() else { return };
        let end = self.events.last().map_or(0, |last| last.start + i128::from(last.nanoseconds));
        let offset = *self.offset.get_or_insert(end - i128::from(earliest));
        let mut previous = None;
        for &(sequence, OpTiming { index, ref name, mut start, nanoseconds, count, .. }) in operations {
            // The sums of a loop's operations would overlap, so they are laid end to end.
            if let Some((place, end)) = previous
                && place == (sequence, index)
            {
                start = start.max(end);
            }
            previous = Some(((sequence, index), start.saturating_add(nanoseconds)));
            let total = self.totals.entry((sequence.to_owned(), index, name.clone())).or_default();
            total.runs += 1;
            total.issued += count;
            total.nanoseconds = total.nanoseconds.saturating_add(nanoseconds);
            total.longest = total.longest.max(nanoseconds);
            if self.events.len() < MOST_EVENTS {
                let start = i128::from(start) + offset;
                self.events.push(Event { sequence: sequence.to_owned(), name: name.clone(), tick, start, nanoseconds });
            }
        }
    }

    /// Puts what follows, which another device's clock may time, after what is there.
    pub fn restart_clock(&mut self) {
        self.offset = None;
    }

    /// How often the algorithm of this name was dispatched.
    pub fn runs_of(&self, algorithm: &str) -> u64 {
        self.totals.iter().filter(|((.., name), _)| name == algorithm).map(|(_, total)| total.issued).sum()
    }

    /// The time of all operations together.
    pub fn nanoseconds(&self) -> u64 {
        self.totals.values().fold(0, |all, total| all.saturating_add(total.nanoseconds))
    }

    /// The first cell of a row.
    fn label(&self, (sequence, index, name): &Operation) -> String {
        let label = printable(&format!("{sequence}[{index}] {name}"));
        match label.char_indices().nth(LEVEL_WIDTH) {
            Some((end, _)) if self.timed == Timed::Levels => format!("{}…", &label[..end]),
            _ => label,
        }
    }

    /// A row for each operation or level.
    pub fn table(&self) -> String {
        let subject = if self.timed == Timed::Levels { "level" } else { "operation" };
        let width = self.totals.keys().map(|key| self.label(key).chars().count()).max().unwrap_or(0).max(9);
        let all: f64 = self.totals.values().map(|total| total.nanoseconds as f64).sum();
        let mut text = format!("{:width$}     runs     total µs    mean µs longest µs  share\n", subject);
        for (key, Total { runs, nanoseconds, longest, .. }) in &self.totals {
            let [total, longest] = [*nanoseconds, *longest].map(|nanoseconds| nanoseconds as f64 / 1e3);
            let mean = total / *runs as f64;
            let share = 100.0 * *nanoseconds as f64 / all.max(1.0);
            let label = self.label(key);
            text += &format!("{label:width$} {runs:>8} {total:>12.1} {mean:>10.1} {longest:>10.1} {share:>5.1}%\n");
        }
        if self.events.len() == MOST_EVENTS {
            text += &format!("the trace holds the first {MOST_EVENTS} {subject}s\n");
        }
        text
    }

    /// In Chrome's trace event format, which Perfetto opens, with a track for each sequence.
    pub fn trace(&self) -> String {
        let tracks: BTreeMap<_, _> = self.totals.keys().map(|(sequence, ..)| sequence).zip(1..).collect();
        let names = tracks.iter().map(
            |(name, tid)| json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": { "name": name } }),
        );
        let slices = self.events.iter().map(|event| {
            json!({
                "ph": "X",
                "cat": "gpu",
                "name": event.name,
                "pid": 1,
                "tid": tracks[&event.sequence],
                "ts": event.start as f64 / 1e3,
                "dur": event.nanoseconds as f64 / 1e3,
                "args": { "tick": event.tick },
            })
        });
        let events: Vec<_> = names.chain(slices).map(|event| event.to_string()).collect();
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}
