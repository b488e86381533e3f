//! What work touches, and when two pieces of work conflict.

use std::ops::Range;

/// A read or a write of some bytes of one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// Any number that is unique to the resource.
    pub resource: u64,
    /// The first byte.
    pub start: u64,
    /// One past the last byte.
    pub end: u64,
    /// Whether the bytes may change. A write need not replace them all, so it orders as a read too.
    pub write: bool,
}

impl Access {
    /// An access to `bytes` of `resource`.
    pub fn new(resource: u64, bytes: Range<u64>, write: bool) -> Self {
        Self { resource, start: bytes.start, end: bytes.end, write }
    }

    /// Whether the order of the two accesses can change a result.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.resource == other.resource
            && (self.write || other.write)
            && self.start.max(other.start) < self.end.min(other.end)
    }
}

/// All that some work touches, in a form that is quick to test for conflicts.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Each list is sorted, and its entries neither overlap nor touch.
    reads: Vec<Access>,
    writes: Vec<Access>,
    unbounded: bool,
}

impl Footprint {
    /// The union of `accesses`. Work that is `unbounded` may touch anything, through addresses.
    pub fn new(accesses: impl IntoIterator<Item = Access>, unbounded: bool) -> Self {
        let (writes, reads) = accesses.into_iter().filter(|a| a.start < a.end).partition(|a| a.write);
        Self { reads: coalesce(reads), writes: coalesce(writes), unbounded }
    }

    /// The bounded accesses.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        self.reads.iter().chain(&self.writes).copied()
    }

    /// Whether the work may touch anything.
    pub fn is_unbounded(&self) -> bool {
        self.unbounded
    }

    /// Whether `access` must be ordered against this work.
    pub fn conflicts_with_access(&self, access: &Access) -> bool {
        self.unbounded || overlaps(&self.writes, access) || (access.write && overlaps(&self.reads, access))
    }

    /// Whether the two pieces of work must be ordered.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let size = |footprint: &Self| footprint.reads.len() + footprint.writes.len();
        let (small, large) = if size(self) < size(other) { (self, other) } else { (other, self) };
        self.unbounded || other.unbounded || small.accesses().any(|a| large.conflicts_with_access(&a))
    }
}

fn coalesce(mut accesses: Vec<Access>) -> Vec<Access> {
    accesses.sort_unstable();
    accesses.dedup_by(|next, kept| {
        let joins = next.resource == kept.resource && next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    accesses
}

fn overlaps(sorted: &[Access], access: &Access) -> bool {
    let first = sorted.partition_point(|a| (a.resource, a.end) <= (access.resource, access.start));
    access.start < access.end
        && sorted.get(first).is_some_and(|a| a.resource == access.resource && a.start < access.end)
}
