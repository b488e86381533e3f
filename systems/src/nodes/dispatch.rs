//! One dispatch of a shader, on its way from linked to ready.
//!
//! It is linked with its [`Arguments`]. Once the shader has compiled, they are matched against it. Once its pipeline has
//! been built too, it is ready.

use std::sync::OnceLock;

use smallvec::SmallVec;
use tickgraph_plan::Workload;
use tickgraph_shader::{Key, Shader, Value};

use super::matching;
use crate::Result;
use crate::context::Context;
use crate::error::Label;
use crate::memory::{TensorRange, Use};
use crate::shaders::{Job, Pipelines, Shaders, Variant, finished};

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

/// What an algorithm gives its shader.
#[derive(Clone, Default)]
pub(crate) struct Arguments {
    pub bindings: SmallVec<[(Key, Given); 1]>,
    /// Every range that is bound, as read and written. Counts that are on the device come last.
    pub uses: SmallVec<[Use; 1]>,
    pub push: Vec<(Key, Value)>,
    pub counts: Counts,
    /// In a loop with a flag, where it leaves its counts for the loop to pass on in each round that runs.
    pub loop_counts: Option<Box<TensorRange>>,
    /// If it is a pass of a built-in reduction, the elements that a workgroup reduces.
    pub tile: Option<u32>,
}

/// What an algorithm binds under one key.
#[derive(Clone)]
pub(crate) enum Given {
    Tensors(SmallVec<[Argument; 1]>),
    Members(Box<Value>),
}

/// A bound view, by its position in [`Arguments::uses`].
#[derive(Clone, Copy)]
pub(crate) struct Argument {
    pub position: usize,
    pub reinterpreted: bool,
}

/// Where a dispatch's workgroup counts come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Counts {
    /// The length of its first tensor.
    #[default]
    Default,
    Direct([u32; 3]),
    /// Three words on the device, which are within its limits.
    Indirect,
}

/// A dispatch that has been matched against its shader.
pub(crate) struct Matched {
    /// One for each descriptor, in the order of the pipeline's slots. Counts that are on the device come last.
    pub uses: SmallVec<[Use; 1]>,
    pub push: SmallVec<[u8; 32]>,
    /// `None` if they are on the device.
    pub workgroups: Option<[u32; 3]>,
    /// In a loop with a flag, the counts of a round that runs.
    pub loop_workgroups: Option<[u32; 3]>,
    pub is_unbounded: bool,
    pub workload: Workload,
    pub pipelines: Job<Pipelines>,
}

impl Matched {
    /// Whether it has no workgroups, and so does nothing.
    pub fn is_empty(&self) -> bool {
        self.workgroups.is_some_and(|counts| counts.contains(&0))
    }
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

    /// Moves it along. Gives its failure, or else whether it is ready.
    pub(super) fn poll(&self, context: &Context, shaders: &mut Shaders) -> Result<bool> {
        let Some(variant) = self.variant.get() else { return Ok(false) };
        let matched = self.matched.get_or_init(|| {
            let variant = variant.as_ref().map_err(Clone::clone)?;
            let pipelines = |slots, workload: &Workload| {
                let job = self.variant_for(workload);
                shaders.pipelines(job, finished(job).unwrap_or(variant), slots, &self.label, self.purpose.is_none())
            };
            matching::match_arguments(context, &self.arguments, variant, pipelines)
        });
        match matched.as_ref().map(|matched| matched.pipelines.get()) {
            Err(error) | Ok(Some(Err(error))) => Err(self.label.blame(error.clone())),
            Ok(pipelines) => Ok(pipelines.is_some()),
        }
    }
}
