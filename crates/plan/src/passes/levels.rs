//! Places work in the fewest levels. Work within a level is independent.
//!
//! Each piece goes one level behind the deepest earlier piece that it conflicts with, so the number
//! of levels is the length of the longest chain of conflicts, which no schedule can beat.

use rustc_hash::FxHashMap;

use crate::Work;
use crate::history::{History, Mark, Marks};

/// Where a piece of work goes, and why no earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Its level, from 0.
    pub level: usize,
    /// The conflict with the level before; `None` in level 0, and for work that has been delayed.
    pub cause: Option<Cause>,
}

/// The earlier work that holds a piece of work back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Its index.
    pub work: usize,
    /// What both touch; `None` if one of them orders against everything.
    pub resource: Option<u64>,
}

/// Gives each piece of work its earliest level. Unless `shares_levels`, each gets a level of its own.
pub fn level(work: &[Work], shares_levels: bool) -> Vec<Placement> {
    let mut histories = FxHashMap::<u64, History>::with_capacity_and_hasher(work.len(), Default::default());
    let mut placements = Vec::with_capacity(work.len());
    let mut deepest: Mark = None;
    let mut last_alone: Mark = None;
    for (index, piece) in (0..).zip(work) {
        let is_alone = piece.is_alone || !shares_levels;
        let mut blocker = if is_alone { deepest } else { last_alone };
        let mut resource = None;
        for access in piece.touched() {
            let Some(history) = histories.get(&access.resource) else { continue };
            let marks = history.deepest(&(access.start..access.end));
            // A write waits for every earlier access, and a read only for the writes.
            let earlier = if access.write { marks.access } else { marks.write };
            if earlier > blocker {
                blocker = earlier;
                resource = Some(access.resource);
            }
        }

        let level = blocker.map_or(0, |(level, _)| level + 1);
        let mark = Some((level, index));
        for access in piece.touched() {
            let bytes = access.start..access.end;
            let marks = Marks { write: if access.write { mark } else { None }, access: mark };
            let history = histories.entry(access.resource).and_modify(|history| history.raise(&bytes, marks));
            history.or_insert(History::Uniform(bytes, marks));
        }
        deepest = deepest.max(mark);
        if is_alone {
            last_alone = mark;
        }
        let cause = blocker.map(|(_, work)| Cause { work: work as usize, resource });
        placements.push(Placement { level: level as usize, cause });
    }
    placements
}
