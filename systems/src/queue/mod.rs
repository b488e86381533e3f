//! Requests on their way: queued, admitted with their staging memory, in flight, and ended.
//!
//! Writes, resizes and runs are requests in one queue, so they keep their order. Every request ends exactly once,
//! through [`Reports::settle`] or [`Reports::refuse`].

mod admission;
mod checked;
mod in_flight;
mod landings;
mod merged_runs;
mod pending_submit;
mod reports;
mod request;
mod requests;
mod staging;

pub(crate) use admission::Admission;
pub(crate) use checked::{CheckedStep, Evidence};
pub(crate) use in_flight::InFlight;
pub(crate) use merged_runs::{Candidate, MergedRuns, unmerge};
pub(crate) use pending_submit::{PendingSubmit, Recorded, Timed};
pub(crate) use reports::{Report, Reports};
pub(crate) use request::{HostSync, Receiver, Request, Target, Task, Transfer};
pub(crate) use requests::{Requests, order};
pub(crate) use staging::{CHUNK_BYTES, Chunk, MOST_CHUNKS_AHEAD, Staged, Staging};
