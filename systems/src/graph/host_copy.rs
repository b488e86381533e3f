//! The host's copy of a tensor, and which parts of it are current.
//!
//! A host write changes the copy at once. Everything else changes it as work retires, in the order
//! in which the device did it. A download never overwrites a write that has not retired.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rangemap::RangeSet;

use super::Cell;
use crate::traffic::copy_bytes;
use crate::{ErrorKind, Memory, Result};

pub(crate) struct HostCopy {
    size: u64,
    /// `None` stands for zeros. Initial data is shared with its upload until either lets go.
    bytes: Option<Arc<Vec<u8>>>,
    /// What retired work has written on the device since it was last fetched or overwritten.
    stale: RangeSet<u64>,
    /// Stands for a `stale` that covers everything, which is usual and needs no allocation.
    all_stale: bool,
    /// Host writes that have not retired, oldest first.
    unretired: VecDeque<Range<u64>>,
    /// Counts what makes a finished download out of date.
    version: u64,
    /// Whether the buffer was handed out, so that it may change unseen.
    pub is_exposed: bool,
}

impl HostCopy {
    pub fn new(size: u64, bytes: Option<Arc<Vec<u8>>>) -> Self {
        Self {
            size,
            bytes,
            stale: RangeSet::new(),
            all_stale: false,
            unretired: VecDeque::new(),
            version: 0,
            is_exposed: false,
        }
    }

    /// Whether `range` is as it will be on the device, if no unretired run writes it.
    pub fn is_current(&self, range: &Range<u64>) -> bool {
        let overlap = |stale: &Range<u64>| stale.start.max(range.start)..stale.end.min(range.end);
        let mut pieces = self.stale.overlapping(range).map(overlap).chain(self.all_stale.then(|| range.clone()));
        range.is_empty() || pieces.all(|stale| self.unwritten(stale).is_empty())
    }

    pub fn read(&self, range: Range<usize>, out: &mut [u8]) {
        match &self.bytes {
            Some(bytes) => copy_bytes(&bytes[range], out),
            None => out.fill(0),
        }
    }

    /// The bytes of a host write, for the caller to fill in. It must later be [`Self::retire_write`]d.
    pub fn begin_write(&mut self, range: Range<u64>) -> Result<&mut [u8]> {
        self.bytes_mut()?;
        self.version += 1;
        self.unretired.push_back(range.clone());
        Ok(&mut self.bytes_mut()?[range.start as usize..range.end as usize])
    }

    pub fn retire_write(&mut self, range: &Range<u64>) {
        if let Some(index) = self.unretired.iter().position(|write| write == range) {
            self.unretired.remove(index);
            self.mark_current(range.clone());
        }
    }

