//! The mark on a tensor that `add_output` made, by which it follows its operator's inputs.

use bevy_ecs::prelude::{Component, Entity, Name};

use crate::{DType, Shape};

#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(crate) struct Output {
    /// The operand that it was made for.
    pub operand: String,
    /// The algorithm that it follows. Others that bind it too must fit it.
    pub algorithm: Option<Entity>,
    /// What the operator last described. While that stays the same, the tensor is left as the user has it.
    pub described: (DType, Shape),
    /// The name that it was given, which the user may replace.
    pub default_name: Name,
    /// Its place among the world's outputs, in order of creation.
    pub rank: u64,
}
