//! The bytes of a scenario's checkpoint.
//!
//! It is a [checkpoint](crate::checkpoint) like any other, so scenarios and programs load each other's. One more note,
//! with a checksum of its own, says how far the steps had got.

use std::collections::{BTreeMap, HashMap};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::cursor::{Position, StepPath};
use crate::Clock;
use crate::checkpoint::{TYPES, checked_clock, plain_notes};
use crate::scenario::problem::{Problem, Result, refuse};
use crate::scenario::spawn::SpawnedTensor;
use crate::scenario::values::AppendedFile;

const PROGRESS_KEY: &str = "tickgraph.scenario";
const PROGRESS_CHECKSUM_KEY: &str = "tickgraph.scenario.xxh3";

/// How far a run had got, beyond its tensors and its clock. It is stored, so its fields keep their names.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    /// A checksum of the scenario file.
    pub scenario: String,
    /// Each parameter as it was given, before arithmetic.
    pub params: BTreeMap<String, String>,
    /// Just after the step that saved the checkpoint.
    pub position: Position,
    /// The `resize`, `change` and `destroy` steps to take again, in order.
    pub edits: Vec<StepPath>,
    /// How far each file with `append` had got.
    #[serde(default)]
    pub appended: Vec<AppendedFile>,
    /// The ticks of the `run` steps so far.
    pub ticks: u64,
}

/// A checkpoint that has been found intact.
pub struct Checkpoint<'a> {
    arrays: BTreeMap<String, TensorView<'a>>,
    pub clock: Clock,
    notes: HashMap<String, String>,
}

/// Tells an edited scenario file from the one that saved a checkpoint.
pub fn checksum(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}

/// The type and shape of a tensor's array. A struct is bytes, along one more axis.
fn stored_form(tensor: &SpawnedTensor) -> (Dtype, Vec<usize>) {
    let dtype = tensor.layout.dtype;
    let known = TYPES.into_iter().find(|&(_, scalar)| dtype == scalar.into());
    let sides = tensor.shape.iter().copied().chain(known.is_none().then_some(dtype.size()));
    (known.map_or(Dtype::U8, |(stored, _)| stored), sides.map(|side| side as usize).collect())
}

/// The file for these tensors, each with its name and its bytes.
pub fn encode(tensors: &[(&str, &SpawnedTensor, Vec<u8>)], clock: &Clock, progress: &Progress) -> Result<Vec<u8>> {
    let mut arrays = BTreeMap::new();
    for (name, tensor, bytes) in tensors {
        let (dtype, shape) = stored_form(tensor);
        arrays.insert((*name).to_owned(), TensorView::new(dtype, shape, bytes).map_err(Problem::fault)?);
    }
    let progress = serde_json::to_string(progress).map_err(Problem::fault)?;
    let mut notes = plain_notes(clock, &arrays);
    notes.insert(PROGRESS_CHECKSUM_KEY.to_owned(), checksum(&progress));
    notes.insert(PROGRESS_KEY.to_owned(), progress);
    safetensors::serialize(&arrays, Some(notes)).map_err(Problem::fault)
}

impl<'a> Checkpoint<'a> {
    pub fn decode(file: &'a [u8]) -> Result<Self> {
        let damaged = |error| Problem::invalid(format!("it is damaged, or not a safetensors file: {error}"));
        let notes = SafeTensors::read_metadata(file).map_err(damaged)?.1.metadata().clone().unwrap_or_default();
        let arrays = SafeTensors::deserialize(file).map_err(damaged)?.tensors().into_iter().collect();
        let mut clock = Clock::default();
        (clock.ticks, clock.time, clock.step) = checked_clock(&notes, &arrays).map_err(Problem::invalid)?;
        Ok(Self { arrays, clock, notes })
    }

    pub fn progress(&self) -> Result<Progress> {
        let Some(text) = self.notes.get(PROGRESS_KEY) else {
            refuse!("no scenario saved it, so it names no step to go on from; load it without `resume`")
        };
        if self.notes.get(PROGRESS_CHECKSUM_KEY) != Some(&checksum(text)) {
            refuse!("it is damaged: the checksum of its `{PROGRESS_KEY}` does not match");
        }
        serde_json::from_str(text).map_err(|error| Problem::invalid(format!("its `{PROGRESS_KEY}` is wrong: {error}")))
    }

    /// The bytes for each of `tensors`, which must be just those that the file has.
    pub fn values_for(&self, tensors: &BTreeMap<String, SpawnedTensor>) -> Result<Vec<&'a [u8]>> {
        if let Some(name) = self.arrays.keys().find(|&name| !tensors.contains_key(name)) {
            refuse!("it has `{name}`, but the scenario has no such tensor to load");
        }
        let values = tensors.iter().map(|(name, tensor)| {
            let Some(array) = self.arrays.get(name) else { refuse!("it lacks the scenario's tensor `{name}`") };
            let (dtype, shape) = stored_form(tensor);
            if (array.dtype(), array.shape()) != (dtype, &shape) {
                let saved = format!("{} {:?}", array.dtype(), array.shape());
                refuse!("its `{name}` is {saved}, but the scenario's is {dtype} {shape:?}");
            }
            Ok(array.data())
        });
        values.collect()
    }
}
