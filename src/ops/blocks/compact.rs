//! Compaction and append, for agents that die and are born. Both mark rows, scan the marks, and move the rows.

use super::{Live, Rows, Scan, check_apart, raw, scratch, snapshot, with_includes};
use tickgraph_systems::internal::overlap;

use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, signature, workgroup_grid};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Scalar, Tensor, View};

/// Moves the rows of `x` whose `keep` is not 0 to the front of `out`, in order, and counts them in `new_count`.
///
/// With `count`, only that many rows are looked at. `out` may be `x`, and `new_count` may be `count`.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Compact};
///
/// let gpu = Manager::new()?;
/// let (energy, is_alive) = (gpu.tensor(&[5.0_f32, 0.0, 2.0])?, gpu.tensor(&[1_u32, 0, 1])?);
/// let mut compact = Algorithm::operator(Compact).bind(&energy).bind(&is_alive).bind(&energy);
/// let count = gpu.add_output::<u32>(&mut compact, "new_count")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(compact)?))?;
/// assert_eq!((count.read()?, energy.read_range(0..2)?), (vec![2], vec![5.0, 2.0]));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Compact;

/// Adds the rows of `x`, in order, after the first `pool_count` rows of `pool`, and gives the total in `new_count`.
///
/// `keep` and `count` choose among the rows of `x`, as for [`Compact`]. `new_count` may be `pool_count`.
/// Rows that do not fit are left out. Their number goes to `dropped`; if that is not bound, the run fails
/// with [`InvalidValue`](crate::ErrorKind::InvalidValue).
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Append};
///
/// let gpu = Manager::new()?;
/// let (born, pool, count) = (gpu.tensor(&[7_u32, 8])?, gpu.tensor(&[1_u32, 2, 0])?, gpu.tensor(&[2_u32])?);
/// let mut append = Algorithm::operator(Append).bind_all([&born, &pool, &count, &count]);
/// let dropped = gpu.add_output::<u32>(&mut append, "dropped")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(append)?))?;
/// assert_eq!((pool.read()?, count.read()?, dropped.read()?), (vec![1, 2, 7], vec![3], vec![1]));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Append;

impl Compact {
    /// The rows of `x`, for each of which `keep` must have a flag if it is given.
    pub(in crate::ops) fn check(inputs: &impl Checks) -> Result<Rows> {
        let rows = Rows::of(inputs, "x")?;
        let fits = |scalar: Scalar| inputs.exactly("keep", scalar, &[rows.len]).is_ok();
        if inputs.has("keep") && !fits(Scalar::U32) && !fits(Scalar::I32) {
            return Err(inputs.misfit("keep", format_args!("u32 or i32 [{}]", rows.len)));
        }
        Ok(rows)
    }
}

impl Append {
    /// The rows of `x`, and the number that `pool` has room for.
    pub(in crate::ops) fn check(inputs: &impl Checks) -> Result<(Rows, u64)> {
        let (rows, pool) = (Compact::check(inputs)?, Rows::of(inputs, "pool")?);
        let (dtype, shape) = inputs.form("x")?;
        let (pool_dtype, pool_shape) = inputs.form("pool")?;
        if dtype != pool_dtype || !shape.iter().skip(1).eq(pool_shape.iter().skip(1)) {
            return Err(inputs.misfit("pool", format_args!("rows like those of `x`, which is {dtype} {shape:?},")));
        }
        Ok((rows, pool.len))
    }
}

impl Operator for Compact {
    signature!("compact", ["x", "keep", "out", "new_count", "count"], works_in_place: true);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        inputs.get("keep")?;
        Self::check(inputs)?;
        let x = inputs.get("x")?;
        Ok(vec![("out", Tensor::zeros_of(x.dtype(), x.shape())), ("new_count", Tensor::zeros::<u32>(1))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        check_apart(ops, "new_count", &["x", "out"])?;
        let rows = Self::check(ops.operands())?;
        move_rows(ops, rows, "out", None, rows.len)
    }
}

impl Operator for Append {
    signature!("append", ["x", "pool", "pool_count", "new_count", "keep", "count", "dropped"], works_in_place: true);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Self::check(inputs)?;
        inputs.word("pool_count")?;
        Ok(["new_count", "dropped"].map(|name| (name, Tensor::zeros::<u32>(1))).into())
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        check_apart(ops, "new_count", &["x", "pool", "dropped"])?;
        check_apart(ops, "dropped", &["x", "pool", "pool_count"])?;
        let (rows, capacity) = Self::check(ops.operands())?;
        let start = raw(&ops.operand("pool_count")?);
        move_rows(ops, rows, "pool", Some(start), capacity)
    }
}

/// Moves the `rows` of `x` that `keep` and `count` choose to the operand `target`, which has room for `capacity`.
/// `start` counts the rows that it holds already, if it is a pool.
///
/// Only the first dispatch reads the flags and counts, so the last may write over them.
fn move_rows(ops: &mut Expansion, rows: Rows, target: &str, start: Option<View>, capacity: u64) -> Result {
    let x = ops.operand("x")?;
    let target = ops.operand(target)?;
    let source = if overlap(&x, &target) { snapshot(ops, &x)? } else { raw(&x) };
    let explain = move |dropped| format!("`pool` is full at {capacity} rows, and {dropped} more did not fit");
    let (dropped, drops_are_errors) = match ops.optional_operand("dropped") {
        Some(dropped) => (raw(&dropped), false),
        None if start.is_some() => (ops.error_word(explain)?, true),
        None => (scratch(ops, Scalar::U32, 1)?, false),
    };
    let groups = |items: u64| workgroup_grid(items.div_ceil(LOCAL_SIZE).max(1));
    let places = scratch(ops, Scalar::U32, rows.len + 1)?;
    let keep = ops.optional_operand("keep").as_ref().map(raw);

    // Every binding needs a tensor, so the source stands in for those that the shader will not read.
    let tensors = [keep.as_ref().unwrap_or(&source), start.as_ref().unwrap_or(&source), &places];
    let mark = Live::counted(ops, rows.len)?
        .algorithm(ops, embedded!("blocks/mark.comp"), &tensors)
        .push("has_keep", u32::from(keep.is_some()))
        .push("has_start", u32::from(start.is_some()))
        .push("capacity", capacity);
    ops.dispatch(mark.workgroups(groups(rows.len)))?;
    Scan::inclusive().dispatch(ops, Scalar::U32, &Live::all(rows.len + 1), &places, &places)?;

    let move_rows = Algorithm::new(with_includes(embedded!("blocks/move.comp")))
        .bind_all([places, source, raw(&target), raw(&ops.operand("new_count")?), dropped])
        .push("len", rows.len)
        .push("row_words", rows.words)
        .push("capacity", capacity)
        .push("drops_are_errors", u32::from(drops_are_errors));
    ops.dispatch(move_rows.workgroups(groups(rows.len * rows.words)))
}
