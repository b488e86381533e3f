//! Ending the process on a signal, or when a worker's parent has gone, with its files in order.
//!
//! The thread that takes the steps may be stuck in the driver, so another thread finishes its work. That thread keeps
//! each lock until the process ends, so no more work can start behind it.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use crate::whole_file::SAVING;

/// Work on files that must be done even if the process is told to end.
pub trait Unfinished: Send {
    fn finish(&mut self);
}

static UNFINISHED: Mutex<Vec<Weak<Mutex<dyn Unfinished>>>> = Mutex::new(Vec::new());

/// A value that [`exit_between_saves`] finishes, if it still exists then.
pub struct FinishedAtExit<T>(Arc<Mutex<T>>);

impl<T: Unfinished + Default + 'static> Default for FinishedAtExit<T> {
    fn default() -> Self {
        let work = Arc::new(Mutex::new(T::default()));
        let mut all = UNFINISHED.lock();
        if all.len() == all.capacity() {
            all.retain(|work| work.strong_count() > 0);
        }
        all.push(Arc::<Mutex<T>>::downgrade(&work));
        Self(work)
    }
}

impl<T> FinishedAtExit<T> {
    /// The process does not end while this is held. So hold one at a time, and never while waiting for a pipe.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

/// Finishes what is unfinished, and ends the process once no save is under way, so that no temporary file is left.
pub fn exit_between_saves(status: i32) -> ! {
    let registered = UNFINISHED.lock();
    let all: Vec<_> = registered.iter().filter_map(Weak::upgrade).collect();
    let mut locked: Vec<_> = all.iter().map(|work| work.lock()).collect();
    for work in &mut locked {
        work.finish();
    }
    let _no_more_saves = SAVING.write();
    // `std::process::exit` would run the driver's destructors under its own threads.
    signal_hook::low_level::exit(status)
}
