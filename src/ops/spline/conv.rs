//! Spline convolution on a graph.

use super::{Grid, Spline, buckets, fault};
use crate::ops::checks::{Checks, countable};
use crate::ops::kernel::{Contiguous, embedded, for_floats, for_indices, in_teams, operands, signature};
use crate::{Algorithm, Expansion, Operands, Operator, Result, Scalar, Tensor, View};

/// Convolves the features `x` `[N, I]` of a graph's nodes with a spline kernel, into `out` `[N, O]`.
///
/// Edge `e` carries a message to node `edge_index[0, e]` from node `edge_index[1, e]`: the sender's features times
/// the matrix that `weight` `[M, I, O]` has at the edge's coordinates in `pseudo` `[E, D]`. A node gets the mean
/// of its messages, plus its own features times `root_weight` `[I, O]` and `bias` `[O]`, if those are bound.
///
/// A node outside `0..N` or a coordinate outside `[0, 1]` fails the run.
///
/// ```
/// use tickgraph::ops::{Spline, SplineConv};
/// use tickgraph::{Algorithm, Manager, Op, Tensor};
///
/// let gpu = Manager::new()?;
/// let floats = |data: &[f32], shape: &[u64]| gpu.add_tensor::<f32>(Tensor::new(data).with_shape(shape));
/// let (x, pseudo) = (floats(&[1.0, 2.0, 3.0], &[3, 1])?, floats(&[0.25, 1.0], &[2, 1])?);
/// let edges = gpu.add_tensor::<i32>(Tensor::new(&[0, 0, 1, 2]).with_shape([2, 2]))?;
/// let (weight, bias) = (floats(&[4.0, 8.0], &[2, 1, 1])?, gpu.tensor(&[1.0_f32])?);
///
/// let conv = Algorithm::operator(SplineConv::new(Spline::new(1).open(2)));
/// let mut conv = conv.bind(&x).bind(&edges).bind(&pseudo).bind(&weight).bind_to("bias", &bias);
/// let out = gpu.add_output::<f32>(&mut conv, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(conv)?))?;
/// assert_eq!(out.read()?, [18.0, 1.0, 1.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SplineConv {
    spline: Spline,
    pub(in crate::ops) norm: bool,
}

/// The checked sizes of a spline convolution.
pub(crate) struct ConvSizes {
    pub grid: Grid,
    pub nodes: u64,
    pub inputs: u64,
    pub outputs: u64,
    index: Scalar,
}

impl SplineConv {
    /// A convolution whose kernel is `spline`.
    pub fn new(spline: Spline) -> Self {
        Self { spline, norm: true }
    }

    /// Whether a node gets the mean of its messages, as it does by default, or their sum.
    pub fn norm(self, norm: bool) -> Self {
        Self { norm, ..self }
    }

    pub(in crate::ops) fn sizes(&self, operands: &impl Checks) -> Result<ConvSizes> {
        let (grid, index) = (self.spline.grid(operands)?, operands.index_type("edge_index")?);
        let [nodes, inputs] = operands.axes("x", grid.scalar, ["N", "I"])?;
        let [.., outputs] = operands.axes("weight", grid.scalar, ["M", "I", "O"])?;
        operands.exactly("weight", grid.scalar, &[grid.points, inputs, outputs])?;
        operands.exactly("edge_index", index, &[2, grid.edges])?;
        for (name, shape) in [("root_weight", &[inputs, outputs][..]), ("bias", &[outputs])] {
            if operands.has(name) {
                operands.exactly(name, grid.scalar, shape)?;
            }
        }
        countable("messages", &[grid.edges, outputs])?;
        countable("out", &[nodes, outputs]).map(|()| ConvSizes { grid, nodes, inputs, outputs, index })
    }

    fn aggregate(&self, ops: &mut Expansion, sizes: &ConvSizes, messages: View) -> Result {
        let &ConvSizes { ref grid, nodes, inputs, outputs, .. } = sizes;
        let fault = fault(ops, sizes.bad_node())?;
        let arrivals = buckets::sort(ops, "edge_index", grid.edges, nodes, fault)?;

        let (root, bias) = (ops.optional_operand("root_weight"), ops.optional_operand("bias"));
        let shader = for_floats(embedded!("spline/aggregate.comp"), grid.scalar)
            .define("HAS_ROOT", u8::from(root.is_some()))
            .define("HAS_BIAS", u8::from(bias.is_some()));
        let mut aggregate = Algorithm::new(shader).bind_all(arrivals).bind(messages).bind(&ops.operand("out")?);
        if let Some(root) = &root {
            aggregate = aggregate.bind(&ops.operand("x")?).bind(root);
        }
        let aggregate = aggregate.bind_all(&bias).push("inputs", inputs).push("outputs", outputs);
        let terms = grid.edges / nodes.max(1) + root.map_or(0, |_| inputs);
        ops.dispatch(in_teams(aggregate.push("norm", self.norm), nodes * outputs, terms, Contiguous::Items))
    }
}

impl ConvSizes {
    /// Explains that the element of `edge_index` at a position is invalid.
    pub fn bad_node(&self) -> impl Fn(u64) -> String + use<> {
        let (edges, nodes) = (self.grid.edges.max(1), self.nodes);
        move |at| format!("edge_index[{}, {}] is not one of the {nodes} nodes", at / edges, at % edges)
    }

    fn messages(&self, ops: &mut Expansion) -> Result<View> {
        let &Self { ref grid, nodes, inputs, outputs, index } = self;
        let messages = ops.scratch(Scalar::F32, [grid.edges, outputs])?;
        let send = (grid.algorithm(for_indices(embedded!("spline/messages.comp"), index)))
            .bind_all(operands(ops, ["x", "edge_index", "pseudo", "weight"])?)
            .bind(&messages)
            .bind_all([fault(ops, self.bad_node())?, fault(ops, grid.bad_pseudo())?])
            .push("edges", grid.edges)
            .push("nodes", nodes)
            .push("inputs", inputs)
            .push("outputs", outputs);
        ops.dispatch(in_teams(send, messages.len(), grid.terms, Contiguous::Items))?;
        Ok(View::from(&messages))
    }
}

impl Operator for SplineConv {
    signature!("spline_conv", ["x", "edge_index", "pseudo", "weight", "root_weight", "bias", "out"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let sizes = self.sizes(inputs)?;
        Ok(vec![("out", Tensor::zeros_of(sizes.grid.scalar, [sizes.nodes, sizes.outputs]))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let sizes = self.sizes(ops.operands())?;
        let messages = sizes.messages(ops)?;
        self.aggregate(ops, &sizes, messages)
    }
}
