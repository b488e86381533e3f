//! Places work in the fewest levels. Work within a level is independent.
//!
//! Each piece goes one level behind the deepest earlier piece that it conflicts with, so the number
//! of levels is the length of the longest chain of conflicts, which no schedule can beat.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Access;

/// Where a piece of work goes, and why no earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Its level, from 0.
    pub level: usize,
    /// The conflict with the level before; `None` in level 0.
    pub cause: Option<Cause>,
}

/// The earlier work that holds a piece of work back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Its index, in the order of placing.
    pub work: usize,
    /// What both touch; `None` if one of them orders against everything.
    pub resource: Option<u64>,
}

/// A piece of work as `(level, index)`, so that the greater is the deeper.
type Mark = Option<(u32, u32)>;

/// The bytes from `start` to the next segment, which all have one history.
#[derive(Clone, Copy, Default)]
struct Segment {
    start: u64,
    deepest_write: Mark,
    deepest_access: Mark,
}

/// The segments of one resource, in order: two or more, which cover every offset.
struct History(SmallVec<[Segment; 2]>);

impl History {
    /// The index of the segment that starts at `offset`, after making one if need be.
    fn split_at(&mut self, offset: u64) -> usize {
        self.0.binary_search_by_key(&offset, |segment| segment.start).unwrap_or_else(|index| {
            self.0.insert(index, Segment { start: offset, ..self.0[index - 1] });
            index
        })
    }
}

/// Takes work in serial order and gives each piece its level.
#[derive(Default)]
pub struct Leveler {
    histories: FxHashMap<u64, History>,
    placed: u32,
    deepest: Mark,
    last_unbounded: Mark,
}

impl Leveler {
    /// A leveler with room for this many resources.
    pub fn with_capacity(resources: usize) -> Self {
        Self { histories: FxHashMap::with_capacity_and_hasher(resources, Default::default()), ..Self::default() }
    }

    /// Places the next piece of work. If it is `unbounded`, it gets a level of its own.
    pub fn place(&mut self, accesses: &[Access], unbounded: bool) -> Placement {
        let mut blocker = if unbounded { self.deepest } else { self.last_unbounded };
        let mut resource = None;
        for access in accesses {
            for segment in self.segments(access) {
                let mark = if access.write { segment.deepest_access } else { segment.deepest_write };
                if mark > blocker {
                    (blocker, resource) = (mark, Some(access.resource));
                }
            }
        }

        let level = blocker.map_or(0, |(level, _)| level + 1);
        let mark = Some((level, self.placed));
        for access in accesses {
            for segment in self.segments(access) {
                segment.deepest_access = segment.deepest_access.max(mark);
                if access.write {
                    segment.deepest_write = mark;
                }
            }
        }
        self.placed += 1;
        self.deepest = self.deepest.max(mark);
        if unbounded {
            self.last_unbounded = mark;
        }
        Placement { level: level as usize, cause: blocker.map(|(_, work)| Cause { work: work as usize, resource }) }
    }

    fn segments(&mut self, access: &Access) -> &mut [Segment] {
        if access.start >= access.end {
            return &mut [];
        }
        let history = self.histories.entry(access.resource).or_insert_with(|| {
            let starts = [0, access.end].map(|start| Segment { start, ..Segment::default() });
            History(SmallVec::from_buf(starts))
        });
        // Most accesses are to the whole of a resource, and so to its first segment.
        if access.start == 0 && history.0[1].start == access.end {
            return &mut history.0[..1];
        }
        let (first, end) = (history.split_at(access.start), history.split_at(access.end));
        &mut history.0[first..end]
    }
}
