//! Spline weighting and its gradients.

use super::{buckets, fault};
use crate::ops::checks::{Checks, countable};
use crate::ops::kernel::{Contiguous, embedded, for_floats, for_indices, in_teams, operands, signature};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Scalar, Tensor, View};

/// Maps the features `x` `[E, I]` of each edge to `out` `[E, O]`, through a blend of the matrices in `weight`
/// `[M, I, O]`. `basis` and `weight_index`, both `[E, S]`, say how much of which, as [`SplineBasis`] gives them.
///
/// An index outside `0..M` fails the run.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, Tensor, ops::SplineWeighting};
///
/// let gpu = Manager::new()?;
/// let x = gpu.add_tensor::<f32>(Tensor::new(&[2.0_f32]).with_shape([1, 1]))?;
/// let weight = gpu.add_tensor::<f32>(Tensor::new(&[4.0_f32, 8.0]).with_shape([2, 1, 1]))?;
/// let basis = gpu.add_tensor::<f32>(Tensor::new(&[0.75_f32, 0.25]).with_shape([1, 2]))?;
/// let index = gpu.add_tensor::<i32>(Tensor::new(&[0, 1]).with_shape([1, 2]))?;
/// let mut weighting = Algorithm::operator(SplineWeighting).bind_all([&x, &weight, &basis]).bind(&index);
/// let out = gpu.add_output::<f32>(&mut weighting, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(weighting)?))?;
/// assert_eq!(out.read()?, [10.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
///
/// [`SplineBasis`]: super::SplineBasis
#[derive(Clone, Copy, Debug, Default)]
pub struct SplineWeighting;

/// The gradients of [`SplineWeighting`]: from `grad_out` `[E, O]` and its four inputs, `grad_x`, `grad_weight`
/// and `grad_basis`. Those that are not bound are not computed.
#[derive(Clone, Copy, Debug, Default)]
pub struct SplineWeightingBackward;

/// The checked sizes of a weighting.
#[derive(Clone, Copy)]
pub(crate) struct WeightingSizes {
    pub edges: u64,
    pub terms: u64,
    pub points: u64,
    pub inputs: u64,
    pub outputs: u64,
    scalar: Scalar,
    index: Scalar,
}

impl WeightingSizes {
    pub fn forward(operands: &impl Checks) -> Result<Self> {
        let (scalar, index) = (operands.float_type("x")?, operands.index_type("weight_index")?);
        let [edges, inputs] = operands.axes("x", scalar, ["E", "I"])?;
        let [points, _, outputs] = operands.axes("weight", scalar, ["M", "I", "O"])?;
        let [_, terms] = operands.axes("basis", scalar, ["E", "S"])?;
        operands.exactly("weight", scalar, &[points, inputs, outputs])?;
        operands.exactly("basis", scalar, &[edges, terms])?;
        operands.exactly("weight_index", index, &[edges, terms])?;
        countable("out", &[edges, outputs]).map(|()| Self { edges, terms, points, inputs, outputs, scalar, index })
    }

    pub fn backward(operands: &impl Checks) -> Result<Self> {
        let sizes = Self::forward(operands)?;
        operands.exactly("grad_out", sizes.scalar, &[sizes.edges, sizes.outputs]).map(|()| sizes)
    }

    /// Explains that the element of `weight_index` at `position` is invalid.
    pub fn bad_index(self, position: u64) -> String {
        let (edge, term) = (position / self.terms.max(1), position % self.terms.max(1));
        format!("weight_index[{edge}, {term}] is not one of the {} matrices of `weight`", self.points)
    }

    fn push(self, algorithm: Algorithm) -> Algorithm {
        algorithm.push("terms", self.terms).push("inputs", self.inputs).push("outputs", self.outputs)
    }

    /// Lists the part `variant` of the shader, which contracts the weights with two operands into a third.
    fn contract(self, ops: &mut Expansion, variant: &str, [first, second, result]: [&str; 3]) -> Result {
        let shader = for_indices(for_floats(embedded!("spline/weighting.comp"), self.scalar), self.index);
        let algorithm = (self.push(Algorithm::new(shader.define(variant, 1))).push("points", self.points))
            .bind_all(operands(ops, ["weight_index", "weight", first, second, result])?)
            .bind(self.fault(ops)?);
        // Neighbouring invocations should read neighbouring weights, which differ in the output channel.
        let (shared, contiguous) =
            if result == "out" { (self.inputs, Contiguous::Items) } else { (self.outputs, Contiguous::Terms) };
        ops.dispatch(in_teams(algorithm, ops.operand(result)?.len(), shared, contiguous))
    }

    fn gather_grad_weight(self, ops: &mut Expansion) -> Result {
        let count = self.edges * self.terms;
        let fault = self.fault(ops)?;
        let gather = (self.push(Algorithm::new(for_floats(embedded!("spline/grad_weight.comp"), self.scalar))))
            .bind_all(buckets::sort(ops, "weight_index", count, self.points, fault)?)
            .bind_all(operands(ops, ["grad_out", "x", "basis", "grad_weight"])?);
        let items = self.points * self.inputs * self.outputs;
        ops.dispatch(in_teams(gather, items, count / self.points.max(1), Contiguous::Items))
    }

    fn fault(self, ops: &mut Expansion) -> Result<View> {
        fault(ops, move |position| self.bad_index(position))
    }
}

impl Operator for SplineWeighting {
    signature!("spline_weighting", ["x", "weight", "basis", "weight_index", "out"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let sizes = WeightingSizes::forward(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(sizes.scalar, [sizes.edges, sizes.outputs]))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        WeightingSizes::forward(ops.operands())?.contract(ops, "FORWARD", ["x", "basis", "out"])
    }
}

impl Operator for SplineWeightingBackward {
    signature!(
        "spline_weighting_backward",
        ["grad_out", "x", "weight", "basis", "weight_index", "grad_x", "grad_weight", "grad_basis"]
    );

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let scalar = WeightingSizes::backward(inputs)?.scalar;
        let gradients = [("grad_x", "x"), ("grad_weight", "weight"), ("grad_basis", "basis")];
        gradients.into_iter().map(|(name, of)| Ok((name, Tensor::zeros_of(scalar, inputs.shape(of)?)))).collect()
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let sizes = WeightingSizes::backward(ops.operands())?;
        let [for_x, for_weight, for_basis] = ["grad_x", "grad_weight", "grad_basis"].map(|it| ops.operands().has(it));
        if !(for_x || for_weight || for_basis) {
            return Err(ops.operands().invalid("needs a tensor bound to `grad_x`, `grad_weight` or `grad_basis`"));
        }
        if for_x {
            sizes.contract(ops, "GRAD_X", ["grad_out", "basis", "grad_x"])?;
        }
        if for_basis {
            sizes.contract(ops, "GRAD_BASIS", ["grad_out", "x", "grad_basis"])?;
        }
        if for_weight { sizes.gather_grad_weight(ops) } else { Ok(()) }
    }
}
