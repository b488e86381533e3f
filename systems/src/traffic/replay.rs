//! Recordings of requests, kept so that a tick like an earlier one records nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::Resource;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_vulkan::{Device, Lane, RecordOptions, Recording};

use super::draft::{Draft, Holding};
use super::scratch::{Demand, Pooled, ScratchPool};
use super::{ChunkWatch, Item, Layout, Request, Staged, Starved, Task};
use crate::Error;
use crate::batching::{BatchJob, merge};
use crate::context::Context;
use crate::graph::{Cell, SequenceNode};

/// The cache drops its older half above this many recordings, or this many commands in them.
const MOST_RECORDINGS: usize = 1024;
const MOST_COMMANDS: usize = 1 << 18;
/// About what a command takes of the host's memory, to count the tables of batches by.
const COMMAND_BYTES: usize = 256;

/// A recording, and what the host must know to submit it again.
pub(crate) struct Replay {
    pub recording: Arc<Recording>,
    /// The sequence and the step of each timed level. A run's steps are together.
    pub timed: Vec<(Arc<SequenceNode>, usize)>,
    /// The storage that each swappable tensor must have for the recording to apply.
    before: Vec<Holding>,
    /// The storage that each swapped tensor has afterwards.
    after: Vec<Holding>,
    nodes: Vec<Arc<SequenceNode>>,
    transferred: Vec<Arc<Cell>>,
    chunks: Vec<ChunkWatch>,
    commands: usize,
    uses_pool: bool,
    /// The batched pipelines that it does without. Once they are built, it is recorded again.
    unfinished: Vec<BatchJob>,
}

