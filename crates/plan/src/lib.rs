//! Internal to tickgraph: accesses in, levels and barriers out.
//!
//! Everything here is plain data. The steps, in the order a tick uses them:
//!
//! 1. [`serial_order`] decides the order that results must be equal to.
//! 2. [`Leveler`] puts each piece of work in the earliest level that keeps those results.
//! 3. [`BarrierPlacer`] gives the barrier in front of each level.
//! 4. [`Checker`] proves by brute force that what was emitted is ordered. It shares no logic with
//!    steps 2 and 3.

mod access;
mod barriers;
mod check;
mod history;
mod levels;
mod order;
mod sharing;
mod sinking;

pub use access::{Access, Footprint};
pub use barriers::{Barrier, BarrierPlacer, Stages};
pub use check::{Checker, Emitted, Race};
pub use levels::{Cause, Leveler, Placement};
pub use order::{Bond, Ordered, Runnable, serial_order};
pub use sharing::{Tenant, share};
pub use sinking::Sinker;
