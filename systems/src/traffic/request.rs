//! Runs and transfers that have been asked for.

use std::sync::Arc;

use bevy_ecs::prelude::{Entity, Resource};
use parking_lot::Mutex;
use tickgraph_plan::Access;
use tickgraph_vulkan::{HostSemaphore, Lane};

use super::{CHUNK_BYTES, Staged};
use crate::embedding::readback::Assembly;
use crate::error::Label;
use crate::graph::{Cell, Part, SequenceNode};
use crate::ticket::Promise;
use crate::{Memory, Result};

/// A transfer larger than this goes to the transfer queue, where it does not hold up compute.
const LARGEST_ON_MAIN: u64 = 16 << 20;

pub(crate) struct Request {
    pub task: Task,
    pub origin: Origin,
    pub lane: Lane,
    pub promise: Option<Promise>,
    /// Whether it is an upload that the tensor's host copy counts among its unretired writes.
    pub is_noted: bool,
    /// Its staging memory, once it has been given some.
    pub staged: Option<Staged>,
}

pub(crate) enum Task {
    Run(Arc<SequenceNode>, Option<Box<HostSync>>),
    /// The payload is gone once it is in staging memory.
    Upload(Part, Option<Payload>),
    Download(Part, Sink),
    Fill(Part, u32),
    InitializeImage(Part),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A run with this rank, on the clock of requests. The runs of a convoy have the ranks from it on.
    Once(u64),
    /// An every-tick run, with the rank of when it was enabled.
    EveryTick(u64),
    /// A transfer or a resize. It goes as early as the runs before it allow.
    Edit,
}

/// The bytes of an upload start at `offset`.
pub(crate) struct Payload {
    pub bytes: Arc<Vec<u8>>,
    pub offset: usize,
}

/// Where a download lands.
pub(crate) enum Sink {
    HostCopy,
    Inbox(Inbox),
    Event(Arc<Assembly>),
}

/// Where a download leaves its staging memory and the host copy's version, for a read to copy from.
pub(crate) type Inbox = Arc<Mutex<Option<(Staged, u64)>>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct HostSync {
    pub waits: Vec<HostSemaphore>,
    pub signals: Vec<HostSemaphore>,
}

impl Request {
    pub fn run(node: Arc<SequenceNode>, origin: Origin) -> Self {
        Self { lane: node.lane, task: Task::Run(node, None), origin, promise: None, is_noted: false, staged: None }
    }

    /// A piece of a transfer of `total` bytes.
    pub fn transfer(task: Task, total: u64) -> Self {
        let mut request =
            Self { task, origin: Origin::Edit, lane: Lane::MAIN, promise: None, is_noted: false, staged: None };
        if total > LARGEST_ON_MAIN {
            request.move_to(Lane::TRANSFER);
        }
        request
    }

    /// Moves a transfer to `lane`, unless it is of an image and the lane cannot take that.
    pub fn move_to(&mut self, lane: Lane) {
        if lane != Lane::TRANSFER || self.part().is_some_and(|(part, _)| part.cell.image.is_none()) {
            self.lane = lane;
        }
    }

    pub fn node(&self) -> Option<&Arc<SequenceNode>> {
        if let Task::Run(node, _) = &self.task { Some(node) } else { None }
    }

    /// The sequences that it must run after.
    pub fn after(&self) -> &[Entity] {
        self.node().map_or(&[], |node| &node.after)
    }

    /// What a transfer touches, and whether it writes it.
    pub fn part(&self) -> Option<(&Part, bool)> {
        match &self.task {
            Task::Run(..) => None,
            Task::Download(part, _) => Some((part, false)),
            Task::Upload(part, _) | Task::Fill(part, _) | Task::InitializeImage(part) => Some((part, true)),
        }
    }

    /// Whether it is a host write, a resize or a new tensor's first values, which must not be lost.
    pub fn is_write(&self) -> bool {
        self.origin == Origin::Edit && !matches!(self.task, Task::Download(..))
    }

    pub fn label(&self) -> &Label {
        match &self.task {
            Task::Run(node, _) => &node.label,
            Task::Download(part, _) | Task::Upload(part, _) | Task::Fill(part, _) | Task::InitializeImage(part) => {
                &part.cell.label
            }
        }
    }

    /// Whether what it needs is there or has failed; `None` while a shader is compiling.
    pub fn readiness(&self) -> Option<Result> {
        self.node().map_or_else(|| self.part()?.0.cell.outcome(), |node| node.outcome())
    }

    /// Whether it is a run that is known to reach memory through addresses.
    pub fn is_unbounded(&self) -> bool {
        self.node().and_then(|node| node.program()).is_some_and(|program| program.footprint.is_unbounded())
    }

