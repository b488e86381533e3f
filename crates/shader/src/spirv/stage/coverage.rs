//! Finds the bindings of which a dispatch leaves a part untouched, because it has too few workgroups.
//!
//! The answer is for a warning, so it need only be likely. It takes a shader to guard its indices as usual, and says
//! nothing where it cannot follow one. So it also traces shaders that cannot be fused, of which the tracer proves
//! nothing. Only a binding that is indexed by rows costs an allocation to judge.

use rspirv::spirv::{BuiltIn, Decoration, Op};

use super::Launch;
use super::affine::{self, Affine, Expression, Value};
use super::blocks::{Blocks, binding_of};
use super::support::MOST_INSTRUCTIONS;
use super::tracer::Tracer;
use crate::spirv::Analysis;
use crate::spirv::constants::Constants;
use crate::spirv::features::is_atomic;
use crate::spirv::functions::Functions;
use crate::{Binding, BindingKind, Count, Interface, Member, Type};

/// How far into each binding a shader's invocations reach.
#[derive(Clone, Debug)]
pub struct Coverage {
    local_size: [u32; 3],
    /// Empty unless a binding is indexed by rows.
    expressions: Vec<Expression>,
    /// One for each binding that is used, or none if the shader is not judged.
    bindings: Vec<Indexing>,
}

/// The size of what is bound at a binding.
#[derive(Clone, Copy, Debug)]
pub struct BoundSize<'a> {
    /// Its bytes.
    pub bytes: u64,
    /// The shape of its tensor, or nothing for a part of one.
    pub shape: &'a [u64],
    /// Its width, height and depth, if it is an image.
    pub texels: Option<[u32; 3]>,
}

/// A binding for which a dispatch has too few workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// Its position among the bindings that are used.
    pub binding: usize,
    /// The axis with too few.
    pub axis: usize,
    /// How many it takes along that axis, if that is known.
    pub needed: Option<u64>,
}

/// How a binding is indexed where it is written or, if it never is, where it is read.
#[derive(Clone, Debug, Default)]
struct Indexing {
    is_written: bool,
    /// For each side of an image, or in the first place for an array's elements.
    lines: [Option<Line>; 3],
    /// Likewise for those of all its loads and stores that are lines, whatever the others are.
    any_lines: [Option<Line>; 3],
    /// If it is an array: the stride of its elements, and the most that it has.
    array: Option<(u64, u64)>,
    /// Each access, if all follow the y or z of the workgroup.
    rows: Vec<Access>,
    /// Which of y and z those follow.
    row_axes: Axes,
}

/// An index that follows the workgroup along one axis, and nothing else that differs between dispatches.
#[derive(Clone, Copy, Debug)]
struct Line {
    /// One past the highest index of the first workgroup.
    first_end: u64,
    /// What each further workgroup adds.
    step: u64,
}

/// The coordinates of a texel, or the indices into an array. Each has its stride in bytes.
type Access = Vec<(Value, u64)>;

/// The loads and the stores of a binding.
#[derive(Default)]
struct Accesses {
    loads: Vec<Access>,
    stores: Vec<Access>,
}

/// A bit for each of x, y and z.
type Axes = u8;
const Y_OR_Z: Axes = 0b110;

impl Coverage {
    pub(crate) fn new(analysis: &Analysis, interface: &Interface) -> Self {
        let Analysis { declarations, usage, .. } = analysis;
        let mut coverage = Self { local_size: interface.local_size, expressions: Vec::new(), bindings: Vec::new() };
        // A shader that asks how many workgroups it has can make do with any number.
        let is_count = |id| declarations.decoration(id, Decoration::BuiltIn) == Some(BuiltIn::NumWorkgroups as u32);
        if declarations.variables.iter().any(|variable| is_count(variable.id) && usage.used(variable.id)) {
            return coverage;
        }
        let functions = Functions::new(analysis);
        if functions.instructions().count() > MOST_INSTRUCTIONS {
            return coverage;
        }

        let (accesses, expressions) = trace_accesses(analysis, interface, &functions);
        let values = coverage.evaluate(&expressions, &[], &[]);
        let axes = followed_axes(&expressions);
        for (binding, accesses) in interface.bindings.iter().filter(|it| it.used).zip(accesses) {
            let indexing = Indexing::new(binding, accesses.unwrap_or_default(), &values, &axes, coverage.local_size);
            coverage.bindings.push(indexing);
        }
        if coverage.bindings.iter().any(|indexing| !indexing.rows.is_empty()) {
            coverage.expressions = expressions;
        }
        coverage
    }

