//! The fully connected layer.

use crate::ops::checks::{Checks, countable};
use crate::ops::conv::{Tile, multiply_in_tiles};
use crate::ops::epilogue::Epilogue;
use crate::ops::kernel::{Contiguous, embedded, for_floats, for_vectors, in_teams, raw, signature};
use crate::ops::{Activation, Layout};
use crate::{Expansion, Operands, Operator, Result, Tensor};

const OPERANDS: [&str; 5] = ["x", "w", "out", "bias", "residual"];
/// With fewer rows, terms or columns, most of any tile would be padding.
const LEAST_SIDE: u64 = 16;

/// Multiplies `x` `[N, ...]`, flattened to `[N, K]`, by `w` `[K, M]`, into `out` `[N, M, 1, 1]`.
///
/// It takes the optional operands of [`Dense`], which is the same operator with settings.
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

/// The operator `gemm` with settings: multiplies `x` `[N, ...]`, flattened to `[N, K]`, by `w` into `out` `[N, M]`.
///
/// Two more operands are optional: `bias` `[M]`, and `residual`, which has the shape of `out`. The result is
/// `activation(product + bias + residual)`.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, Tensor, ops::Dense};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 2.0]).with_shape([1, 2]))?;
/// let w = gpu.add_tensor::<f32>(Tensor::new(&[3.0_f32, 4.0, 5.0, 6.0]).with_shape([2, 2]))?;
/// let bias = gpu.tensor(&[100.0_f32, 200.0])?;
/// let mut dense = Algorithm::operator(Dense::new().transposed(true)).bind_all([&x, &w]).bind_to("bias", &bias);
/// let out = gpu.add_output::<f32>(&mut dense, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(dense)?))?;
/// assert_eq!((out.shape(), out.read()?), (vec![1, 2], vec![111.0, 217.0]));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Dense {
    pub(in crate::ops) is_transposed: bool,
    pub(in crate::ops) activation: Activation,
    /// Whether `out` is `[N, M]`, and not `[N, M, 1, 1]`.
    pub(in crate::ops) is_flat: bool,
    tile: Option<Tile>,
}

impl Dense {
    /// A product with `w` `[K, M]`, and no activation.
    pub fn new() -> Self {
        Self { is_transposed: false, activation: Activation::Identity, is_flat: true, tile: None }
    }

    /// Whether `w` is `[M, K]`, as PyTorch keeps it.
    pub fn transposed(self, is_transposed: bool) -> Self {
        Self { is_transposed, ..self }
    }

    /// Applies `activation` to each result, after the bias and the residual.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Uses `tile` whatever the rule says, for tickgraph's own tests and tuning.
    #[cfg(feature = "testing")]
    pub fn in_tile(self, tile: impl Into<Tile>) -> Self {
        Self { tile: Some(tile.into()), ..self }
    }

    /// What [`Gemm`] stands for.
    pub(in crate::ops) fn gemm() -> Self {
        Self { is_flat: false, ..Self::new() }
    }

    /// N, K and M.
    pub(in crate::ops) fn sizes(&self, inputs: &impl Checks) -> Result<[u64; 3]> {
        let (scalar, x) = (inputs.float_type("x")?, inputs.shape("x")?);
        let [rows, _, ..] = x[..] else { return Err(inputs.misfit("x", "[N, K, ...]")) };
        let depth = x[1..].iter().product();
        let mut w = inputs.axes("w", scalar, if self.is_transposed { ["M", "K"] } else { ["K", "M"] })?;
        let columns = w[usize::from(!self.is_transposed)];
        w[usize::from(self.is_transposed)] = depth;
        inputs.exactly("w", scalar, &w)?;
        countable("out", &[rows, columns])?;
        Epilogue::check(inputs, self.activation, &self.output_shape(rows, columns), columns)?;
        Ok([rows, depth, columns])
    }

    pub(in crate::ops) fn output_shape(&self, rows: u64, columns: u64) -> Vec<u64> {
        if self.is_flat { vec![rows, columns] } else { vec![rows, columns, 1, 1] }
    }
}

impl Default for Dense {
    fn default() -> Self {
        Self::new()
    }
}

impl Operator for Gemm {
    signature!("gemm", OPERANDS);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Dense::gemm().outputs(inputs)
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        Dense::gemm().expand(ops)
    }
}

impl Operator for Dense {
    signature!("gemm", OPERANDS);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let [rows, _, columns] = self.sizes(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x")?, self.output_shape(rows, columns)))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let sizes @ [rows, depth, columns] = self.sizes(ops.operands())?;
        let least_side = if self.tile.is_some() { 1 } else { LEAST_SIDE };
        let fills_tiles = sizes.iter().all(|&side| side >= least_side);
        if fills_tiles && multiply_in_tiles(ops, sizes, self.is_transposed, self.activation, self.tile)? {
            return Ok(());
        }
        let scalar = ops.operands().float_type("x")?;
        let shader = for_vectors(for_floats(embedded!("layers/gemm_teams.comp"), scalar), scalar, 1);
        let [term_pitch, column_pitch] = if self.is_transposed { [1, depth] } else { [columns, 1] };
        let gemm = (Epilogue::of(ops, self.activation).algorithm(shader, Layout::Nhwc))
            .bind_to("x", raw(&ops.operand("x")?))
            .bind_to("w", raw(&ops.operand("w")?))
            .bind_to("result", raw(&ops.operand("out")?))
            .push("depth", depth)
            .push("columns", columns)
            .push("term_pitch", term_pitch)
            .push("column_pitch", column_pitch);
        let contiguous = if term_pitch == 1 { Contiguous::Terms } else { Contiguous::Items };
        ops.dispatch(in_teams(gemm, rows * columns, depth, contiguous))
    }
}