    /// Whether `test` holds for any access that it may make.
    pub fn any_access(&self, mut test: impl FnMut(Access) -> bool) -> bool {
        let Some(node) = self.node() else { return self.part().is_some_and(|(part, write)| test(part.access(write))) };
        if let Some(program) = node.program() {
            return program.footprint.accesses().any(test);
        }
        let mut found = false;
        node.steps.list.iter().for_each(|step| step.for_each_part(|part, write| found |= test(part.access(write))));
        found || node.steps.downloads.iter().any(|part| test(part.access(false)))
    }

    pub fn for_each_access(&self, mut visit: impl FnMut(Access)) {
        self.any_access(|access| {
            visit(access);
            false
        });
    }

    /// The bytes of staging memory that it needs.
    pub fn staging_bytes(&self) -> u64 {
        match &self.task {
            Task::Run(node, _) => 4 * node.steps.error_words.len() as u64,
            Task::Upload(part, _) | Task::Download(part, _) => part.len(),
            Task::Fill(..) | Task::InitializeImage(_) => 0,
        }
    }

    /// The host's semaphores that a run waits on and signals.
    pub fn host_sync(&self) -> Option<&HostSync> {
        if let Task::Run(_, sync) = &self.task { sync.as_deref() } else { None }
    }

    pub fn conflicts_with_access(&self, access: &Access) -> bool {
        match self.node().and_then(|node| node.program()) {
            Some(program) => program.footprint.conflicts_with_access(access),
            None => self.any_access(|own| own.conflicts_with(access)),
        }
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        let (simple, complex) = if self.node().is_none() { (self, other) } else { (other, self) };
        self.is_unbounded()
            || other.is_unbounded()
            || simple.any_access(|access| complex.conflicts_with_access(&access))
    }
}

/// The requests that have not been submitted.
#[derive(Resource, Default)]
pub(crate) struct Requests {
    /// Those of earlier ticks, in serial order.
    pub held: Vec<Request>,
    /// Those since the last tick, as they came.
    pub fresh: Vec<Request>,
    clock: u64,
}

impl Requests {
    pub fn next_rank(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn run_once(&mut self, node: Arc<SequenceNode>, sync: Option<Box<HostSync>>, promise: Promise) {
        let (lane, origin) = (node.lane, Origin::Once(self.next_rank()));
        self.clock += node.members.len() as u64;
        let task = Task::Run(node, sync);
        self.fresh.push(Request { task, origin, lane, promise: Some(promise), is_noted: false, staged: None });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.held.iter().chain(&self.fresh)
    }

    /// Takes out the requests that are `unwanted`, in order.
    pub fn withdraw(&mut self, unwanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let held = self.held.extract_if(.., |request| unwanted(request));
        held.chain(self.fresh.extract_if(.., |request| unwanted(request))).collect()
    }

    /// Drops the transfers to tensors that are gone, which would keep their memory until the next
    /// submit. While a run or a read is queued, that submit is near and may need them.
    pub fn forget_unwanted(&mut self) {
        if self.iter().all(|request| request.part().is_some_and(|(_, writes)| writes)) {
            let is_unwanted = |cell: &Cell| cell.is_superseded() && !cell.is_mapped() && !cell.is_exposed();
            for queue in [&mut self.held, &mut self.fresh] {
                queue.retain(|request| !request.part().is_some_and(|(part, _)| is_unwanted(&part.cell)));
            }
        }
    }

    /// Asks for a new tensor's first values: `bytes`, or else zeros.
    pub fn initialize(&mut self, cell: &Arc<Cell>, bytes: Option<Arc<Vec<u8>>>) {
        if cell.is_mapped() || cell.outcome().is_some_and(|outcome| outcome.is_err()) {
            return;
        }
        // A shader that reads words sees the padding of the last one, and recycled memory must not show.
        let first = if bytes.is_some() { cell.size / 4 * 4 } else { 0 };
        let zeros = Part::words_from(cell.clone(), first);
        if cell.image.is_some() {
            self.fresh.push(Request::transfer(Task::InitializeImage(Part::whole(cell.clone())), 0));
        } else if cell.memory != Memory::Scratch && zeros.len() > 0 {
            self.fresh.push(Request::transfer(Task::Fill(zeros, 0), 0));
        }
        let Some(bytes) = bytes else { return };
        for (offset, piece) in Part::whole(cell.clone()).pieces(CHUNK_BYTES) {
            self.fresh.push(Request::transfer(
                Task::Upload(piece, Some(Payload { bytes: bytes.clone(), offset })),
                cell.size,
            ));
        }
    }
}
