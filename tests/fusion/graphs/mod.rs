//! Graphs of generated shaders as plain data, which both a device and a serial model on the CPU can run.

mod generate;
mod glsl;
mod kernel;
mod model;
mod run;
mod shrink;

use std::ops::Range;

pub use generate::generate;
pub use kernel::{Effect, Element, Index, Kernel, Operand, Term, Walk};
pub use model::Device;
pub use run::{TICKS, run};
pub use shrink::assert_matches_model;
use tickgraph::{Memory, Queue};

/// Bound views start at a multiple of this many words, which is aligned on every device.
pub const ALIGNMENT: u32 = 64;
pub const IMAGE_WIDTH: u32 = 64;

#[derive(Clone, Debug)]
pub struct Graph {
    /// It chooses the data, the order of the jobs in each tick, and the host's reads and writes.
    pub seed: u64,
    /// The length of most tensors.
    pub len: u32,
    /// Each job writes what it reads of scratch memory, so the jobs can run in any order.
    pub jobs: Vec<Vec<Action>>,
    /// How many times it exists side by side, each time with tensors of its own.
    pub copies: usize,
}

#[derive(Clone, Debug)]
pub enum Action {
    Dispatch(Kernel),
    Multiply {
        a: Place,
        b: Place,
        out: Place,
    },
    Reduce {
        combine: Combine,
        x: Place,
        out: Place,
    },
    Copy {
        from: Place,
        to: Place,
    },
    Fill(Place, u32),
    Swap(Slot, Slot),
    Repeat(u32, Vec<Action>),
    /// Repeats until [`Slot::Flag`] is set, or this many times.
    Until(u32, Vec<Action>),
    /// Adds 1 to [`Slot::Counter`], and sets [`Slot::Flag`] to whether that is now a multiple of this.
    Count(u32),
    /// Puts the rest of the job in another sequence, on this queue.
    NextSequence(Queue),
}

#[derive(Clone, Copy, Debug)]
pub enum Combine {
    Sum,
    Min,
    Max,
}

/// The tensors of a graph. All hold `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    A,
    B,
    C,
    /// In host memory, and long enough for a view of the usual length that does not start at 0.
    Longer,
    /// Twice the usual length.
    Double,
    Scratch,
    OtherScratch,
    ShortScratch,
    Total,
    OtherTotal,
    Counter,
    Flag,
    /// A permutation of the indices, which nothing writes.
    Table,
    Image,
}

/// A range of a tensor's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place(pub Slot, pub Range<u32>);

impl Graph {
    pub fn of_one_job(len: u32, actions: impl IntoIterator<Item = Action>) -> Self {
        Self { seed: 0, len, jobs: vec![actions.into_iter().collect()], copies: 1 }
    }
}

impl Slot {
    /// In the order of their discriminants.
    const ALL: [Self; 14] = [
        Self::A,
        Self::B,
        Self::C,
        Self::Longer,
        Self::Double,
        Self::Scratch,
        Self::OtherScratch,
        Self::ShortScratch,
        Self::Total,
        Self::OtherTotal,
        Self::Counter,
        Self::Flag,
        Self::Table,
        Self::Image,
    ];

    /// All of the tensor, in a graph whose usual length is `len`.
    pub fn whole(self, len: u32) -> Place {
        let words = match self {
            Self::Longer => len + 2 * ALIGNMENT,
            Self::Double => 2 * len,
            Self::ShortScratch => len / 2 + 1,
            Self::Total | Self::OtherTotal | Self::Counter | Self::Flag => 1,
            Self::Image => len.next_multiple_of(IMAGE_WIDTH),
            _ => len,
        };
        Place(self, 0..words)
    }

    fn memory(self) -> Memory {
        match self {
            Self::Scratch | Self::OtherScratch | Self::ShortScratch => Memory::Scratch,
            Self::Longer => Memory::Host,
            Self::Double => Memory::DeviceOnly,
            _ => Memory::Device,
        }
    }
}

impl Place {
    fn len(&self) -> u32 {
        self.1.end - self.1.start
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1.start < other.1.end && other.1.start < self.1.end
    }
}
