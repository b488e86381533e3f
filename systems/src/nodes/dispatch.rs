//! One dispatch of a shader, on its way from linked to ready.
//!
//! It is linked with its [`Arguments`]. Once the shader has compiled, they are matched against it. Once its pipeline has
//! been built too, it is ready.

use std::sync::OnceLock;

use itertools::Itertools;
use tickgraph_plan::Workload;
use tickgraph_shader::{Checks, Shader};

use super::arguments::Arguments;
use super::matching::{self, Matched};
use crate::Result;
use crate::context::Context;
use crate::error::Label;
use crate::memory::{Memory, Use};
use crate::shaders::{Job, PipelineSettings, Pipelines, Shaders, Variant, finished};

pub(crate) struct DispatchNode {
    /// The algorithm that it is, or is part of.
    pub label: Label,
    pub shader: Shader,
    pub variant: Job<Variant>,
    /// What it does for the entity of `label`, if the engine added it.
    pub purpose: Option<&'static str>,
    pub arguments: Arguments,
    pub matched: OnceLock<Result<Matched>>,
}

impl DispatchNode {
    pub fn matched(&self) -> Option<&Matched> {
        self.matched.get()?.as_ref().ok()
    }

    /// `None` until it is ready.
    pub fn pipelines(&self) -> Option<&Pipelines> {
        finished(&self.matched()?.pipelines)
    }

    /// The variant that its pipelines are made from, once it is matched.
    pub fn running_variant(&self) -> &Job<Variant> {
        self.variant_for(&self.matched().map(|matched| matched.workload).unwrap_or_default())
    }

    /// Pinned arithmetic is a few percent slower, which fusion cannot make up for where the arithmetic is what takes time.
    fn variant_for(&self, workload: &Workload) -> &Job<Variant> {
        let as_written = finished(&self.variant).and_then(|variant| variant.as_written.as_ref());
        as_written.filter(|_| workload.is_compute_bound()).unwrap_or(&self.variant)
    }

    pub(super) fn uses(&self) -> &[Use] {
        match self.matched() {
            Some(matched) if matched.is_empty() => &[],
            Some(matched) => &matched.uses,
            None => &self.arguments.uses,
        }
    }

    /// Warns, the first time, if its default workgroups are too few.
    pub(super) fn warn_of_workgroups(&self, context: &Context) {
        if let Some(Matched { too_few_workgroups: Some(too_few), uses, .. }) = self.matched() {
            too_few.warn(&self.arguments, uses, context.warnings.about(&self.label));
        }
    }

    /// What the options ask to be added to its shader, if anything. The engine's own shaders get nothing.
    fn checks(&self, context: &Context, variant: &Variant, addresses: u32) -> Option<Checks> {
        let options = &context.options;
        let prints = options.device.debug && variant.module.prints();
        let tensors = || self.arguments.uses.iter().map(Use::memory);
        (self.purpose.is_none() && (prints || options.checks_shaders())).then(|| Checks {
            memory: options.sanitize,
            floats: options.trap_nan,
            printf_name: prints.then(|| self.label.to_string()),
            has_aliases: !tensors().map(|memory| memory.id).all_unique(),
            has_scratch: tensors().any(|memory| memory.spec.memory == Memory::Scratch),
            addresses,
        })
    }

    /// Moves it along. Gives its failure, or else whether it is ready.
    pub(super) fn poll(&self, context: &Context, shaders: &mut Shaders) -> Result<bool> {
        let Some(variant) = self.variant.get() else { return Ok(false) };
        let matched = self.matched.get_or_init(|| {
            let variant = variant.as_ref().map_err(Clone::clone)?;
            let pipelines = |slots, addresses, workload: &Workload| {
                let job = self.variant_for(workload);
                let subgroup_size = self.arguments.subgroup_size;
                let checks = self.checks(context, variant, addresses);
                let settings = PipelineSettings { slots, subgroup_size, checks };
                shaders.pipelines(job, finished(job).unwrap_or(variant), settings, &self.label, self.purpose.is_none())
            };
            matching::match_arguments(context, &self.arguments, variant, context.warnings.about(&self.label), pipelines)
        });
        match matched.as_ref().map(|matched| matched.pipelines.get()) {
            Err(error) | Ok(Some(Err(error))) => Err(self.label.blame(error.clone())),
            Ok(pipelines) => Ok(pipelines.is_some()),
        }
    }
}
