//! Builds the batched form of a pipeline, off the tick's thread. If that fails, its dispatches stay apart.

use std::sync::{Arc, OnceLock};

use tickgraph_shader::{Arrangement, BatchTable, Batched, Unbatchable};
use tickgraph_vulkan::{DescriptorKind, Pipeline, PipelineSource, Slot};

use super::{CompilerState, Job, Pipelines, Shaders, Slots, Variant};
use crate::Error;

pub(crate) type BatchJob = Arc<OnceLock<Result<BatchedPipeline, BatchFailure>>>;

pub(crate) struct BatchedPipeline {
    /// `None` in a world with no device.
    pub pipeline: Option<Arc<Pipeline>>,
    pub table: BatchTable,
    /// How many of the shader's own slots come before the table's.
    pub table_position: usize,
}

/// Why a pipeline has no batched form.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BatchFailure {
    #[error("the device lacks {0}")]
    Feature(&'static str),
    #[error(transparent)]
    Shader(#[from] Unbatchable),
    #[error("the batched pipeline failed: {0}")]
    Pipeline(#[from] Error),
}

impl Shaders {
    /// The form of `plain` for up to `capacity` dispatches. It is started if this is the first call for it.
    pub fn batched(
        &self,
        variant: &Job<Variant>,
        plain: &Pipelines,
        form: (u16, Arrangement),
        label: &dyn std::fmt::Display,
    ) -> BatchJob {
        let mut known = plain.batched.lock();
        if let Some((_, job)) = known.iter().find(|(other, _)| *other == form) {
            return job.clone();
        }
        let variant = variant.clone();
        let slots = plain.slots.clone();
        let subgroup_size = plain.subgroup_size;
        let name = format!("batch of {label}");
        let job = self.threads.start(BatchJob::default(), move |state| {
            let built = build(state, variant.wait().as_ref().map_err(Error::clone)?, slots, subgroup_size, form, &name);
            built.inspect_err(|failure| tracing::debug!(target: "tickgraph", "no {name}: {failure}"))
        });
        known.push((form, job.clone()));
        job
    }
}

fn build(
    state: &CompilerState,
    variant: &Variant,
    mut slots: Slots,
    subgroup_size: Option<u32>,
    (capacity, arrangement): (u16, Arrangement),
    name: &str,
) -> Result<BatchedPipeline, BatchFailure> {
    let Batched { module, table } = variant.module.batched(&variant.interface, capacity, arrangement)?;
    if let Some(device) = &state.device
        && let Some(feature) = module.features().iter().find(|feature| !device.info().supports(feature))
    {
        return Err(BatchFailure::Feature(feature));
    }
    for slot in &mut slots {
        slot.count = capacity.into();
    }
    let table_position = slots.partition_point(|slot| (slot.set, slot.binding) < (0, table.binding()));
    slots.insert(table_position, Slot { set: 0, binding: table.binding(), kind: DescriptorKind::Storage, count: 1 });
    let source = PipelineSource { module: &module, constants: &variant.constants, slots: &slots, subgroup_size, name };
    Ok(BatchedPipeline { pipeline: state.build_pipeline(&source, false)?, table, table_position })
}
