//! Gives each instrumented dispatch of a recording its table and its part of shadow memory.
//!
//! Shadow memory starts with the marks of every pooled scratch tensor, which last for the whole recording. The cells
//! follow, and are cleared for each dispatch. A sanitized tick has a barrier after everything, so all dispatches take
//! turns in the same cells, as do all recordings of one queue.

use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use tickgraph_shader::{ImageFormat, PackedFormat, Probes, Shadowed};
use tickgraph_vulkan::{Descriptor, Device, Level, Location, Storage, Work};

use super::commands::{Command, CommandList};
use crate::Result;
use crate::context::Context;
use crate::memory::{Memory, TensorRange};
use crate::nodes::{DispatchNode, Matched, Step};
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
    tables: FxHashMap<usize, Arc<Storage>>,
    /// In serial order.
    pub checked: Vec<CheckedStep>,
}

/// Where things are in shadow memory, in words.
struct Planner<'a> {
    context: &'a Context,
    most_words: u64,
    /// By the id of a pooled tensor.
    marks: FxHashMap<u64, u64>,
    /// The ids of operators' error words, which any number of invocations may set.
    error_words: FxHashSet<u64>,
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
            if let Command::ClearErrorWord(word) = command {
                planner.error_words.insert(word.memory().id);
            }
            if let Some((dispatch, probes)) = command.dispatch().zip(probes)
                && let Some(matched) = dispatch.matched()
            {
                let bytes = planner.table(device, index, dispatch, matched, probes);
                let table = device.create_table(&bytes)?;
                shadow.descriptors.insert(index, vec![descriptor(&table, table.size())]);
                shadow.tables.insert(index, table.clone());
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

    /// Tells command `index` where the tensor of its `nth` use is, if it has checks.
    pub fn set_address(&self, index: usize, nth: usize, address: u64) -> Result {
        let Some(table) = self.tables.get(&index) else { return Ok(()) };
        Ok(table.write(Probes::address_bytes(nth), |bytes| bytes.copy_from_slice(&address.to_le_bytes()))?)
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
        Self { context, most_words, marks, error_words: FxHashSet::default(), first_cell: end, fills: Vec::new(), end }
    }

    fn mark_written(&mut self, index: usize, range: &TensorRange) {
        if let Some(first) = self.marks.get(&range.memory.id) {
            self.fills.push((index, first + range.bytes.start / 4..first + range.bytes.end.div_ceil(4), 1));
        }
    }

    /// Lays out the cells of the dispatch that is command `index`, and gives its table.
    fn table(
        &mut self,
        device: &Device,
        index: usize,
        node: &DispatchNode,
        matched: &Matched,
        probes: &Probes,
    ) -> Vec<u8> {
        let uses = &matched.uses[..matched.uses.len().min(probes.writes_unseen.len() + matched.addresses())];
        let workgroups = (matched.workgroups.or(matched.loop_workgroups))
            .map_or(MOST_INDIRECT_WORKGROUPS, |counts| counts.into_iter().map(u64::from).fold(1, u64::saturating_mul));
        let room = (MOST_SHARED_BYTES / 4).min((self.most_words - self.first_cell) / 2);
        let shared_workgroups = workgroups.min(room.checked_div(probes.shared_words()).unwrap_or(0));
        let mut end = self.first_cell + shared_workgroups * probes.shared_words();

        // The views of a tensor whose cells stand for equally many bytes have one run of cells, so that those which
        // overlap share theirs.
        let cell_bytes = |nth| matched.texels(nth).map_or(probes.cell_bytes.into(), |(format, _)| format.texel_bytes());
        let key = |nth: usize| (uses[nth].memory().id, cell_bytes(nth));
        let mut runs = FxHashMap::<(u64, u64), Option<(u64, u64)>>::default();
        for (nth, used) in uses.iter().enumerate() {
            if !used.writes || !probes.has_shadow || self.error_words.contains(&used.memory().id) {
                continue;
            }
            runs.entry(key(nth)).or_insert_with(|| {
                let views = (0..uses.len()).filter(|other| key(*other) == key(nth)).map(|it| &uses[it].range.bytes);
                let start = views.clone().map(|view| view.start).min()?;
                let words = Probes::cell_words(views.map(|view| view.end).max()? - start, cell_bytes(nth));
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

        let mut rows = Vec::with_capacity(uses.len());
        for (nth, TensorRange { memory, bytes }) in uses.iter().map(|used| &used.range).enumerate() {
            let run = runs.get(&key(nth)).copied().flatten();
            let texels = matched.texels(nth);
            // An operator's own scratch memory may hold infinities on purpose, such as the minimum of no values.
            let is_internal = memory.spec.memory == Memory::Scratch && memory.label.entity.is_none();
            rows.push(Shadowed {
                bytes: (bytes.end - bytes.start).try_into().unwrap_or(u32::MAX),
                cells: run
                    .map(|(start, first)| (first + Probes::cell_words(bytes.start - start, cell_bytes(nth))) as u32),
                marks: self.marks.get(&memory.id).map(|first| (first + bytes.start / 4) as u32),
                float_channels: if is_internal { 0 } else { texels.map_or(1, |(format, _)| float_channels(format)) },
                extent: texels.map_or([0; 3], |(_, extent)| extent),
                texel_bytes: texels.map_or(0, |(format, _)| format.texel_bytes() as u32),
            });
        }
        let subgroup_size = node.arguments.subgroup_size.unwrap_or(device.info().subgroup_size);
        Probes::table(&rows, self.first_cell as u32, shared_workgroups as u32, subgroup_size)
    }
}

/// How many channels of `format` can hold a NaN or an infinity.
fn float_channels(format: ImageFormat) -> u32 {
    match format.packed {
        Some(PackedFormat::Rg11B10Float) => 3,
        _ if format.scalar.is_float() => format.channels,
        _ => 0,
    }
}

fn descriptor(storage: &Arc<Storage>, bytes: u64) -> Descriptor {
    Descriptor { span: storage.span(0..bytes), reads: true, writes: true, skipped: 0 }
}
