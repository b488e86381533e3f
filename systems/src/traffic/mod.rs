//! What moves through a tick: requests, their staging memory, recordings, and work in flight.

mod admission;
mod claims;
mod convoy;
mod copy;
mod draft;
mod handover;
mod in_flight;
mod layout;
mod ordering;
mod replay;
mod request;
mod scratch;
mod shipment;
mod staging;

pub(crate) use admission::Admission;
pub(crate) use convoy::{Candidate, Convoys, disband_all};
pub(crate) use copy::{copy_bytes, copy_to_both};
pub(crate) use handover::{keep_handed_over_scratch, refuse_starved};
pub(crate) use in_flight::{InFlight, Report};
pub(crate) use layout::{Holders, Item, Layout};
pub(crate) use ordering::arrange;
pub(crate) use replay::{Replay, Replays, Unrecorded};
pub(crate) use request::{HostSync, Inbox, Origin, Payload, Request, Requests, Sink, Task};
pub(crate) use scratch::{Lease, Starved};
pub(crate) use shipment::{Shipment, split_into_shipments};
pub(crate) use staging::{CHUNK_BYTES, ChunkWatch, Staged, Staging};
