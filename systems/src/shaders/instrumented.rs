//! Builds the pipeline of a shader with checks in it.
//!
//! Algorithms are matched against the shader as it was written. The added bindings follow all others, and only the
//! recording knows of them.

use tickgraph_shader::{Checks, Instrumented};
use tickgraph_vulkan::{DescriptorKind, PipelineSource, Slot, descriptor_counts};

use super::threads::CompilerState;
use super::{Pipelines, Slots, Variant};
use crate::Result;
use crate::error::within;

pub(super) fn build(
    state: &CompilerState,
    variant: &Variant,
    slots: Slots,
    subgroup_size: Option<u32>,
    checks: &Checks,
    name: &str,
) -> Result<Pipelines> {
    let counts: Vec<_> = slots.iter().map(|slot| slot.count).collect();
    let Instrumented { module, table_binding: (set, table), probes } =
        variant.module.instrumented(&variant.interface, &counts, checks)?;
    let mut all = slots.clone();
    for nth in 0..=u32::from(probes.has_shadow) {
        all.push(Slot { set, binding: table.saturating_add(nth), kind: DescriptorKind::Storage, count: 1 });
    }
    if let Some(device) = &state.device {
        for (what, count, most) in descriptor_counts(&all, &device.info().limits) {
            within(format_args!("{what}, with those that checks and printf add,"), count, most)?;
        }
    }
    let source = PipelineSource { module: &module, constants: &variant.constants, slots: &all, subgroup_size, name };
    Ok(Pipelines { probes: Some(probes), ..Pipelines::new(state.build_pipeline(&source, true)?, slots, subgroup_size) })
}
