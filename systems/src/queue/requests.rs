//! The queue of requests that have not been submitted, and the making of each kind.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use bevy_ecs::prelude::Resource;
use tickgraph_plan::Origin;
use tickgraph_vulkan::Device;

use super::{CHUNK_BYTES, HostSync, Request, Staging, Task, Transfer};
use crate::error::{Label, Role};
use crate::memory::{SharedBytes, TensorMemory, TensorRange, copy_bytes, copy_to_both};
use crate::nodes::{SequenceNode, Step, Steps};
use crate::ticket::Promise;
use crate::{Error, Memory, Result};

/// A write looks back over one more request for each so many of its bytes, so the search costs less than its copy.
const BYTES_PER_LOOK: u64 = 256;

#[derive(Resource, Default)]
pub(crate) struct Requests {
    /// Those that earlier ticks could not start, in serial order.
    pub held: Vec<Request>,
    /// Those since the last tick, as they came.
    pub fresh: Vec<Request>,
    pub staging: Staging,
    /// Counts the runs that have been asked for or enabled.
    clock: u64,
    /// The nodes that were not ready when they were asked to run. Their entities may not last until they are.
    pub compiling: Vec<Weak<SequenceNode>>,
}

impl Requests {
    pub fn next_rank(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.held.iter().chain(&self.fresh)
    }

    pub fn run_once(&mut self, node: Arc<SequenceNode>, sync: Option<Box<HostSync>>, promise: Promise) {
        let origin = Origin::Once(self.next_rank());
        // Merged runs have the ranks from there on.
        self.clock += node.members.len() as u64;
        if node.outcome().is_none() {
            self.compiling.push(Arc::downgrade(&node));
        }
        self.fresh.push(Request::run(node, origin, sync, Some(promise)));
    }

    /// Asks for a new tensor's first values: `data`, or else zeros. Mapped memory gets them when it is allocated.
    pub fn initialize(&mut self, memory: &Arc<TensorMemory>, data: Option<&SharedBytes>) {
        if memory.spec.memory.is_mapped() || matches!(memory.outcome(), Some(Err(_))) {
            return;
        }
        // A shader that reads words sees the padding of the last one, and recycled memory must not show.
        let has_zeros = data.is_none() || memory.size == 0 || !memory.size.is_multiple_of(4);
        if memory.image.is_some() {
            self.fresh.push(Request::transfer(TensorRange::whole(memory.clone()), Transfer::InitializeImage, 0));
        } else if memory.spec.memory != Memory::Scratch && has_zeros {
            let first = if data.is_some() { memory.size / 4 * 4 } else { 0 };
            self.fresh.push(Request::transfer(TensorRange::words_from(memory.clone(), first), Transfer::Fill(0), 0));
        }
        let Some(data) = data else { return };
        for start in (0..memory.size).step_by(CHUNK_BYTES as usize) {
            let piece = TensorRange { memory: memory.clone(), bytes: start..memory.size.min(start + CHUNK_BYTES) };
            let upload =
                Transfer::Upload { source: Some((data.clone(), start as usize)), is_host_write: false, is_first: true };
            self.fresh.push(Request::transfer(piece, upload, memory.size));
        }
    }

    /// Writes one piece of `total` bytes to the host copy, if there is one, and asks for its upload.
    ///
    /// The bytes go straight to staging memory. Only if that is scarce are they copied once more.
    pub fn write(&mut self, device: &Arc<Device>, piece: TensorRange, bytes: &[u8], total: u64) -> Result {
        let staged = self.staging.take_early(device, piece.len());
        let is_host_write = piece.memory.has_host_copy();
        let mut host = piece.memory.host.lock();
        let host_bytes = if is_host_write { Some(host.begin_write(piece.bytes.clone())?) } else { None };
        match (&staged, host_bytes) {
            (Some(staged), host_bytes) => staged.write(|room| copy_to_both(bytes, room, host_bytes))?,
            (None, Some(host_bytes)) => copy_bytes(bytes, host_bytes),
            (None, None) => {}
        }
        drop(host);
        if staged.is_none() {
            self.forget_overwritten(&piece);
        }
        let source = staged.is_none().then(|| (Arc::new(bytes.to_vec()), 0));
        let upload = Transfer::Upload { source, is_host_write, is_first: false };
        self.fresh.push(Request { staged, ..Request::transfer(piece, upload, total) });
        Ok(())
    }

