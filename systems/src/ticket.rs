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

#[derive(Debug, Default)]
struct Progress {
    open_promises: AtomicUsize,
    error: OnceLock<Error>,
    wakers: Mutex<Vec<Waker>>,
}

impl Ticket {
    /// How the run ended; `None` while it is queued or running.
    pub fn outcome(&self) -> Option<Result> {
        let has_ended = self.0.open_promises.load(Acquire) == 0;
        has_ended.then(|| self.0.error.get().cloned().map_or(Ok(()), Err))
    }

    pub(crate) fn new() -> (Self, Promise) {
        let ticket = Self(Arc::new(Progress { open_promises: 1.into(), ..Progress::default() }));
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
    /// One more piece of work for the same ticket.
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
            for waker in wakers {
                waker.wake();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_ends_with_its_last_promise_and_has_the_first_failure() {
        let (ticket, first) = Ticket::new();
        let [second, third] = [first.another(), first.another()];
        second.settle(Err(Error::invalid("early")));
        first.settle(Err(Error::invalid("late")));
        assert!(ticket.outcome().is_none());
        third.settle(Ok(()));
        assert_eq!(ticket.outcome().unwrap().unwrap_err().to_string(), "early");
    }

    #[test]
    fn a_promise_that_is_dropped_fails_its_ticket() {
        let (ticket, _) = Ticket::new();
        assert!(matches!(ticket.outcome().unwrap().unwrap_err().kind(), ErrorKind::NotInstalled));
    }
}
