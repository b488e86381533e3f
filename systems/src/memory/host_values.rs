//! The host's copy of a tensor, and which parts of it are current.
//!
//! A host write changes the copy at once. Everything else changes it as work retires, in the order in which the device
//! did it. A download never overwrites a write that has not retired.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;
use smallvec::SmallVec;

use super::copy_bytes;
use crate::{ErrorKind, Result};

/// Bytes that a description, a host copy and an upload can share until one of them changes its own.
pub(crate) type SharedBytes = Arc<Vec<u8>>;

#[derive(Default)]
pub(crate) struct HostValues {
    pub size: u64,
    /// `None` stands for zeros.
    bytes: Option<SharedBytes>,
    /// What retired work has written on the device since it was last fetched or overwritten.
    stale: RangeSet<u64>,
    /// Stands for a `stale` that covers everything, which is usual and needs no allocation.
    all_stale: bool,
    /// Host writes that have not retired, oldest first.
    unretired: VecDeque<Range<u64>>,
    /// Counts the changes that make a finished download out of date.
    pub version: u64,
    /// Whether the buffer was handed out, so that it may change unseen.
    pub is_exposed: bool,
}

impl HostValues {
    pub fn new(size: u64, bytes: Option<SharedBytes>) -> Self {
        Self { size, bytes, ..Self::default() }
    }

    /// Whether `range` is as it will be on the device, if no unretired run writes it.
    pub fn is_current(&self, range: &Range<u64>) -> bool {
        // A write that is on its way will overwrite whatever the device has.
        let is_overwritten =
            |stale: &Range<u64>| self.unwritten(stale.start.max(range.start)..stale.end.min(range.end)).is_empty();
        range.is_empty()
            || if self.all_stale { is_overwritten(range) } else { self.stale.overlapping(range).all(is_overwritten) }
    }

    pub fn is_device_newer(&self) -> bool {
        self.is_exposed || !self.is_current(&(0..self.size))
    }

    /// Copies the bytes from `offset` on.
    pub fn read(&self, offset: u64, out: &mut [u8]) {
        match &self.bytes {
            Some(bytes) => copy_bytes(&bytes[offset as usize..][..out.len()], out),
            None => out.fill(0),
        }
    }

    /// The bytes of a host write, for the caller to fill in. It must later be [`Self::retire_write`]d.
    pub fn begin_write(&mut self, range: Range<u64>) -> Result<&mut [u8]> {
        // If the bytes cannot be allocated, nothing has been noted yet.
        self.bytes_mut(0..0)?;
        self.version += 1;
        self.unretired.push_back(range.clone());
        self.bytes_mut(range)
    }

    pub fn retire_write(&mut self, range: &Range<u64>) {
        if let Some(index) = self.unretired.iter().position(|write| write == range) {
            self.unretired.remove(index);
            self.mark_current(range.clone());
        }
    }

    /// Takes in the device's values of `range`.
    pub fn land(&mut self, range: Range<u64>, fetched: &[u8]) -> Result {
        for piece in self.unwritten(range.clone()) {
            let fetched = &fetched[(piece.start - range.start) as usize..(piece.end - range.start) as usize];
            copy_bytes(fetched, self.bytes_mut(piece)?);
        }
        self.mark_current(range);
        Ok(())
    }

    /// The bytes of `range`, for the caller to fill in from a download that retired at `version`; `None` if that is
    /// out of date. A large read thus fills them and its own in one pass.
    pub fn land_late(&mut self, range: Range<u64>, version: u64) -> Option<&mut [u8]> {
        if version != self.version || !self.unretired.is_empty() || self.bytes_mut(0..0).is_err() {
            return None;
        }
        self.mark_current(range.clone());
        self.bytes_mut(range).ok()
    }

    pub fn mark_stale(&mut self, range: Range<u64>) {
        self.version += 1;
        if range == (0..self.size) {
            self.all_stale = true;
        } else if !range.is_empty() {
            self.stale.insert(range);
        }
    }

