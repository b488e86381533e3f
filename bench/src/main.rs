//! tickgraph's benchmarks, beside their peers.
fn main() {}
