//! Estimates how much one dispatch of a shader does, whether or not it can be fused.

use tickgraph_plan::Workload;

use super::affine::{self, Expression};
use super::blocks::Blocks;
use super::effort::Effort;
use super::tracer::Tracer;
use super::{Launch, support};
use crate::Interface;
use crate::spirv::Analysis;
use crate::spirv::constants::Constants;
use crate::spirv::functions::Functions;

/// What the [`Workload`] of a shader's dispatches follows from.
#[derive(Clone, Debug)]
pub struct Estimator {
    effort: Effort,
    /// What the counters of its loops depend on.
    expressions: Vec<Expression>,
    local_size: [u32; 3],
}

impl Estimator {
    pub(crate) fn new(analysis: &Analysis, interface: &Interface) -> Self {
        let functions = Functions::new(analysis);
        let constants = Constants::new(&analysis.declarations, &interface.constants.iter().cloned().collect());
        let blocks = Blocks::new(analysis, interface, &constants);
        // The tracer relies on that check. Without it, no loop has a known end.
        let is_supported = support::check(analysis, interface, &functions).is_ok();
        let mut tracer = is_supported.then(|| Tracer::new(&functions, &constants, &blocks));
        let effort = Effort::new(&functions, tracer.as_mut());
        let expressions = tracer.filter(|_| effort.counts_rounds()).map_or_else(Vec::new, |tracer| tracer.expressions);
        Self { effort, expressions, local_size: interface.local_size }
    }

    /// What the dispatch `launch` does.
    pub fn workload(&self, launch: &Launch) -> Workload {
        let ([x, y, z], [columns, rows, layers]) = (self.local_size, launch.workgroups);
        let extents = [x, y, z, columns, rows, layers];
        let values = affine::evaluate(&self.expressions, launch, extents);
        Workload {
            instructions: self.effort.instructions(&values, launch.unknown_rounds),
            invocations: extents.into_iter().map(u64::from).fold(1, u64::saturating_mul),
            bytes: launch.bytes.iter().copied().fold(0, u64::saturating_add),
        }
    }
}
