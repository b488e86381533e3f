//! How the outcome of a run reaches whoever asked for it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result};

/// The outcome of a run, once it has finished and its downloads have landed.
///
/// A ticket only watches. Ticks move it on, and so does [`Gpu::wait`](crate::Gpu::wait); as a future,
/// it is woken by them. Dropping it does not cancel the run.
#[derive(Clone, Debug)]
pub struct Ticket(Arc<Mutex<Progress>>);

#[derive(Debug)]
struct Progress {
    open_promises: usize,
    error: Option<Error>,
    wakers: Vec<Waker>,
}

impl Progress {
    fn outcome(&self) -> Option<Result> {
        (self.open_promises == 0).then(|| self.error.clone().map_or(Ok(()), Err))
    }
}

impl Ticket {
    /// How the run ended; `None` while it is queued or running.
    pub fn outcome(&self) -> Option<Result> {
        self.0.lock().outcome()
    }

    pub(crate) fn new() -> (Self, Promise) {
        let ticket = Self(Arc::new(Mutex::new(Progress { open_promises: 1, error: None, wakers: Vec::new() })));
        (ticket.clone(), Promise { ticket, settled: false })
    }
}

impl Future for Ticket {
    type Output = Result;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result> {
        let mut progress = self.0.lock();
        let outcome = progress.outcome();
        if outcome.is_none() && !progress.wakers.iter().any(|waker| waker.will_wake(context.waker())) {
            progress.wakers.push(context.waker().clone());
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
        self.ticket.0.lock().open_promises += 1;
        Self { ticket: self.ticket.clone(), settled: false }
    }

    pub fn is_for(&self, ticket: &Ticket) -> bool {
        Arc::ptr_eq(&self.ticket.0, &ticket.0)
    }

    pub fn settle(mut self, outcome: Result) {
        self.settled = true;
        if let Err(error) = outcome {
            self.ticket.0.lock().error.get_or_insert(error);
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        let mut progress = self.ticket.0.lock();
        if !self.settled {
            progress.error.get_or_insert_with(|| ErrorKind::NotInstalled.into());
        }
        progress.open_promises -= 1;
        if progress.open_promises == 0 {
            let wakers = std::mem::take(&mut progress.wakers);
            drop(progress);
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}
