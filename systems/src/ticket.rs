//! How the outcome of a run reaches whoever asked for it.

use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result};

/// The outcome of a run, once it has finished and its downloads have landed.
///
/// A ticket only watches. Ticks move it on, and so does [`Gpu::wait`](crate::Gpu::wait); as a future,
/// it is woken by them. Dropping it does not cancel the run.
#[derive(Clone, Debug)]
pub struct Ticket(Arc<Progress>);

#[derive(Debug)]
struct Progress {
    open_promises: AtomicUsize,
    error: OnceLock<Error>,
    wakers: Mutex<Vec<Waker>>,
}

impl Ticket {
    /// How the run ended; `None` while it is queued or running.
    pub fn outcome(&self) -> Option<Result> {
        (self.0.open_promises.load(Acquire) == 0).then(|| self.0.error.get().cloned().map_or(Ok(()), Err))
    }

    pub(crate) fn new() -> (Self, Promise) {
        let ticket =
            Self(Arc::new(Progress { open_promises: 1.into(), error: OnceLock::new(), wakers: Mutex::default() }));
        (ticket.clone(), Promise { ticket, settled: false })
    }
}

impl Future for Ticket {
    type Output = Result;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result> {
        // The last promise takes this lock after it has closed, so it cannot miss the waker.
        let mut wakers = self.0.wakers.lock();
        let outcome = self.outcome();
        if outcome.is_none() && !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
            wakers.push(context.waker().clone());
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }
}

/// One of the pieces of work that a ticket waits for. Dropping it unsettled fails the ticket.
pub(crate) struct Promise {
    ticket: Ticket,
    settled: bool,
}

impl Promise {
    pub fn another(&self) -> Self {
        self.ticket.0.open_promises.fetch_add(1, Relaxed);
        Self { ticket: self.ticket.clone(), settled: false }
    }

    pub fn is_for(&self, ticket: &Ticket) -> bool {
        Arc::ptr_eq(&self.ticket.0, &ticket.0)
    }

    pub fn settle(mut self, outcome: Result) {
        self.settled = true;
        if let Err(error) = outcome {
            self.ticket.0.error.get_or_init(|| error);
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        let progress = &self.ticket.0;
        if !self.settled {
            progress.error.get_or_init(|| ErrorKind::NotInstalled.into());
        }
        if progress.open_promises.fetch_sub(1, AcqRel) == 1 {
            let wakers = std::mem::take(&mut *progress.wakers.lock());
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}
