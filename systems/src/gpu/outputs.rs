//! Tensors for the outputs of operators.

use bevy_ecs::prelude::Entity;
use tickgraph_shader::Key;

use super::Gpu;
use crate::components::Kernel;
use crate::error::Role;
use crate::graph::Linker;
use crate::tick::invalidate::invalidate;
use crate::{Algorithm, Error, Operands, Result, Tensor};

impl Gpu<'_> {
    /// Spawns the output `name` of an operator whose inputs are bound, and binds it.
    ///
    /// It is an ordinary tensor: it keeps its shape if the inputs are resized later.
    pub fn add_output(&mut self, algorithm: &mut Algorithm, name: &str) -> Result<Entity> {
        let output = self.describe_output(algorithm, name)?;
        let output = self.world.spawn(output).id();
        *algorithm = algorithm.clone().bind_to(name, output);
        Ok(output)
    }

    /// The tensor that [`add_output`](Self::add_output) would spawn, to name it or move it to other memory first.
    /// `key` is the output's name or position.
    pub fn describe_output(&mut self, algorithm: &Algorithm, key: impl Into<Key>) -> Result<Tensor> {
        let key = key.into();
        let Kernel::Operator(operator) = &algorithm.kernel else {
            return Err(Error::invalid(format!("only an operator describes its outputs, so {key} must be bound")));
        };
        invalidate(self.world);
        let mut linker = Linker::new(self.world, Entity::PLACEHOLDER, Role::Algorithm);
        Operands::link(&mut linker, &**operator, &algorithm.bindings)?.describe_output(&key)
    }
}
