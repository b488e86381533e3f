//! tickgraph.
