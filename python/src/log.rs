//! The engine's log and the lines that shaders print, handed to Python's `logging`.
//!
//! Events come from any thread and under any lock, so they wait in a bounded queue until a call returns.

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

const MOST_QUEUED: usize = 100_000;

/// The target, the level and the text of each event.
static QUEUED: Mutex<Vec<(&str, Level, String)>> = Mutex::new(Vec::new());
/// It spares most calls the lock.
static HAS_QUEUED: AtomicBool = AtomicBool::new(false);

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let mut queued = QUEUED.lock();
        match queued.len() {
            ..MOST_QUEUED => queued.push((event.metadata().target(), *event.metadata().level(), text)),
            MOST_QUEUED => queued.push(("tickgraph", Level::WARN, format!("lines after {MOST_QUEUED} were left out"))),
            _ => {}
        }
        HAS_QUEUED.store(true, Relaxed);
    }
}

/// Starts to queue events. The command line never calls this, since it has a log of its own.
pub fn start() {
    let targets = Targets::new().with_target("tickgraph", Level::INFO);
    // It fails only if it has been started already.
    let _ = tracing_subscriber::registry().with(Queue).with(targets).try_init();
}

/// Logs what has been queued.
pub fn flush(py: Python<'_>) -> PyResult<()> {
    if !HAS_QUEUED.load(Relaxed) {
        return Ok(());
    }
    HAS_QUEUED.store(false, Relaxed);
    let events = std::mem::take(&mut *QUEUED.lock());
    let logging = py.import("logging")?;
    for (target, level, text) in events {
        let method = match level {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => "info",
        };
        let logger = if target == "tickgraph::printf" { "tickgraph.printf" } else { "tickgraph" };
        logging.call_method1("getLogger", (logger,))?.call_method1(method, (text,))?;
    }
    Ok(())
}
