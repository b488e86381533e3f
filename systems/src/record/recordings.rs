//! Recordings of requests, kept so that a tick like an earlier one records nothing.
//!
//! A recording's key has all that is baked into it: each run's node and the derived steps that it needs, and each
//! transfer's range and place in staging memory.
//! It applies only while each swappable tensor has the storage that it had then.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bevy_ecs::prelude::Resource;
use rustc_hash::FxHashMap;
use tickgraph_plan::Layout;
use tickgraph_vulkan::{LANES, Lane, RecordOptions, Storage};

use super::builder::RecordingBuilder;
use super::commands::CommandList;
use super::laid_out::{LaidOut, Pending, Waits};
use super::scratch_pool::{OutOfScratch, ScratchPool};
use super::shadow::Shadow;
use crate::cache::Cache;
use crate::context::Context;
use crate::memory::TensorMemory;
use crate::nodes::SequenceNode;
use crate::queue::{Chunk, Recorded, Request, Staged, Task, Transfer};
use crate::shaders::Shaders;
use crate::{Error, Result};

/// The cache drops its older half above this many recordings, or this many commands in them.
const MOST_RECORDINGS: usize = 1024;
const MOST_COMMANDS: usize = 1 << 18;
/// About what a command takes of the host's memory, to count the tables of batches by.
const COMMAND_BYTES: usize = 256;

#[derive(Resource)]
pub(crate) struct Recordings {
    options: RecordOptions,
    pub scratch: ScratchPool,
    pub cache: Cache<Vec<u64>, Kept>,
    /// The shadow memory of each lane, which lives as long as a recording uses it.
    shadows: [Weak<Storage>; LANES],
    /// Reused for every look-up.
    key: Vec<u64>,
}

/// A recording, with what tells whether it is still of use.
pub(crate) struct Kept {
    recorded: Arc<Recorded>,
    swap_epoch: u64,
    nodes: Vec<Arc<SequenceNode>>,
    transferred: Vec<Arc<TensorMemory>>,
    chunks: Vec<Weak<Chunk>>,
    uses_scratch_pool: bool,
    /// The pipelines that it does without. Once they are built, it is recorded again.
    pending: Pending,
    /// The time that its parts were cut by; `None` if they were cut by estimates.
    measured: Option<Duration>,
}

/// Why requests could not be recorded.
pub(crate) enum Unrecorded {
    /// Only the runs that use this tensor are concerned.
    OutOfScratch(OutOfScratch),
    Failed(Error),
}

impl Kept {
    fn applies(&self) -> bool {
        // Timestamps and findings are read when a run retires, and another run would overwrite them.
        ((self.recorded.timed.is_empty() && self.recorded.checked.is_empty()) || Arc::strong_count(&self.recorded) == 1)
            && self.recorded.swaps.iter().all(|(memory, [before, _])| memory.holds(before))
    }

    /// Whether its last run has shown that it should have far more parts, or far fewer.
    fn has_wrong_parts(&self, context: &Context) -> bool {
        let recording = &self.recorded.recording;
        let longest = context.device.as_ref().and_then(|device| device.longest_submit());
        let Some((time, longest)) = recording.run_time().zip(longest) else { return false };
        match self.measured {
            _ if time <= longest => recording.parts() > 1 && self.measured.is_none_or(|before| time < before / 2),
            Some(before) => time > 2 * before.max(longest) || time < before / 2,
            None => true,
        }
    }

    fn is_obsolete(&self) -> bool {
        self.nodes.iter().any(|node| node.is_superseded.load(Relaxed))
            || self.transferred.iter().any(|memory| memory.is_superseded.load(Relaxed))
            || self.chunks.iter().any(|chunk| chunk.strong_count() == 0)
    }
}

impl Recordings {
    pub fn new(options: RecordOptions) -> Self {
        Self {
            options,
            scratch: ScratchPool::default(),
            cache: Cache::default(),
            shadows: Default::default(),
            key: Vec::new(),
        }
    }

