//! Recordings of requests, kept so that a tick like an earlier one records nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::Resource;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_vulkan::{Descriptor, Dispatch, Groups, Lane, Level, RecordOptions, Recording, Span, Storage, Work};

use super::{ChunkWatch, Layout, Request, Staged, Task};
use crate::context::Context;
use crate::graph::{Cell, Counts, DispatchNode, Part, SequenceNode, Step};
use crate::{Error, Result};

/// The cache drops its older half above this many recordings, or this many commands in them.
const MOST_RECORDINGS: usize = 1024;
const MOST_COMMANDS: usize = 1 << 18;

/// A recording, and what the host must know to submit it again.
pub(crate) struct Replay {
    pub recording: Arc<Recording>,
    /// The sequence and the step of each timed level. A run's steps are together.
    pub timed: Vec<(Arc<SequenceNode>, usize)>,
    /// The storage that each swappable tensor must have for the recording to apply.
    before: Vec<(Arc<Cell>, Arc<Storage>)>,
    /// The storage that each swapped tensor has afterwards.
    after: Vec<(Arc<Cell>, Arc<Storage>)>,
    nodes: Vec<Arc<SequenceNode>>,
    transferred: Vec<Arc<Cell>>,
    chunks: Vec<ChunkWatch>,
    commands: usize,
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
    entries: FxHashMap<Vec<u64>, SmallVec<[Entry; 1]>>,
    /// Reused for every look-up.
    key: Vec<u64>,
    clock: u64,
    recordings: usize,
    commands: usize,
}

impl Replays {
    pub fn new(options: RecordOptions) -> Self {
        Self { options, entries: FxHashMap::default(), key: Vec::new(), clock: 0, recordings: 0, commands: 0 }
    }

    pub fn len(&self) -> usize {
        self.recordings
    }

    /// The replay of `requests`, and whether it had to be recorded.
    pub fn find_or_record(
        &mut self,
        context: &Context,
        lane: Lane,
        requests: &[Request],
    ) -> Result<(Arc<Replay>, bool)> {
        self.clock += 1;
        self.key.clear();
        self.key.extend([context.swap_epoch.load(Relaxed), lane.index() as u64]);
        requests.iter().for_each(|request| describe(request, &mut self.key));
        let mut candidates = self.entries.get_mut(&self.key).into_iter().flatten();
        if let Some(entry) = candidates.find(|entry| entry.replay.is_usable()) {
            entry.used_at = self.clock;
            return Ok((entry.replay.clone(), false));
        }

        let replay = Arc::new(Draft::new(context, requests).record(lane, requests, &self.options)?);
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

/// A replay in the making.
struct Draft<'a> {
    context: &'a Context,
    layout: Layout,
    levels: Vec<Level>,
    swappable: FxHashMap<u64, (Arc<Cell>, Arc<Storage>)>,
}

impl<'a> Draft<'a> {
    fn new(context: &'a Context, requests: &[Request]) -> Self {
        let steps = requests.iter().map(|request| request.node().map_or(1, |node| node.steps.list.len())).sum();
        Self {
            context,
            layout: Layout::new(context.options.barriers, steps),
            levels: Vec::new(),
            swappable: FxHashMap::default(),
        }
    }

