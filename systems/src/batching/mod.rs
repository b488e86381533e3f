//! Turns the dispatches of a level that share a pipeline into one.
//!
//! This file decides which go together, for a recording and for a plan alike.

mod merge;
mod pipeline;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use merge::merge;
pub(crate) use pipeline::{BatchJob, BatchJobs, BatchedPipeline};
use rustc_hash::FxHashMap;
use tickgraph_shader::{Arrangement, Unbatchable};
use tickgraph_vulkan::{DescriptorKind, Limits, Slot};

use crate::context::Context;
use crate::graph::{Counts, DispatchNode};
use crate::{Batching, Error};

/// A batch saves the launch of each dispatch, and costs its level a few dependent loads.
const FEWEST_WORTHWHILE: usize = 4;
/// Above this the launch is a small part of a dispatch, and looking up the instance can cost more.
const MOST_WORTHWHILE_WORKGROUPS: u64 = 256;
/// This keeps a table under the least binding size that a device may have.
const MOST_WORKGROUPS: u32 = 1 << 20;
/// The lengths of descriptor arrays. Each is a pipeline to build, and what a batch leaves over is padding to write.
const CAPACITIES: [u16; 4] = [16, 64, 256, 1024];

/// Why dispatches that share a pipeline are issued one by one.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("batching is off")]
    Off,
    #[error("in debug mode each dispatch keeps its label")]
    Debug,
    #[error("it pays only for {FEWEST_WORTHWHILE} dispatches or more")]
    Few,
    #[error("it pays only for up to {0} workgroups each")]
    Large(u64),
    #[error("their workgroup counts are on the device")]
    Indirect,
    #[error("two would pass the device's limit of {1} {0}")]
    Limit(&'static str, u64),
    #[error("the device lacks {0}")]
    Feature(&'static str),
    #[error(transparent)]
    Shader(#[from] Unbatchable),
    #[error("the batched pipeline failed: {0}")]
    Failed(#[from] Error),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Size {
    Small,
    Large,
    Indirect,
}

/// Dispatches of one level that share a pipeline, and that go the same way.
pub(crate) struct Group<'a> {
    /// Each with the number that it was given under.
    pub members: Vec<(usize, &'a DispatchNode)>,
    size: Size,
}

/// The fewest dispatches in a level that could be batched.
pub(crate) fn fewest_batched(context: &Context) -> usize {
    match context.options.batching {
        Batching::Off => usize::MAX,
        Batching::Auto => FEWEST_WORTHWHILE,
        Batching::Always => 1,
    }
}

/// Sorts the ready `dispatches` of a level into groups, in the order of their first members.
pub(crate) fn groups<'a>(
    context: &Context,
    dispatches: impl IntoIterator<Item = (usize, &'a DispatchNode)>,
) -> Vec<Group<'a>> {
    let (mut groups, mut known, most) = (Vec::new(), FxHashMap::default(), largest_member(context));
    for (number, dispatch) in dispatches {
        let Some(lowered) = dispatch.lowered() else { continue };
        let size = match workgroups(dispatch) {
            None => Size::Indirect,
            Some(count) if count > most => Size::Large,
            Some(_) => Size::Small,
        };
        let index = *known.entry((Arc::as_ptr(&lowered.pipelines), size)).or_insert_with(|| {
            groups.push(Group { members: Vec::new(), size });
            groups.len() - 1
        });
        groups[index].members.push((number, dispatch));
    }
    groups
}

impl Group<'_> {
    /// The batched pipeline for the group, which is started if this is the first call for it.
    pub fn request(&self, context: &Context) -> Result<BatchJob, Refusal> {
        match (context.options.batching, self.size) {
            (Batching::Off, _) => return Err(Refusal::Off),
            _ if context.options.device.debug => return Err(Refusal::Debug),
            (_, Size::Indirect) => return Err(Refusal::Indirect),
            (_, Size::Large) => return Err(Refusal::Large(largest_member(context))),
            _ if self.members.len() < fewest_batched(context) => return Err(Refusal::Few),
            _ => {}
        }
        let (_, first) = self.members[0];
        let pipelines = first.pipelines().ok_or(Refusal::Off)?;
        let room = room(&pipelines.slots, context.limits())?;
        let is_enough = |&capacity: &u16| capacity >= room || usize::from(capacity) >= self.members.len();
        let tier = CAPACITIES.iter().position(is_enough).unwrap_or(CAPACITIES.len() - 1);
        let arrangement = Arrangement::of(self.members.iter().filter_map(|(_, dispatch)| counts(dispatch)));
        let start = || pipeline::start(context, first, CAPACITIES[tier].min(room), arrangement);
        Ok(pipelines.batched[tier][arrangement as usize].get_or_init(start).clone())
    }

    /// The members of each dispatch, as even in number as the device's limits allow.
    pub fn batches(&self, batched: &BatchedPipeline, limits: &Limits) -> Vec<Range<usize>> {
        let count = self.members.len();
        let most_members = count.div_ceil(count.div_ceil(batched.table.capacity() as usize));
        let (mut batches, mut start, mut total) = (Vec::new(), 0, 0);
        for (index, (_, dispatch)) in self.members.iter().enumerate() {
            let own = workgroups(dispatch).unwrap_or(0);
            if index - start == most_members || total + own > most_workgroups(limits) {
                batches.push(std::mem::replace(&mut start, index)..index);
                total = 0;
            }
            total += own;
        }
        batches.push(start..count);
        batches
    }
}

fn counts(dispatch: &DispatchNode) -> Option<[u32; 3]> {
    if let Counts::Direct(counts) = dispatch.lowered()?.counts { Some(counts) } else { None }
}

fn workgroups(dispatch: &DispatchNode) -> Option<u64> {
    Some(counts(dispatch)?.into_iter().fold(1_u64, |product, count| product.saturating_mul(count.into())))
}

/// In one batch, whose workgroups may all lie along x.
fn most_workgroups(limits: &Limits) -> u64 {
    limits.workgroups[0].min(MOST_WORKGROUPS).into()
}

fn largest_member(context: &Context) -> u64 {
    let allowed = most_workgroups(context.limits());
    if context.options.batching == Batching::Always { allowed } else { allowed.min(MOST_WORTHWHILE_WORKGROUPS) }
}

/// How many instances of a shader with these slots fit the device's limits, beside the table.
fn room(slots: &[Slot], limits: &Limits) -> Result<u16, Refusal> {
    let count = |kind| slots.iter().filter(|slot| slot.kind == kind).count() as u64;
    let needs = [
        ("storage buffers", limits.storage_buffers, count(DescriptorKind::Storage), 1),
        ("uniform blocks", limits.uniform_buffers, count(DescriptorKind::Uniform), 0),
        ("images", limits.storage_images, count(DescriptorKind::Image), 0),
        ("buffers and images", limits.resources, slots.len() as u64, 1),
        ("workgroups along z", limits.workgroups[2].into(), 1, 0),
    ];
    needs.into_iter().try_fold(u16::MAX, |room, (what, limit, each, table)| {
        if limit < 2 * each + table {
            return Err(Refusal::Limit(what, limit));
        }
        Ok((limit - table).checked_div(each).map_or(room, |own| own.min(room.into()) as u16))
    })
}
