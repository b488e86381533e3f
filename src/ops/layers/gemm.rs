//! The fully connected layer.

use crate::ops::checks::{Checks, countable};
use crate::ops::kernel::{Contiguous, embedded, for_floats, in_teams, operands, signature, workgroup_grid};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Tensor};

/// The side of a workgroup's tile in `gemm_tiles.comp`.
const TILE: u64 = 64;
/// With fewer tiles, most of a large device would idle.
const LEAST_TILES: u64 = 16;

/// Multiplies `x` `[N, ...]`, flattened to `[N, K]`, by `w` `[K, M]`, into `out` `[N, M, 1, 1]`.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, Tensor, ops::Gemm};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 2.0]).with_shape([1, 2]))?;
/// let w = gpu.add_tensor::<f32>(Tensor::new(&[3.0_f32, 4.0, 5.0, 6.0]).with_shape([2, 2]))?;
/// let mut gemm = Algorithm::operator(Gemm).bind_all([&x, &w]);
/// let out = gpu.add_output::<f32>(&mut gemm, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(gemm)?))?;
/// assert_eq!((out.shape(), out.read()?), (vec![1, 2, 1, 1], vec![13.0, 16.0]));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Gemm;

impl Gemm {
    /// N, K and M.
    pub(in crate::ops) fn sizes(inputs: &impl Checks) -> Result<[u64; 3]> {
        let (scalar, x) = (inputs.float_type("x")?, inputs.shape("x")?);
        let [rows, _, ..] = x[..] else { return Err(inputs.misfit("x", "[N, K, ...]")) };
        let depth = x[1..].iter().product();
        let [_, columns] = inputs.axes("w", scalar, ["K", "M"])?;
        inputs.exactly("w", scalar, &[depth, columns])?;
        countable("out", &[rows, columns]).map(|()| [rows, depth, columns])
    }
}

impl Operator for Gemm {
    signature!("gemm", ["x", "w", "out"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let [rows, _, columns] = Self::sizes(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, [rows, columns, 1, 1]))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let [rows, depth, columns] = Self::sizes(ops.operands())?;
        let scalar = ops.operands().float_type("x")?;
        let tiles = rows.div_ceil(TILE) * columns.div_ceil(TILE);
        let gemm = if tiles >= LEAST_TILES && rows.min(columns) >= TILE / 4 {
            let tiled = Algorithm::new(for_floats(embedded!("layers/gemm_tiles.comp"), scalar));
            tiled.push("rows", rows).workgroups(workgroup_grid(tiles))
        } else {
            let shared = Algorithm::new(for_floats(embedded!("layers/gemm_teams.comp"), scalar));
            in_teams(shared, rows * columns, depth, if columns == 1 { Contiguous::Terms } else { Contiguous::Items })
        };
        ops.dispatch(gemm.bind_all(operands(ops, ["x", "w", "out"])?).push("depth", depth).push("columns", columns))
    }
}
