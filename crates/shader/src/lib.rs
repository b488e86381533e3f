//! Internal to tickgraph: GLSL to SPIR-V, reflection and access analysis.
