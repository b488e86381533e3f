//! Builds the batched form of a pipeline, off the tick's thread.

use std::sync::{Arc, OnceLock};

use tickgraph_shader::{Arrangement, BatchTable, Batched};
use tickgraph_vulkan::{DescriptorKind, Pipeline, PipelineSource, Slot};

use super::{CAPACITIES, Refusal};
use crate::context::Context;
use crate::graph::DispatchNode;
use crate::shaders::{Variant, Workshop};

pub(crate) type BatchJob = Arc<OnceLock<Result<BatchedPipeline, Refusal>>>;
/// A pipeline's batched forms, by capacity and arrangement, as far as they have been asked for.
pub(crate) type BatchJobs = [[OnceLock<BatchJob>; 2]; CAPACITIES.len()];

pub(crate) struct BatchedPipeline {
    /// `None` in a world with no device.
    pub pipeline: Option<Arc<Pipeline>>,
    pub table: BatchTable,
    /// How many of the shader's own slots come before the table's.
    pub table_position: usize,
}

/// Starts on the pipeline for up to `capacity` dispatches like `dispatch`, which is ready.
pub(super) fn start(context: &Context, dispatch: &DispatchNode, capacity: u16, arrangement: Arrangement) -> BatchJob {
    let (job, variant, name) =
        (BatchJob::default(), dispatch.variant().clone(), format!("batch of {}", dispatch.label));
    let slots = dispatch.pipelines().map(|pipelines| pipelines.slots.to_vec()).unwrap_or_default();
    let result = job.clone();
    context.shaders.start(move |workshop| {
        let variant = variant.wait().as_ref().map_err(|error| error.clone().into());
        let built = variant.and_then(|variant| build(workshop, variant, slots, (capacity, arrangement), &name));
        if let Err(refusal) = result.get_or_init(|| built) {
            tracing::debug!(target: "tickgraph", "no {name}: {refusal}");
        }
    });
    job
}

fn build(
    workshop: &Workshop,
    variant: &Variant,
    mut slots: Vec<Slot>,
    (capacity, arrangement): (u16, Arrangement),
    name: &str,
) -> Result<BatchedPipeline, Refusal> {
    let Batched { module, table } = variant.module.batched(&variant.interface, capacity, arrangement)?;
    slots.iter_mut().for_each(|slot| slot.count = capacity.into());
    let table_position = slots.partition_point(|slot| (slot.set, slot.binding) < (0, table.binding()));
    slots.insert(table_position, Slot { set: 0, binding: table.binding(), kind: DescriptorKind::Storage, count: 1 });
    let Some(device) = &workshop.device else { return Ok(BatchedPipeline { pipeline: None, table, table_position }) };

    if let Some(feature) = module.features().iter().find(|feature| !device.info().supports(feature)) {
        return Err(Refusal::Feature(feature));
    }
    let source = PipelineSource { module: &module, ..variant.source(&slots, name) };
    let (pipeline, _) = workshop.build_pipeline(device, &source)?;
    Ok(BatchedPipeline { pipeline: Some(pipeline), table, table_position })
}
