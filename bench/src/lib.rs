//! tickgraph's benchmarks, beside their peers.