    pub fn take_bytes(&mut self) -> Option<SharedBytes> {
        self.bytes.take()
    }

    /// Takes `bytes` as its first values, as far as they fit.
    pub fn replace(&mut self, bytes: &[u8]) {
        if let Ok(own) = self.bytes_mut(0..self.size.min(bytes.len() as u64)) {
            copy_bytes(&bytes[..own.len()], own);
        }
    }

    /// Starts from the values of the copy that it succeeds.
    pub fn inherit(&mut self, old: &Self) {
        if let Some(bytes) = &old.bytes {
            self.replace(bytes);
        }
    }

    fn mark_current(&mut self, range: Range<u64>) {
        let was_all_stale = std::mem::take(&mut self.all_stale);
        if range == (0..self.size) {
            return self.stale.clear();
        }
        if was_all_stale {
            self.stale.insert(0..self.size);
        }
        self.stale.remove(range);
    }

    /// The pieces of `range` that no unretired write covers.
    fn unwritten(&self, range: Range<u64>) -> SmallVec<[Range<u64>; 1]> {
        if self.unretired.is_empty() {
            return [range].into();
        }
        let overlapping = self.unretired.iter().filter(|write| write.start < range.end && range.start < write.end);
        overlapping.cloned().collect::<RangeSet<u64>>().gaps(&range).collect()
    }

    /// It allocates the zeros, or copies the shared bytes, the first time.
    fn bytes_mut(&mut self, range: Range<u64>) -> Result<&mut [u8]> {
        let zeros = || bytemuck::try_zeroed_vec(self.size as usize).map_err(|()| ErrorKind::HostMemory(self.size));
        let bytes = match self.bytes.take() {
            Some(bytes) => bytes,
            None => Arc::new(zeros()?),
        };
        Ok(&mut Arc::make_mut(self.bytes.insert(bytes))[range.start as usize..range.end as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(host: &HostValues) -> [u8; 4] {
        let mut out = [0xff; 4];
        host.read(0, &mut out);
        out
    }

    #[test]
    fn a_download_does_not_overwrite_a_write_that_is_on_its_way() {
        let mut host = HostValues::new(4, None);
        host.mark_stale(0..4);
        host.begin_write(1..3).unwrap().fill(7);
        assert!(host.is_current(&(1..3)) && !host.is_current(&(0..3)));
        host.land(0..4, &[1, 2, 3, 4]).unwrap();
        assert_eq!(values(&host), [1, 7, 7, 4]);
        assert!(host.is_current(&(0..4)));
    }

    #[test]
    fn a_run_makes_stale_only_the_writes_that_retired_before_it() {
        let mut host = HostValues::new(4, None);
        host.begin_write(0..2).unwrap();
        host.begin_write(2..4).unwrap();
        host.retire_write(&(0..2));
        host.mark_stale(0..4);
        host.retire_write(&(2..4));
        assert_eq!([0..2, 2..4].map(|range| host.is_current(&range)), [false, true]);
    }

    #[test]
    fn a_late_download_lands_only_if_nothing_has_changed() {
        let mut host = HostValues::new(4, None);
        host.mark_stale(0..4);
        let version = host.version;
        host.land_late(0..2, version).unwrap().fill(5);
        host.mark_stale(3..4);
        assert!(host.land_late(2..4, version).is_none());
        assert!(host.is_current(&(0..2)) && !host.is_current(&(2..3)));
    }

    #[test]
    fn a_write_leaves_the_initial_data_to_its_upload() {
        let initial = Arc::new(vec![1, 2, 3, 4]);
        let mut host = HostValues::new(4, Some(initial.clone()));
        host.begin_write(0..1).unwrap().fill(9);
        assert_eq!((values(&host), &initial[..]), ([9, 2, 3, 4], &[1, 2, 3, 4][..]));
    }
}
