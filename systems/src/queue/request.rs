//! A run or a transfer that has been asked for. It holds all that it uses, so no later edit can change it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::Entity;
use parking_lot::Mutex;
use tickgraph_plan::{Access, Origin};
use tickgraph_vulkan::{HostSemaphore, Lane};

use super::{Report, Staged};
use crate::Result;
use crate::error::Label;
use crate::memory::{SharedBytes, TensorRange, Use};
use crate::nodes::{SequenceNode, WriteCounter};
use crate::ticket::Promise;

/// A transfer larger than this goes to the transfer queue, where it does not hold up compute.
const LARGEST_ON_MAIN: u64 = 16 << 20;

pub(crate) struct Request {
    pub task: Task,
    pub origin: Origin,
    pub lane: Lane,
    /// Whether it must be the first of its submit.
    pub starts_submit: bool,
    pub promise: Option<Promise>,
    /// Its staging memory, once it has been given some.
    pub staged: Option<Staged>,
    /// Those of a run's [derived](crate::nodes::Derivation) steps that it does not leave out, in order.
    pub needed_steps: Box<[usize]>,
}

pub(crate) enum Task {
    Run(Arc<SequenceNode>, Option<Box<HostSync>>),
    Transfer(Use, Transfer),
}

pub(crate) enum Transfer {
    Upload {
        /// Its bytes and where in them it starts, until they are in staging memory.
        source: Option<(SharedBytes, usize)>,
        /// Whether the tensor's host copy counts it among its unretired writes.
        is_host_write: bool,
        /// Whether it brings a new tensor's first values.
        is_first: bool,
    },
    Download(Target),
    Fill(u32),
    InitializeImage,
}

/// Where a download lands.
pub(crate) enum Target {
    HostCopy,
    /// A blocking read finds the staging memory here, with the version that the host copy had then.
    Read(Arc<Mutex<Option<(Staged, u64)>>>),
    Receiver(Arc<dyn Receiver>),
}

/// Something outside the core that takes the pieces of a download on behalf of an entity.
pub(crate) trait Receiver: Send + Sync {
    fn entity(&self) -> Entity;
    /// Takes in the bytes of `piece`, and gives what is to be published, if anything.
    fn receive(&self, piece: &TensorRange, bytes: &[u8]) -> Option<Report>;
    /// Gives the download up, and says whether this is the first of its pieces to fail.
    fn abandon(&self) -> bool;
}

/// The host program's semaphores that a run waits on and signals.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostSync {
    pub waits: Vec<HostSemaphore>,
    pub signals: Vec<HostSemaphore>,
}

impl Request {
    pub fn run(node: Arc<SequenceNode>, origin: Origin, sync: Option<Box<HostSync>>, promise: Option<Promise>) -> Self {
        Self {
            lane: node.lane,
            starts_submit: sync.is_some(),
            task: Task::Run(node, sync),
            origin,
            promise,
            staged: None,
            needed_steps: Box::default(),
        }
    }

    /// A piece of a transfer of `total` bytes.
    pub fn transfer(range: TensorRange, transfer: Transfer, total: u64) -> Self {
        let used = if matches!(transfer, Transfer::Download(_)) { range.read() } else { range.written() };
        let task = Task::Transfer(used, transfer);
        let mut request = Self {
            task,
            origin: Origin::Edit,
            lane: Lane::MAIN,
            starts_submit: false,
            promise: None,
            staged: None,
            needed_steps: Box::default(),
        };
        if total > LARGEST_ON_MAIN {
            request.move_to(Lane::TRANSFER);
        }
        request
    }

    /// Moves a transfer to `lane`, unless it is of an image and the lane cannot take that.
    pub fn move_to(&mut self, lane: Lane) {
        if lane != Lane::TRANSFER || self.transferred().is_some_and(|used| used.memory().image.is_none()) {
            self.lane = lane;
        }
    }

    pub fn node(&self) -> Option<&Arc<SequenceNode>> {
        if let Task::Run(node, _) = &self.task { Some(node) } else { None }
    }

