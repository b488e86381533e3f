//! Operators: operations that are composed of others.

mod operands;

use std::sync::Arc;

use bytemuck::Pod;
pub use operands::{Operand, Operands};
use tickgraph_vulkan::DeviceInfo;

use crate::context::Context;
use crate::error::{Label, Role};
use crate::memory::{TensorMemory, TensorSpec};
use crate::nodes::Derivation;
use crate::{Algorithm, DType, Memory, Op, Result, Shape, Tensor, View};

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

/// What an [`Expansion`] needs of the linker. Each method appends steps to the algorithm that is being linked.
pub(crate) trait Link: Send + Sync {
    fn context(&self) -> &Context;
    fn algorithm(&mut self, algorithm: &Algorithm) -> Result;
    /// Appends the dispatch of a shader that runs may leave out while `source` is unchanged.
    fn derived(&mut self, algorithm: &Algorithm, source: Arc<TensorMemory>) -> Result;
    fn op(&mut self, op: &Op) -> Result;
    fn error_word(&mut self, explain: Box<dyn Fn(u32) -> String + Send + Sync>) -> Result<View>;
}

/// Where an [`Operator`] finds its operands and lists its work, in order.
pub struct Expansion<'a, 'w> {
    linker: &'a mut (dyn Link + 'w),
    operands: Operands<'a>,
}

impl<'a, 'w> Expansion<'a, 'w> {
    /// Checks the operator's outputs, and has it list its work.
    pub(crate) fn run(linker: &'a mut (dyn Link + 'w), mut operands: Operands<'a>) -> Result {
        operands.check_outputs()?;
        operands.operator.expand(&mut Self { linker, operands })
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
        self.linker.context().device.as_ref().map(|device| device.info())
    }

    /// Memory for intermediate results, undefined at the start of each run.
    pub fn scratch(&mut self, dtype: impl Into<DType>, shape: impl Into<Shape>) -> Result<Operand> {
        let spec = TensorSpec::new(dtype, shape, Memory::Scratch);
        let memory = TensorMemory::new(self.linker.context(), Label::internal(Role::Tensor, "scratch"), &spec, None);
        memory.allocate(self.linker.context())?;
        Ok(Operand::of_memory(memory.into()))
    }

    /// See [`internal::derived_memory`](crate::internal::derived_memory).
    pub(crate) fn derived_memory(&mut self, source: &Operand, dtype: DType, len: u64) -> Result<Operand> {
        if !Derivation::can_follow(source.memory()) {
            return self.scratch(dtype, len);
        }
        let spec = TensorSpec::new(dtype, len, Memory::DeviceOnly);
        TensorMemory::internal(self.linker.context(), "packed filters", spec, None).map(Operand::of_memory)
    }

    /// See [`internal::dispatch_if_changed`](crate::internal::dispatch_if_changed).
    pub(crate) fn dispatch_if_changed(&mut self, source: &Operand, algorithm: &Algorithm) -> Result {
        if Derivation::can_follow(source.memory()) {
            self.linker.derived(algorithm, source.memory().clone())
        } else {
            self.linker.algorithm(algorithm)
        }
    }

    /// One `u32` that a shader sets to a code other than 0 when it meets an invalid value. The run
    /// then fails with [`InvalidValue`](crate::ErrorKind::InvalidValue), and the text that `explain` gives for the code.
    pub fn error_word(&mut self, explain: impl Fn(u32) -> String + Send + Sync + 'static) -> Result<View> {
        self.linker.error_word(Box::new(explain))
    }

    /// Runs a shader or another operator.
    pub fn dispatch(&mut self, algorithm: Algorithm) -> Result {
        self.linker.algorithm(&algorithm)
    }

    /// Copies, as [`Op::copy`] does.
    pub fn copy(&mut self, from: impl Into<View>, to: impl Into<View>) -> Result {
        self.linker.op(&Op::copy(from, to))
    }

    /// Fills, as [`Op::fill`] does.
    pub fn fill<T: Pod>(&mut self, to: impl Into<View>, value: T) -> Result {
        self.linker.op(&Op::fill(to, value))
    }
}
