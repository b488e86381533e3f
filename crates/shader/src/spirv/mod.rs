//! Validation and analysis of SPIR-V.
//!
//! Everything after [`validate()`] may take the module to be valid for its results to be right, but never to avoid a
//! panic: the validator is a separate library, of whichever version was linked.

mod access;
mod batch;
mod constants;
mod declarations;
pub(crate) mod extra_checks;
mod features;
mod images;
mod instruction;
mod layout;
mod reflect;
mod shared_memory;
mod specialize;
mod validate;

pub(crate) use access::Usage;
pub(crate) use batch::batch;
pub(crate) use declarations::{Declarations, EntryPoint};
pub(crate) use features::features;
pub(crate) use instruction::words;
pub(crate) use reflect::reflect;
pub(crate) use validate::validate;
