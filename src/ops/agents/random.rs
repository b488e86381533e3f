//! Fills a tensor from the counter-based generator.

use super::Optional;
use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, signature, workgroup_grid};
use crate::{Expansion, Operator, Result, Scalar};

/// Fills `out` `[N, ...]` with random numbers that depend only on the seed, the agent (the row) and the step.
///
/// Element `k` of a row is word `k % 4` of draw `k / 4` in `tickgraph/random.glsl`. Two operands are optional, and
/// each is one `u32`: `step` is added to the operator's own, and rows from `count` on are left as they are.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Random};
///
/// let gpu = Manager::new()?;
/// let positions = gpu.zeros::<f32>([100, 3])?;
/// let scatter = Algorithm::operator(Random::uniform(7, -5.0, 5.0)).bind(&positions);
/// gpu.eval(Op::dispatch(&gpu.algorithm(scatter)?))?;
/// assert!(positions.read()?.iter().all(|x| (-5.0..5.0).contains(x)));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Random {
    pub(in crate::ops) seed: u64,
    pub(in crate::ops) step: u32,
    pub(in crate::ops) distribution: Distribution,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::ops) enum Distribution {
    Bits,
    Uniform { low: f32, high: f32 },
    Normal { mean: f32, deviation: f32 },
}

impl Random {
    /// Any `u32`, each as likely as another.
    pub fn bits(seed: u64) -> Self {
        Self { seed, step: 0, distribution: Distribution::Bits }
    }

    /// An `f32` from `low` up to `high`, which is left out.
    pub fn uniform(seed: u64, low: f32, high: f32) -> Self {
        Self { distribution: Distribution::Uniform { low, high }, ..Self::bits(seed) }
    }

    /// An `f32` from a normal distribution.
    pub fn normal(seed: u64, mean: f32, deviation: f32) -> Self {
        Self { distribution: Distribution::Normal { mean, deviation }, ..Self::bits(seed) }
    }

    /// Sets the step, which is 0 by default.
    pub fn step(self, step: u32) -> Self {
        Self { step, ..self }
    }

    /// The number of agents, and of elements for each.
    pub(in crate::ops) fn sizes(&self, inputs: &impl Checks) -> Result<[u64; 2]> {
        let scalar = match self.distribution {
            Distribution::Bits => Scalar::U32,
            Distribution::Uniform { low, high } if low >= high || !(high - low).is_finite() => {
                return Err(inputs.refusal(format_args!("needs a finite, rising range, not {low:?} to {high:?}")));
            }
            Distribution::Normal { mean, deviation } if !mean.is_finite() || !(0.0..=f32::MAX).contains(&deviation) => {
                let wanted = "a finite mean and a finite deviation of 0 or more";
                return Err(inputs.refusal(format_args!("needs {wanted}, not {mean:?} and {deviation:?}")));
            }
            _ => Scalar::F32,
        };
        if inputs.form("out")?.0 != scalar.into() {
            return Err(inputs.misfit("out", scalar));
        }
        inputs.optional_word("step")?;
        inputs.optional_word("count")?;
        let shape = inputs.shape("out")?;
        Ok([shape.first().copied().unwrap_or(1), shape.iter().skip(1).product()])
    }
}

impl Operator for Random {
    signature!("random", ["out", "step", "count"]);

    fn expand(&self, ops: &mut Expansion) -> Result {
        let [agents, width] = self.sizes(ops.operands())?;
        let (name, offset, scale, highest) = match self.distribution {
            Distribution::Bits => ("BITS", 0.0, 0.0, 0.0),
            Distribution::Uniform { low, high } => ("UNIFORM", low, high - low, high.next_down()),
            Distribution::Normal { mean, deviation } => ("NORMAL", mean, deviation, 0.0),
        };
        let fill = Optional::of(ops, &["Out", "Step", "Count"])
            .algorithm(embedded!("agents/random.comp").define(name, 1))
            .push("seed", [self.seed as u32, (self.seed >> 32) as u32])
            .push("first_step", self.step)
            .push("capacity", agents)
            .push("width", width)
            .push("offset", offset)
            .push("scale", scale)
            .push("highest", highest);
        ops.dispatch(fill.workgroups(workgroup_grid((agents * width.div_ceil(4)).div_ceil(LOCAL_SIZE))))
    }
}
