//! Runs that a manager has started, and the thread that moves them along while nobody waits.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, unbounded};
use tickgraph_systems::internal::{Blocker, GpuInternals, next_wait};

use super::shared::Shared;
use crate::{Error, ErrorKind, GpuWorld, Result, Run, Ticket};

/// How long the thread stays with one run before it looks at the others.
const TURN: Duration = Duration::from_millis(1);

/// A run that a [`Manager`](crate::Manager) has started: to poll, to wait for, or to `.await`.
///
/// ```
/// # use tickgraph::{Manager, Op};
/// # use std::time::Duration;
/// let gpu = Manager::new()?;
/// let ones = gpu.zeros::<f32>(1 << 20)?;
/// let ticket = gpu.sequence(Op::fill(&ones, 1.0_f32))?.submit()?;
/// ticket.wait_timeout(Duration::from_secs(10))?;
/// # Ok::<(), tickgraph::Error>(())
/// ```
///
/// Other threads can use the manager while one waits here. Dropping it does not cancel the run.
pub struct TicketHandle {
    shared: Arc<Shared>,
    ticket: Ticket,
    timeout: Duration,
    is_attended: bool,
}

impl TicketHandle {
    pub(super) fn submit(shared: &Arc<Shared>, run: Run) -> Result<Self> {
        let (ticket, timeout, is_queued) = shared.with(|state| {
            let mut gpu = state.world.gpu()?;
            let ticket = gpu.run(run)?;
            let report = match gpu.settle() {
                Err(error) if !matches!(error.root_cause().kind(), ErrorKind::Timeout(_)) => Err(error),
                // A run whose shaders are still compiling stays queued.
                _ => gpu.tick(),
            };
            // The run's own outcome is the call's, whatever else fails in its tick.
            let report = report.inspect_err(|error| gpu.withdraw(&ticket, error));
            Ok((ticket, gpu.timeout(), report.is_ok_and(|report| report.queued_runs > 0)))
        })?;
        let mut handle =
            Self { shared: shared.clone(), ticket, timeout: timeout.unwrap_or(Duration::MAX), is_attended: false };
        if is_queued {
            handle.attend();
        }
        handle.ticket.outcome().unwrap_or(Ok(())).map(|()| handle)
    }

    /// How the run ended; `None` while it is queued or running. It does not wait.
    pub fn outcome(&self) -> Option<Result> {
        advance(&self.shared, &self.ticket).err()
    }

    /// Waits until the run has ended, and gives its outcome.
    pub fn wait(&self) -> Result {
        self.wait_timeout(self.timeout)
    }

    /// As [`wait`](Self::wait), but gives up after `timeout`. The run is then still pending, and can
    /// be waited for again.
    pub fn wait_timeout(&self, timeout: Duration) -> Result {
        let start = Instant::now();
        loop {
            match (advance(&self.shared, &self.ticket), timeout.checked_sub(start.elapsed())) {
                (Err(outcome), _) => return outcome,
                (Ok(blocker), Some(left)) => blocker.wait(next_wait(left)?),
                (Ok(_), None) => {
                    return self.shared.with(|state| Err(state.world.gpu()?.timed_out(&self.ticket, timeout)));
                }
            }
        }
    }

    /// Hands the run to the manager's thread, and says whether there is one.
    fn attend(&mut self) -> bool {
        let thread = self.shared.unattended.get_or_init(|| {
            let ((sender, receiver), shared) = (unbounded(), Arc::downgrade(&self.shared));
            let builder = std::thread::Builder::new().name("tickgraph waiter".to_owned());
            builder.spawn(move || attend(&shared, &receiver)).ok().map(|_| sender)
        });
        self.is_attended =
            self.is_attended || thread.as_ref().is_some_and(|thread| thread.send(self.ticket.clone()).is_ok());
        self.is_attended
    }
}

impl Future for TicketHandle {
    type Output = Result;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result> {
        if self.ticket.outcome().is_none() && !self.attend() {
            return Poll::Ready(self.wait());
        }
        Pin::new(&mut self.ticket).poll(context)
    }
}

impl std::fmt::Debug for TicketHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TicketHandle").field(&self.ticket.outcome()).finish()
    }
}

/// What the run waits for, or else how it ended.
fn advance(shared: &Shared, ticket: &Ticket) -> Result<Blocker, Result> {
    let blocker = ticket.outcome().is_none().then(|| shared.with(|state| state.world.gpu()?.advance(ticket)));
    match (ticket.outcome(), blocker) {
        (Some(outcome), _) => Err(outcome),
        (None, Some(Ok(Some(blocker)))) => Ok(blocker),
        (None, Some(Err(error))) => Err(Err(error)),
        (None, _) => Err(Err(Error::invalid("the run is neither queued nor running"))),
    }
}

/// Ends when the manager and all its handles are gone.
fn attend(shared: &Weak<Shared>, incoming: &Receiver<Ticket>) {
    let mut tickets = VecDeque::new();
    while let Some(ticket) = tickets.pop_front().or_else(|| incoming.recv().ok()) {
        let Some(shared) = shared.upgrade() else { return };
        match advance(&shared, &ticket) {
            Ok(blocker) => blocker.wait(TURN),
            // A failure that the run does not share, such as a passing lack of memory.
            Err(_) if ticket.outcome().is_none() => std::thread::sleep(TURN),
            Err(_) => continue,
        }
        tickets.extend(incoming.try_iter().chain([ticket]));
    }
}
