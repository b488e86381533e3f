//! Decides which dispatches of a level become one. Those that do share a pipeline, and stay within the device's limits.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Descriptors, Dispatch, Kind, Work};

/// A batch saves the launch of each dispatch, and costs its level a few dependent loads.
const FEWEST_WORTHWHILE: usize = 4;
/// Above this the launch is a small part of a dispatch, and looking up the instance can cost more.
const MOST_WORTHWHILE_WORKGROUPS: u64 = 256;
/// This keeps a batch's table under the least binding size that a device may have.
const MOST_WORKGROUPS: u32 = 1 << 20;
/// The lengths of descriptor arrays. Each is a pipeline to build, and what a batch leaves over is padding to write.
const CAPACITIES: [u16; 4] = [16, 64, 256, 1024];

/// When the dispatches of a level that share a pipeline become one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Batching {
    /// Where it pays. `Gpu::plan` says where that is.
    #[default]
    Auto,
    /// Never.
    Off,
    /// Wherever it can be done, even for one dispatch, to try a shader in its rewritten form.
    Always,
}

/// What the device allows one dispatch.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    /// Storage buffers, uniform blocks and images, and then all of these together.
    pub descriptors: [u64; 4],
    /// Workgroups along x, y and z.
    pub workgroups: [u32; 3],
}

/// Dispatches of one level that share a pipeline, and that are batched together or not at all.
#[derive(Clone, Debug)]
pub struct Group {
    /// Their indices in the list of work.
    pub members: Vec<usize>,
    /// How they are batched, or why not.
    pub batches: Result<Batches, Unbatched>,
}

/// The dispatches that a [`Group`] becomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batches {
    /// The most members that the batched pipeline must take.
    pub capacity: u16,
    /// The members of each batch, as positions in [`Group::members`].
    pub ranges: Vec<Range<usize>>,
}

/// Why dispatches that share a pipeline are issued one by one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Unbatched {
    #[error("batching is off")]
    Off,
    #[error("in debug mode each dispatch keeps its label")]
    Debug,
    #[error("it pays only for {FEWEST_WORTHWHILE} dispatches or more")]
    Few,
    #[error("it pays only for up to {0} workgroups each")]
    Large(u64),
    #[error("their workgroup counts are on the device")]
    Indirect,
    #[error("it is given the address of a tensor")]
    Addresses,
    #[error("two would pass the device's limit of {1} {0}")]
    Limit(&'static str, u64),
}

/// Sorts the dispatches of one `level` into groups, in the order of their first members.
pub fn batch(work: &[Work], level: &[usize], batching: Batching, debug: bool, limits: &BatchLimits) -> Vec<Group> {
    // All workgroups of a batch may lie along x.
    let most_in_all = u64::from(limits.workgroups[0].min(MOST_WORKGROUPS));
    let (fewest, most_in_each) = match batching {
        Batching::Always => (1, most_in_all),
        _ if level.len() < 2 => return Vec::new(),
        _ => (FEWEST_WORTHWHILE, most_in_all.min(MOST_WORTHWHILE_WORKGROUPS)),
    };

    let mut alike = Vec::<(Dispatch, Vec<usize>)>::new();
    let mut positions = FxHashMap::default();
    for &index in level {
        let Kind::Dispatch(dispatch) = work[index].kind else { continue };
        let is_large = workgroups(&work[index]).map(|count| count > most_in_each);
        let position = *positions.entry((dispatch.pipeline, is_large)).or_insert_with(|| {
            alike.push((dispatch, Vec::new()));
            alike.len() - 1
        });
        alike[position].1.push(index);
    }

    let decide = |(first, members): (Dispatch, Vec<usize>)| {
        let batches = match workgroups(&work[members[0]]) {
            _ if batching == Batching::Off => Err(Unbatched::Off),
            _ if debug => Err(Unbatched::Debug),
            None => Err(Unbatched::Indirect),
            Some(count) if count > most_in_each => Err(Unbatched::Large(most_in_each)),
            _ if members.len() < fewest => Err(Unbatched::Few),
            _ => most_members(first.descriptors, limits).map(|room| divide(work, &members, room, most_in_all)),
        };
        Group { members, batches }
    };
    alike.into_iter().map(decide).collect()
}

/// Divides `members` into batches that are as even in number as `room` and `most_workgroups` allow.
fn divide(work: &[Work], members: &[usize], room: u16, most_workgroups: u64) -> Batches {
    let count = members.len();
    let enough = CAPACITIES.into_iter().find(|&capacity| usize::from(capacity) >= count);
    let capacity = enough.unwrap_or(CAPACITIES[CAPACITIES.len() - 1]).min(room);
    let even_share = count.div_ceil(count.div_ceil(capacity.into()));

    let mut ranges = Vec::<Range<usize>>::new();
    let mut total = 0;
    for (position, &member) in members.iter().enumerate() {
        let own = workgroups(&work[member]).unwrap_or(0);
        total += own;
        match ranges.last_mut() {
            Some(open) if open.len() < even_share && total <= most_workgroups => open.end += 1,
            _ => {
                ranges.push(position..position + 1);
                total = own;
            }
        }
    }
    Batches { capacity, ranges }
}

/// `None` unless it is a dispatch whose counts the host knows.
fn workgroups(work: &Work) -> Option<u64> {
    let Kind::Dispatch(Dispatch { workgroups: Some([x, y, z]), .. }) = work.kind else { return None };
    Some((u64::from(x) * u64::from(y)).saturating_mul(z.into()))
}

/// How many dispatches with these descriptors fit the device's limits, beside the batch's own table.
fn most_members(Descriptors { storage, uniform, images }: Descriptors, limits: &BatchLimits) -> Result<u16, Unbatched> {
    let needs = [
        ("storage buffers", limits.descriptors[0], storage, 1),
        ("uniform blocks", limits.descriptors[1], uniform, 0),
        ("images", limits.descriptors[2], images, 0),
        ("buffers and images", limits.descriptors[3], storage + uniform + images, 1),
        ("workgroups along z", limits.workgroups[2].into(), 1, 0),
    ];
    let mut most = u64::from(u16::MAX);
    for (what, limit, each, table) in needs {
        if limit < 2 * u64::from(each) + table {
            return Err(Unbatched::Limit(what, limit));
        }
        most = most.min((limit - table).checked_div(each.into()).unwrap_or(most));
    }
    Ok(most as u16)
}
