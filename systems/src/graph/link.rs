//! Turns descriptions, which name entities, into nodes, which hold what they use.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::{Entity, Name, World};
use bevy_ecs::world::WorldId;
use smallvec::SmallVec;
use tickgraph_vulkan::{COMPUTE_LANES, Lane};

use super::{AlgorithmNode, Cell, Graph, Linked, Part, SequenceNode, Step, Steps, Stretch, transfers};
use crate::components::{Action, Kernel, Target};
use crate::context::Context;
use crate::error::{Label, Role, within};
use crate::{Algorithm, Dispatch, Error, ErrorKind, Expansion, Id, Op, Queue, Result, Sequence, View};

/// How deep operators may use operators. It stops one that uses itself.
const DEEPEST_OPERATOR: u32 = 32;

/// Links the description of one entity.
pub(crate) struct Linker<'w> {
    pub context: &'w Context,
    pub label: Label,
    /// Every entity that the description names, even past the first failure.
    pub uses: SmallVec<[Entity; 2]>,
    pub rereads_files: bool,
    world: &'w World,
    depth: u32,
    /// Kept only for a timed sequence.
    stretches: Option<Vec<Stretch>>,
}

/// What `select` finds on the live entity `id`.
pub(crate) fn live<T>(
    world: &World,
    id: Id,
    role: Role,
    select: impl FnOnce(&Linked) -> &Option<Arc<T>>,
) -> Result<&Arc<T>> {
    let found = world.get::<Linked>(id.entity).and_then(|linked| select(linked).as_ref());
    let late_name = || world.get_resource::<Graph>()?.edges.late_name(id.entity);
    live_among(world.id(), id, role, found, || world.get::<Name>(id.entity).cloned().or_else(late_name))
}

/// As [`live`], for a system that has looked the entity up in `world` by itself.
pub(crate) fn live_among<T>(
    world: WorldId,
    id: Id,
    role: Role,
    found: Option<T>,
    name: impl FnOnce() -> Option<Name>,
) -> Result<T> {
    let label = |name| Label { role, entity: Some(id.entity), name };
    if id.world.is_some_and(|owner| owner != world) {
        return Err(label(None).blame(Error::invalid("it belongs to another manager")));
    }
    found.ok_or_else(|| label(name()).blame(ErrorKind::NotLive))
}

impl<'w> Linker<'w> {
    pub fn new(world: &'w World, entity: Entity, role: Role) -> Self {
        let label = Label { role, entity: Some(entity), name: world.get::<Name>(entity).cloned() };
        Self {
            context: world.resource(),
            label,
            uses: SmallVec::new(),
            rereads_files: false,
            world,
            depth: 0,
            stretches: None,
        }
    }

    pub fn link_algorithm(&mut self, algorithm: &Algorithm) -> AlgorithmNode {
        let mut steps = Steps::default();
        let linked = self.algorithm(algorithm, &mut steps);
        if linked.is_err() {
            self.uses.extend(algorithm.views().filter_map(View::entity));
        }
        AlgorithmNode::new(self.label.clone(), linked.map(|()| steps))
    }

    pub fn link_sequence(&mut self, sequence: &Sequence) -> SequenceNode {
        let (mut steps, mut op_ends) = (Steps::default(), Vec::with_capacity(sequence.ops.len()));
        steps.list.reserve(sequence.ops.len());
        let timed = sequence.timed || self.context.options.timing;
        self.stretches = timed.then(Vec::new);
        let lane = (sequence.ops.iter())
            .try_for_each(|op| self.op(op, &mut steps).map(|()| op_ends.push(steps.list.len())))
            .and_then(|()| self.check_after(sequence))
            .and_then(|()| lane(sequence.queue, &steps, timed));
        if lane.is_err() {
            self.uses.extend(sequence.ops.iter().flat_map(Op::entities));
        }
        let mut node = SequenceNode::new(self.label.clone(), lane.clone().map(|_| steps));
        node.stretches = self.stretches.take().unwrap_or_default();
        node.after = sequence.after.iter().map(|id| id.entity).collect();
        (node.op_ends, node.lane, node.timed) = (op_ends, lane.unwrap_or(Lane::MAIN), timed);
        node
    }

    pub fn part(&mut self, view: &View) -> Result<Part> {
        let cell = match &view.target {
            Target::Entity(id) => self.cell(*id)?,
            Target::Cell(cell) => cell.clone(),
        };
        Part::of_elements(cell, view.elements.clone())
    }

    /// Appends the steps of `algorithm`.
    pub fn algorithm(&mut self, algorithm: &Algorithm, steps: &mut Steps) -> Result {
        match &algorithm.kernel {
            Kernel::Shader(shader) => self.shader(shader, algorithm, steps),
            Kernel::Operator(operator) => {
                if !algorithm.constants.is_empty() || !algorithm.push.is_empty() || algorithm.workgroups.is_some() {
                    return Err(Error::invalid(format!(
                        "operator `{}` takes no constants or workgroups",
                        operator.name()
                    )));
                }
                self.depth += 1;
                within("the depth of operators within operators", self.depth, DEEPEST_OPERATOR)?;
                Expansion::run(self, steps, &**operator, &algorithm.bindings)?;
                self.depth -= 1;
                Ok(())
            }
        }
    }

