//! Replaces the batched dispatches of a recording's levels with their batches.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_vulkan::{Descriptor, Device, Dispatch, Groups, Level, Pipeline, Span, Work};

use super::{BatchJob, BatchedPipeline, fewest_batched, groups};
use crate::Result;
use crate::context::Context;
use crate::graph::DispatchNode;

/// What merging has left to do, and to keep.
#[derive(Default)]
pub(crate) struct Merged {
    /// The pipelines that were not built in time, whose dispatches stay apart.
    pub unfinished: Vec<BatchJob>,
    /// Batches with the same table share it, so that one that is repeated need not be bound again.
    tables: FxHashMap<Vec<u8>, Span>,
}

/// Each of `dispatches` has the position of its work in its level. If `patient`, it blocks for the pipelines.
pub(crate) fn merge(
    context: &Context,
    levels: &mut [Level],
    dispatches: Vec<Vec<(usize, &DispatchNode)>>,
    patient: bool,
) -> Result<Merged> {
    // All are asked for before any is waited for, so that they are built side by side.
    let mut wanted = Vec::new();
    for (level, dispatches) in levels.iter_mut().zip(dispatches) {
        if dispatches.len() >= fewest_batched(context) {
            let requests =
                groups(context, dispatches).into_iter().filter_map(|group| Some((group.request(context).ok()?, group)));
            wanted.push((level, requests.collect::<Vec<_>>()));
        }
    }
    if patient {
        let is_built = || wanted.iter().flat_map(|(_, groups)| groups).all(|(job, _)| job.get().is_some());
        context.shaders.progress().wait_until(is_built, context.options.timeout);
    }

    let mut merged = Merged::default();
    for (level, groups) in wanted.into_iter().filter(|(_, groups)| !groups.is_empty()) {
        let mut works: Vec<_> = std::mem::take(&mut level.work).into_iter().map(Some).collect();
        for (job, group) in groups {
            let Some(Ok(batched @ BatchedPipeline { pipeline: Some(pipeline), .. })) = job.get() else {
                if job.get().is_none() && !merged.unfinished.iter().any(|known| Arc::ptr_eq(known, &job)) {
                    merged.unfinished.push(job);
                }
                continue;
            };
            for batch in group.batches(batched, context.limits()) {
                let members = group.members[batch].iter().filter_map(|&(position, _)| match works[position].take() {
                    Some(Work::Dispatch(dispatch)) => Some(dispatch),
                    _ => None,
                });
                let dispatch = merged.join(context.working_device()?, batched, pipeline, members.collect())?;
                level.work.push(Work::Dispatch(dispatch));
            }
        }
        level.work.extend(works.into_iter().flatten());
    }
    Ok(merged)
}

impl Merged {
    pub fn table_bytes(&self) -> usize {
        self.tables.keys().map(Vec::len).sum()
    }

    fn table(&mut self, device: &Arc<Device>, bytes: Vec<u8>) -> Result<Span> {
        if let Some(known) = self.tables.get(&bytes) {
            return Ok(known.clone());
        }
        // A descriptor cannot be empty.
        let span = device.create_table(&bytes)?.into_span(0..bytes.len().max(1) as u64);
        Ok(self.tables.entry(bytes).or_insert(span).clone())
    }

    fn join(
        &mut self,
        device: &Arc<Device>,
        BatchedPipeline { table, table_position, .. }: &BatchedPipeline,
        pipeline: &Arc<Pipeline>,
        mut members: Vec<Dispatch>,
    ) -> Result<Dispatch> {
        let instances = members.iter().map(|member| match member.groups {
            Groups::Direct(counts) => (counts, member.push.as_slice()),
            Groups::Indirect(_) => ([0; 3], &[][..]),
        });
        let (bytes, counts) = table.fill(instances);
        let table_span = self.table(device, bytes)?;

        let (capacity, slots) = (table.capacity() as usize, members[0].descriptors.len());
        let mut descriptors = SmallVec::with_capacity(slots * capacity + 1);
        members.iter_mut().for_each(|member| member.descriptors.reverse());
        for _ in 0..slots {
            let first = descriptors.len();
            descriptors.extend(members.iter_mut().filter_map(|member| member.descriptors.pop()));
            // Every element of an array must be valid, whether or not a workgroup reaches it.
            let Descriptor { span, .. } = &descriptors[first];
            let padding = std::iter::repeat_n(span.clone(), capacity - members.len());
            descriptors.extend(padding.map(|span| Descriptor { span, reads: false, writes: false }));
        }
        descriptors.insert(table_position * capacity, Descriptor { span: table_span, reads: true, writes: false });
        Ok(Dispatch {
            pipeline: pipeline.clone(),
            descriptors,
            push: SmallVec::new(),
            groups: Groups::Direct(counts),
            unbounded: members.iter().any(|member| member.unbounded),
            label: None,
        })
    }
}