    /// The recording of `requests`, and whether it is new.
    pub fn find_or_record(
        &mut self,
        context: &Context,
        shaders: &Shaders,
        lane: Lane,
        requests: &[Request],
        waits: Waits,
    ) -> Result<(Arc<Recorded>, bool), Unrecorded> {
        let swap_epoch = context.swap_epoch.load(Relaxed);
        self.key.clear();
        self.key.extend([swap_epoch, lane.index() as u64]);
        for request in requests {
            add_to_key(request, &mut self.key);
        }
        let mut measured = None;
        let kept = self.cache.find(&self.key, Kept::applies);
        let has_run = kept.is_some();
        if let Some(kept) = kept {
            let recorded = kept.recorded.clone();
            if !kept.pending.is_worth_recording_again(shaders, waits) && !kept.has_wrong_parts(context) {
                return Ok((recorded, false));
            }
            measured = recorded.recording.run_time().or(kept.measured);
            self.cache.retain(|kept| !Arc::ptr_eq(&kept.recorded, &recorded));
        }

        let list = CommandList::of(requests);
        let mut laid_out = LaidOut::new(context, &list);
        if lane != Lane::TRANSFER {
            laid_out.fuse(shaders, waits, has_run);
        }
        let storage = self.supply_scratch(context, lane, &list, &laid_out.layout).or_else(|_| {
            // What was destroyed in this tick would otherwise make room only at its end.
            self.sweep(context);
            self.trim_scratch(context);
            // Fusion can keep more scratch tensors alive at once.
            laid_out = LaidOut::new(context, &list);
            self.supply_scratch(context, lane, &list, &laid_out.layout)
        })?;
        laid_out.start_batches(shaders, waits);
        let shadow = Shadow::new(context, &list, &mut self.shadows[lane.index()]).map_err(Unrecorded::Failed)?;
        let mut builder = RecordingBuilder::new(shaders, &laid_out, storage, shadow);
        let recorded = Arc::new(builder.record(lane, &self.options, measured).map_err(Unrecorded::Failed)?);
        let table_bytes = builder.table_bytes();

        let kept = Kept {
            recorded: recorded.clone(),
            swap_epoch,
            nodes: requests.iter().filter_map(Request::node).cloned().collect(),
            transferred: requests.iter().filter_map(Request::transferred).map(|used| used.memory().clone()).collect(),
            chunks: Staged::chunks(requests.iter().filter_map(|request| request.staged.as_ref())),
            uses_scratch_pool: !list.pooled.is_empty(),
            pending: laid_out.pending,
            measured,
        };
        if !kept.is_obsolete() {
            if self.cache.len() >= MOST_RECORDINGS || self.cache.weight() >= MOST_COMMANDS {
                self.cache.evict(self.cache.len().div_ceil(2), |_| true);
            }
            self.cache.insert(self.key.clone(), kept, list.commands.len() + table_bytes / COMMAND_BYTES);
        }
        Ok((recorded, true))
    }

    /// Lets go of the recordings that use something destroyed or replaced.
    pub fn sweep(&mut self, context: &Context) {
        let swap_epoch = context.swap_epoch.load(Relaxed);
        self.cache.retain(|kept| kept.swap_epoch == swap_epoch && !kept.is_obsolete());
    }

    /// Lets go of the scratch memory whose tensors are gone.
    pub fn trim_scratch(&mut self, context: &Context) {
        if context.scratch_has_garbage.load(Relaxed) {
            context.scratch_has_garbage.store(false, Relaxed);
            if self.scratch.trim() {
                self.cache.retain(|kept| !kept.uses_scratch_pool);
            }
        }
    }

    /// The storage of each pooled tensor, by id.
    fn supply_scratch(
        &mut self,
        context: &Context,
        lane: Lane,
        list: &CommandList<'_>,
        layout: &Layout,
    ) -> Result<FxHashMap<u64, Arc<Storage>>, Unrecorded> {
        if self.scratch.drop_outgrown(lane, &layout.scratch_blocks) {
            self.cache.retain(|kept| !kept.uses_scratch_pool);
        }
        let device = context.working_device().map_err(Unrecorded::Failed)?;
        self.scratch.supply(device, lane, &layout.scratch_blocks, &list.pooled).map_err(Unrecorded::OutOfScratch)
    }
}

/// Appends all of `request` that is baked into a recording. Its first word tells which fields follow.
fn add_to_key(request: &Request, key: &mut Vec<u64>) {
    match &request.task {
        Task::Run(node, _) => {
            key.extend([0, node.id, request.needed_steps.len() as u64]);
            key.extend(request.needed_steps.iter().map(|&step| step as u64));
        }
        Task::Transfer(used, transfer) => {
            let kind = match transfer {
                Transfer::Upload { .. } => 1,
                Transfer::Download(_) => 2,
                Transfer::InitializeImage => 3,
                Transfer::Fill(word) => 4 + u64::from(*word),
            };
            key.extend([kind, used.memory().id, used.range.bytes.start, used.range.bytes.end]);
        }
    }
    if let Some(staged) = &request.staged {
        key.extend(staged.place());
    }
}
