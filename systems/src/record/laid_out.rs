//! Runs the passes on a list of commands, and finds the fused and batched pipelines that their result needs.
//!
//! Work whose pipeline has not been built yet is issued as it was written. [`Pending`] says when to try again.

use std::sync::Arc;

use itertools::Either;
use tickgraph_plan::{BatchLimits, Fusions, Group, Item, Layout, ScratchSizes, Settings, Unbatched, fuse, lay_out};
use tickgraph_shader::Arrangement;

use super::commands::CommandList;
use super::stages;
use crate::context::Context;
use crate::shaders::{BatchJob, FusedPipeline, FusedShader, Shaders, Source};
use crate::{Barriers, Error};

/// A pipeline that saves this many barriers in one run takes less time to build than those do.
const BARRIERS_WORTH_WAITING: u64 = 50_000;
/// Looking for groups takes the host about as long for each command as a barrier takes the device. So it cannot pay in
/// one run with many more commands than levels.
const COMMANDS_WORTH_A_LEVEL: usize = 8;
/// So few commands take too little time to matter.
const FEW_COMMANDS: usize = 64;

/// For which pipelines a recording blocks, up to the timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waits {
    Never,
    /// And for fused pipelines that pay for themselves at once.
    ForBatches,
    ForAll,
}

pub(super) struct LaidOut<'a> {
    pub context: &'a Context,
    pub list: &'a CommandList<'a>,
    /// Its indices are those of [`Self::item`].
    pub layout: Layout,
    pub fusions: Fusions,
    pub pending: Pending,
    /// The shader of each group in `fusions`.
    shaders: Vec<Arc<FusedShader>>,
    /// Empty if nothing is fused, and each index is a command's.
    items: Vec<Item>,
}

/// The pipelines that a recording does without.
#[derive(Default)]
pub(super) struct Pending {
    batches: Vec<BatchJob>,
    fused: Vec<(Arc<FusedShader>, Vec<Source>)>,
    /// How many barriers each of the fused ones would save in a run.
    barriers: u64,
    /// Whether the search for groups was put off until the same work comes again.
    is_unsearched: bool,
}

impl<'a> LaidOut<'a> {
    /// Without fusion.
    pub fn new(context: &'a Context, list: &'a CommandList<'a>) -> Self {
        let layout = lay_out(&list.work, &scratch_sizes(list), &settings(context));
        let (fusions, pending, shaders, items) = Default::default();
        Self { context, list, layout, fusions, pending, shaders, items }
    }

    /// Fuses the groups whose pipelines are built, if the options allow it. `has_run` says whether this work has run before.
    pub fn fuse(&mut self, shaders: &Shaders, waits: Waits, has_run: bool) {
        let Self { context, list, .. } = *self;
        let options = &context.options;
        let keeps_apart = options.barriers == Barriers::AfterEverything || options.device.debug;
        if !options.may_fuse() || keeps_apart || self.layout.levels.len() < 2 {
            return;
        }
        let is_wide = list.commands.len() > FEW_COMMANDS + COMMANDS_WORTH_A_LEVEL * self.layout.levels.len();
        if is_wide && !has_run && waits != Waits::ForAll {
            self.pending.is_unsearched = true;
            return;
        }
        let (scratch, settings) = (scratch_sizes(list), settings(context));
        let stages = stages::describe(context, list);
        self.fusions = fuse(&list.work, &stages, &scratch, &self.layout, &settings, &stages::limits(context));

        for group in &self.fusions.groups {
            let shader = shaders.fused(&group.recipe);
            if shader.outcome().is_none() && !self.pending.fused.iter().any(|(known, _)| Arc::ptr_eq(known, &shader)) {
                let callers = group.callers.iter().zip(&group.recipe.calls);
                let sources = callers.map(|(&index, call)| stages::source(list.commands[index], call.shader));
                self.pending.fused.push((shader.clone(), sources.collect()));
            }
            self.shaders.push(shader);
        }
        self.pending.barriers = self.fusions.saved_levels.div_ceil(self.pending.fused.len().max(1)) as u64;
        if self.pending.start_fused(shaders, waits) {
            shaders.progress().wait_until(|| self.pending.has_all_fused(), options.timeout);
        }
        // All are taken up together, so that a tick is recorded again only once.
        if self.pending.has_all_fused() {
            self.pending.fused.clear();
        }
        let pipeline = |group| Some(self.fused_pipeline(group).filter(|_| self.pending.fused.is_empty())?.pipelines.id);
        if (0..self.shaders.len()).any(|group| pipeline(group).is_some()) {
            let (items, work) = self.fusions.apply(&list.work, pipeline);
            self.layout = lay_out(&work, &scratch, &settings);
            self.items = items;
        }
    }

