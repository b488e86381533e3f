//! A file becomes a [`Document`], and each case of it a [`Job`].
//!
//! The text is parsed once, into a [`Template`]. For each case, `params` picks the parameters' values, `scope` works
//! out the arithmetic in them, `substitute` puts them into a copy of the TOML tree, and the tree is read into the types
//! of `format`, where `knobs` sets those of the convolutions. `size_checks` bounds each of these forms before memory is
//! spent on the next. Nothing here opens a device or reads a data file.

mod arithmetic;
mod document;
mod expression;
mod job;
mod knobs;
mod params;
mod scope;
mod size_checks;
mod substitute;

pub use document::{Document, Template};
pub use expression::arithmetic_uses;
pub use job::Job;
pub use knobs::knob_parameter;
pub use params::{Parameter, Setting};
