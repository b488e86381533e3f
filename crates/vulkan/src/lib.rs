//! Internal to tickgraph: the Vulkan device layer.
//!
//! # What safe calls cannot break
//!
//! - Every object keeps its [`Device`] alive, a [`Recording`] keeps what it uses alive, and the device's one
//!   [`Submitter`] keeps its recordings alive until the device has finished with them.
//! - Mapped bytes are borrowed only through [`Storage::read`] and [`Storage::write`]. A borrow that conflicts with
//!   another or with unfinished work is refused, and so is a submission that conflicts with a borrow.
//! - A [`Pipeline`] is made from validated SPIR-V, whose features, bindings and sizes suit the device.
//! - Recorded work is of one device and suits its lane. Its descriptors, push constants and workgroup counts suit
//!   their pipeline and the limits, and every range lies inside its [`Storage`].
//! - An image or a texel buffer is bound and filtered only in ways that the device allows for its format.
//! - A buffer has only the usage flags that the device admits.
//! - Levels are separated by sufficient barriers, and so are the submissions of one queue.
//!
//! A call that would break one of these gives a [`DeviceError`]. The caller checks first wherever a user can be at
//! fault, since its errors can name the entity.
//!
//! # What is trusted
//!
//! - Shaders: those that follow raw addresses, index past their own arrays, or never end.
//! - A host program's own use of a [`RawBuffer`] or a [`RawDevice`], which takes `unsafe` code.
//! - The directory of the pipeline cache. Its checksums find damage and another driver's data, but not forgery.
//! - [`DeviceOptions::extensions`] names every extension that those in it depend on.
//!
//! # What is left to the caller
//!
//! A mistake in these is invalid use of Vulkan by the device's work. It cannot touch a Rust reference.
//!
//! - Work within a level is independent, [`RecordOptions::barriers`] is on, and lanes wait for each other where
//!   their work conflicts. The order checker tests this.
//! - An image's first use is [`Work::Initialize`], and it has the format and the axes that the shader declares.
//!   A texel buffer has the format that the shader declares.
//! - A bound buffer is as long as the fixed part of its block.
//! - The counts of an indirect dispatch are within the limits.

#![expect(unsafe_code, reason = "this crate is the layer that calls Vulkan")]

mod adapter;
mod device;
mod error;
mod faults;
mod features;
mod format;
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

pub use adapter::{
    DeviceChoice, DeviceInfo, DeviceKind, cuts_loops_short, has_ptx_matrix_layout, list_devices, matrix_shapes,
    processors,
};
pub use ash;
pub use device::allocator::{Location, MemoryUsage};
pub use device::sampler::{AddressMode, Sampling};
pub use device::{Device, DeviceOptions, HostDevice};
pub use error::DeviceError;
pub use faults::Faults;
pub use features::known_features;
pub use format::has_format;
pub use image::{ImageKind, ImageShape};
pub use instance::ValidationLog;
pub use interop::{HostSemaphore, RawBuffer, RawDevice};
pub use lane::{COMPUTE_LANES, LANES, Lane, Point};
pub use limits::{Limits, NO_LIMITS};
pub use pipeline::{Pipeline, PipelineSource, Slot, descriptor_counts};
pub use recording::{GATHER_SHADER, RecordOptions, Recording};
pub use storage::{Span, Storage};
pub use streaming::copy_past_caches;
pub use submitter::{Submission, Submitter};
pub use tickgraph_plan::DescriptorKind;
pub use work::{Descriptor, Dispatch, Extras, Form, Groups, Level, Work};
