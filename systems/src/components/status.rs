//! What the engine reports on an entity, and who owns it.

use bevy_ecs::prelude::{Component, Entity, EntityRef};

use crate::context::Context;
use crate::error::Label;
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
        for (_, outcome) in self.outcomes() {
            match outcome {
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

    /// How messages refer to the entity: as a sequence, or else as an algorithm, or else as a tensor.
    pub fn label(self) -> Option<&'a Label> {
        self.outcomes().last().map(|(label, _)| label)
    }

    /// Whether one of the components has lost its description, or has not been linked.
    pub fn has_empty(self) -> bool {
        self.0.is_some_and(|it| it.0.is_none())
            || self.1.is_some_and(|it| it.0.is_none())
            || self.2.is_some_and(|it| it.0.is_none())
    }

    /// For each linked description, whether it works; `None` while it is pending.
    pub fn outcomes(self) -> impl Iterator<Item = (&'a Label, Option<Result>)> {
        let tensor = self.0.and_then(|it| it.0.as_ref()).map(|memory| (&memory.label, memory.outcome()));
        let algorithm = self.1.and_then(|it| it.0.as_ref()).map(|node| (&node.label, node.outcome.clone()));
        let sequence = self.2.and_then(|it| it.0.as_ref()).map(|node| (&node.label, node.outcome()));
        tensor.into_iter().chain(algorithm).chain(sequence)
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
