//! Lanes: timelines of submissions, mapped onto the queues that the device has.
//!
//! Every device has the same lanes, so a program takes the same path through its semaphores on a
//! device with one queue as on a device with many.

/// The lanes that can dispatch, the main one included.
pub const COMPUTE_LANES: usize = 4;
/// All lanes.
pub const LANES: usize = COMPUTE_LANES + 1;

/// A timeline of submissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane(u8);

impl Lane {
    /// The default lane.
    pub const MAIN: Self = Self(0);
    /// The lane for copies and fills of buffers.
    pub const TRANSFER: Self = Self(COMPUTE_LANES as u8);

    /// Compute lane `index`, where 0 is the main one.
    pub fn compute(index: usize) -> Option<Self> {
        (index < COMPUTE_LANES).then_some(Self(index as u8))
    }

    /// A number below [`LANES`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        (0..LANES as u8).map(Self)
    }
}

/// The moment when a submission, and all before it on its lane, have finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// The submission's lane.
    pub lane: Lane,
    /// Its number on that lane, from 1.
    pub value: u64,
}
