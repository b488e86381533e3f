//! Runs and transfers as the passes see them, and which of them may not overtake each other.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::Access;

/// Who asked for a request, and when. A rank is a time on the clock that counts requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A single run, with the rank of when it was asked for.
    Once(u64),
    /// An every-tick run, with the rank of when its sequence was enabled.
    EveryTick(u64),
    /// A transfer or a resize. It goes as early as the runs before it allow.
    Edit,
}

/// A run or a transfer that the host has asked for.
///
/// It is a trait, and not a struct, so that a steady tick copies nothing in order to be planned.
pub trait Request {
    /// What identifies a sequence.
    type Sequence: Copy + Eq + Hash;

    /// Who asked for it, and when.
    fn origin(&self) -> Origin;
    /// Whether it has commands of its own, and is not just one transfer. A resize is such an edit.
    fn is_run(&self) -> bool;
    /// The sequence that it runs, if others can name that.
    fn sequence(&self) -> Option<Self::Sequence>;
    /// The sequences that it must run after.
    fn after(&self) -> &[Self::Sequence];
    /// The number of its queue.
    fn queue(&self) -> usize;
    /// Whether it must be the first of its submit.
    fn starts_submit(&self) -> bool;
    /// All that it may touch through bindings.
    fn accesses(&self) -> impl Iterator<Item = Access>;
    /// Whether it is known to reach memory through addresses.
    fn is_unbounded(&self) -> bool;
    /// Whether one of its shaders has not compiled, so that it may yet turn out to be unbounded.
    fn is_compiling(&self) -> bool;
    /// Whether it must be ordered against `access`.
    fn conflicts_with(&self, access: &Access) -> bool;

    /// Whether it may reach memory through addresses, if `has_addresses` says that some have been handed out.
    fn may_be_unbounded(&self, has_addresses: bool) -> bool {
        self.is_unbounded() || (has_addresses && self.is_compiling())
    }
}

/// The resources that a group of requests may touch.
///
/// It goes by whole resources, which errs on the side of waiting and keeps the cost linear.
#[derive(Default)]
pub struct Touched {
    is_written: FxHashMap<u64, bool>,
    is_unbounded: bool,
    has_requests: bool,
}

impl Touched {
    /// Adds a request to the group.
    pub fn add(&mut self, request: &impl Request, has_addresses: bool) {
        self.has_requests = true;
        self.is_unbounded |= request.may_be_unbounded(has_addresses);
        for access in request.accesses() {
            *self.is_written.entry(access.resource).or_default() |= access.write;
        }
    }

    /// Whether `request` may conflict with one of the group.
    pub fn blocks(&self, request: &impl Request) -> bool {
        let conflicts = |access: Access| self.is_written.get(&access.resource).is_some_and(|&it| it || access.write);
        self.has_requests && (self.is_unbounded || request.is_unbounded() || request.accesses().any(conflicts))
    }
}
