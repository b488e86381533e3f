//! Calls into the engine: without the GIL, open to Ctrl-C, and safe from `fork` and from the interpreter's exit.
//!
//! No thread takes a manager's lock while it has the GIL. So the main thread may take the GIL while it has that lock,
//! which it does to run signal handlers during a wait.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::errors::{DeviceError, to_python};
use crate::log;

/// A call takes the GIL to look for signals no more often than this, since another thread may be slow to give it up.
const BETWEEN_CHECKS: Duration = Duration::from_millis(50);
/// How long the exit waits for calls that cannot be interrupted, such as one that compiles a shader.
const EXIT_WAIT: Duration = Duration::from_secs(5);

static HAS_USED_ENGINE: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The calls that are under way on other threads than the main one.
static BACKGROUND_CALLS: AtomicUsize = AtomicUsize::new(0);

/// What a thread is doing, as far as interrupts go.
#[derive(Clone, Copy)]
enum Call {
    None,
    /// With the time of its last look for signals, or of its first wait.
    Main(Option<Instant>),
    Background,
    /// A signal handler has raised [`RAISED`].
    Interrupted,
}

thread_local! {
    static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
    static CALL: Cell<Call> = const { Cell::new(Call::None) };
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Calls the engine with the GIL released, and raises its error.
pub fn blocking<T: Send>(py: Python<'_>, call: impl FnOnce() -> tickgraph::Result<T> + Send) -> PyResult<T> {
    detached(py, call)?.map_err(|error| to_python(&error))
}

/// As [`blocking`], for a call with no error of the engine's.
pub fn detached<T: Send>(py: Python<'_>, call: impl FnOnce() -> T + Send) -> PyResult<T> {
    if is_forked() {
        return Err(DeviceError::new_err(
            "this process was forked from one that had used tickgraph, and a driver does not survive a fork; start \
             processes with the `spawn` or `forkserver` method",
        ));
    }
    HAS_USED_ENGINE.store(true, Relaxed);
    let is_main = is_main_thread(py)?;
    let outcome = py.detach(|| {
        let _active = ActiveCall::begin(is_main);
        (is_main || !IS_EXITING.load(SeqCst)).then(call)
    });
    // The engine may have ended its call well in spite of the interrupt, which must not be lost.
    if let Some(raised) = RAISED.take() {
        return Err(raised);
    }
    let Some(outcome) = outcome.filter(|_| is_main || !IS_EXITING.load(Relaxed)) else {
        // This ends a daemon thread in silence.
        return Err(PySystemExit::new_err(()));
    };
    log::flush(py)?;
    Ok(outcome)
}

/// Notes a call for as long as it lives. Calls nest if a signal handler makes one.
struct ActiveCall {
    outer: Call,
    is_main: bool,
}

impl ActiveCall {
    fn begin(is_main: bool) -> Self {
        if !is_main {
            BACKGROUND_CALLS.fetch_add(1, SeqCst);
        }
        Self { outer: CALL.replace(if is_main { Call::Main(None) } else { Call::Background }), is_main }
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        CALL.set(self.outer);
        if !self.is_main {
            BACKGROUND_CALLS.fetch_sub(1, SeqCst);
        }
    }
}

/// The engine asks this during each wait.
pub fn is_interrupted() -> bool {
    match CALL.get() {
        Call::None => false,
        Call::Interrupted => true,
        Call::Background => IS_EXITING.load(Relaxed),
        Call::Main(Some(checked)) if checked.elapsed() < BETWEEN_CHECKS => false,
        Call::Main(checked) => {
            let raised = checked.and_then(|_| Python::try_attach(|py| py.check_signals().err()).flatten());
            let is_interrupted = raised.is_some();
            CALL.set(if is_interrupted { Call::Interrupted } else { Call::Main(Some(Instant::now())) });
            RAISED.set(raised);
            is_interrupted
        }
    }
}

/// Only the main thread runs signal handlers.
fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    if let Some(is_main) = IS_MAIN.get() {
        return Ok(is_main);
    }
    let threading = py.import("threading")?;
    let is_main = threading.call_method0("main_thread")?.getattr("ident")?.eq(threading.call_method0("get_ident")?)?;
    IS_MAIN.set(Some(is_main));
    Ok(is_main)
}

/// Whether this process has copies of Vulkan objects and locks whose threads it lacks. It must not even drop them.
pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

/// Called in the child of each fork.
#[pyfunction]
pub fn note_fork() {
    IS_FORKED.store(HAS_USED_ENGINE.load(Relaxed), Relaxed);
    IS_MAIN.set(None);
}

/// Ends the calls of daemon threads, which would otherwise be inside the driver while the process unloads it.
///
/// It says whether managers can be closed.
#[pyfunction]
pub fn begin_exit(py: Python<'_>) -> bool {
    IS_EXITING.store(true, SeqCst);
    if is_forked() {
        return false;
    }
    let start = Instant::now();
    py.detach(|| {
        while BACKGROUND_CALLS.load(SeqCst) > 0 && start.elapsed() < EXIT_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    true
}

/// A value whose drop may wait for the device. It is dropped without the GIL, and never in a forked process.
pub struct DeviceOwner<T: Send>(Option<T>);

impl<T: Send> DeviceOwner<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> std::ops::Deref for DeviceOwner<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only its drop takes the value")
    }
}

impl<T: Send> Drop for DeviceOwner<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        if is_forked() {
            std::mem::forget(value);
        } else {
            // If the interpreter is gone, the closure is dropped, and the value with it.
            Python::try_attach(|py| py.detach(|| drop(value)));
        }
    }
}
