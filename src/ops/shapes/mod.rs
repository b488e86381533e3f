//! The layers that move elements and change none.

#[cfg(feature = "scenarios")]
pub(super) mod args;
mod concat;
mod flatten;
mod transpose;

pub use concat::Concat;
pub use flatten::Flatten;
pub use transpose::Transpose;
pub(super) use transpose::transposition;