/// Why requests could not be recorded.
pub(crate) enum Unrecorded {
    /// Only the runs that use this tensor are concerned.
    Starved(Starved),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Unrecorded {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Replay {
    pub fn apply_swaps(&self) {
        self.after.iter().for_each(|(cell, storage)| cell.set_storage(storage.clone()));
    }

    pub fn undo_swaps(&self) {
        self.before.iter().for_each(|(cell, storage)| cell.set_storage(storage.clone()));
    }

    fn is_usable(self: &Arc<Self>) -> bool {
        // Timestamps are read when a run retires, and another run would overwrite them.
        (self.timed.is_empty() || Arc::strong_count(self) == 1)
            && self.before.iter().all(|(cell, storage)| cell.holds(storage))
    }

    fn can_be_bettered(&self, patient: bool) -> bool {
        !self.unfinished.is_empty() && (patient || self.unfinished.iter().all(|job| job.get().is_some()))
    }

    fn is_obsolete(&self) -> bool {
        self.nodes.iter().any(|node| node.is_superseded())
            || self.transferred.iter().any(|cell| cell.is_superseded())
            || self.chunks.iter().any(ChunkWatch::is_gone)
    }
}

struct Entry {
    replay: Arc<Replay>,
    used_at: u64,
}

#[derive(Resource)]
pub(crate) struct Replays {
    options: RecordOptions,
    pool: ScratchPool,
    entries: FxHashMap<Vec<u64>, SmallVec<[Entry; 1]>>,
    /// Reused for every look-up.
    key: Vec<u64>,
    clock: u64,
    recordings: usize,
    commands: usize,
}

impl Replays {
    pub fn new(options: RecordOptions) -> Self {
        let (pool, entries) = Default::default();
        Self { options, pool, entries, key: Vec::new(), clock: 0, recordings: 0, commands: 0 }
    }

    pub fn len(&self) -> usize {
        self.recordings
    }

    pub fn scratch_blocks(&self) -> usize {
        self.pool.len()
    }

    /// The replay of `requests`, and whether it had to be recorded. If `patient`, it blocks for
    /// the pipelines of batches.
    pub fn find_or_record(
        &mut self,
        context: &Context,
        lane: Lane,
        requests: &[Request],
        patient: bool,
    ) -> Result<(Arc<Replay>, bool), Unrecorded> {
        self.clock += 1;
        self.key.clear();
        self.key.extend([context.swap_epoch.load(Relaxed), lane.index() as u64]);
        requests.iter().for_each(|request| describe(request, &mut self.key));
        let mut candidates = self.entries.get_mut(&self.key).into_iter().flatten();
        if let Some(entry) = candidates.find(|entry| entry.replay.is_usable()) {
            entry.used_at = self.clock;
            if !entry.replay.can_be_bettered(patient) {
                return Ok((entry.replay.clone(), false));
            }
            let now = self.clock;
            self.retain(|entry| entry.used_at != now);
        }

        let replay = Arc::new(self.record(context, lane, requests, patient)?);
        if !replay.is_obsolete() {
            if self.recordings >= MOST_RECORDINGS || self.commands >= MOST_COMMANDS {
                let mut ages: Vec<_> = self.entries.values().flatten().map(|entry| entry.used_at).collect();
                let median = *ages.select_nth_unstable(self.recordings / 2).1;
                self.retain(|entry| entry.used_at >= median);
            }
            self.entries
                .entry(self.key.clone())
                .or_default()
                .push(Entry { replay: replay.clone(), used_at: self.clock });
            (self.recordings, self.commands) = (self.recordings + 1, self.commands + replay.commands);
        }
        Ok((replay, true))
    }

    /// Lets go of the recordings that use something destroyed or replaced.
    pub fn sweep(&mut self, swap_epoch: u64) {
        self.entries.retain(|key, _| key[0] == swap_epoch);
        self.retain(|entry| !entry.replay.is_obsolete());
    }

    /// Lets go of the scratch memory whose tensors are gone.
    pub fn trim_scratch(&mut self) {
        if self.pool.trim() {
            self.retain(|entry| !entry.replay.uses_pool);
        }
    }

    fn record(
        &mut self,
        context: &Context,
        lane: Lane,
        requests: &[Request],
        patient: bool,
    ) -> Result<Replay, Unrecorded> {
        let (device, mut items) = (context.working_device()?, Vec::with_capacity(requests.len()));
        requests.iter().for_each(|request| Item::all_of(request, &mut items));
        let layout = Layout::new(&items, context.options.barriers);
        let demand = layout.uses_pool.then(|| Demand::new(&items, &layout));
        let pooled = demand.as_ref().map(|demand| {
            self.supply(device, lane, demand).or_else(|_| {
                // What was destroyed in this tick would otherwise make room only at its end.
                self.sweep(context.swap_epoch.load(Relaxed));
                self.trim_scratch();
                self.supply(device, lane, demand)
            })
        });
        let pooled = pooled.transpose().map_err(Unrecorded::Starved)?;

        let mut draft = Draft::new(context, &items, &layout, pooled.unwrap_or_default())?;
        let merged = merge(context, &mut draft.levels, std::mem::take(&mut draft.dispatches), patient)?;
        if let Some(demand) = demand.filter(|_| context.options.poison_scratch) {
            draft.poison(&demand)?;
        }
        draft.levels.retain(|level| !level.work.is_empty());
        tracing::trace!(target: "tickgraph", items = items.len(), levels = draft.levels.len(), "recording");
        let [before, after] = draft.swaps()?;
        Ok(Replay {
            recording: Arc::new(device.record(lane, draft.levels, &self.options)?),
            timed: draft.timed,
            before,
            after,
            nodes: requests.iter().filter_map(Request::node).cloned().collect(),
            transferred: requests.iter().filter_map(|request| Some(request.part()?.0.cell.clone())).collect(),
            chunks: Staged::watch(requests.iter().filter_map(|request| request.staged.as_ref())),
            commands: items.len() + merged.table_bytes() / COMMAND_BYTES,
            uses_pool: layout.uses_pool,
            unfinished: merged.unfinished,
        })
    }

    fn supply(&mut self, device: &Arc<Device>, lane: Lane, demand: &Demand) -> Result<Pooled, Starved> {
        if self.pool.make_way(lane, demand) {
            self.retain(|entry| !entry.replay.uses_pool);
        }
        self.pool.supply(device, lane, demand)
    }

    fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.entries.retain(|_, entries| {
            entries.retain(|entry| keep(entry));
            !entries.is_empty()
        });
        self.recordings = self.entries.values().flatten().count();
        self.commands = self.entries.values().flatten().map(|entry| entry.replay.commands).sum();
    }
}

/// Appends all of `request` that is baked into a recording. The first words tell how many follow.
fn describe(request: &Request, key: &mut Vec<u64>) {
    let (tag, part, extra) = match &request.task {
        Task::Run(node, _) => {
            key.extend([0, node.id]);
            return key.extend(request.staged.iter().flat_map(|staged| staged.place()));
        }
        Task::Upload(part, _) => (1, part, 0),
        Task::Download(part, _) => (2, part, 0),
        Task::Fill(part, word) => (3, part, u64::from(*word)),
        Task::InitializeImage(part) => (4, part, 0),
    };
    key.extend([tag, part.cell.id, part.bytes.start, part.bytes.end]);
    key.extend(request.staged.as_ref().map_or([extra, 0], |staged| staged.place()));
}