    /// The first binding for which `workgroups` are too few. `sizes` has one for each binding that is used, and
    /// `source` is the one that the counts were worked out from.
    pub fn shortfall(
        &self,
        workgroups: [u32; 3],
        push: &[u8],
        sizes: &[BoundSize],
        source: Option<usize>,
    ) -> Option<Shortfall> {
        // A shader that goes through all of the source is meant to end with it, even if another binding is longer.
        let ends_with_source = |axis: usize| {
            let needed = source.and_then(|source| {
                let indexing = self.bindings.get(source)?;
                indexing.needed_for_line(indexing.any_lines[axis]?, axis, sizes.get(source)?)
            });
            needed.is_some_and(|needed| needed <= workgroups[axis].into())
        };
        for (binding, (indexing, size)) in self.bindings.iter().zip(sizes).enumerate() {
            if !indexing.is_written && (source != Some(binding) || indexing.rows.is_empty()) {
                continue;
            }
            for (axis, count) in workgroups.into_iter().enumerate() {
                let needed = match indexing.lines[axis].and_then(|line| indexing.needed_for_line(line, axis, size)) {
                    Some(needed) => Some(needed),
                    None if indexing.row_axes & 1 << axis == 0 => continue,
                    None => self.needed_for_rows(indexing, axis, size, push, sizes),
                };
                if needed.is_none_or(|needed| needed > count.into()) && !ends_with_source(axis) {
                    return Some(Shortfall { binding, axis, needed });
                }
            }
        }
        None
    }

    /// The workgroups along `axis` that reach the last row. The indices tell how long a row is, or else the shape does.
    fn needed_for_rows(
        &self,
        indexing: &Indexing,
        axis: usize,
        size: &BoundSize,
        push: &[u8],
        sizes: &[BoundSize],
    ) -> Option<u64> {
        let all_bytes: Vec<_> = sizes.iter().map(|size| size.bytes).collect();
        let values = self.evaluate(&self.expressions, push, &all_bytes);
        let (stride, elements) = indexing.array?;
        let bytes = size.bytes.min(stride.saturating_mul(elements));
        let each = indexing.rows.iter().map(|access| needed_for_access(access, &values, axis, bytes, self.local_size));
        let by_shape = || {
            // Row-major order has z first, then y, then x.
            let position = usize::from(axis == 1 && indexing.row_axes == Y_OR_Z);
            let rows = size.shape.get(position).filter(|_| size.shape.len() > position + 1)?;
            Some(rows.div_ceil(self.local_size[axis].max(1).into()))
        };
        each.flatten().min().or_else(by_shape)
    }

    /// Two workgroups along each axis keep the factor of every id.
    fn evaluate(&self, expressions: &[Expression], push: &[u8], bytes: &[u64]) -> Vec<Option<Affine>> {
        let [x, y, z] = self.local_size;
        let launch = Launch { workgroups: [2; 3], push, bytes, drops_overruns: true, unknown_rounds: 0 };
        affine::evaluate(expressions, &launch, [x, y, z, 2, 2, 2])
    }
}

impl Indexing {
    fn new(binding: &Binding, all: Accesses, values: &[Option<Affine>], axes: &[Axes], local_size: [u32; 3]) -> Self {
        let line = |access: &Access, axis: usize| Line::new(values[access.get(axis)?.0].as_ref()?, axis, local_size);
        // An array's further indices lie within its elements.
        let sides = if matches!(binding.kind, BindingKind::Image(_)) { 3 } else { 1 };
        let accesses = if binding.writes { &all.stores } else { &all.loads };
        let mut indexing = Self { is_written: binding.writes, ..Self::default() };
        for axis in 0..sides {
            let each = accesses.iter().map(|access| line(access, axis));
            indexing.lines[axis] = each.reduce(|a, b| Some(a?.furthest(b?))).flatten();
            let any = all.loads.iter().chain(&all.stores).filter_map(|access| line(access, axis));
            indexing.any_lines[axis] = any.reduce(Line::furthest);
        }
        if let BindingKind::Storage(Type::Struct { members, .. }) = &binding.kind
            && let [Member { ty: Type::Array { len, stride, .. }, .. }] = members[..]
        {
            indexing.array = Some((stride, len.unwrap_or(u64::MAX)));
            let row_axes = |access: &Access| access.iter().fold(0, |all, &(index, _)| all | axes[index]) & Y_OR_Z;
            indexing.row_axes = accesses.iter().map(row_axes).reduce(|a, b| a & b).unwrap_or(0);
            if indexing.row_axes != 0 {
                indexing.rows.clone_from(accesses);
            }
        }
        indexing
    }

    /// The workgroups along `axis` with which a line reaches the last element or texel.
    fn needed_for_line(&self, Line { first_end, step }: Line, axis: usize, size: &BoundSize) -> Option<u64> {
        let len = match (size.texels, self.array) {
            (Some(texels), _) => texels[axis].into(),
            (None, array) => array.and_then(|(stride, most)| Some(size.bytes.checked_div(stride)?.min(most)))?,
        };
        Some(1 + len.saturating_sub(first_end).div_ceil(step))
    }
}

impl Line {
    fn new(index: &Affine, axis: usize, [x, y, z]: [u32; 3]) -> Option<Self> {
        let follows_only_axis = (0..3).all(|other| (index.ids[3 + other] != 0) == (other == axis));
        let step = u64::from(index.ids[3 + axis]);
        let last = u64::try_from(u128::from(index.constant) + index.spread([x, y, z, 1, 1, 1])).ok()?;
        // An index that skips elements, such as `2 * i`, is done with those that it skips.
        follows_only_axis.then_some(Self { first_end: last.saturating_add(1).max(step), step })
    }

