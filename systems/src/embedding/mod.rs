//! What a simulation needs around the tick: events, read-backs, mirrored components, a clock, and
//! shaders that reload.

pub(crate) mod clock;
mod events;
pub(crate) mod mirror;
pub(crate) mod readback;
pub(crate) mod reload;

pub use clock::Clock;
pub use events::{Failed, Finished};
pub use readback::{Readback, ReadbackArrived};
