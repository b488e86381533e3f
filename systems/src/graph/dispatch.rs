//! One dispatch of a shader, on its way from linked to ready.

use std::sync::{Arc, LazyLock, OnceLock};

use smallvec::SmallVec;
use tickgraph_shader::{Key, Scalar, Shader, Value};

use super::{Cell, Linker, Part, Step, Steps, bind};
use crate::components::{Bound, Groups};
use crate::context::Context;
use crate::error::Label;
use crate::shaders::{Job, Pipelines, Variant};
use crate::{Algorithm, Error, Memory, Result, Tensor, View};

static CLAMP_WORKGROUPS: LazyLock<Shader> =
    LazyLock::new(|| Shader::glsl(include_str!("clamp_workgroups.comp")).label("clamp_workgroups.comp"));

pub(crate) struct DispatchNode {
    /// The algorithm that it is, or is part of.
    pub label: Label,
    pub shader: Shader,
    /// What it does to the entity of `label`, if the engine added it.
    pub purpose: Option<&'static str>,
    /// In a loop with a flag: where it puts its workgroup counts, and where it finds them for each round.
    gate: Option<Box<(Part, Part)>>,
    pub(super) given: SmallVec<[(Key, Given); 1]>,
    pub(super) push: Vec<(Key, Value)>,
    pub(super) counts: Option<Counts>,
    variant: Job<Variant>,
    lowered: OnceLock<Result<Lowered>>,
}

/// What an algorithm binds under one key.
#[derive(Clone)]
pub(super) enum Given {
    Tensors { list: SmallVec<[Argument; 1]>, is_array: bool },
    Members(Value),
}

#[derive(Clone)]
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
    pub pipelines: Job<Pipelines>,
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
            let pipelines = |slots: &[_]| {
                context.shaders.pipelines(&self.variant, variant, slots, &self.label, self.purpose.is_none())
            };
            let mut lowered = bind::lower(context, self, &variant.interface, pipelines)?;
            if let (Some((wanted, given)), Counts::Direct(counts), false) =
                (self.gate.as_deref(), &lowered.counts, lowered.is_empty())
            {
                if let Ok(storage) = wanted.cell.storage() {
                    storage.write(wanted.bytes.clone(), |bytes| bytes.copy_from_slice(bytemuck::bytes_of(counts)))?;
                }
                lowered.counts = Counts::Indirect(given.clone());
            }
            Ok(lowered)
        });
        let failure = match lowered {
            Ok(lowered) => lowered.pipelines.get()?.as_ref().err(),
            Err(error) => Some(error),
        };
        Some(failure.map_or(Ok(()), |error| Err(self.label.blame(error.clone()))))
    }

    /// A copy that writes its workgroup counts to `wanted` once, and is dispatched with those in `given`.
    pub(super) fn gated(&self, wanted: Part, given: Part) -> Result<Self> {
        if self.gate.is_some() || matches!(self.counts, Some(Counts::Indirect(_))) {
            return Err(Error::invalid(format!(
                "a loop with a flag cannot hold another, or an indirect dispatch, as of {}",
                self.label
            )));
        }
        Ok(Self {
            label: self.label.clone(),
            shader: self.shader.clone(),
            purpose: self.purpose,
            gate: Some(Box::new((wanted, given))),
            given: self.given.clone(),
            push: self.push.clone(),
            counts: self.counts.clone(),
            variant: self.variant.clone(),
            lowered: OnceLock::new(),
        })
    }

    pub fn lowered(&self) -> Option<&Lowered> {
        self.lowered.get()?.as_ref().ok()
    }

    pub fn variant(&self) -> &Job<Variant> {
        &self.variant
    }

    pub fn pipelines(&self) -> Option<&Pipelines> {
        self.lowered()?.pipelines.get()?.as_ref().ok()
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
        if let Some((_, given)) = self.gate.as_deref() {
            visit(given, false);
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
        if self.rereads_files {
            self.context.shaders.refresh(shader);
        }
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
            shader: shader.clone(),
            purpose: None,
            gate: None,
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
        let (source, first) = self.aligned_words(view, 3, "workgroup counts are 3 u32")?;
        let clamped = Tensor::zeros::<u32>(3).with_memory(Memory::Scratch);
        let clamped = Cell::internal(self.context, "workgroup counts", &clamped)?;
        let clamp = Algorithm::new(CLAMP_WORKGROUPS.clone()).bind(source).bind(View::of_cell(clamped.clone()));
        let clamp = clamp.push("most", self.context.limits().workgroups).push("first", first).workgroups(1);
        self.internal("clamp the workgroups of", &clamp, steps)?;
        Ok(Part::whole(clamped))
    }

    /// A view that can be bound and ends with the `count` words of `view`, and the index of the first
    /// of them. The words may lie anywhere, but a binding must be aligned.
    pub(super) fn aligned_words(&mut self, view: &View, count: u64, rule: &str) -> Result<(View, u64)> {
        let words = self.part(view)?;
        if (words.cell.dtype, words.elements(), words.cell.image) != (Scalar::U32.into(), count, None) {
            let (label, found, dtype) = (&words.cell.label, words.elements(), words.cell.dtype);
            return Err(Error::invalid(format!("{rule} in a buffer, but {label} gives {found} of {dtype}")));
        }
        let (first, skipped) = (words.bytes.start / 4, words.bytes.start % self.context.limits().storage_alignment / 4);
        Ok((View { elements: Some(first - skipped..first + count), ..View::of_cell(words.cell) }, skipped))
    }

    /// Appends a dispatch of the engine's own.
    pub(super) fn internal(&mut self, purpose: &'static str, algorithm: &Algorithm, steps: &mut Steps) -> Result {
        self.algorithm(algorithm, steps)?;
        if let Some(Step::Dispatch(node)) = steps.list.last_mut()
            && let Some(node) = Arc::get_mut(node)
        {
            node.purpose = Some(purpose);
        }
        Ok(())
    }
}
