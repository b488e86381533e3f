//! What the engine reports on an entity, and who owns it.

use bevy_ecs::prelude::{Component, Entity};

use crate::Error;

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

/// The device's time for the last finished run of a timed sequence.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct Timings(pub(crate) Vec<OpTiming>);

/// The device's time for one operation, with all of an operator's parts. A loop has one for each
/// algorithm, copy and fill in it, summed over the rounds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpTiming {
    /// Its position in the sequence, or that of its loop.
    pub index: usize,
    /// The algorithm's name, or what the operation does, such as `copy a to b`.
    pub name: String,
    /// When it first began, in nanoseconds of the device's clock.
    pub start: u64,
    /// How many nanoseconds it took in all.
    pub nanoseconds: u64,
    /// How often it was issued: once, outside a loop. Rounds that a loop's flag skips count too.
    pub count: u64,
}

impl Timings {
    /// The operations that gave the device work, in the order in which they first ran. Uploads, downloads
    /// and swaps are not among them.
    pub fn operations(&self) -> &[OpTiming] {
        &self.0
    }

    /// The nanoseconds of all operations together.
    pub fn nanoseconds(&self) -> u64 {
        self.0.iter().map(|op| op.nanoseconds).sum()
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
