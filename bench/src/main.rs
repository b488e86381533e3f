//! The scheduling and transfer benchmarks, beside hand-written Vulkan, wgpu and CUDA graphs.
//!
//! `tickgraph-bench [--processes N] [--no-cuda] [CASE...]` runs the cases whose names contain one of the words. The
//! `break-even` cases run only when named.

mod scheduling;

fn main() -> anyhow::Result<()> {
    scheduling::command::run(scheduling::run, include_str!("../peers/scheduling.cu"), &[])
}
