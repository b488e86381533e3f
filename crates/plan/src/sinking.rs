//! Moves work that has been given its earliest level to its latest, without adding levels.

use rustc_hash::FxHashMap;

use crate::Access;

/// The lowest levels at which later work writes a resource, and touches it at all.
#[derive(Clone, Copy)]
struct Later {
    write: usize,
    access: usize,
}

/// Takes levelled work in reverse serial order. It goes by whole resources, which errs on the side of
/// staying.
#[derive(Default)]
pub struct Sinker {
    later: FxHashMap<u64, Later>,
    /// The level of the nearest later work that orders against everything.
    wall: Option<usize>,
}

impl Sinker {
    /// The last level that the next piece of work could have, if some later work waits for it.
    pub fn latest(&self, accesses: &[Access]) -> Option<usize> {
        let waiting = accesses.iter().filter_map(|access| {
            let later = self.later.get(&access.resource)?;
            Some(if access.write { later.access } else { later.write }).filter(|&level| level != usize::MAX)
        });
        waiting.chain(self.wall).min()?.checked_sub(1)
    }

    /// Fixes the next piece of work at `level`.
    pub fn fix(&mut self, accesses: &[Access], unbounded: bool, level: usize) {
        if unbounded {
            self.wall = Some(level);
        }
        for access in accesses {
            let later = self.later.entry(access.resource).or_insert(Later { write: usize::MAX, access: usize::MAX });
            later.access = later.access.min(level);
            if access.write {
                later.write = later.write.min(level);
            }
        }
    }
}
