//! Runs tickgraph on the device of Bevy's renderer, and lets materials read tensors with no copy through the host.
//!
//! Open the device with [`TickgraphRenderPlugin`], and add a [`TensorBuffer`] to each tensor that you want to draw.

mod copy;
mod device;
mod features;
mod plugin;
mod queue_lock;
mod systems;
mod tensor_buffer;

pub use plugin::TickgraphRenderPlugin;
pub use tensor_buffer::TensorBuffer;

/// Compiles the Rust examples of the manual's page as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rendering.md")]
mod manual {}
