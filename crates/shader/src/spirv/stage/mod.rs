//! Finds out whether a shader can be fused, and which bytes of each buffer an invocation touches.
//!
//! [`Fusable`] is worked out once for a pipeline. [`Fusable::behaviour`] applies it to one dispatch, whose push
//! constants and workgroup counts decide whether an index is the invocation's own. What is not proved is not claimed.
//!
//! Invocations are numbered row by row through the whole dispatch, or workgroup by workgroup if they work together.

mod affine;
mod blocks;
mod coverage;
mod effort;
mod locals;
mod returns;
mod support;
mod tracer;
mod workload;

use affine::{Affine, Expression, Value};
pub(super) use blocks::binding_of;
use blocks::{Address, Blocks};
pub use coverage::{BoundSize, Coverage, Shortfall};
use effort::Effort;
use itertools::Itertools;
use rspirv::spirv::Op;
use tickgraph_plan::Owned;
use tracer::Tracer;
pub use workload::Estimator;

use super::Analysis;
use super::constants::Constants;
use super::features::is_atomic;
use super::functions::Functions;
use crate::{BindingKind, Interface, Type};

/// A shader that can be fused.
#[derive(Debug)]
pub struct Fusable {
    /// Whether it has barriers, shared memory or subgroup operations.
    pub is_cooperative: bool,
    local_size: [u32; 3],
    expressions: Vec<Expression>,
    effort: Effort,
    /// One for each binding that is used.
    bindings: Vec<Accesses>,
}

/// What one dispatch gives a shader.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Its workgroup counts.
    pub workgroups: [u32; 3],
    /// Its push constants.
    pub push: &'a [u8],
    /// The size of each binding that the shader uses.
    pub bytes: &'a [u64],
    /// Whether an access past the end of a binding is certain to touch nothing.
    pub drops_overruns: bool,
    /// How many rounds to assume for a loop with no known end.
    pub unknown_rounds: u64,
}

impl Launch<'_> {
    /// The usual guess for a loop with no known end.
    pub const UNKNOWN_ROUNDS: u64 = 256;
}

/// What one dispatch of a shader does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Behaviour {
    /// An estimate of what one invocation executes.
    pub instructions: u64,
    /// For each binding that the shader uses, how it is divided among the invocations, if it is.
    pub bindings: Vec<Option<Reach>>,
    /// For each, whether it is one number, which the shader only loads.
    pub loads_one_number: Vec<bool>,
}

/// How a binding is divided among the invocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    /// Who touches what.
    pub owned: Owned,
    /// If a variable could stand for the invocation's element, a code for its type.
    pub element: Option<u32>,
}

/// The loads, stores and atomics of one binding.
#[derive(Debug)]
struct Accesses {
    /// Each with the value of each of its indices; `None` if one cannot be followed.
    list: Option<Vec<(Address, Vec<Value>)>>,
    /// The code and the stride of its elements, if a variable could hold one.
    element: Option<(u32, u64)>,
    /// Whether each is a load of a number.
    loads_numbers: bool,
}

impl Fusable {
    pub(crate) fn new(analysis: &Analysis, interface: &Interface) -> Result<Self, &'static str> {
        let functions = Functions::new(analysis);
        support::check(analysis, interface, &functions)?;
        if returns::before_barrier(analysis, &functions) {
            return Err(
                "may `return` in some invocations while others wait at a barrier; in a shader of yours, put the \
                        work in an `if` instead",
            );
        }
        let constants = Constants::new(&analysis.declarations, &interface.constants.iter().cloned().collect());
        let blocks = Blocks::new(analysis, interface, &constants);
        let mut tracer = Tracer::new(&functions, &constants, &blocks);

