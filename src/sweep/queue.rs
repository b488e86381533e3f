//! The runs that wait for a device.
//!
//! Any fresh runs may share a world. Runs are set apart when they need another setup than their group's, or when a
//! neighbour may have made them fail. A run that is taken is either ended or put back.

use std::collections::VecDeque;

use parking_lot::Mutex;

/// Runs by their numbers, for all devices to take from.
pub struct Queue {
    fresh: Mutex<VecDeque<usize>>,
    /// Runs that may share a world only with those of their own list.
    apart: Mutex<Vec<VecDeque<usize>>>,
}

/// Where the runs of one group come from. What is left goes back when it is dropped.
pub struct RunSource<'a> {
    queue: &'a Queue,
    /// Runs that have left the queue, and are taken first.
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

    /// A source with at least one run, or `None` if the queue is empty. Runs that are set apart go first.
    pub fn source(&self) -> Option<RunSource<'_>> {
        if let Some(own) = self.apart.lock().pop() {
            return Some(RunSource { queue: self, own, is_apart: true });
        }
        let first = self.fresh.lock().pop_front()?;
        Some(RunSource { queue: self, own: [first].into(), is_apart: false })
    }

    /// Adds runs that share a world only with each other.
    pub fn set_apart(&self, runs: impl Into<VecDeque<usize>>) {
        let runs = runs.into();
        if !runs.is_empty() {
            self.apart.lock().push(runs);
        }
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
            return self.queue.set_apart(std::mem::take(&mut self.own));
        }
        for &run in self.own.iter().rev() {
            self.queue.fresh.lock().push_front(run);
        }
    }
}

/// Two smaller groups, which tell better which run is at fault. The second is empty if there is only one run.
pub fn halves(mut runs: Vec<usize>) -> [Vec<usize>; 2] {
    let second = runs.split_off(runs.len().div_ceil(2));
    [runs, second]
}
