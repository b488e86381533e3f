//! Operators: operations that are composed of others.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use tickgraph_shader::Key;
use tickgraph_vulkan::DeviceInfo;

use crate::components::Bound;
use crate::graph::{Cell, ErrorWord, Linker, Steps};
use crate::{Algorithm, Binding, DType, Error, ErrorKind, Memory, Op, Result, Tensor, View};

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

    /// Checks the operands and lists the work. It is called again whenever one of them changes shape.
    fn expand(&self, ops: &mut Expansion<'_, '_>) -> Result;
}

/// A tensor or a view as an operator sees it. A reference to it converts to a [`View`].
#[derive(Clone, Debug)]
pub struct Operand {
    view: View,
    dtype: DType,
    shape: Vec<u64>,
}

impl Operand {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis. A view of part of a tensor has one axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Some of its elements.
    pub fn view(&self, elements: Range<u64>) -> Result<View> {
        let Range { start, end } = elements;
        if start > end || end > self.len() {
            return Err(ErrorKind::OutOfRange { start, end, len: self.len() }.into());
        }
        let first = self.view.elements.as_ref().map_or(0, |own| own.start);
        Ok(View { elements: Some(first + start..first + end), ..self.view.clone() })
    }
}

impl From<&Operand> for View {
    fn from(operand: &Operand) -> Self {
        operand.view.clone()
    }
}

/// Where an [`Operator`] finds its operands and lists its work, in order.
pub struct Expansion<'a, 'w> {
    linker: &'a mut Linker<'w>,
    steps: &'a mut Steps,
    operator: &'a dyn Operator,
    operands: Vec<Option<Operand>>,
}

impl<'a, 'w> Expansion<'a, 'w> {
    pub(crate) fn run(
        linker: &'a mut Linker<'w>,
        steps: &'a mut Steps,
        operator: &'a dyn Operator,
        bindings: &[(Key, Binding)],
    ) -> Result {
        let names = operator.operands();
        let mut operands = vec![None; names.len()];
        for (key, binding) in bindings {
            let position = match key {
                Key::Name(name) => names.iter().position(|known| known == name),
                Key::Position(position) => Some(*position as usize).filter(|&position| position < names.len()),
            };
            let takes = || format!("operator `{}` takes one tensor for each of {}", operator.name(), names.join(", "));
            let (Some(position), Bound::One(view)) = (position, &binding.0) else {
                return Err(Error::invalid(format!("{}, which does not fit what is bound to {key}", takes())));
            };
            let part = linker.part(view)?;
            let shape = if part.is_whole() { part.cell.shape.to_vec() } else { vec![part.elements()] };
            let view = View { target: crate::components::Target::Cell(part.cell.clone()), ..view.clone() };
            operands[position] = Some(Operand { view, dtype: part.cell.dtype, shape });
        }
        operator.expand(&mut Self { linker, steps, operator, operands })
    }

    /// The tensor bound to `name`, which must be bound.
    pub fn operand(&self, name: &str) -> Result<Operand> {
        let missing =
            || Error::invalid(format!("operator `{}` needs a tensor bound to `{name}`", self.operator.name()));
        self.optional_operand(name).ok_or_else(missing)
    }

    /// The tensor bound to `name`, if any.
    pub fn optional_operand(&self, name: &str) -> Option<Operand> {
        self.operands[self.operator.operands().iter().position(|known| *known == name)?].clone()
    }

    /// The device that the work is for, to choose shaders by; `None` in a world without one.
    pub fn device(&self) -> Option<&DeviceInfo> {
        self.linker.context.device.as_ref().map(|device| device.info())
    }

    /// Memory for intermediate results, undefined at the start of each run.
    pub fn scratch(&mut self, dtype: impl Into<DType>, len: u64) -> Result<Operand> {
        let tensor = Tensor::zeros_of(dtype, len).with_memory(Memory::Scratch);
        let cell = Cell::internal(self.linker.context, "scratch", &tensor)?;
        Ok(Operand { dtype: cell.dtype, shape: vec![len], view: View::of_cell(cell) })
    }

    /// One `u32` that a shader sets to a code other than 0 when it meets an invalid value. The run
    /// then fails with [`ErrorKind::InvalidValue`], and the text that `explain` gives for the code.
    pub fn error_word(&mut self, explain: impl Fn(u32) -> String + Send + Sync + 'static) -> Result<View> {
        let cell =
            Cell::internal(self.linker.context, "error word", &Tensor::zeros::<u32>(1).with_memory(Memory::Host))?;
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