    /// Drops the queued writes that a write of `piece` replaces before any run or read could see them.
    fn forget_overwritten(&mut self, piece: &TensorRange) {
        let recent = self.fresh.iter().rev().take(8 + (piece.len() / BYTES_PER_LOOK) as usize);
        let unseen = recent.take_while(|request| request.transferred().is_some_and(|used| used.writes)).count();
        let is_replaced = |request: &mut Request| match &request.task {
            Task::Transfer(used, Transfer::Upload { is_first: false, .. }) => {
                let old = &used.range;
                Arc::ptr_eq(&old.memory, &piece.memory)
                    && piece.bytes.start <= old.bytes.start
                    && old.bytes.end <= piece.bytes.end
            }
            _ => false,
        };
        for request in self.fresh.extract_if(self.fresh.len() - unseen.., is_replaced) {
            if let Task::Transfer(used, Transfer::Upload { is_host_write: true, .. }) = &request.task {
                used.memory().host.lock().retire_write(&used.range.bytes);
            }
        }
    }

    /// The bytes that writes since the last tick hold in copies of their own, for lack of staging memory.
    pub fn copied_bytes(&self) -> u64 {
        let copied = self.fresh.iter().map(|request| match &request.task {
            Task::Transfer(used, Transfer::Upload { source: Some(_), is_first: false, .. }) => used.range.len(),
            _ => 0,
        });
        copied.sum()
    }

    /// Asks for copies on the device between allocated tensors. They keep their place like a write.
    pub fn copy(&mut self, name: &'static str, copies: Vec<Step>) {
        if !copies.is_empty() {
            let steps = Steps { list: copies.into(), ..Steps::default() };
            let node = SequenceNode::ready(Label::internal(Role::Sequence, name), steps);
            // It runs once, so its recording is not worth keeping.
            node.is_superseded.store(true, Relaxed);
            self.fresh.push(Request::run(Arc::new(node), Origin::Edit, None, None));
        }
    }

    /// Takes out the requests that are `unwanted`, in order.
    pub fn withdraw(&mut self, unwanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let held = self.held.extract_if(.., |request| unwanted(request));
        held.chain(self.fresh.extract_if(.., |request| unwanted(request))).collect()
    }

    /// Drops the transfers to tensors that are gone, which would keep their memory until the next submit. While a run or
    /// a read is queued, that submit is near and may need them.
    pub fn forget_unwanted(&mut self) {
        let is_gone = |memory: &TensorMemory| {
            memory.is_superseded.load(Relaxed) && !memory.spec.memory.is_mapped() && !memory.is_exposed()
        };
        if self.iter().all(|request| request.transferred().is_some_and(|used| used.writes)) {
            self.withdraw(|request| request.transferred().is_some_and(|used| is_gone(used.memory())));
        }
    }
}

/// Runs the pass that puts `fresh` in serial order behind `ordered`. It gives the members of cycles, with their errors.
pub(crate) fn order(
    fresh: &mut Vec<Request>,
    has_addresses: bool,
    ordered: &mut Vec<Request>,
) -> Vec<(Request, Error)> {
    let mut refused = Vec::new();
    for cycle in tickgraph_plan::order(fresh, has_addresses, ordered) {
        let error = Error::cycle(cycle.iter().map(Request::label));
        for request in cycle {
            let error = request.label().blame(error.clone());
            refused.push((request, error));
        }
    }
    refused
}
