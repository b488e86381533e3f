//! Internal to tickgraph: the Vulkan device layer.
//!
//! What this layer guarantees by itself:
//!
//! - Every object keeps its [`Device`] alive, a [`Recording`] keeps what it uses alive, and a
//!   [`Submitter`] keeps its recordings alive until the device has finished with them.
//! - Levels are separated by sufficient barriers, and so are the submissions of one queue.
//! - Every range that reaches the driver lies inside its [`Storage`].
//!
//! What it leaves to the caller, whose errors can name the entity concerned: that SPIR-V is valid
//! and matches its descriptors, that dispatches keep to the [`Limits`], that work within a level is
//! independent, and that the host leaves mapped bytes alone while the device uses them.

#![expect(unsafe_code, reason = "this crate is the layer that calls Vulkan")]

mod adapter;
mod device;
mod error;
mod faults;
mod features;
mod image;
mod instance;
mod interop;
mod lane;
mod limits;
mod pipeline;
mod recording;
mod storage;
mod streaming;
mod submitter;
mod work;

pub use adapter::{DeviceChoice, DeviceInfo, DeviceKind, list_devices};
pub use ash;
pub use device::allocator::{Location, MemoryUsage};
pub use device::{Device, DeviceOptions, HostDevice};
pub use error::DeviceError;
pub use faults::Faults;
pub use features::known_features;
pub use image::{Channel, ImageShape};
pub use instance::ValidationLog;
pub use interop::{HostSemaphore, RawBuffer, RawDevice};
pub use lane::{COMPUTE_LANES, LANES, Lane, Point};
pub use limits::Limits;
pub use pipeline::{DescriptorKind, Pipeline, PipelineSource, Slot};
pub use recording::{GATHER_SHADER, RecordOptions, Recording};
pub use storage::{Span, Storage};
pub use streaming::copy_past_caches;
pub use submitter::{Submission, Submitter};
pub use work::{Descriptor, Dispatch, Groups, Level, Work};
