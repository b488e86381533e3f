//! The tensors that a group of requests may touch, to tell what may not overtake them.

use rustc_hash::FxHashMap;

use super::Request;

/// It goes by whole tensors, which errs on the side of waiting and keeps the cost linear.
#[derive(Default)]
pub(super) struct Claims {
    /// Whether each tensor may be written.
    tensors: FxHashMap<u64, bool>,
    unbounded: bool,
    occupied: bool,
}

impl Claims {
    /// `exposed` says that some tensor has an address, which a shader not yet compiled may follow.
    pub fn add(&mut self, request: &Request, exposed: bool) {
        self.occupied = true;
        self.unbounded |= request.is_unbounded() || (exposed && request.readiness().is_none());
        request.for_each_access(|access| *self.tensors.entry(access.resource).or_default() |= access.write);
    }

    pub fn block(&self, request: &Request) -> bool {
        let claimed = |access: tickgraph_plan::Access| {
            self.tensors.get(&access.resource).is_some_and(|&written| written || access.write)
        };
        self.occupied && (self.unbounded || request.is_unbounded() || request.any_access(claimed))
    }
}
