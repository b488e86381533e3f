//! `results.csv`, which is made from the journals and holds nothing that depends on how the runs were shared out.

use std::collections::{BTreeMap, HashMap, HashSet};

use parking_lot::Mutex;

use super::folder::Folder;
use super::journal::{History, Record, Status};
use super::runs::Runs;
use crate::scenario::Result;

pub struct Table {
    pub runs: Runs,
    pub folder: Folder,
    /// Held while it is written, since an interrupt writes it too.
    writing: Mutex<()>,
}

/// How many runs have each status.
pub struct StatusCounts(BTreeMap<Status, usize>);

impl StatusCounts {
    pub fn has_failures(&self) -> bool {
        self.0.keys().any(|status| status.is_bad())
    }

    pub fn summary(&self) -> String {
        let counts: Vec<_> = self.0.iter().map(|(status, count)| format!("{count} {}", status.name())).collect();
        let runs: usize = self.0.values().sum();
        format!("{runs} {}: {}", if runs == 1 { "run" } else { "runs" }, counts.join(", "))
    }
}

impl Table {
    pub fn new(runs: Runs, folder: Folder) -> Self {
        Self { runs, folder, writing: Mutex::new(()) }
    }

    /// Every rank does this as it ends, so none has to outlive another.
    pub fn merge(&self, is_alone: bool) -> Result<StatusCounts> {
        let _writing = self.writing.lock();
        let mut history = History::read(&self.folder, self.runs.len())?;
        loop {
            self.folder.replace_table(&self.encode(&history.records).into_bytes())?;
            // Another rank may have written the whole table in the meantime, which this one has then replaced.
            match (!is_alone).then(|| History::read(&self.folder, self.runs.len())).transpose()? {
                Some(later) if later.is_complete() && later != history => history = later,
                _ => break,
            }
        }
        let mut counts = BTreeMap::new();
        history.records.iter().for_each(|record| *counts.entry(record.status).or_default() += 1);
        Ok(StatusCounts(counts))
    }

    fn encode(&self, records: &[Record]) -> String {
        let split = split_picks(records);
        let (mut scalars, mut columns) = (Vec::new(), HashMap::new());
        for (name, _) in records.iter().flat_map(|record| scalars_of(record, &split)) {
            columns.entry(name).or_insert_with(|| {
                scalars.push(name);
                scalars.len() - 1
            });
        }
        let mut taken: HashSet<_> = ["run", "status", "error"].map(str::to_owned).into();
        let mut distinct = |name: &String| {
            let mut choices = (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}_{nth}") });
            choices.find(|name| taken.insert(name.clone())).unwrap_or_default()
        };
        let mut table = "run,status,".to_owned();
        table.extend(self.runs.names.iter().chain(scalars).map(|name| cell(&distinct(name), true) + ","));
        table += "error\n";

        for (run, record) in records.iter().enumerate() {
            let mut numbers = vec![("", false); columns.len()];
            scalars_of(record, &split).for_each(|(name, value)| numbers[columns[name]].0 = value);
            let values = self.runs.values(run).into_iter().chain(numbers).chain([(record.error.as_str(), true)]);
            let cells: Vec<_> = values.map(|(value, is_text)| cell(value, is_text)).collect();
            table += &format!("{run},{},{}\n", record.status.name(), cells.join(","));
        }
        table
    }
}

/// The `--scalar`s that picked one number in some runs, and several in others.
fn split_picks(records: &[Record]) -> HashSet<&String> {
    let mut picks: HashSet<_> = records.iter().flat_map(|record| record.places.keys()).collect();
    let finished = || records.iter().filter(|record| record.status == Status::Ok);
    picks.retain(|pick| finished().any(|record| record.scalars.iter().all(|(name, _)| name != *pick)));
    picks
}

/// Each value with its column. The lone number of a `split` pick joins the column that the other runs have for it.
fn scalars_of<'a>(record: &'a Record, split: &HashSet<&String>) -> impl Iterator<Item = (&'a String, &'a str)> {
    record
        .scalars
        .iter()
        .map(|(name, value)| (record.places.get(name).filter(|_| split.contains(name)).unwrap_or(name), value.as_str()))
}

/// A spreadsheet would run text that starts like a formula, and may split at a semicolon or a tab, which the `csv`
/// crate cannot be told to quote.
fn cell(value: &str, is_text: bool) -> String {
    let is_formula = value.starts_with(['\t', '\r']) || value.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if is_formula && (is_text || value.parse::<f64>().is_err()) { "'" } else { "" };
    match value.contains([',', ';', '\t', '"', '\r', '\n']) {
        true => format!("\"{guard}{}\"", value.replace('"', "\"\"")),
        false => format!("{guard}{value}"),
    }
}
