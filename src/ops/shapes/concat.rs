//! Joining tensors along an axis.

use crate::ops::checks::{Checks, countable};
use crate::ops::kernel::{LOCAL_SIZE, embedded, for_floats, raw, workgroup_grid};
use crate::{Algorithm, Error, Expansion, Operands, Operator, Result, Tensor};

const INPUTS: [&str; 16] =
    ["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15"];
/// As in `concat.comp`.
const INPUTS_PER_DISPATCH: usize = 4;

/// Joins `x0`, `x1` and so on along one axis, into `out`. Their other axes must have the same lengths.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Concat};
///
/// let gpu = Manager::new()?;
/// let (a, b) = (gpu.tensor(&[1.0_f32, 2.0])?, gpu.tensor(&[3.0_f32])?);
/// let mut concat = Algorithm::operator(Concat::new(2)?.axis(0)).bind_all([&a, &b]);
/// let out = gpu.add_output::<f32>(&mut concat, "out")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(concat)?))?;
/// assert_eq!(out.read()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Concat {
    /// The inputs, and then `out`.
    operands: Vec<&'static str>,
    pub(in crate::ops) axis: usize,
}

impl Concat {
    /// Joins 1 to 16 `inputs` along axis 1, which is that of the channels in NCHW.
    pub fn new(inputs: usize) -> Result<Self> {
        if !(1..=INPUTS.len()).contains(&inputs) {
            return Err(Error::invalid(format!("operator `concat` takes 1 to {} inputs, not {inputs}", INPUTS.len())));
        }
        Ok(Self { operands: [&INPUTS[..inputs], &["out"]].concat(), axis: 1 })
    }

    /// Joins along `axis` instead.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis, ..self }
    }

    pub(in crate::ops) fn inputs(&self) -> &[&'static str] {
        &self.operands[..self.operands.len() - 1]
    }

    pub(in crate::ops) fn output_shape(&self, inputs: &impl Checks) -> Result<Vec<u64>> {
        let (scalar, mut shape) = (inputs.float_type("x0")?, inputs.shape("x0")?);
        if self.axis >= shape.len() {
            return Err(inputs.misfit("x0", format_args!("a tensor that has an axis {}", self.axis)));
        }
        let mut total = 0;
        for name in self.inputs() {
            if let Some(&len) = inputs.shape(name)?.get(self.axis) {
                shape[self.axis] = len;
            }
            inputs.exactly(name, scalar, &shape)?;
            total += shape[self.axis];
        }
        shape[self.axis] = total;
        countable("out", &shape).map(|()| shape)
    }
}

impl Operator for Concat {
    fn name(&self) -> &str {
        "concat"
    }

    fn operands(&self) -> &[&str] {
        &self.operands
    }

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(vec![("out", Tensor::zeros_of(inputs.float_type("x0")?, self.output_shape(inputs)?))])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let shader = for_floats(embedded!("shapes/concat.comp"), ops.operands().float_type("x0")?);
        let out = ops.operand("out")?;
        // Each tensor is taken as a matrix, whose rows are joined.
        let rows: u64 = out.shape()[..self.axis].iter().product();
        let mut inputs = self.inputs().iter().map(|name| ops.operand(name)).collect::<Result<Vec<_>>>()?;
        inputs.retain(|input| !input.is_empty());
        let mut start = 0;
        for part in inputs.chunks(INPUTS_PER_DISPATCH) {
            let widths: [u64; INPUTS_PER_DISPATCH] =
                std::array::from_fn(|i| part.get(i).map_or(0, |input| input.len() / rows));
            let width: u64 = widths.iter().sum();
            // A binding that is left over gets an input too, and reads none of it.
            let concat = Algorithm::new(shader.clone())
                .bind_all(part.iter().cycle().take(INPUTS_PER_DISPATCH).chain([&out]).map(raw))
                .push("widths", widths)
                .push("start", start)
                .push("pitch", out.len() / rows)
                .push("count", rows * width);
            ops.dispatch(concat.workgroups(workgroup_grid((rows * width).div_ceil(LOCAL_SIZE))))?;
            start += width;
        }
        Ok(())
    }
}
