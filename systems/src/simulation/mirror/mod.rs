//! Mirrored components: the entities that carry one are the rows of a tensor.
//!
//! Mirrors that share rows form a group, whose first mirror decides which entities have a row. Each read-back is
//! matched with the rows as they were in its tick, so results reach the right entities whatever has happened since.

mod components;
mod description;
mod front;
mod restore;
mod rows;
mod state;
mod upload;

pub use description::Mirror;
pub use restore::{MirroredRows, RowOrder};