        let accesses_of = |kind: &BindingKind| match kind {
            BindingKind::Storage(block) => {
                Accesses { list: Some(Vec::new()), element: plain_element(block), loads_numbers: true }
            }
            _ => Accesses { list: None, element: None, loads_numbers: false },
        };
        let mut bindings: Vec<_> =
            interface.bindings.iter().filter(|it| it.used).map(|it| accesses_of(&it.kind)).collect();
        let used = analysis.declarations.variables.iter().filter(|variable| analysis.usage.used(variable.id));
        for shared in used.filter_map(|variable| binding_of(variable, analysis, interface)).duplicates() {
            bindings[shared].element = None;
        }
        for each in functions.instructions() {
            let Some(op) = each.op.filter(|&op| matches!(op, Op::Load | Op::Store) || is_atomic(op)) else { continue };
            let chain = functions.chain(each.operand(0));
            let binding = functions.globals.get(&chain.root).and_then(|root| binding_of(root, analysis, interface));
            let Some(Accesses { list, element, loads_numbers }) = binding.map(|binding| &mut bindings[binding]) else {
                continue;
            };
            *loads_numbers &= op == Op::Load && analysis.declarations.scalar(each.ty).is_some();
            element.take_if(|_| is_atomic(op) || chain.indices.len() < 2);
            match (blocks.address(&chain), list.as_mut()) {
                (Some(address), Some(list)) => {
                    let values = address.indices.iter().map(|&(index, _)| tracer.trace(index, 0)).collect();
                    list.push((address, values));
                }
                _ => *list = None,
            }
        }
        Ok(Self {
            is_cooperative: support::is_cooperative(analysis, interface, &functions),
            local_size: interface.local_size,
            effort: Effort::new(&functions, Some(&mut tracer)),
            expressions: tracer.expressions,
            bindings,
        })
    }

    /// What it does in the dispatch `launch`.
    pub fn behaviour(&self, launch: &Launch) -> Behaviour {
        let numbering = Numbering::new(self.local_size, launch.workgroups, self.is_cooperative);
        let values = affine::evaluate(&self.expressions, launch, numbering.extents);
        let reach = |(Accesses { list, element, .. }, &bytes): (&Accesses, &u64)| {
            let mut end = 0;
            let each = list.as_ref()?.iter().map(|(address, indices)| {
                let (offset, stride, own_end) = numbering.element(address, indices, &values)?;
                end = end.max(own_end);
                // A value that an index may have instead is harmless only past the end of the binding.
                for (&index, &(_, size)) in indices.iter().zip(&address.indices) {
                    if let Some(other) = values[index].as_ref()?.or_else {
                        let first = address.offset + u64::from(other) * size;
                        (first >= bytes && first + address.size <= u32::MAX.into()).then_some(())?;
                        end = end.max(first + address.size);
                    }
                }
                Some((offset, stride))
            });
            let (offset, stride) = each.into_iter().all_equal_value().ok()??;
            // Otherwise an overrun may touch any byte of the binding.
            if end > bytes && !launch.drops_overruns {
                return None;
            }
            let comes_round = end.min(bytes) > offset + stride * numbering.invocations;
            let owned = Owned { offset, stride, period: comes_round.then_some(numbering.invocations) };
            let is_plain = offset == 0 && end <= stride * numbering.invocations && bytes.is_multiple_of(stride);
            Some(Reach { owned, element: element.filter(|it| is_plain && it.1 == stride).map(|it| it.0) })
        };
        let loads_one_number = |(accesses, &bytes): (&Accesses, &u64)| {
            let is_whole = |(address, indices): &(Address, Vec<Value>)| {
                (address.offset, address.size) == (0, bytes) && indices.iter().all(|&it| values[it] == Some(0.into()))
            };
            accesses.loads_numbers && accesses.list.as_ref().is_some_and(|list| list.iter().all(is_whole))
        };
        Behaviour {
            loads_one_number: self.bindings.iter().zip(launch.bytes).map(loads_one_number).collect(),
            instructions: self.effort.instructions(&values, launch.unknown_rounds),
            bindings: self.bindings.iter().zip(launch.bytes).map(reach).collect(),
        }
    }
}

/// A code for the type of a block's elements, and their stride, if they are numbers or vectors of 32 bits or more.
fn plain_element(block: &Type) -> Option<(u32, u64)> {
    let (scalar, len, stride) = match block.element()? {
        (&Type::Scalar(scalar), stride) => (scalar, 1, stride),
        (&Type::Vector { scalar, len }, stride) => (scalar, len, stride),
        _ => return None,
    };
    (scalar.size() >= 4).then_some((len << 8 | scalar as u32, stride))
}

/// An invocation's number, as a function of its local id and its workgroup id.
struct Numbering {
    extents: [u32; 6],
    factors: [u64; 6],
    invocations: u64,
}

impl Numbering {
    fn new([x, y, z]: [u32; 3], [columns, rows, layers]: [u32; 3], is_cooperative: bool) -> Self {
        let extents = [x, y, z, columns, rows, layers];
        let fastest_first = if is_cooperative { [0, 1, 2, 3, 4, 5] } else { [0, 3, 1, 4, 2, 5] };
        let mut factors = [0; 6];
        let mut invocations = 1_u64;
        for id in fastest_first {
            factors[id] = invocations;
            invocations = invocations.saturating_mul(extents[id].into());
        }
        Self { extents, factors, invocations }
    }

    /// If an access stays within the invocation's own element: where the elements start, their size, and the end of
    /// the bytes that it can touch.
    fn element(&self, address: &Address, indices: &[Value], values: &[Option<Affine>]) -> Option<(u64, u64, u64)> {
        let mut first = u128::from(address.offset);
        let mut spread = 0;
        let mut factors = [0_u128; 6];
        let mut steps = Vec::new();
        for (&index, &(_, stride)) in indices.iter().zip(&address.indices) {
            let index = values[index].as_ref()?;
            let stride = u128::from(stride);
            first += stride * u128::from(index.constant);
            spread += stride.checked_mul(index.spread(self.extents))?.min(u64::MAX.into());
            factors = std::array::from_fn(|id| factors[id] + stride * u128::from(index.ids[id]));
            steps.extend(index.counters.iter().map(|counted| (stride * u128::from(counted.factor), counted.most)));
        }
        // Below 4 GiB no index wraps, and neither does an address. A negative factor or constant is far above that.
        let end = u32::try_from(first + spread + u128::from(address.size)).ok()?;

        let mut varying = (0..6).filter(|&id| self.extents[id] > 1);
        let stride = varying.clone().find(|&id| self.factors[id] == 1).map(|id| factors[id]).filter(|&it| it > 0)?;
        let follows_number = varying.all(|id| factors[id] == stride * u128::from(self.factors[id]));
        let grid = stride * u128::from(self.invocations);
        // A loop either strides over the whole grid, or stays within the element.
        let within: u128 =
            steps.iter().filter(|(step, _)| step % grid != 0).map(|&(step, most)| step * u128::from(most)).sum();
        let inside = (first - u128::from(address.array)) % stride;
        let fits = inside + within + u128::from(address.size) <= stride;
        (follows_number && fits).then_some(((first - inside) as u64, stride as u64, end.into()))
    }
}
