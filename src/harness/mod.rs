//! The test harness: it finds cases, runs each in a worker process, and reports.
//!
//! A case may crash the driver or never end, so none runs in the harness's own process. A worker that dies or overruns
//! costs only its case. Sweeps have workers too, and share `process` and `messages`.

mod cargo_test;
mod discover;
pub mod messages;
mod outcome;
mod paranoid;
mod pool;
pub mod process;
mod protocol;
pub mod report;
mod worker;

pub use cargo_test::test_scenarios;
pub use discover::{check_all_used, discover, scenario_files, without_dot};
pub use outcome::{Outcome, Verdict};
pub use pool::Pool;
#[cfg(feature = "bindings")]
pub use protocol::DEFAULT_TIMEOUT;
pub use protocol::{Case, Conditions};
pub use worker::serve_if_worker;
