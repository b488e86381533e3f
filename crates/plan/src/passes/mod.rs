//! The passes, one to a file.

pub mod barriers;
pub mod batches;
pub mod delay;
pub mod fuse;
pub mod layout;
pub mod levels;
pub mod order;
pub mod parts;
pub mod scratch;
pub mod submits;
