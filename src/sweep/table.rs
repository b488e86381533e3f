//! `results.csv`, which is made from the journals and holds nothing that depends on how the runs were shared out.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use parking_lot::Mutex;

use super::folder::Folder;
use super::journal::{History, Record, Status};
use super::runs::Runs;
use crate::scenario::{Problem, Result};

pub struct Table {
    pub runs: Runs,
    pub folder: Folder,
    /// Held while it is written, since an interrupt writes it too.
    writing: Mutex<()>,
}

/// How many runs have each status.
pub struct Tally(BTreeMap<Status, usize>);

impl Tally {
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
    pub fn merge(&self, is_alone: bool) -> Result<Tally> {
        let _writing = self.writing.lock();
        let mut history = History::read(&self.folder, self.runs.len())?;
        loop {
            self.folder.replace_table(&self.encode(&history.records).map_err(Problem::fault)?)?;
            // Another rank may have written the whole table in the meantime, which this one has then replaced.
            match (!is_alone).then(|| History::read(&self.folder, self.runs.len())).transpose()? {
                Some(later) if later.is_complete() && later != history => history = later,
                _ => break,
            }
        }
        let mut counts = BTreeMap::new();
        history.records.iter().for_each(|record| *counts.entry(record.status).or_default() += 1);
        Ok(Tally(counts))
    }

    fn encode(&self, records: &[Record]) -> csv::Result<Vec<u8>> {
        let (mut scalars, mut columns) = (Vec::new(), HashMap::new());
        for (name, _) in records.iter().flat_map(|record| &record.scalars) {
            columns.entry(name).or_insert_with(|| {
                scalars.push(name);
                scalars.len() - 1
            });
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        let mut taken: HashSet<_> = ["run", "status", "error"].map(str::to_owned).into();
        let mut distinct = |name: &String| {
            let mut choices = (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}_{nth}") });
            choices.find(|name| taken.insert(name.clone())).unwrap_or_default()
        };
        let names: Vec<_> = self.runs.names.iter().chain(scalars).map(&mut distinct).collect();
        let header = ["run", "status"].into_iter().chain(names.iter().map(String::as_str)).chain(["error"]);
        writer.write_record(header.map(as_text).map(Cow::into_owned))?;

        for (run, record) in records.iter().enumerate() {
            let mut numbers = vec![""; columns.len()];
            record.scalars.iter().for_each(|(name, value)| numbers[columns[name]] = value);
            writer.write_field(run.to_string())?;
            writer.write_field(record.status.name())?;
            for cell in self.runs.values(run).into_iter().chain(numbers).chain([record.error.as_str()]) {
                writer.write_field(as_text(cell).as_bytes())?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

/// A spreadsheet would run a cell that starts like a formula. A number is safe.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && cell.parse::<f64>().is_err() { format!("'{cell}").into() } else { cell.into() }
}
