//! The dispatches, copies, fills and swaps that operations are linked into.

use std::slice;
use std::sync::Arc;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::Entity;
use smallvec::SmallVec;

use super::DispatchNode;
use crate::context::Context;
use crate::error::Label;
use crate::memory::{TensorRange, Use};
use crate::shaders::Shaders;
use crate::{ErrorKind, Result};

/// The smallest unit of work. No copy or fill is empty.
#[derive(Clone)]
pub(crate) enum Step {
    Dispatch(Arc<DispatchNode>),
    /// From the first range to the second.
    Copy(Arc<[Use; 2]>),
    /// Repeats a word.
    Fill(Arc<Use>, u32),
    Swap(Arc<[Use; 2]>),
}

/// The work of an algorithm or a sequence.
#[derive(Default)]
pub(crate) struct Steps {
    pub list: SmallVec<[Step; 1]>,
    pub uploads: Vec<TensorRange>,
    pub downloads: Vec<TensorRange>,
    pub error_words: Vec<Arc<ErrorWord>>,
}

/// Where an operator's shaders report an invalid value. Each run zeroes it first, and fetches it last.
pub(crate) struct ErrorWord {
    pub word: Use,
    pub owner: Label,
    pub explain: Box<dyn Fn(u32) -> String + Send + Sync>,
}

/// A linked algorithm. The sequences that dispatch it share its steps.
pub(crate) struct AlgorithmNode {
    pub label: Label,
    /// Empty if linking failed. Those of a shader end with its own dispatch.
    pub steps: Steps,
    pub is_operator: bool,
    /// `None` while a shader is compiling.
    pub outcome: Option<Result>,
}

impl Step {
    pub fn copy(from: TensorRange, to: TensorRange) -> Self {
        Self::Copy(Arc::new([from.read(), to.written()]))
    }

    /// What it touches. Until a shader has compiled, it may read and write all that is bound to it.
    pub fn uses(&self) -> &[Use] {
        match self {
            Self::Dispatch(dispatch) => dispatch.uses(),
            Self::Copy(both) | Self::Swap(both) => both.as_slice(),
            Self::Fill(to, _) => slice::from_ref(to),
        }
    }

    pub fn dispatch(&self) -> Option<&DispatchNode> {
        if let Self::Dispatch(dispatch) = self { Some(dispatch) } else { None }
    }

    /// Whether it may reach any memory through addresses.
    pub fn is_unbounded(&self) -> bool {
        self.dispatch().and_then(DispatchNode::matched).is_some_and(|matched| matched.is_unbounded)
    }
}

impl Steps {
    pub fn uses(&self) -> impl Iterator<Item = &Use> {
        self.list.iter().flat_map(Step::uses)
    }

    /// The tensor entities with a use that `counts`, each once, in order.
    pub fn tensors(&self, counts: impl Fn(&Use) -> bool) -> Vec<Entity> {
        let mut seen = EntityHashSet::new();
        let tensors = self.uses().filter(|used| counts(used)).filter_map(|used| used.memory().label.entity);
        tensors.filter(|&tensor| seen.insert(tensor)).collect()
    }

    /// Moves every step along. Gives the first failure, or else whether all are ready.
    pub(super) fn poll(&self, context: &Context, shaders: &mut Shaders) -> Result<bool> {
        let mut is_ready = true;
        for step in &self.list {
            match step {
                Step::Dispatch(dispatch) => is_ready &= dispatch.poll(context, shaders)?,
                _ => step.uses().iter().try_for_each(|used| used.memory().allocate(context))?,
            }
        }
        for range in self.uploads.iter().chain(&self.downloads) {
            range.memory.allocate(context)?;
        }
        Ok(is_ready)
    }
}

impl ErrorWord {
    pub fn check(&self, code: u32) -> Result {
        if code == 0 { Ok(()) } else { Err(self.owner.blame(ErrorKind::InvalidValue((self.explain)(code)))) }
    }
}

impl AlgorithmNode {
    /// Moves it along as its shaders compile.
    pub fn poll(&mut self, context: &Context, shaders: &mut Shaders) {
        if self.outcome.is_none() {
            self.outcome = match self.steps.poll(context, shaders) {
                Ok(is_ready) => is_ready.then_some(Ok(())),
                Err(error) => Some(Err(self.label.blame(error))),
            };
        }
    }
}
