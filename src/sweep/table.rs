//! `results.csv`, which is made from the journals and holds nothing that depends on how the runs were shared out.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use parking_lot::Mutex;

use super::folder::Folder;
use super::journal::{History, Record, Status};
use super::runs::Runs;
use crate::scenario::{Result, escape_formula};

/// The results of all the runs, and where they go.
pub struct Table {
    pub runs: Runs,
    pub folder: Folder,
    /// Held while it is written, since an interrupt writes it too.
    writing: Mutex<()>,
}

/// How many runs have each status.
pub struct StatusCounts {
    by_status: HashMap<Status, usize>,
    /// The failed runs that resuming tries again.
    pub to_retry: usize,
}

impl StatusCounts {
    pub fn has_failures(&self) -> bool {
        self.by_status.keys().any(|status| status.is_bad())
    }

    pub fn has_pending(&self) -> bool {
        self.by_status.contains_key(&Status::Pending)
    }

    pub fn summary(&self) -> String {
        let counts = self.by_status.iter().sorted().map(|(status, count)| format!("{count} {status}")).join(", ");
        let runs: usize = self.by_status.values().sum();
        format!("{runs} {}: {counts}", if runs == 1 { "run" } else { "runs" })
    }
}

impl Table {
    pub fn new(runs: Runs, folder: Folder) -> Self {
        Self { runs, folder, writing: Mutex::new(()) }
    }

    /// Writes the table from all the journals. Every rank does this as it ends, so none has to outlive another.
    pub fn merge(&self, is_alone: bool) -> Result<StatusCounts> {
        let _writing = self.writing.lock();
        let mut history = History::read(&self.folder, self.runs.len())?;
        loop {
            self.folder.replace_table(&self.encode(&history.records).into_bytes())?;
            if is_alone {
                break;
            }
            // Another rank may have written the whole table in the meantime, which this one has then replaced.
            let later = History::read(&self.folder, self.runs.len())?;
            if !later.is_complete() || later == history {
                break;
            }
            history = later;
        }
        let to_retry = history.records.iter().filter(|record| record.deserves_another_try()).count();
        Ok(StatusCounts { by_status: history.records.iter().counts_by(|record| record.status), to_retry })
    }

    /// A row for each run: its number, its status, its parameters, its scalars and its error.
    fn encode(&self, records: &[Record]) -> String {
        let split = split_picks(records);
        // Runs may have different scalars. Each gets a column, in the order in which they first appear.
        let scalars = records.iter().flat_map(|record| scalars_of(record, &split)).map(|(name, _)| name);
        let scalars: Vec<_> = scalars.unique().collect();

        let mut taken: HashSet<_> = ["run", "status", "error"].map(str::to_owned).into();
        let mut distinct = |name: &String| {
            let mut choices = (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}_{nth}") });
            choices.find(|name| taken.insert(name.clone())).unwrap_or_default()
        };
        let names = self.runs.names.iter().chain(scalars.iter().copied());
        let mut table = format!("run,status,{}error\n", names.map(|name| cell(&distinct(name), true) + ",").join(""));

        for (run, record) in records.iter().enumerate() {
            let own: HashMap<_, _> = scalars_of(record, &split).collect();
            let numbers = scalars.iter().map(|name| (own.get(name).copied().unwrap_or(""), false));
            let values = self.runs.values(run).into_iter().chain(numbers).chain([(record.error.as_str(), true)]);
            let cells = values.map(|(value, is_text)| cell(value, is_text)).join(",");
            table += &format!("{run},{},{cells}\n", record.status);
        }
        table
    }
}

/// The `--scalar`s that picked one number in some runs, and several in others.
fn split_picks(records: &[Record]) -> HashSet<&String> {
    let has = |record: &Record, column: &String| record.scalars.iter().any(|(name, _)| name == column);
    // A run that failed may lack a pick altogether.
    let has_several =
        |record: &Record, pick, place| !has(record, pick) && (record.status == Status::Ok || has(record, place));
    let picks = records.iter().flat_map(|record| &record.places).unique();
    let split = picks.filter(|&(pick, place)| records.iter().any(|record| has_several(record, pick, place)));
    split.map(|(pick, _)| pick).collect()
}

/// Each value with its column. The lone number of a `split` pick joins the column that the other runs have for it.
fn scalars_of<'a>(record: &'a Record, split: &HashSet<&String>) -> impl Iterator<Item = (&'a String, &'a str)> {
    record.scalars.iter().map(|(name, value)| match record.places.get(name) {
        Some(place) if split.contains(name) => (place, value.as_str()),
        _ => (name, value.as_str()),
    })
}

/// One cell. A spreadsheet may split at a semicolon or a tab too, which the `csv` crate cannot be told to quote.
fn cell(value: &str, is_text: bool) -> String {
    // A negative number is no formula.
    let is_number = !is_text && value.parse::<f64>().is_ok();
    let value = if is_number { value.to_owned() } else { escape_formula(value) };
    let needs_quotes = value.contains([',', ';', '\t', '"', '\r', '\n']);
    if needs_quotes { format!("\"{}\"", value.replace('"', "\"\"")) } else { value }
}
