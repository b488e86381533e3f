//! How much a piece of work does, and rough times that follow from that.

use std::time::Duration;

/// What a slow integrated GPU does in a nanosecond. A large GPU is over a hundred times as fast.
const SLOW_INSTRUCTIONS: u64 = 200;
const SLOW_BYTES: u64 = 10;
/// Its nanoseconds for one instruction of one invocation, and for a command with its barrier.
const SLOW_LATENCY: u64 = 10;
const SLOW_COMMAND: u64 = 20_000;

/// With more instructions than this for each byte, a GPU waits for its arithmetic and not for its memory.
const INSTRUCTIONS_FOR_A_BYTE: u64 = 10;
/// Either of these takes an H100 as long as 20 barriers: the instructions of one invocation, or those of all.
const LONG_INVOCATION: u64 = 1 << 14;
const LONG_DISPATCH: u64 = 1 << 30;

/// An estimate of a dispatch, a copy or a fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// What one invocation executes.
    pub instructions: u64,
    /// How many there are.
    pub invocations: u64,
    /// The size of all that it may touch.
    pub bytes: u64,
}

impl Workload {
    /// Whether its arithmetic takes so long that neither a barrier nor its memory matters.
    pub fn is_compute_bound(&self) -> bool {
        (self.instructions > LONG_INVOCATION || self.all_instructions() > LONG_DISPATCH)
            && self.all_instructions() / INSTRUCTIONS_FOR_A_BYTE > self.bytes
    }

    /// How long a slow GPU might take for one command that does all of `workloads`.
    pub fn slow_time(workloads: impl IntoIterator<Item = Self>) -> Duration {
        let mut latency = SLOW_COMMAND;
        let mut busy = 0_u64;
        for each in workloads {
            // A dispatch may bind far more than it touches.
            let bytes = if each.invocations == 0 { each.bytes } else { each.bytes.min(each.all_instructions()) };
            busy = busy.saturating_add((each.all_instructions() / SLOW_INSTRUCTIONS).max(bytes / SLOW_BYTES));
            latency = latency.max(each.instructions.saturating_mul(SLOW_LATENCY));
        }
        Duration::from_nanos(latency.max(busy))
    }

    fn all_instructions(&self) -> u64 {
        self.instructions.saturating_mul(self.invocations)
    }
}
