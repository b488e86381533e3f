//! The values that an output takes as a scenario goes through a data set, one batch after another.
//!
//! A tick makes a batch if it writes the output, and a convolution has run since the batch before. A later tick that
//! only reworks the output in place replaces that batch. So no batch counts twice, and clearing the output is none.

use crate::scenario::limits;
use crate::scenario::problem::{Result, refuse};
use crate::scenario::values::Array;

/// The output and the labels after one tick.
pub struct Batch {
    pub output: Array,
    pub labels: Option<Array>,
}

/// What to collect, and what has been collected.
#[derive(Default)]
pub struct Batches {
    pub output: String,
    pub labels: Option<String>,
    pub convolutions: Vec<String>,
    taken: Vec<Batch>,
    /// The dispatches of the convolutions up to the last batch.
    dispatches: u64,
    /// Of all batches, including those that were dropped for being beyond the limit.
    bytes: u64,
}

impl Batch {
    fn bytes(&self) -> u64 {
        (size_of::<Self>() + self.output.bytes.len() + self.labels.as_ref().map_or(0, |it| it.bytes.len())) as u64
    }
}

impl Batches {
    pub fn new(output: String, labels: Option<String>, convolutions: Vec<String>) -> Self {
        Self { output, labels, convolutions, ..Self::default() }
    }

    /// Whether a tick that wrote the output makes or replaces a batch. `dispatches` counts all so far.
    pub fn wants(&self, dispatches: u64, reads_output: bool) -> bool {
        dispatches > self.dispatches || (reads_output && !self.taken.is_empty())
    }

    pub fn add(&mut self, batch: Batch, dispatches: u64) {
        if dispatches == self.dispatches
            && let Some(last) = self.taken.last_mut()
        {
            last.output = batch.output;
            return;
        }
        self.dispatches = dispatches;
        self.bytes = self.bytes.saturating_add(batch.bytes());
        if self.bytes <= limits::SCORED_BYTES {
            self.taken.push(batch);
        }
    }

    pub fn finish(self) -> Result<Vec<Batch>> {
        if self.bytes > limits::SCORED_BYTES {
            refuse!(
                "the batches of `{}` take {} bytes; the limit is {}, so score fewer, or give --last-only",
                self.output,
                self.bytes,
                limits::SCORED_BYTES
            );
        }
        Ok(self.taken)
    }
}