    /// Starts the pipelines of all batches, so that they are built side by side, and notes those that are not built yet.
    pub fn start_batches(&mut self, shaders: &Shaders, waits: Waits) {
        let groups = self.layout.levels.iter().flat_map(|level| &level.groups);
        let mut jobs: Vec<_> = groups.filter_map(|group| self.batched_pipeline(shaders, group).ok()).collect();
        jobs.sort_unstable_by_key(Arc::as_ptr);
        jobs.dedup_by_key(|job| Arc::as_ptr(job));
        if waits != Waits::Never && !jobs.is_empty() {
            shaders.progress().wait_until(|| jobs.iter().all(|job| job.get().is_some()), self.context.options.timeout);
        }
        jobs.retain(|job| job.get().is_none());
        self.pending.batches = jobs;
    }

    /// What an index of the layout stands for.
    pub fn item(&self, index: usize) -> Item {
        self.items.get(index).copied().unwrap_or(Item::Single(index))
    }

    /// The commands that an index of the layout stands for.
    pub fn members(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        match self.item(index) {
            Item::Single(index) => Either::Left(std::iter::once(index)),
            Item::Fused(group) => Either::Right(self.fusions.groups[group].members.iter().copied()),
        }
    }

    pub fn fused_pipeline(&self, group: usize) -> Option<&FusedPipeline> {
        self.shaders[group].outcome()?.as_ref().ok()
    }

    /// Why the pipeline of a group could not be built, if it could not.
    pub fn failure(&self, group: usize) -> Option<&Error> {
        self.shaders[group].outcome()?.as_ref().err()
    }

    /// The pipeline for the batches of `group`. It is started if this is the first call for it.
    pub fn batched_pipeline(&self, shaders: &Shaders, group: &Group) -> Result<BatchJob, Unbatched> {
        let capacity = group.batches.as_ref().map_err(Clone::clone)?.capacity;
        // Such a dispatch has a level to itself, so it is the only member.
        if let Item::Single(index) = self.item(group.members[0])
            && self.list.commands[index].dispatch().and_then(|it| it.matched()).is_some_and(|it| it.addresses() > 0)
        {
            return Err(Unbatched::Addresses);
        }
        let counts = group.members.iter().filter_map(|&member| match self.item(member) {
            Item::Single(index) => self.list.commands[index].dispatch()?.matched()?.workgroups,
            Item::Fused(group) => Some([self.fusions.groups[group].workgroups, 1, 1]),
        });
        let form = (capacity, Arrangement::of(counts));
        let job = match self.item(group.members[0]) {
            Item::Single(index) => self.list.commands[index].dispatch().and_then(|first| {
                Some(shaders.batched(first.running_variant(), first.pipelines()?, form, &first.label))
            }),
            Item::Fused(group) => {
                self.fused_pipeline(group).map(|it| shaders.batched(&it.variant, &it.pipelines, form, &"fused groups"))
            }
        };
        job.ok_or(Unbatched::Off)
    }
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.fused.is_empty()
    }

    /// Counts another run of its recording, and says whether a new recording would have more of the pipelines.
    pub fn is_worth_recording_again(&self, shaders: &Shaders, waits: Waits) -> bool {
        let can_fuse = !self.fused.is_empty() && (self.start_fused(shaders, waits) || self.has_all_fused());
        let has_batches = || waits != Waits::Never || self.batches.iter().all(|job| job.get().is_some());
        self.is_unsearched || can_fuse || (!self.batches.is_empty() && has_batches())
    }

    /// Counts a run without the fused pipelines, starts those that are worth it, and says whether to wait for them.
    fn start_fused(&self, shaders: &Shaders, waits: Waits) -> bool {
        let waits = waits == Waits::ForAll || (waits == Waits::ForBatches && self.barriers >= BARRIERS_WORTH_WAITING);
        let is_worth_it = self.fused.iter().fold(waits, |any, (shader, _)| shader.count_run(self.barriers) | any);
        for (shader, sources) in self.fused.iter().filter(|_| is_worth_it) {
            shaders.build_fused(shader, sources);
        }
        waits
    }

    fn has_all_fused(&self) -> bool {
        self.fused.iter().all(|(shader, _)| shader.outcome().is_some())
    }
}

fn scratch_sizes(list: &CommandList<'_>) -> ScratchSizes {
    list.pooled.iter().map(|(&id, memory)| (id, memory.size)).collect()
}

fn settings(context: &Context) -> Settings {
    let limits = context.limits();
    let descriptors = [limits.storage_buffers, limits.uniform_buffers, limits.storage_images, limits.resources];
    Settings {
        shares_levels: context.options.barriers != Barriers::AfterEverything,
        shares_scratch: context.options.shares_scratch,
        batching: context.options.batching,
        debug: context.options.device.debug,
        limits: BatchLimits { descriptors, workgroups: limits.workgroups },
    }
}