    pub fn host_sync(&self) -> Option<&HostSync> {
        if let Task::Run(_, sync) = &self.task { sync.as_deref() } else { None }
    }

    /// What a transfer touches.
    pub fn transferred(&self) -> Option<&Use> {
        if let Task::Transfer(used, _) = &self.task { Some(used) } else { None }
    }

    /// Where it lands, if it is a download.
    pub fn target(&self) -> Option<&Target> {
        if let Task::Transfer(_, Transfer::Download(target)) = &self.task { Some(target) } else { None }
    }

    /// Whether it is a host write, a resize or a new tensor's first values, which must not be lost.
    pub fn is_write(&self) -> bool {
        self.origin == Origin::Edit && self.target().is_none()
    }

    /// Whether it is a write without which a new or resized tensor has undefined bytes.
    pub fn brings_first_values(&self) -> bool {
        self.is_write() && !matches!(self.task, Task::Transfer(_, Transfer::Upload { is_first: false, .. }))
    }

    pub fn label(&self) -> &Label {
        match &self.task {
            Task::Run(node, _) => &node.label,
            Task::Transfer(used, _) => &used.memory().label,
        }
    }

    /// Whether what it needs is there or has failed; `None` while a shader is compiling.
    pub fn readiness(&self) -> Option<Result> {
        match &self.task {
            Task::Run(node, _) => node.outcome(),
            Task::Transfer(used, _) => used.memory().outcome(),
        }
    }

    /// The bytes of staging memory that it needs.
    pub fn staging_bytes(&self) -> u64 {
        match &self.task {
            Task::Run(node, _) => 4 * node.steps.error_words.len() as u64,
            Task::Transfer(used, Transfer::Upload { .. } | Transfer::Download(_)) => used.range.len(),
            Task::Transfer(..) => 0,
        }
    }

    /// Counts what it writes, and decides which derived steps it needs. Call it in the order of the submits.
    pub fn count_changes(&mut self, changes: &mut WriteCounter) {
        match &self.task {
            Task::Run(node, _) => self.needed_steps = node.count_run(changes).into(),
            Task::Transfer(used, _) => {
                used.memory().changes.fetch_add(used.writes.into(), Relaxed);
            }
        }
    }

    /// Notes that the device may have changed all that its steps write, as when it was cut short.
    pub fn mark_written_stale(&self) {
        for used in self.node().into_iter().flat_map(|node| node.steps.uses()).filter(|used| used.writes) {
            used.range.mark_stale();
        }
    }
}

impl tickgraph_plan::Request for Request {
    type Sequence = Entity;

    fn origin(&self) -> Origin {
        self.origin
    }

    fn is_run(&self) -> bool {
        self.node().is_some()
    }

    fn sequence(&self) -> Option<Entity> {
        self.node()?.label.entity
    }

    fn after(&self) -> &[Entity] {
        self.node().map_or(&[], |node| &node.after)
    }

    fn queue(&self) -> usize {
        self.lane.index()
    }

    fn starts_submit(&self) -> bool {
        self.starts_submit
    }

    fn accesses(&self) -> impl Iterator<Item = Access> {
        // Exactly one of the three has any.
        let summary = self.node().and_then(|node| node.summary());
        let compiling = self.node().filter(|_| summary.is_none());
        (self.transferred().map(Use::access).into_iter())
            .chain(summary.into_iter().flat_map(|summary| summary.footprint.accesses()))
            .chain(compiling.into_iter().flat_map(|node| node.accesses()))
    }

    fn is_unbounded(&self) -> bool {
        self.node().and_then(|node| node.summary()).is_some_and(|summary| summary.footprint.is_unbounded())
    }

    fn is_compiling(&self) -> bool {
        self.readiness().is_none()
    }

    fn conflicts_with(&self, access: &Access) -> bool {
        match &self.task {
            Task::Transfer(used, _) => used.access().conflicts_with(access),
            Task::Run(node, _) => match node.summary() {
                Some(summary) => summary.footprint.conflicts_with_access(access),
                None => node.accesses().any(|own| own.conflicts_with(access)),
            },
        }
    }
}
