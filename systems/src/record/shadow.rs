//! Gives each instrumented dispatch of a recording its table and its part of shadow memory.
//!
//! Shadow memory starts with the marks of every pooled scratch tensor, which last for the whole recording. The cells
//! follow, and are cleared for each dispatch. A sanitized tick has a barrier after everything, so all dispatches take
//! turns in the same cells, as do all recordings of one queue.

use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use tickgraph_shader::{Probes, Shadowed};
use tickgraph_vulkan::{Descriptor, Device, Level, Location, Storage, Work};

use super::commands::{Command, CommandList};
use crate::Result;
use crate::context::Context;
use crate::memory::{TensorRange, Use};
use crate::nodes::{DispatchNode, Step};
use crate::queue::{CheckedStep, Evidence};

/// Memory whose shadow would not fit in this much is not checked.
const MOST_BYTES: u64 = 1 << 30;
/// Shared memory is checked in as many workgroups as have their cells in this much.
const MOST_SHARED_BYTES: u64 = 256 << 20;
/// And in at most this many, if their number is on the device.
const MOST_INDIRECT_WORKGROUPS: u64 = 256;

/// What a recording needs for its checks. It is empty if no option asks for any.
#[derive(Default)]
pub(super) struct Shadow {
    /// What comes before all other work.
    pub first: Option<Level>,
    /// By command: the fills that come before it, and the descriptors that follow its own.
    fills: FxHashMap<usize, Vec<Work>>,
    descriptors: FxHashMap<usize, Vec<Descriptor>>,
    /// In serial order.
    pub checked: Vec<CheckedStep>,
}

/// Where things are in shadow memory, in words.
struct Planner<'a> {
    context: &'a Context,
    most_words: u64,
    /// By the id of a pooled tensor.
    marks: FxHashMap<u64, u64>,
    first_cell: u64,
    /// By command: the words to set, and their value.
    fills: Vec<(usize, Range<u64>, u32)>,
    end: u64,
}

impl Shadow {
    /// `memory` is the shadow memory of the queue, which is replaced if it is too small.
    pub fn new(context: &Context, list: &CommandList, memory: &mut Weak<Storage>) -> Result<Self> {
        let mut shadow = Self::default();
        if !context.options.instruments_shaders() {
            return Ok(shadow);
        }
        let device = context.working_device()?;
        let mut planner = Planner::new(context, list);
        let mut written = FxHashSet::default();
        let mut shadowed = Vec::new();
        for (index, &command) in list.commands.iter().enumerate() {
            let probes = command.dispatch().and_then(|dispatch| dispatch.pipelines()?.probes.as_ref());
            let mut evidence = None;
            if let Some((dispatch, probes)) = command.dispatch().zip(probes) {
                let bytes = planner.table(device, index, dispatch, probes, command.uses());
                let table = device.create_table(&bytes)?;
                shadow.descriptors.insert(index, vec![descriptor(&table, table.size())]);
                shadowed.extend(probes.has_shadow.then_some(index));
                evidence = Some(Evidence::Table(table));
            }
            if let Command::Step(node, step) = command {
                if let Step::Copy(both) = &node.steps.list[step]
                    && planner.marks.contains_key(&both[0].memory().id)
                    && !written.contains(&both[0].memory().id)
                {
                    evidence = Some(Evidence::UnwrittenSource(0.into()));
                }
                shadow.checked.extend(evidence.map(|evidence| CheckedStep { node: node.clone(), step, evidence }));
            }
            for (nth, used) in command.uses().iter().enumerate().filter(|(_, used)| used.writes) {
                written.insert(used.memory().id);
                if probes.is_none_or(|probes| probes.writes_unseen.get(nth) != Some(&false)) {
                    planner.mark_written(index, &used.range);
                }
            }
        }
        if !shadowed.is_empty() {
            shadow.supply(device, planner, &shadowed, memory)?;
        }
        Ok(shadow)
    }

    /// Gives the commands in `shadowed` their shadow memory.
    fn supply(
        &mut self,
        device: &Arc<Device>,
        planner: Planner,
        shadowed: &[usize],
        memory: &mut Weak<Storage>,
    ) -> Result {
        let bytes = 4 * planner.end.max(1);
        let storage = match memory.upgrade().filter(|storage| storage.size() >= bytes) {
            Some(storage) => storage,
            None => device.create_staging(bytes, Location::Device)?,
        };
        *memory = Arc::downgrade(&storage);
        let fill = |words: Range<u64>, word| Work::Fill { to: storage.span(4 * words.start..4 * words.end), word };
        if planner.first_cell > 0 {
            self.first = Some(Level { work: vec![fill(0..planner.first_cell, 0)], ..Level::default() });
        }
        for (index, words, word) in planner.fills.into_iter().filter(|(_, words, _)| !words.is_empty()) {
            self.fills.entry(index).or_default().push(fill(words, word));
        }
        for index in shadowed {
            self.descriptors.entry(*index).or_default().push(descriptor(&storage, bytes));
        }
        Ok(())
    }

