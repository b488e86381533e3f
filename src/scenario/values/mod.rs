//! A tensor's numbers on the host: where they come from, where they lie, and how they are compared and saved.
//!
//! - `source` turns a list, a fill, a range, a random draw or a `data_file` into an [`Array`].
//! - A [`Selection`] is the part of a tensor that a step names: a `region` of its elements, and some members of each.
//! - A [`Patch`] pairs a source's values with the numbers of a selection. A write stores patches, and an expectation
//!   compares with them.
//! - `table` is the one reader of CSV files, for tensors (`csv`) and for a sweep's `parameter_list`.
//! - `appended` makes the rows and frames of files that grow, and `dataset` the grids and points of `vtk` files.
//!
//! Nothing here touches a device. Sizes are checked against the limits before memory is reserved for them.

mod apng;
mod appended;
mod archive;
mod array;
mod cache;
mod colormap;
mod compare;
mod csv;
mod data_file;
mod dataset;
mod generate;
mod header;
mod layout;
mod npy;
mod npz;
mod numerals;
mod parameter_list;
mod patch;
mod png;
mod region;
mod rows;
mod safetensors;
mod source;
mod table;
mod vtk;

pub use appended::{AppendedFile, AppendedKind};
pub use archive::forget_archives;
pub use array::{Array, as_f64, count, reserve};
pub use colormap::Colouring;
pub use compare::{Bound, Tolerance};
pub use csv::escape_formula;
pub use layout::{Layout, Leaf, Selection, join};
pub use parameter_list::read_parameter_list;
pub use patch::{Patch, load_patches, structs};
pub use region::element_range;
pub use safetensors::write_safetensors;
pub use source::{Target, load_values};
