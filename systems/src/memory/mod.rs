//! A tensor's storage on the device, and its values on the host.
//!
//! Everything here is shared through `Arc`s by the entity, by runs and by recordings, and knows none of them.

mod copy;
mod fields;
mod host_values;
mod last_values;
mod range;
mod spec;
mod tensor_memory;

pub(crate) use copy::{copy_bytes, copy_to_both};
pub(crate) use fields::{Field, Fields, Header};
pub(crate) use host_values::{HostValues, SharedBytes};
pub use last_values::{HandleLink, LastHostValues};
pub(crate) use range::{TensorRange, Use};
pub use spec::{Memory, Shape};
pub(crate) use spec::{TensorSpec, same_length};
pub(crate) use tensor_memory::TensorMemory;
