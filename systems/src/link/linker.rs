//! Links the description of one entity, an operation at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::Entity;
use smallvec::SmallVec;
use tickgraph_shader::Scalar;
use tickgraph_vulkan::{COMPUTE_LANES, Lane};

use super::{Descriptions, transfers};
use crate::components::{Action, Kernel, Link};
use crate::context::Context;
use crate::error::{Label, Role, within};
use crate::memory::{TensorMemory, TensorRange, TensorSpec};
use crate::nodes::{AlgorithmNode, Derivation, ErrorWord, OpSteps, SequenceNode, Step, Steps};
use crate::shaders::Shaders;
use crate::{Algorithm, Dispatch, Error, Expansion, Id, Memory, Op, Operands, Queue, Result, Sequence, View};

/// How deep operators may use operators. It stops one that uses itself.
const DEEPEST_OPERATOR: u32 = 32;

/// Every entity that a description names, even past its first failure.
pub(crate) type Named = SmallVec<[Entity; 2]>;

pub(crate) struct Linker<'a> {
    pub(super) context: &'a Context,
    pub(super) shaders: &'a mut Shaders,
    entities: &'a Descriptions<'a, 'a>,
    /// Whom the next steps belong to.
    pub(super) label: Label,
    pub(super) steps: Steps,
    /// Whether to look if the files of shaders have changed.
    pub(super) rereads_files: bool,
    named: Named,
    /// How many operators it is within.
    depth: u32,
    /// Kept only for a timed sequence.
    pub(super) timed: Option<Vec<OpSteps>>,
}

impl<'a> Linker<'a> {
    pub fn new(shaders: &'a mut Shaders, entities: &'a Descriptions<'a, 'a>, entity: Entity, role: Role) -> Self {
        let label = Label::of(role, entity, entities.names.get(entity).ok());
        let steps = Steps::default();
        Self {
            context: &entities.context,
            shaders,
            entities,
            label,
            steps,
            rereads_files: false,
            named: Named::new(),
            depth: 0,
            timed: None,
        }
    }

    pub fn link_algorithm(mut self, algorithm: &Algorithm, rereads_files: bool) -> (AlgorithmNode, Named) {
        self.rereads_files = rereads_files;
        let mut outcome = None;
        if let Err(error) = self.algorithm(algorithm) {
            outcome = Some(Err(self.label.blame(error)));
            self.steps = Steps::default();
            self.named.extend(algorithm.views().filter_map(View::entity));
        }
        let is_operator = matches!(algorithm.kernel, Kernel::Operator(_));
        (AlgorithmNode { label: self.label, steps: self.steps, is_operator, outcome }, self.named)
    }

    pub fn link_sequence(mut self, sequence: &Sequence) -> (SequenceNode, Named) {
        self.timed = (sequence.timed || self.context.options.timing).then(Vec::new);
        let mut op_ends = Vec::with_capacity(sequence.ops.len());
        let lane = self.sequence(sequence, &mut op_ends);
        if lane.is_err() {
            self.named.extend(sequence.ops.iter().flat_map(Op::entities));
        }
        let mut node = SequenceNode::new(self.label, lane.clone().map(|_| self.steps));
        node.after = sequence.after.iter().map(|id| id.entity).collect();
        node.op_ends = op_ends;
        node.lane = lane.unwrap_or(Lane::MAIN);
        node.timed = self.timed;
        (node, self.named)
    }

    pub(super) fn range(&mut self, view: &View) -> Result<TensorRange> {
        view.resolve(|id| self.memory(id))
    }

    /// Words for the engine's own use.
    pub(super) fn words(&self, name: &'static str, count: u64, kind: Memory) -> Result<TensorRange> {
        let spec = TensorSpec::new(Scalar::U32, count, kind);
        TensorMemory::internal(self.context, name, spec, None).map(TensorRange::whole)
    }

    fn sequence(&mut self, sequence: &Sequence, op_ends: &mut Vec<usize>) -> Result<Lane> {
        self.steps.list.reserve(sequence.ops.len());
        for op in &sequence.ops {
            self.op(op)?;
            op_ends.push(self.steps.list.len());
        }
        if sequence.after.iter().any(|id| id.is_foreign(self.context.world)) {
            return Err(Error::invalid("it is to run after a sequence of another manager"));
        }
        match self.label.entity.and_then(|own| self.entities.dependencies.cycles.error_of(own)) {
            Some(cycle) if !sequence.after.is_empty() => Err(cycle.clone()),
            _ => self.lane(sequence.queue),
        }
    }

    fn lane(&self, queue: Queue) -> Result<Lane> {
        match queue {
            Queue::Main => Ok(Lane::MAIN),
            Queue::Compute(index) => {
                within("the number of the compute queue", index, COMPUTE_LANES as u64 - 1)?;
                Ok(Lane::compute(index as usize).unwrap_or(Lane::MAIN))
            }
            Queue::Transfer => {
                if let Some(dispatch) = self.steps.list.iter().find_map(Step::dispatch) {
                    return Err(Error::invalid(format!("the transfer queue cannot dispatch {}", dispatch.label)));
                }
                // A queue for transfers alone may lack timestamps, and restricts copies of images.
                let has_images = self.steps.uses().any(|used| used.memory().image.is_some());
                Ok(if has_images || self.timed.is_some() { Lane::MAIN } else { Lane::TRANSFER })
            }
        }
    }

