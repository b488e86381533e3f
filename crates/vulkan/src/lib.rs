//! Internal to tickgraph: the Vulkan device layer.
