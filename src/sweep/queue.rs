//! The runs that wait for a device.

use std::collections::VecDeque;

use parking_lot::Mutex;

pub struct Queue {
    fresh: Mutex<VecDeque<usize>>,
    /// Runs that may share a world only with those of their own list.
    apart: Mutex<Vec<VecDeque<usize>>>,
}

/// Where the runs of one group come from. What is left goes back when it is dropped.
pub struct RunSource<'a> {
    queue: &'a Queue,
    own: VecDeque<usize>,
    is_apart: bool,
}

impl Queue {
    pub fn new(runs: &[usize]) -> Self {
        Self { fresh: Mutex::new(runs.iter().copied().collect()), apart: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.fresh.lock().is_empty() && self.apart.lock().is_empty()
    }

    /// It holds at least one run.
    pub fn source(&self) -> Option<RunSource<'_>> {
        let apart = self.apart.lock().pop();
        let is_apart = apart.is_some();
        let own = apart.or_else(|| Some([self.fresh.lock().pop_front()?].into()))?;
        Some(RunSource { queue: self, own, is_apart })
    }

    pub fn set_apart(&self, runs: impl IntoIterator<Item = usize>) {
        self.apart.lock().extend(Some(VecDeque::from_iter(runs)).filter(|runs| !runs.is_empty()));
    }
}

impl RunSource<'_> {
    pub fn take(&mut self) -> Option<usize> {
        self.own.pop_front().or_else(|| if self.is_apart { None } else { self.queue.fresh.lock().pop_front() })
    }

    pub fn put_back(&mut self, run: usize) {
        self.own.push_back(run);
    }
}

impl Drop for RunSource<'_> {
    fn drop(&mut self) {
        if self.is_apart {
            self.queue.set_apart(self.own.drain(..));
        } else {
            self.own.drain(..).rev().for_each(|run| self.queue.fresh.lock().push_front(run));
        }
    }
}