    /// The levels that come before a command. Each fill has its own, since two may overlap.
    pub fn take_levels_before(&mut self, index: usize) -> impl Iterator<Item = Level> + use<> {
        self.fills.remove(&index).into_iter().flatten().map(|fill| Level { work: vec![fill], ..Level::default() })
    }

    pub fn descriptors(&self, index: usize) -> &[Descriptor] {
        self.descriptors.get(&index).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Planner<'a> {
    fn new(context: &'a Context, list: &CommandList) -> Self {
        let most_words = MOST_BYTES.min(context.limits().storage_binding_bytes) / 4;
        let mut marks = FxHashMap::default();
        let mut end = 0;
        for (&id, memory) in list.pooled.iter().filter(|_| context.options.sanitize) {
            let words = memory.size.div_ceil(4);
            if end + words > most_words / 2 {
                context.warnings.about(&memory.label).warn("the sanitizer has no room to note what is written to it");
                continue;
            }
            marks.insert(id, end);
            end += words;
        }
        Self { context, most_words, marks, first_cell: end, fills: Vec::new(), end }
    }

    fn mark_written(&mut self, index: usize, range: &TensorRange) {
        if let Some(first) = self.marks.get(&range.memory.id) {
            self.fills.push((index, first + range.bytes.start / 4..first + range.bytes.end.div_ceil(4), 1));
        }
    }

    /// Lays out the cells of the dispatch that is command `index`, and gives its table.
    fn table(&mut self, device: &Device, index: usize, node: &DispatchNode, probes: &Probes, uses: &[Use]) -> Vec<u8> {
        let uses = &uses[..uses.len().min(probes.writes_unseen.len())];
        let workgroups = node.matched().and_then(|matched| matched.workgroups.or(matched.loop_workgroups));
        let workgroups = workgroups
            .map_or(MOST_INDIRECT_WORKGROUPS, |counts| counts.into_iter().map(u64::from).fold(1, u64::saturating_mul));
        let room = (MOST_SHARED_BYTES / 4).min((self.most_words - self.first_cell) / 2);
        let shared_workgroups = workgroups.min(room.checked_div(probes.shared_words()).unwrap_or(0));
        let mut end = self.first_cell + shared_workgroups * probes.shared_words();

        // All that is bound of a tensor has one run of cells, so that views which overlap share theirs.
        let mut runs = FxHashMap::<u64, Option<(u64, u64)>>::default();
        for used in uses.iter().filter(|used| used.writes && probes.has_shadow && used.memory().image.is_none()) {
            runs.entry(used.memory().id).or_insert_with(|| {
                let views = uses.iter().filter(|other| other.memory().id == used.memory().id);
                let start = views.clone().map(|view| view.range.bytes.start).min()?;
                let words = probes.buffer_words(views.map(|view| view.range.bytes.end).max()? - start);
                if end + words > self.most_words {
                    let tensor = &used.memory().label;
                    let warner = self.context.warnings.about(&node.label);
                    warner.warn(format_args!("the sanitizer has no room to look for races in {tensor}"));
                    return None;
                }
                end += words;
                Some((start, end - words))
            });
        }
        self.fills.push((index, self.first_cell..end, 0));
        self.end = self.end.max(end);

        let shadowed = |Use { range, .. }: &Use| Shadowed {
            bytes: range.len().try_into().unwrap_or(u32::MAX),
            cells: (runs.get(&range.memory.id).copied().flatten())
                .map(|(start, first)| (first + probes.buffer_words(range.bytes.start - start)) as u32),
            marks: self.marks.get(&range.memory.id).map(|first| (first + range.bytes.start / 4) as u32),
        };
        let rows: Vec<_> = uses.iter().map(shadowed).collect();
        Probes::table(&rows, self.first_cell as u32, shared_workgroups as u32, device.info().subgroup_size)
    }
}

fn descriptor(storage: &Arc<Storage>, bytes: u64) -> Descriptor {
    Descriptor { span: storage.span(0..bytes), reads: true, writes: true, skipped: 0 }
}