    /// Takes in the device's values of `range`.
    pub fn land(&mut self, range: Range<u64>, fetched: &[u8]) -> Result {
        let pieces = self.unwritten(range.clone());
        let bytes = self.bytes_mut()?;
        for piece in pieces {
            let within = (piece.start - range.start) as usize..(piece.end - range.start) as usize;
            copy_bytes(&fetched[within], &mut bytes[piece.start as usize..piece.end as usize]);
        }
        self.mark_current(range);
        Ok(())
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The bytes of `range`, for the caller to fill in from a download that retired at `version`;
    /// `None` if that is out of date. A large read thus fills them and its own in one pass.
    pub fn land_late(&mut self, range: Range<u64>, version: u64) -> Option<&mut [u8]> {
        if version != self.version || !self.unretired.is_empty() || self.bytes_mut().is_err() {
            return None;
        }
        self.mark_current(range.clone());
        Some(&mut self.bytes_mut().ok()?[range.start as usize..range.end as usize])
    }

    pub fn mark_stale(&mut self, range: Range<u64>) {
        self.version += 1;
        if range == (0..self.size) {
            self.all_stale = true;
        } else if !range.is_empty() {
            self.stale.insert(range);
        }
    }

    fn mark_current(&mut self, range: Range<u64>) {
        let was_all = std::mem::take(&mut self.all_stale);
        if range == (0..self.size) {
            return self.stale.clear();
        }
        self.stale.extend(was_all.then_some(0..self.size));
        self.stale.remove(range);
    }

    pub fn take_bytes(&mut self) -> Option<Arc<Vec<u8>>> {
        self.bytes.take()
    }

    /// Takes `bytes` as its first values, as far as they fit.
    pub fn replace(&mut self, bytes: &[u8]) {
        if let Ok(own) = self.bytes_mut() {
            let len = own.len().min(bytes.len());
            copy_bytes(&bytes[..len], &mut own[..len]);
        }
    }

    /// Starts from the values of the copy that it succeeds.
    pub fn inherit(&mut self, old: &Self) {
        old.bytes.iter().for_each(|bytes| self.replace(bytes));
    }

    /// The pieces of `range` that no unretired write covers.
    fn unwritten(&self, range: Range<u64>) -> smallvec::SmallVec<[Range<u64>; 1]> {
        if self.unretired.is_empty() {
            return [range].into();
        }
        self.unretired
            .iter()
            .filter(|write| write.start < range.end && range.start < write.end)
            .cloned()
            .collect::<RangeSet<u64>>()
            .gaps(&range)
            .collect()
    }

    fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let bytes = match self.bytes.take() {
            Some(bytes) => bytes,
            None => {
                Arc::new(bytemuck::try_zeroed_vec(self.size as usize).map_err(|()| ErrorKind::HostMemory(self.size))?)
            }
        };
        Ok(Arc::make_mut(self.bytes.insert(bytes)).as_mut_slice())
    }
}

/// What a handle keeps of a tensor: its last host values, even after the tensor and its world are gone.
#[derive(Clone)]
pub struct Keepsake(Arc<Mutex<Kept>>);

struct Kept {
    host: Arc<Mutex<HostCopy>>,
    cell: Weak<Cell>,
    shape: Vec<u64>,
    memory: Memory,
}

impl Kept {
    fn of(cell: &Arc<Cell>) -> Self {
        Self { host: cell.host.clone(), cell: Arc::downgrade(cell), shape: cell.shape.to_vec(), memory: cell.memory }
    }
}

impl Keepsake {
    pub(crate) fn new(cell: &Arc<Cell>) -> Self {
        Self(Arc::new(Mutex::new(Kept::of(cell))))
    }

    /// Moves on to the entity's new cell.
    pub(crate) fn follow(&self, cell: &Arc<Cell>) {
        *self.0.lock() = Kept::of(cell);
    }

    /// Whether a handle has it too.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(crate) fn cell(&self) -> Option<Arc<Cell>> {
        self.0.lock().cell.upgrade()
    }

    /// The tensor's last shape.
    pub fn shape(&self) -> Vec<u64> {
        self.0.lock().shape.clone()
    }

    /// The tensor's size in bytes.
    pub fn size(&self) -> u64 {
        self.0.lock().host.lock().size
    }

    /// Whether the device had values that the host never got.
    pub fn is_behind(&self) -> bool {
        let kept = self.0.lock();
        let host = kept.host.lock();
        matches!(kept.memory, Memory::DeviceOnly | Memory::Scratch)
            || (kept.memory == Memory::Device && host.is_exposed)
            || !host.is_current(&(0..host.size))
    }

    /// Copies the last host values from byte `offset` on, which the caller has checked against [`Self::size`].
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result {
        let kept = self.0.lock();
        if matches!(kept.memory, Memory::DeviceOnly | Memory::Scratch) {
            return Err(ErrorKind::NotLive.into());
        }
        kept.cell.upgrade().iter().for_each(|cell| cell.bequeath());
        kept.host.lock().read(offset..offset + out.len(), out);
        Ok(())
    }
}
