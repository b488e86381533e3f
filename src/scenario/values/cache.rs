//! Keeps the results that were used last, within a limit, for all the threads of a process.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::scenario::problem::Result;

/// The newest entry stays however large it is, since it is the likeliest to be asked for again.
pub struct Cache<K, V> {
    most_entries: usize,
    most_bytes: u64,
    /// Each with its bytes. The one used last comes first.
    entries: Mutex<VecDeque<(K, u64, Arc<V>)>>,
}

impl<K: PartialEq, V> Cache<K, V> {
    pub const fn new(most_entries: usize, most_bytes: u64) -> Self {
        Self { most_entries, most_bytes, entries: Mutex::new(VecDeque::new()) }
    }

    /// `make` gives the value's bytes and the value. Other threads wait for it, since they mostly want the same.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<(u64, V)>) -> Result<Arc<V>> {
        let mut entries = self.entries.lock();
        let known = entries.iter().position(|(other, ..)| *other == key).and_then(|index| entries.remove(index));
        let (bytes, value) = match known {
            Some((_, bytes, value)) => (bytes, value),
            None => make().map(|(bytes, value)| (bytes, Arc::new(value)))?,
        };
        let mut total = bytes;
        let fitting = entries.iter().take(self.most_entries - 1).take_while(|(_, bytes, _)| {
            total += bytes;
            total <= self.most_bytes
        });
        let kept = fitting.count();
        entries.truncate(kept);
        entries.push_front((key, bytes, value.clone()));
        Ok(value)
    }

    pub fn clear(&self) {
        self.entries.lock().clear();
    }
}
