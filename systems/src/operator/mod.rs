//! Operators: operations that are composed of others.

mod operands;

use std::sync::Arc;

use bytemuck::Pod;
pub use operands::{Operand, Operands};
use tickgraph_shader::Key;
use tickgraph_vulkan::DeviceInfo;

use crate::error::{Label, Role};
use crate::graph::{Cell, ErrorWord, Linker, Steps};
use crate::{Algorithm, Binding, DType, Memory, Op, Result, Shape, Tensor, View};

/// An operation composed of dispatches, copies and fills, used through [`Algorithm::operator`].
///
/// The scheduler orders the parts like any other work, and owns their scratch memory.
///
/// ```
/// # use tickgraph_systems::{Expansion, Operator, Result};
/// /// Exchanges two tensors' values by way of a third.
/// struct Exchange;
///
/// impl Operator for Exchange {
///     fn name(&self) -> &str {
///         "exchange"
///     }
///
///     fn operands(&self) -> &[&str] {
///         &["a", "b"]
///     }
///
///     fn expand(&self, ops: &mut Expansion) -> Result {
///         let (a, b) = (ops.operand("a")?, ops.operand("b")?);
///         let held = ops.scratch(a.dtype(), a.len())?;
///         ops.copy(&a, &held)?;
///         ops.copy(&b, &a)?;
///         ops.copy(&held, &b)
///     }
/// }
/// ```
pub trait Operator: Send + Sync + 'static {
    /// Its name in messages.
    fn name(&self) -> &str;

    /// The names that tensors are bound to, in the order of their positions.
    fn operands(&self) -> &[&str];

    /// Checks the inputs, and describes each output that follows from them as a tensor of zeros.
    ///
    /// An output that is bound must have that type and shape (a view, that many elements) and memory
    /// of its own. [`Gpu::add_output`](crate::Gpu::add_output) makes one that does. By default nothing
    /// is described, and all checks are left to [`expand`](Self::expand).
    fn outputs(&self, _inputs: &Operands<'_>) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(Vec::new())
    }

    /// Whether a described output may be the very same elements as an input.
    fn works_in_place(&self) -> bool {
        false
    }

    /// Lists the work, once the outputs have been checked. It is called again whenever one of them changes shape.
    fn expand(&self, ops: &mut Expansion<'_, '_>) -> Result;
}

/// Where an [`Operator`] finds its operands and lists its work, in order.
pub struct Expansion<'a, 'w> {
    linker: &'a mut Linker<'w>,
    steps: &'a mut Steps,
    operands: Operands<'a>,
}

impl<'a, 'w> Expansion<'a, 'w> {
    pub(crate) fn run(
        linker: &'a mut Linker<'w>,
        steps: &'a mut Steps,
        operator: &'a dyn Operator,
        bindings: &[(Key, Binding)],
    ) -> Result {
        let mut operands = Operands::link(linker, operator, bindings)?;
        operands.check_outputs()?;
        operator.expand(&mut Self { linker, steps, operands })
    }

    /// All that is bound, as [`Operator::outputs`] sees it.
    pub fn operands(&self) -> &Operands<'a> {
        &self.operands
    }

    /// The tensor bound to `name`, which must be bound.
    pub fn operand(&self, name: &str) -> Result<Operand> {
        self.operands.get(name)
    }

    /// The tensor bound to `name`, if any.
    pub fn optional_operand(&self, name: &str) -> Option<Operand> {
        self.operands.optional(name)
    }

    /// The device that the work is for, to choose shaders by; `None` in a world without one.
    pub fn device(&self) -> Option<&DeviceInfo> {
        self.linker.context.device.as_ref().map(|device| device.info())
    }

    /// Memory for intermediate results, undefined at the start of each run.
    pub fn scratch(&mut self, dtype: impl Into<DType>, shape: impl Into<Shape>) -> Result<Operand> {
        let tensor = Tensor::zeros_of(dtype, shape).with_memory(Memory::Scratch);
        let cell = Cell::new(self.linker.context, Label::internal(Role::Tensor, "scratch"), &tensor, None);
        cell.allocate(self.linker.context)?;
        Ok(Operand::of_cell(cell))
    }

    /// One `u32` that a shader sets to a code other than 0 when it meets an invalid value. The run
    /// then fails with [`InvalidValue`](crate::ErrorKind::InvalidValue), and the text that `explain` gives for the code.
    pub fn error_word(&mut self, explain: impl Fn(u32) -> String + Send + Sync + 'static) -> Result<View> {
        let cell =
            Cell::internal(self.linker.context, "error word", &Tensor::zeros::<u32>(1).with_memory(Memory::Scratch))?;
        let word = ErrorWord { cell: cell.clone(), owner: self.linker.label.clone(), explain: Box::new(explain) };
        self.steps.error_words.push(Arc::new(word));
        Ok(View::of_cell(cell))
    }

    /// Runs a shader or another operator.
    pub fn dispatch(&mut self, algorithm: Algorithm) -> Result {
        self.linker.algorithm(&algorithm, self.steps)
    }

    /// Copies, as [`Op::copy`] does.
    pub fn copy(&mut self, from: impl Into<View>, to: impl Into<View>) -> Result {
        self.linker.op(&Op::copy(from, to), self.steps)
    }

    /// Fills, as [`Op::fill`] does.
    pub fn fill<T: Pod>(&mut self, to: impl Into<View>, value: T) -> Result {
        self.linker.op(&Op::fill(to, value), self.steps)
    }
}