    fn furthest(self, other: Self) -> Self {
        Self { first_end: self.first_end.max(other.first_end), step: self.step.max(other.step) }
    }
}

/// The accesses of each binding that is used, or `None` if one cannot be followed.
fn trace_accesses(
    analysis: &Analysis,
    interface: &Interface,
    functions: &Functions,
) -> (Vec<Option<Accesses>>, Vec<Expression>) {
    let constants = Constants::new(&analysis.declarations, &interface.constants.iter().cloned().collect());
    let blocks = Blocks::new(analysis, interface, &constants);
    let mut tracer = Tracer::new(functions, &constants, &blocks);
    let used: Vec<_> = interface.bindings.iter().filter(|it| it.used).collect();
    let is_plain = |binding: &Binding| binding.count == Count::One && binding.aliases().nth(1).is_none();
    let mut lists: Vec<_> = used.iter().map(|binding| is_plain(binding).then(Accesses::default)).collect();

    for each in functions.instructions() {
        let (is_texel, writes) = match each.op {
            Some(op @ (Op::ImageRead | Op::ImageWrite)) => (true, op == Op::ImageWrite),
            Some(op @ (Op::Load | Op::Store)) => (false, op == Op::Store),
            Some(op) if is_atomic(op) => (false, op != Op::AtomicLoad),
            _ => continue,
        };
        // An image is loaded before it is used.
        let pointer = match functions.get(each.operand(0)) {
            Some(load) if is_texel => load.operand(0),
            _ => each.operand(0),
        };
        let chain = functions.chain(pointer);
        let position = functions.globals.get(&chain.root).and_then(|root| binding_of(root, analysis, interface));
        let Some(position) = position else { continue };
        let access = match &used[position].kind {
            BindingKind::Image(_) if !is_texel => continue,
            BindingKind::Image(image) => Some(
                (0..image.dimensions + u32::from(image.arrayed))
                    .map(|axis| (tracer.trace(each.operand(1), axis), 0))
                    .collect(),
            ),
            _ => blocks.address(&chain).map(|address| {
                address.indices.iter().map(|&(index, stride)| (tracer.trace(index, 0), stride)).collect()
            }),
        };
        match (access, &mut lists[position]) {
            (Some(access), Some(list)) if writes => list.stores.push(access),
            (Some(access), Some(list)) => list.loads.push(access),
            (_, list) => *list = None,
        }
    }
    (lists, tracer.expressions)
}

/// For each expression, the axes along which it changes from one workgroup to the next.
fn followed_axes(expressions: &[Expression]) -> Vec<Axes> {
    let mut axes: Vec<Axes> = Vec::with_capacity(expressions.len());
    for expression in expressions {
        axes.push(match *expression {
            Expression::BuiltIn(BuiltIn::GlobalInvocationId | BuiltIn::WorkgroupId, axis @ 0..3) => 1 << axis,
            Expression::Add(a, b)
            | Expression::Subtract(a, b)
            | Expression::Multiply(a, b)
            | Expression::ShiftLeft(a, b)
            | Expression::Divide(a, b) => axes[a] | axes[b],
            Expression::Any(ref choices) => choices.iter().map(|&it| axes[it]).reduce(|a, b| a & b).unwrap_or(0),
            // A loop may reach the other rows, wherever it starts.
            _ => 0,
        });
    }
    axes
}

/// The workgroups along `axis` with which one access gets through `bytes`; `None` if its indices are not known.
fn needed_for_access(
    access: &Access,
    values: &[Option<Affine>],
    axis: usize,
    bytes: u64,
    local_size: [u32; 3],
) -> Option<u64> {
    // All in bytes. A shader may count rows from the end, so these have signs.
    let mut start = 0;
    let mut factors = [0; 6];
    let mut longest_loop_step = 0;
    for &(index, stride) in access {
        let index = values[index].as_ref()?;
        let in_bytes = |word: u32| i128::from(word as i32) * i128::from(stride);
        start += in_bytes(index.constant);
        factors = std::array::from_fn(|id| factors[id] + in_bytes(index.ids[id]));
        longest_loop_step =
            index.counters.iter().map(|it| in_bytes(it.factor).abs()).fold(longest_loop_step, i128::max);
    }
    let pitch = |axis: usize| {
        let is_by_invocation = factors[axis] * i128::from(local_size[axis]) == factors[3 + axis];
        factors[if is_by_invocation { axis } else { 3 + axis }].abs()
    };
    let per_workgroup = factors[3 + axis].unsigned_abs();
    if per_workgroup == 0 || longest_loop_step >= per_workgroup as i128 {
        return Some(1);
    }
    // What the first row leaves out before it is a border, and so is as much after the last.
    let border = if factors.iter().all(|&factor| factor >= 0) { start.max(0) } else { 0 };
    let next_pitch = (0..3).map(pitch).filter(|&other| other > pitch(axis)).min();
    let span = next_pitch.unwrap_or(i128::MAX).min(i128::from(bytes) - 2 * border).max(1);
    Some(span.unsigned_abs().div_ceil(per_workgroup) as u64)
}
