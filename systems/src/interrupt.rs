//! Lets a front in another language end waits early, as Python must on Ctrl-C.
//!
//! An interrupted wait fails like one that has timed out, so its work is still pending. Until a front sets a check,
//! waits are not sliced.

use std::sync::OnceLock;
use std::time::Duration;

use crate::{ErrorKind, Result};

/// How long a wait goes on between two checks.
const SLICE: Duration = Duration::from_millis(20);

static IS_INTERRUPTED: OnceLock<fn() -> bool> = OnceLock::new();

/// Has each waiting thread of the process call `is_interrupted` before it blocks, and every 20 ms after that.
pub fn set_interrupt_check(is_interrupted: fn() -> bool) {
    IS_INTERRUPTED.get_or_init(|| is_interrupted);
}

/// How much of `left` to wait before asking again. It fails if this thread's wait is to end.
pub fn next_wait(left: Duration) -> Result<Duration> {
    match IS_INTERRUPTED.get() {
        None => Ok(left),
        Some(is_interrupted) if is_interrupted() => Err(ErrorKind::Timeout(Duration::ZERO).into()),
        Some(_) => Ok(left.min(SLICE)),
    }
}
