//! One dispatch of a shader, on its way from linked to ready.

use std::sync::{Arc, LazyLock, OnceLock};

use smallvec::SmallVec;
use tickgraph_shader::{Key, Scalar, Shader, Value};
use tickgraph_vulkan::Pipeline;

use super::{Cell, Linker, Part, Step, Steps, bind};
use crate::components::{Bound, Groups};
use crate::context::Context;
use crate::error::Label;
use crate::shaders::{Job, Variant};
use crate::{Algorithm, Error, Memory, Result, Tensor, View};

static CLAMP_WORKGROUPS: LazyLock<Shader> =
    LazyLock::new(|| Shader::glsl(include_str!("clamp_workgroups.comp")).label("clamp_workgroups.comp"));

pub(crate) struct DispatchNode {
    /// The algorithm that it is, or is part of.
    pub label: Label,
    /// Whether the engine added it, so that plans leave it out.
    pub is_internal: bool,
    pub(super) given: SmallVec<[(Key, Given); 1]>,
    pub(super) push: Vec<(Key, Value)>,
    pub(super) counts: Option<Counts>,
    variant: Job<Variant>,
    lowered: OnceLock<Result<Lowered>>,
}

/// What an algorithm binds under one key.
pub(super) enum Given {
    Tensors { list: SmallVec<[Argument; 1]>, is_array: bool },
    Members(Value),
}

pub(super) struct Argument {
    pub part: Part,
    pub reinterpreted: bool,
}

#[derive(Clone)]
pub(crate) enum Counts {
    Direct([u32; 3]),
    /// Three words that are within the device's limits.
    Indirect(Part),
}

/// A dispatch that has been matched against its shader.
pub(crate) struct Lowered {
    /// In the order of the pipeline's slots.
    pub bound: SmallVec<[BoundPart; 1]>,
    pub push: SmallVec<[u8; 32]>,
    pub counts: Counts,
    pub unbounded: bool,
    /// `None` in a world with no device.
    pub pipeline: Option<Job<Arc<Pipeline>>>,
}

pub(crate) struct BoundPart {
    pub part: Part,
    pub reads: bool,
    pub writes: bool,
}

impl Lowered {
    /// Whether it has no workgroups, and so does nothing.
    pub fn is_empty(&self) -> bool {
        matches!(self.counts, Counts::Direct(counts) if counts.contains(&0))
    }
}

impl DispatchNode {
    /// Moves it along, and gives its outcome once it has a pipeline or has failed.
    pub fn poll(&self, context: &Context) -> Option<Result> {
        let variant = self.variant.get()?;
        let lowered = self.lowered.get_or_init(|| {
            let variant = variant.as_ref().map_err(Clone::clone)?;
            let (mut lowered, slots) = bind::lower(context, self, &variant.interface)?;
            let pipeline = || context.shaders.pipeline(&self.variant, variant, &slots, &self.label);
            lowered.pipeline = context.device.is_some().then(pipeline);
            Ok(lowered)
        });
        let failure = match lowered {
            Ok(Lowered { pipeline: Some(pipeline), .. }) => pipeline.get()?.as_ref().err(),
            other => other.as_ref().err(),
        };
        Some(failure.map_or(Ok(()), |error| Err(self.label.blame(error.clone()))))
    }

    pub fn lowered(&self) -> Option<&Lowered> {
        self.lowered.get()?.as_ref().ok()
    }

    pub(super) fn for_each_part(&self, mut visit: impl FnMut(&Part, bool)) {
        match self.lowered() {
            Some(lowered) if lowered.is_empty() => return,
            Some(lowered) => (lowered.bound.iter().filter(|bound| bound.reads || bound.writes))
                .for_each(|bound| visit(&bound.part, bound.writes)),
            None => self.arguments().for_each(|argument| visit(&argument.part, true)),
        }
        if let Some(Counts::Indirect(counts)) = &self.counts {
            visit(counts, false);
        }
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.given.iter().flat_map(|(_, given)| match given {
            Given::Tensors { list, .. } => list.as_slice(),
            Given::Members(_) => &[],
        })
    }
}

impl Linker<'_> {
    /// Appends the dispatch of `shader` that `algorithm` describes.
    pub(super) fn shader(&mut self, shader: &Shader, algorithm: &Algorithm, steps: &mut Steps) -> Result {
        let counts = match algorithm.workgroups.as_ref().map(|workgroups| &workgroups.0) {
            None => None,
            Some(Groups::Counts(counts)) => Some(Counts::Direct(*counts)),
            Some(Groups::From(view)) => Some(Counts::Indirect(self.clamped(view, steps)?)),
        };
        let mut given = SmallVec::with_capacity(algorithm.bindings.len());
        for (key, binding) in &algorithm.bindings {
            let mut arguments = |views: &[View]| {
                let argument = |view: &View| Ok(Argument { part: self.part(view)?, reinterpreted: view.reinterpreted });
                views.iter().map(argument).collect::<Result<_>>()
            };
            let linked = match &binding.0 {
                Bound::One(view) => Given::Tensors { list: arguments(std::slice::from_ref(view))?, is_array: false },
                Bound::Array(views) => Given::Tensors { list: arguments(views)?, is_array: true },
                Bound::Members(members) => Given::Members(Value::Members(members.clone())),
            };
            given.push((key.clone(), linked));
        }
        steps.list.push(Step::Dispatch(Arc::new(DispatchNode {
            label: self.label.clone(),
            is_internal: *shader == *CLAMP_WORKGROUPS,
            given,
            push: algorithm.push.clone(),
            counts,
            variant: self.context.shaders.variant(shader, &algorithm.constants),
            lowered: OnceLock::new(),
        })));
        Ok(())
    }

    /// Appends a dispatch that clamps the counts in `view`, and returns where it puts them.
    fn clamped(&mut self, view: &View, steps: &mut Steps) -> Result<Part> {
        let wanted = self.part(view)?;
        if (wanted.cell.dtype, wanted.elements(), wanted.cell.image) != (Scalar::U32.into(), 3, None) {
            let (label, found, dtype) = (&wanted.cell.label, wanted.elements(), wanted.cell.dtype);
            return Err(Error::invalid(format!(
                "workgroup counts are 3 u32 in a buffer, but {label} gives {found} of {dtype}"
            )));
        }
        let limits = self.context.limits();
        // The counts may lie anywhere, but a binding must be aligned.
        let (first, skipped) = (wanted.bytes.start / 4, wanted.bytes.start % limits.storage_alignment / 4);
        let source = View { elements: Some(first - skipped..first + 3), ..View::of_cell(wanted.cell) };
        let clamped =
            Cell::internal(self.context, "workgroup counts", &Tensor::zeros::<u32>(3).with_memory(Memory::Scratch))?;
        let clamp = Algorithm::new(CLAMP_WORKGROUPS.clone()).bind(source).bind(View::of_cell(clamped.clone()));
        self.algorithm(&clamp.push("most", limits.workgroups).push("first", skipped).workgroups(1), steps)?;
        Ok(Part::whole(clamped))
    }
}
