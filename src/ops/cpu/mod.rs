//! The operators on the CPU, as references to hold a device's results against.

mod conv;

pub use conv::conv2d;
