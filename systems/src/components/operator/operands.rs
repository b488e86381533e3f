//! What is bound to an operator, and the check of its outputs against its inputs.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use tickgraph_shader::Key;

use crate::components::Bound;
use crate::components::view::Target;
use crate::memory::{TensorMemory, TensorRange};
use crate::{Binding, DType, Error, ErrorKind, Operator, Result, Tensor, View};

/// A tensor or a view as an operator sees it. A reference to it converts to a [`View`], and it
/// displays as its type and shape.
#[derive(Clone)]
pub struct Operand {
    view: View,
    range: TensorRange,
    shape: Vec<u64>,
}

/// What is bound to an operator, by the names of [`Operator::operands`].
pub struct Operands<'a> {
    pub(super) operator: &'a dyn Operator,
    bound: Vec<Option<Operand>>,
}

impl Operand {
    pub(super) fn of_memory(memory: Arc<TensorMemory>) -> Self {
        let shape = memory.spec.shape.0.to_vec();
        Self { shape, view: View::of_memory(memory.clone()), range: TensorRange::whole(memory) }
    }

    pub(super) fn memory(&self) -> &Arc<TensorMemory> {
        &self.range.memory
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.range.dtype()
    }

    /// The length of each axis. A view of part of a tensor has one axis, unless it is a described output.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.range.elements()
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
        Ok(View { elements: Some(first + start..first + end), shape: None, ..self.view.clone() })
    }

    /// Whether the two share any bytes.
    pub(crate) fn shares_bytes_with(&self, other: &Self) -> bool {
        self.range.access(true).conflicts_with(&other.range.access(true))
    }
}

impl From<&Operand> for View {
    fn from(operand: &Operand) -> Self {
        operand.view.clone()
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype(), self.shape)
    }
}

impl fmt::Debug for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Operand({self})")
    }
}

impl<'a> Operands<'a> {
    /// `resolve` gives the bytes of a view.
    pub(crate) fn new(
        operator: &'a dyn Operator,
        bindings: &[(Key, Binding)],
        mut resolve: impl FnMut(&View) -> Result<TensorRange>,
    ) -> Result<Self> {
        let names = operator.operands();
        let mut operands = Self { operator, bound: vec![None; names.len()] };
        for (key, binding) in bindings {
            let (Some(position), Bound::One(view)) = (operands.position_of(key), &binding.0) else {
                let takes = format!("takes one tensor for each of {}", names.join(", "));
                return Err(operands.invalid(format_args!("{takes}, which does not fit what is bound to {key}")));
            };
            let range = resolve(view)?;
            let count = |shape: &[u64]| shape.iter().copied().fold(1, u64::saturating_mul);
            let shape = match &view.shape {
                Some(shape) if count(shape) == range.elements() => shape.to_vec(),
                _ if range.is_whole() => range.memory.spec.shape.0.to_vec(),
                _ => vec![range.elements()],
            };
            let view = View { target: Target::Memory(range.memory.clone()), ..view.clone() };
            operands.bound[position] = Some(Operand { view, range, shape });
        }
        Ok(operands)
    }

    /// The tensor bound to `name`, which must be bound.
    pub fn get(&self, name: &str) -> Result<Operand> {
        self.optional(name).ok_or_else(|| self.invalid(format_args!("needs a tensor bound to `{name}`")))
    }

    /// The tensor bound to `name`, if any.
    pub fn optional(&self, name: &str) -> Option<Operand> {
        self.bound.get(self.position(name)?)?.clone()
    }

    /// An error that reads "operator `name`", and then `complaint`.
    pub fn invalid(&self, complaint: impl fmt::Display) -> Error {
        Error::invalid(format!("operator `{}` {complaint}", self.operator.name()))
    }

    /// The operand of `operator` that `key` stands for.
    pub(crate) fn name_of(operator: &'a dyn Operator, key: &Key) -> Option<&'a str> {
        match key {
            Key::Name(name) => operator.operands().iter().copied().find(|known| known == name),
            Key::Position(position) => operator.operands().get(*position as usize).copied(),
        }
    }

    pub(crate) fn describe_output(&self, key: &Key) -> Result<Tensor> {
        let name = Self::name_of(self.operator, key);
        let found = self.operator.outputs(self)?.into_iter().find(|(output, _)| Some(*output) == name);
        found.map(|(_, tensor)| tensor).ok_or_else(|| self.invalid(format_args!("describes no output {key}")))
    }

    /// Holds each bound output against its description, and gives views the described shape.
    pub(super) fn check_outputs(&mut self) -> Result {
        for (name, wanted) in self.operator.outputs(self)? {
            let (Some(position), Some(mut output)) = (self.position(name), self.optional(name)) else { continue };
            let is_view = output.view.elements.is_some();
            let fits = if is_view { output.len() == wanted.len() } else { output.shape == wanted.shape() };
            if !fits || output.dtype() != wanted.dtype() {
                let gives = format!("gives {} {:?} for `{name}`", wanted.dtype(), wanted.shape());
                return Err(self.invalid(format_args!("{gives}, but what is bound to it is {output}")));
            }
            self.check_apart(name, &output)?;
            output.shape = wanted.shape().to_vec();
            self.bound[position] = Some(output);
        }
        Ok(())
    }

    fn check_apart(&self, name: &str, output: &Operand) -> Result {
        let in_place = |other: &Operand| self.operator.works_in_place() && other.range.bytes == output.range.bytes;
        for (other_name, other) in self.operator.operands().iter().zip(&self.bound) {
            let Some(other) = other else { continue };
            if *other_name != name && output.shares_bytes_with(other) && !in_place(other) {
                return Err(self.invalid(format_args!("cannot write `{name}` where it overlaps `{other_name}`")));
            }
        }
        Ok(())
    }

    fn position_of(&self, key: &Key) -> Option<usize> {
        match key {
            Key::Name(name) => self.position(name),
            Key::Position(position) => Some(*position as usize).filter(|&position| position < self.bound.len()),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.operator.operands().iter().position(|known| *known == name)
    }
}
