//! What the engine reports on an entity, and who owns it.

use bevy_ecs::prelude::{Component, Entity, EntityRef};

use crate::context::Context;
use crate::error::{Label, Role};
use crate::{Buffer, Error, Pipeline, Program, Result};

/// Whether a tensor, an algorithm or a sequence can be used. The engine keeps it up to date.
#[derive(Component, Clone, Debug, Default)]
#[non_exhaustive]
pub enum Status {
    /// It is waiting for memory or for a shader. Runs that need it stay queued.
    #[default]
    Pending,
    /// It can be used.
    Ready,
    /// It, or something that it needs, has failed. It recovers when the cause is inserted anew, or
    /// through [`Gpu::retry`](crate::Gpu::retry).
    Failed(Error),
}

impl Status {
    /// Whether it can be used.
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }

    /// Why it failed, if it did.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }
}

/// What the engine has added to one entity, which may be a tensor, an algorithm and a sequence at once.
#[derive(Clone, Copy)]
pub(crate) struct Linked<'a>(pub Option<&'a Buffer>, pub Option<&'a Pipeline>, pub Option<&'a Program>);

impl<'a> Linked<'a> {
    pub fn of(entity: EntityRef<'a>) -> Self {
        Self(entity.get(), entity.get(), entity.get())
    }

    /// The worst status of the entity's descriptions. On a lost device, none can be used.
    pub fn status(self, context: &Context) -> Status {
        let mut status = Status::Ready;
        for role in [Role::Tensor, Role::Algorithm, Role::Sequence] {
            match self.outcome(role) {
                Some(Ok(())) => {}
                Some(Err(error)) => return Status::Failed(error),
                None => status = Status::Pending,
            }
        }
        match context.check_not_lost() {
            Err(lost) => self.label().map_or(status, |label| Status::Failed(label.blame(lost))),
            Ok(()) => status,
        }
    }

    /// Whether its description of this `role` works, or is absent; `None` while it is pending.
    pub fn outcome(self, role: Role) -> Option<Result> {
        match (role, self) {
            (Role::Tensor, Self(Some(Buffer(Some(memory))), _, _)) => memory.outcome(),
            (Role::Algorithm, Self(_, Some(Pipeline(Some(node))), _)) => node.outcome.clone(),
            (Role::Sequence, Self(_, _, Some(Program(Some(node))))) => node.outcome(),
            _ => Some(Ok(())),
        }
    }

    /// How messages refer to the entity: as a sequence, or else as an algorithm, or else as a tensor.
    pub fn label(self) -> Option<&'a Label> {
        match self {
            Self(_, _, Some(Program(Some(node)))) => Some(&node.label),
            Self(_, Some(Pipeline(Some(node))), _) => Some(&node.label),
            Self(buffer, _, _) => Some(&buffer?.0.as_ref()?.label),
        }
    }

    /// Whether one of the components has lost its description, or has not been linked.
    pub fn has_empty(self) -> bool {
        matches!(self, Self(Some(Buffer(None)), ..) | Self(_, Some(Pipeline(None)), _) | Self(.., Some(Program(None))))
    }
}

/// Despawns this entity along with its owner.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[relationship(relationship_target = Owns)]
pub struct OwnedBy(pub Entity);

/// The entities that are [`OwnedBy`] this one.
#[derive(Component, Debug, Default)]
#[relationship_target(relationship = OwnedBy, linked_spawn)]
pub struct Owns(Vec<Entity>);
