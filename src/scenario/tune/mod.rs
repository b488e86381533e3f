//! Finds the front of speed against error for a scenario's convolutions, and its fastest point within a budget.
//!
//! `tuner` and `search` decide, from figures alone. `network` gets those figures from a device, through `trials`, and
//! `data_set` and `metric` score the outputs. `tables`, `plot` and `saved` show and keep the `results`.

mod data_set;
mod metric;
mod network;
mod plot;
mod results;
mod saved;
mod search;
mod speedup;
mod tables;
#[cfg(test)]
mod tests;
mod trials;
mod tuner;

pub use metric::Metric;
pub use network::Network;
pub use plot::plot;
pub use results::{Goal, Tuning};
pub use saved::{saved_choice, saved_settings};
pub use tables::tables;
pub use tuner::tune;