    fn record(mut self, lane: Lane, requests: &[Request], options: &RecordOptions) -> Result<Replay> {
        let last_downloads =
            requests.iter().rev().take_while(|request| matches!(request.task, Task::Download(..))).count();
        let (mut timed, mut downloads, mut downloads_level) = (Vec::new(), Vec::new(), 0);
        self.level(0).work.reserve(requests.len());
        for (position, request) in requests.iter().enumerate() {
            if let Some((part, write)) = request.part() {
                let (level, work) = (self.layout.place_transfer(part, write).level, self.transfer(request, part)?);
                if position < requests.len() - last_downloads {
                    self.level(level).work.push(work);
                } else {
                    // Nothing waits for these, so they can share a level and be gathered.
                    downloads_level = downloads_level.max(level);
                    downloads.push(work);
                }
            }
            let Some(node) = request.node() else { continue };
            let words = || node.steps.error_words.iter().map(|word| Part::whole(word.cell.clone()));
            for word in words() {
                let (level, to) = (self.layout.place_transfer(&word, true).level, self.span(&word)?);
                self.level(level).work.push(Work::Fill { to, word: 0 });
            }
            for (index, step) in node.steps.list.iter().enumerate() {
                if let (Some(placement), Some(work)) = (self.layout.place_step(step, node.timed), self.step(step)?) {
                    let level = self.level(placement.level);
                    level.work.push(work);
                    level.timed |= node.timed;
                    timed.extend(node.timed.then(|| (node.clone(), index)));
                }
            }
            for (word, to) in words().zip((0..).map_while(|index| Some(request.staged.as_ref()?.span(4 * index, 4)))) {
                let (level, from) = (self.layout.place_transfer(&word, false).level, self.span(&word)?);
                self.level(level).work.push(Work::Copy { from, to });
            }
        }
        if !downloads.is_empty() {
            self.level(downloads_level).work.append(&mut downloads);
        }

        self.levels.retain(|level| !level.work.is_empty());
        let commands = self.levels.iter().map(|level| level.work.len()).sum();
        let after =
            self.layout.swapped().map(|(cell, holder)| Ok((cell.clone(), holder.storage()?))).collect::<Result<_>>()?;
        Ok(Replay {
            recording: Arc::new(self.context.working_device()?.record(lane, self.levels, options)?),
            timed,
            before: self.swappable.into_values().collect(),
            after,
            nodes: requests.iter().filter_map(Request::node).cloned().collect(),
            transferred: requests.iter().filter_map(|request| Some(request.part()?.0.cell.clone())).collect(),
            chunks: Staged::watch(requests.iter().filter_map(|request| request.staged.as_ref())),
            commands,
        })
    }

    fn level(&mut self, level: usize) -> &mut Level {
        if self.levels.len() <= level {
            self.levels.resize_with(level + 1, Level::default);
        }
        &mut self.levels[level]
    }

    fn transfer(&mut self, request: &Request, part: &Part) -> Result<Work> {
        let span = self.span(part)?;
        let staged = || {
            request
                .staged
                .as_ref()
                .map(|staged| staged.span(0, part.len()))
                .ok_or_else(|| Error::invalid("a transfer has no staging memory"))
        };
        Ok(match request.task {
            Task::Upload(..) => Work::Copy { from: staged()?, to: span },
            Task::Download(..) => Work::Copy { from: span, to: staged()? },
            Task::Fill(_, word) => Work::Fill { to: span, word },
            _ => Work::Initialize(span),
        })
    }

    fn step(&mut self, step: &Step) -> Result<Option<Work>> {
        Ok(match step {
            Step::Dispatch(dispatch) => self.dispatch(dispatch)?.map(Work::Dispatch),
            Step::Copy { from, to } => Some(Work::Copy { from: self.span(from)?, to: self.span(to)? }),
            Step::Fill { to, word } => Some(Work::Fill { to: self.span(to)?, word: *word }),
            Step::Swap(first, second) => {
                self.storage(first)?;
                self.storage(second)?;
                None
            }
        })
    }

    fn dispatch(&mut self, node: &DispatchNode) -> Result<Option<Dispatch>> {
        let Some(lowered) = node.lowered() else { return Ok(None) };
        let Some(Ok(pipeline)) = lowered.pipeline.as_ref().and_then(|job| job.get()) else { return Ok(None) };
        let mut descriptors = SmallVec::with_capacity(lowered.bound.len());
        for bound in &lowered.bound {
            // A descriptor cannot be empty. One byte holds no element of an array of words.
            let bytes = bound.part.bytes.start..bound.part.bytes.end.max(bound.part.bytes.start + 1);
            let (span, filled) = (self.storage(&bound.part.cell)?.span(bytes), bound.part.len() > 0);
            descriptors.push(Descriptor { span, reads: bound.reads && filled, writes: bound.writes && filled });
        }
        Ok(Some(Dispatch {
            pipeline: pipeline.clone(),
            descriptors,
            push: lowered.push.clone(),
            groups: match &lowered.counts {
                Counts::Direct(counts) => Groups::Direct(*counts),
                Counts::Indirect(part) => Groups::Indirect(self.span(part)?),
            },
            unbounded: lowered.unbounded,
            label: self.context.options.device.debug.then(|| node.label.short()),
        }))
    }

    fn span(&mut self, part: &Part) -> Result<Span> {
        Ok(self.storage(&part.cell)?.span(part.bytes.clone()))
    }

    /// The storage that `cell` has at this point of the recording.
    fn storage(&mut self, cell: &Arc<Cell>) -> Result<Arc<Storage>> {
        if cell.swappable.load(Relaxed) {
            self.swappable.insert(cell.id, (cell.clone(), cell.storage()?));
        }
        self.layout.holder(cell).storage()
    }
}
