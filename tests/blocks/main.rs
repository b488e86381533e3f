//! Reduce, scan, sort, compaction and append, against the CPU.

mod compact;
mod data;
mod refusals;
mod sort;
mod sums;
#[path = "../support/mod.rs"]
mod support;
