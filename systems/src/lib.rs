//! Internal to tickgraph: the components and the systems of a tick.