    /// Appends the steps of `dispatch`, and gives its algorithm's label.
    fn dispatch(&mut self, dispatch: &Dispatch) -> Result<&'a Label> {
        self.note_named(dispatch.algorithm);
        let (algorithm, node) = self.entities.algorithm(dispatch.algorithm)?;
        node.outcome.clone().unwrap_or(Ok(()))?;
        if dispatch.push.is_empty() && dispatch.addresses.is_empty() && dispatch.workgroups.is_none() {
            self.steps.list.extend(node.steps.list.iter().cloned());
            self.steps.error_words.extend_from_slice(&node.steps.error_words);
            return Ok(&node.label);
        }

        // The shared variant and pipeline make a private copy of the algorithm cheap.
        let mut changed = algorithm.clone();
        for (key, value) in &dispatch.push {
            changed = changed.push(key.clone(), value.clone());
        }
        for (key, view) in &dispatch.addresses {
            changed = changed.push_address(key.clone(), view.clone());
        }
        changed.workgroups = dispatch.workgroups.clone().or(changed.workgroups);
        let sequence = std::mem::replace(&mut self.label, node.label.clone());
        let linked = self.algorithm(&changed);
        self.label = sequence;
        linked.map(|()| &node.label).map_err(|error| node.label.blame(error))
    }

    fn swap(&mut self, first: Id, second: Id) -> Result {
        let both = [self.memory(first)?, self.memory(second)?];
        for memory in both.iter().filter(|memory| !memory.is_swappable.load(Relaxed)) {
            memory.leave_pool(self.context)?;
            memory.is_swappable.store(true, Relaxed);
            self.context.swap_epoch.fetch_add(1, Relaxed);
        }
        transfers::swap(both, &mut self.steps)
    }

    fn ranges(&mut self, views: &[View]) -> Result<Vec<TensorRange>> {
        views.iter().map(|view| self.range(view)).collect()
    }

    fn memory(&mut self, id: Id) -> Result<Arc<TensorMemory>> {
        self.note_named(id);
        self.entities.memory(id)
    }

    fn note_named(&mut self, id: Id) {
        if self.named.last() != Some(&id.entity) {
            self.named.push(id.entity);
        }
    }
}

impl Link for Linker<'_> {
    fn context(&self) -> &Context {
        self.context
    }

    fn algorithm(&mut self, algorithm: &Algorithm) -> Result {
        let operator = match &algorithm.kernel {
            Kernel::Shader(shader) => return self.shader(shader, algorithm, None),
            Kernel::Operator(operator) => &**operator,
        };
        if !algorithm.constants.is_empty() || !algorithm.push.is_empty() || algorithm.workgroups.is_some() {
            return Err(Error::invalid(format!("operator `{}` takes no constants or workgroups", operator.name())));
        }
        if algorithm.subgroup_size.is_some() {
            return Err(Error::invalid(format!("operator `{}` takes no subgroup size", operator.name())));
        }
        within("the depth of operators within operators", self.depth + 1, DEEPEST_OPERATOR)?;
        let operands = Operands::new(operator, &algorithm.bindings, |view| self.range(view))?;
        self.depth += 1;
        let expanded = Expansion::run(self, operands);
        self.depth -= 1;
        expanded
    }

    fn derived(&mut self, algorithm: &Algorithm, source: Arc<TensorMemory>) -> Result {
        let first = self.steps.list.len();
        self.algorithm(algorithm)?;
        // A shader's step is new, so nothing shares it yet.
        if let [Step::Dispatch(node)] = &mut self.steps.list[first..]
            && let Some(node) = Arc::get_mut(node)
        {
            node.arguments.derivation = Some(Arc::new(Derivation::new(source)));
        }
        Ok(())
    }

    fn op(&mut self, Op(action): &Op) -> Result {
        let first = self.steps.list.len();
        let mut algorithm = None;
        match action {
            Action::Dispatch(dispatch) => algorithm = Some(self.dispatch(dispatch)?),
            Action::Copy { from, to } => {
                for to in to {
                    let as_bytes = from.reinterpreted || to.reinterpreted;
                    transfers::copy(self.range(from)?, self.range(to)?, as_bytes, &mut self.steps)?;
                }
            }
            Action::Fill { to, dtype, element } => {
                transfers::fill(self.context, self.range(to)?, *dtype, element, &mut self.steps)?;
            }
            Action::Upload(views) => self.ranges(views).map(|ranges| self.steps.uploads.extend(ranges))?,
            Action::Download(views) => self.ranges(views).map(|ranges| self.steps.downloads.extend(ranges))?,
            Action::Swap(first, second) => self.swap(*first, *second)?,
            Action::Repeat { rounds, until, body } => return self.repeat(*rounds, until.as_deref(), body),
        }
        // The parts of an operator are not timed apart.
        if let Some(timed) = &mut self.timed
            && self.depth == 0
            && self.steps.list.len() > first
        {
            timed.push(OpSteps { steps: first..self.steps.list.len(), algorithm: algorithm.cloned() });
        }
        Ok(())
    }

    fn error_word(&mut self, explain: Box<dyn Fn(u32) -> String + Send + Sync>) -> Result<View> {
        let word = self.words("error word", 1, Memory::Scratch)?.read_and_written();
        let view = View::of_memory(word.memory().clone());
        self.steps.error_words.push(Arc::new(ErrorWord { word, owner: self.label.clone(), explain }));
        Ok(view)
    }
}
