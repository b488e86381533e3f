//! The counts of what the scheduler did, which `--stats` writes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Stats;

/// The counts by name, summed over engines.
#[derive(Default, Serialize, Deserialize)]
pub struct Counts(BTreeMap<String, u64>);

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_stats(&mut self, stats: Stats) {
        macro_rules! add {
            ($($field:ident)*) => { $(self.add(stringify!($field), stats.$field);)* };
        }
        add!(ticks submits recordings dispatches barriers transfers pipelines cached_pipelines compiled_shaders);
        add!(bytes_uploaded bytes_downloaded);
    }

    pub fn add_all(&mut self, other: &Self) {
        for (name, &count) in &other.0 {
            self.add(name, count);
        }
    }

    fn add(&mut self, name: &str, count: u64) {
        *self.0.entry(name.to_owned()).or_default() += count;
    }

    /// With the version of the file's format.
    pub fn to_json(&self) -> serde_json::Value {
        let mut file = serde_json::json!(self.0);
        file["version"] = 1.into();
        file
    }
}
