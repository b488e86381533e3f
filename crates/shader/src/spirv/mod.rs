//! Validation and analysis of SPIR-V.
//!
//! Everything after validation may take the module to be valid for its results to be right, but never to avoid a
//! panic: the validator is a separate library, of whichever version was linked.

mod access;
mod additions;
mod assemble;
mod batch;
mod constants;
mod declarations;
mod extra_checks;
mod features;
mod functions;
mod fuse;
mod images;
mod instruction;
mod instrument;
mod layout;
mod names;
mod pin;
mod plain_types;
mod reflect;
mod shared_memory;
mod specialize;
mod stage;
mod validate;

use access::Usage;
pub(crate) use assemble::assemble;
pub(crate) use batch::batch;
use declarations::{Declarations, EntryPoint};
pub(crate) use fuse::fuse;
pub(crate) use instruction::words;
pub(crate) use instrument::{instrument, prints};
pub(crate) use names::{name_lone_values, unname_buffer_types};
pub(crate) use pin::pin;
pub(crate) use plain_types::{is_from_naga, separate_layouts};
pub(crate) use reflect::reflect;
pub use stage::{Behaviour, BoundSize, Coverage, Estimator, Fusable, Launch, Reach, Shortfall};

/// A valid module, and all that is known of one of its entry points before specialization.
pub(crate) struct Analysis {
    pub words: Vec<u32>,
    pub entry_point: EntryPoint,
    /// Sorted.
    pub features: Vec<&'static str>,
    declarations: Declarations,
    usage: Usage,
}

impl Analysis {
    pub fn new(bytes: &[u8], entry_point: Option<&str>) -> crate::Result<Self> {
        let words = instruction::words(bytes)?;
        let declarations = Declarations::new(&words);
        extra_checks::before_validation(&declarations)?;
        let layout_features = validate::validate(&words)?;
        extra_checks::after_validation(&declarations)?;
        let entry_point = declarations.compute_entry_point(entry_point)?.clone();

        let mut features = features::features(&words, &declarations)?;
        features.extend(layout_features);
        let usage = Usage::new(&words, &declarations, entry_point.function);
        Ok(Self { words, entry_point, features: features.into_iter().collect(), declarations, usage })
    }
}
