//! The spline basis and its gradient.

use super::{Grid, Spline, fault};
use crate::ops::checks::Checks;
use crate::ops::kernel::{Contiguous, embedded, in_teams, operands, signature, workgroup_grid};
use crate::{Expansion, Operands, Operator, Result, Tensor};

/// For coordinates `pseudo` `[E, D]` in `[0, 1]`, the B-splines that are not 0 there: their values in `basis`,
/// and their control points in `weight_index` (`i32`). Both are `[E, S]`, with `S = (degree + 1)^D`.
///
/// A coordinate outside `[0, 1]`, or NaN, fails the run.
///
/// ```
/// use tickgraph::ops::{Spline, SplineBasis};
/// use tickgraph::{Algorithm, Manager, Op, Tensor};
///
/// let gpu = Manager::new()?;
/// let pseudo = gpu.add_tensor::<f32>(Tensor::new(&[0.125_f32, 0.875]).with_shape([1, 2]))?;
/// let mut evaluate = Algorithm::operator(SplineBasis::new(Spline::new(1).open(3).closed(4))).bind(&pseudo);
/// let basis = gpu.add_output::<f32>(&mut evaluate, "basis")?;
/// let index = gpu.add_output::<i32>(&mut evaluate, "weight_index")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(evaluate)?))?;
/// assert_eq!(basis.read()?, [0.375, 0.125, 0.375, 0.125]);
/// assert_eq!(index.read()?, [9, 10, 0, 1]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SplineBasis(pub(in crate::ops) Spline);

/// The gradient of [`SplineBasis`]: from `grad_basis` `[E, S]` and `pseudo` `[E, D]`, `grad_pseudo` `[E, D]`.
///
/// On a knot it is the derivative from the right.
#[derive(Clone, Debug)]
pub struct SplineBasisBackward(Spline);

impl SplineBasis {
    /// The basis of `spline`.
    pub fn new(spline: Spline) -> Self {
        Self(spline)
    }
}

impl SplineBasisBackward {
    /// The gradient of the basis of `spline`.
    pub fn new(spline: Spline) -> Self {
        Self(spline)
    }

    pub(in crate::ops) fn grid(&self, inputs: &impl Checks) -> Result<Grid> {
        let grid = self.0.grid(inputs)?;
        inputs.exactly("grad_basis", grid.scalar, &grid.basis_shape()?).map(|()| grid)
    }
}

/// The edges of one workgroup. A power of two, so that its outputs start on a cache line.
fn tile(grid: &Grid) -> u64 {
    /// Enough that the wait for the coordinates is a small part of a workgroup's time.
    const OUTPUTS: u64 = 4096;
    /// What every device has.
    const SHARED_BYTES: u64 = 16 << 10;
    let bytes_for_edge = 8 * u64::from(grid.degree + 1) * grid.axes.len() as u64;
    1 << (OUTPUTS / grid.terms).clamp(1, SHARED_BYTES / bytes_for_edge).ilog2()
}

impl Operator for SplineBasis {
    signature!("spline_basis", ["pseudo", "basis", "weight_index"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let grid = self.0.grid(inputs)?;
        let shape = grid.basis_shape()?;
        Ok(vec![("basis", Tensor::zeros_of(grid.scalar, shape)), ("weight_index", Tensor::zeros::<i32>(shape))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let grid = self.0.grid(ops.operands())?;
        let basis = (grid.algorithm(embedded!("spline/basis.comp")))
            .bind_all(operands(ops, ["pseudo", "basis", "weight_index"])?)
            .bind(fault(ops, grid.bad_pseudo())?)
            .constant("TILE", tile(&grid))
            .push("edges", grid.edges);
        ops.dispatch(basis.workgroups(workgroup_grid(grid.edges.div_ceil(tile(&grid)))))
    }
}

impl Operator for SplineBasisBackward {
    signature!("spline_basis_backward", ["grad_basis", "pseudo", "grad_pseudo"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(vec![("grad_pseudo", Tensor::zeros_of(self.grid(inputs)?.scalar, inputs.shape("pseudo")?))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let grid = self.grid(ops.operands())?;
        let backward = (grid.algorithm(embedded!("spline/basis_backward.comp")))
            .bind_all(operands(ops, ["grad_basis", "pseudo", "grad_pseudo"])?)
            .bind(fault(ops, grid.bad_pseudo())?);
        ops.dispatch(in_teams(backward, grid.edges, grid.terms, Contiguous::Terms))
    }
}
