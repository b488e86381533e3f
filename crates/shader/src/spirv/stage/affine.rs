//! Integers as functions of the invocation, and their values in one dispatch.
//!
//! A shader's integers are kept as a list of [`Expression`]s, each after its operands. A dispatch gives the push
//! constants and the workgroup counts, and with those each becomes an [`Affine`] function, or is unknown.

use rspirv::spirv::BuiltIn;

use super::Launch;

/// The position of an [`Expression`] in its list.
pub(super) type Value = usize;

/// A sum with more loop counters than this is given up.
const MOST_COUNTERS: usize = 4;

/// A 32-bit integer.
#[derive(Clone, Debug)]
pub(super) enum Expression {
    Unknown,
    Constant(u32),
    /// A component of a built-in variable.
    BuiltIn(BuiltIn, usize),
    /// The push constant at this offset.
    Push(u64),
    /// The length of the array at the end of a binding.
    Length {
        binding: usize,
        offset: u64,
        stride: u64,
    },
    Add(Value, Value),
    Subtract(Value, Value),
    Multiply(Value, Value),
    ShiftLeft(Value, Value),
    Divide(Value, Value),
    /// One of these.
    Any(Vec<Value>),
    /// It starts at `start`, and grows by `step` only when it has just been found to be below `bound`, or at it. With a
    /// `limit`, its last step takes it to that and no further.
    Counter {
        start: Value,
        step: Value,
        bound: Value,
        is_inclusive: bool,
        limit: Option<Value>,
    },
}

/// A constant plus a multiple of each id and of each loop counter, modulo 2³².
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Affine {
    pub constant: u32,
    /// The factors of the local id along x, y and z, and then of the workgroup id.
    pub ids: [u32; 6],
    /// Two readings of one counter may differ, so these are never added up, and never cancel.
    pub counters: Vec<Counted>,
    /// A value that it may have instead. Nothing is worked out from such a function.
    pub or_else: Option<u32>,
}

/// `factor` times any number from 0 to `most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Counted {
    pub factor: u32,
    pub most: u64,
}

/// The value of each expression, for a dispatch whose ids are below `extents`.
pub(super) fn evaluate(expressions: &[Expression], launch: &Launch, extents: [u32; 6]) -> Vec<Option<Affine>> {
    let mut values = Vec::with_capacity(expressions.len());
    for expression in expressions {
        let mut value = evaluate_one(expression, &values, launch, extents);
        // An id that can only be 0 has no say.
        for (factor, extent) in value.iter_mut().flat_map(|value| &mut value.ids).zip(extents) {
            *factor *= u32::from(extent > 1);
        }
        values.push(value);
    }
    values
}

fn evaluate_one(
    expression: &Expression,
    known: &[Option<Affine>],
    launch: &Launch,
    extents: [u32; 6],
) -> Option<Affine> {
    let get = |value: Value| known[value].clone().filter(|value| value.or_else.is_none());
    let uniform = |value: Value| known[value].as_ref()?.as_constant();
    Some(match *expression {
        Expression::Unknown => return None,
        Expression::Constant(value) => value.into(),
        Expression::BuiltIn(built_in, axis) => Affine::built_in(built_in, axis, extents)?,
        Expression::Push(offset) => u32::from_le_bytes(*launch.push.get(offset as usize..)?.first_chunk()?).into(),
        Expression::Length { binding, offset, stride } => {
            (launch.bytes.get(binding)?.saturating_sub(offset).checked_div(stride)? as u32).into()
        }
        Expression::Add(a, b) => get(a)?.plus(get(b)?)?,
        Expression::Subtract(a, b) => get(a)?.plus(get(b)?.times(u32::MAX))?,
        Expression::Multiply(a, b) => match uniform(a) {
            Some(factor) => get(b)?.times(factor),
            None => get(a)?.times(uniform(b)?),
        },
        Expression::ShiftLeft(a, b) => get(a)?.times(1_u32.checked_shl(uniform(b)?)?),
        Expression::Divide(a, b) => uniform(a)?.checked_div(uniform(b)?)?.into(),
        Expression::Any(ref choices) => {
            let first = *choices.first()?;
            choices.iter().all(|&other| known[other] == known[first]).then(|| known[first].clone())??
        }
        Expression::Counter { start, step, bound, is_inclusive, limit } => {
            let bound = uniform(bound).filter(|&bound| limit.is_none_or(|limit| uniform(limit) == Some(bound)))?;
            let counted = get(start)?.counted(uniform(step)?, u64::from(bound) + u64::from(is_inclusive), extents)?;
            Affine { or_else: limit.map(|_| bound), ..counted }
        }
    })
}

impl From<u32> for Affine {
    fn from(constant: u32) -> Self {
        Self { constant, ..Self::default() }
    }
}

impl Affine {
    /// How far above its constant it can be, if nothing wraps.
    pub fn spread(&self, extents: [u32; 6]) -> u128 {
        let of_ids = self.ids.iter().zip(extents).map(|(&factor, extent)| (factor, u64::from(extent.max(1)) - 1));
        let of_counters = self.counters.iter().map(|counted| (counted.factor, counted.most));
        of_ids.chain(of_counters).map(|(factor, most)| u128::from(factor) * u128::from(most)).sum()
    }

    fn as_constant(&self) -> Option<u32> {
        (self.ids == [0; 6] && self.counters.is_empty()).then_some(self.constant)
    }

    fn built_in(built_in: BuiltIn, axis: usize, extents: [u32; 6]) -> Option<Self> {
        let mut value = Self::default();
        let size = *extents[..3].get(axis)?;
        match built_in {
            BuiltIn::NumWorkgroups => value.constant = extents[3 + axis],
            BuiltIn::LocalInvocationId => value.ids[axis] = 1,
            BuiltIn::WorkgroupId => value.ids[3 + axis] = 1,
            BuiltIn::GlobalInvocationId => [value.ids[axis], value.ids[3 + axis]] = [1, size],
            BuiltIn::LocalInvocationIndex => value.ids = [1, extents[0], extents[0].wrapping_mul(extents[1]), 0, 0, 0],
            _ => return None,
        }
        Some(value)
    }

    fn plus(mut self, other: Self) -> Option<Self> {
        self.constant = self.constant.wrapping_add(other.constant);
        self.ids = std::array::from_fn(|index| self.ids[index].wrapping_add(other.ids[index]));
        self.counters.extend(other.counters);
        (self.counters.len() <= MOST_COUNTERS).then_some(self)
    }

    fn times(mut self, factor: u32) -> Self {
        let of_counters = self.counters.iter_mut().map(|counted| &mut counted.factor);
        for own in self.ids.iter_mut().chain([&mut self.constant]).chain(of_counters) {
            *own = own.wrapping_mul(factor);
        }
        self
    }

    /// Itself plus any number of steps that a loop below `end` can take; `None` if the counter might wrap.
    fn counted(self, step: u32, end: u64, extents: [u32; 6]) -> Option<Self> {
        let first = i128::from(self.constant as i32);
        let furthest = (first + self.spread(extents) as i128).max(end.into()) + i128::from(step);
        if step == 0 || furthest > i32::MAX.into() {
            return None;
        }
        let most = ((i128::from(end) - first).max(0) as u64).div_ceil(step.into());
        self.plus(Self { counters: vec![Counted { factor: step, most }], ..Self::default() })
    }
}
