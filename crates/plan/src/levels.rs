//! Places work in the fewest levels. Work within a level is independent.
//!
//! Each piece goes one level behind the deepest earlier piece that it conflicts with, so the number
//! of levels is the length of the longest chain of conflicts, which no schedule can beat.

use rustc_hash::FxHashMap;

use crate::Access;
use crate::history::{History, Mark, Marks};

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
        let accesses = accesses.iter().filter(|access| access.start < access.end);
        for access in accesses.clone() {
            let Some(history) = self.histories.get(&access.resource) else { continue };
            let marks = history.deepest(&(access.start..access.end));
            let mark = if access.write { marks.access } else { marks.write };
            if mark > blocker {
                (blocker, resource) = (mark, Some(access.resource));
            }
        }

        let level = blocker.map_or(0, |(level, _)| level + 1);
        let mark = Some((level, self.placed));
        for access in accesses {
            let (bytes, marks) =
                (access.start..access.end, Marks { write: mark.filter(|_| access.write), access: mark });
            (self.histories.entry(access.resource))
                .and_modify(|history| history.raise(&bytes, marks))
                .or_insert(History::Uniform(bytes, marks));
        }
        self.placed += 1;
        self.deepest = self.deepest.max(mark);
        if unbounded {
            self.last_unbounded = mark;
        }
        Placement { level: level as usize, cause: blocker.map(|(_, work)| Cause { work: work as usize, resource }) }
    }
}