    /// Appends the steps of `op`.
    pub fn op(&mut self, op: &Op, steps: &mut Steps) -> Result {
        let (first, world) = (steps.list.len(), self.world);
        self.action(&op.0, steps)?;
        if let Some(stretches) = self.stretches().filter(|_| steps.list.len() > first) {
            let algorithm = match &op.0 {
                Action::Repeat { .. } => return Ok(()),
                Action::Dispatch(dispatch) => {
                    Some(live(world, dispatch.algorithm, Role::Algorithm, |linked| &linked.algorithm)?.label.clone())
                }
                _ => None,
            };
            stretches.push(Stretch { steps: first..steps.list.len(), algorithm });
        }
        Ok(())
    }

    /// `None` within an operator, whose parts are not timed apart.
    pub(super) fn stretches(&mut self) -> Option<&mut Vec<Stretch>> {
        self.stretches.as_mut().filter(|_| self.depth == 0)
    }

    fn action(&mut self, action: &Action, steps: &mut Steps) -> Result {
        match action {
            Action::Dispatch(dispatch) => self.dispatch(dispatch, steps),
            Action::Copy { from, to } => to.iter().try_for_each(|target| {
                let as_bytes = from.reinterpreted || target.reinterpreted;
                transfers::copy(self.part(from)?, self.part(target)?, as_bytes, steps)
            }),
            Action::Fill { to, dtype, element } => {
                transfers::fill(self.context, self.part(to)?, *dtype, element, steps)
            }
            Action::Upload(views) => {
                views.iter().try_for_each(|view| self.part(view).map(|part| steps.uploads.push(part)))
            }
            Action::Download(views) => {
                views.iter().try_for_each(|view| self.part(view).map(|part| steps.downloads.push(part)))
            }
            Action::Repeat { rounds, until, body } => self.repeat(*rounds, until.as_deref(), body, steps),
            Action::Swap(first, second) => {
                let (first, second) = (self.cell(*first)?, self.cell(*second)?);
                for cell in [&first, &second].into_iter().filter(|cell| !cell.swappable.load(Relaxed)) {
                    cell.leave_pool(self.context)?;
                    cell.swappable.store(true, Relaxed);
                    self.context.swap_epoch.fetch_add(1, Relaxed);
                }
                transfers::swap(first, second, steps)
            }
        }
    }

    fn cell(&mut self, id: Id) -> Result<Arc<Cell>> {
        self.note_use(id);
        live(self.world, id, Role::Tensor, |linked| &linked.tensor).cloned()
    }

    fn dispatch(&mut self, dispatch: &Dispatch, steps: &mut Steps) -> Result {
        self.note_use(dispatch.algorithm);
        let node = live(self.world, dispatch.algorithm, Role::Algorithm, |linked| &linked.algorithm)?;
        node.outcome().unwrap_or(Ok(()))?;
        if dispatch.push.is_empty() && dispatch.workgroups.is_none() {
            steps.list.extend(node.steps.list.iter().cloned());
            steps.error_words.extend(node.steps.error_words.iter().cloned());
            return Ok(());
        }

        // The shared variant and pipeline make a private copy of the algorithm cheap.
        let algorithm = self.world.get::<Algorithm>(dispatch.algorithm.entity).ok_or(ErrorKind::NotLive)?;
        let mut changed =
            dispatch.push.iter().cloned().fold(algorithm.clone(), |changed, (key, value)| changed.push(key, value));
        changed.workgroups = dispatch.workgroups.clone().or(changed.workgroups);
        let sequence = std::mem::replace(&mut self.label, node.label.clone());
        let linked = self.algorithm(&changed, steps).map_err(|error| node.label.blame(error));
        self.label = sequence;
        linked
    }

    fn check_after(&self, sequence: &Sequence) -> Result {
        if sequence.after.iter().any(|id| id.world.is_some_and(|owner| owner != self.world.id())) {
            return Err(Error::invalid("it is to run after a sequence of another manager"));
        }
        let entity = self.label.entity.filter(|_| !sequence.after.is_empty());
        entity.and_then(|entity| self.world.resource::<Graph>().cycles.error_of(entity)).map_or(Ok(()), Err)
    }

    fn note_use(&mut self, id: Id) {
        if self.uses.last() != Some(&id.entity) {
            self.uses.push(id.entity);
        }
    }
}

fn lane(queue: Queue, steps: &Steps, timed: bool) -> Result<Lane> {
    match queue {
        Queue::Main => Ok(Lane::MAIN),
        Queue::Compute(index) => {
            within("the number of the compute queue", index, COMPUTE_LANES as u64 - 1)?;
            Ok(Lane::compute(index as usize).unwrap_or(Lane::MAIN))
        }
        Queue::Transfer => {
            let mut has_images = false;
            for step in &steps.list {
                if let Step::Dispatch(dispatch) = step {
                    return Err(Error::invalid(format!("the transfer queue cannot dispatch {}", dispatch.label)));
                }
                step.for_each_part(|part, _| has_images |= part.cell.image.is_some());
            }
            // A queue for transfers alone may lack timestamps, and restricts copies of images.
            Ok(if has_images || timed { Lane::MAIN } else { Lane::TRANSFER })
        }
    }
}
