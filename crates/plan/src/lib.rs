//! Internal to tickgraph: accesses in, levels and barriers out.
