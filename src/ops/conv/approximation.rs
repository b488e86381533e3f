//! The ways in which a convolution trades accuracy for time, and HPVM's numbers for them.

use std::fmt;

use crate::{Error, Result};

/// The work that a convolution leaves out: one part in `rate`, starting from part `offset`.
///
/// A rate is at least 2, and an offset is below its rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Approximation {
    /// Nothing is left out.
    #[default]
    Exact,
    /// Output row `i` is not computed if `i % rate == offset`. It is the mean of the rows next to it.
    PerforateRows {
        /// One row in this many is skipped.
        rate: u32,
        /// The first row that is skipped.
        offset: u32,
    },
    /// Output column `j` is not computed if `j % rate == offset`. It is the mean of the columns next to it.
    PerforateColumns {
        /// One column in this many is skipped.
        rate: u32,
        /// The first column that is skipped.
        offset: u32,
    },
    /// Element `m` of each filter is dropped if `m % rate == offset`, and the others count `rate / (rate - 1)`
    /// times. If `rate` divides the size of the window, the offset moves on by one with each channel.
    Sample {
        /// One element in this many is dropped.
        rate: u32,
        /// The first element that is dropped.
        offset: u32,
    },
}

impl Approximation {
    pub(super) fn skip(self) -> Option<Skip> {
        match self {
            Self::Exact => None,
            Self::PerforateRows { rate, offset }
            | Self::PerforateColumns { rate, offset }
            | Self::Sample { rate, offset } => Some(Skip { rate: rate.into(), offset: offset.into() }),
        }
    }
}

impl fmt::Display for Approximation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, rate, offset) = match self {
            Self::Exact => return f.pad("exact"),
            Self::PerforateRows { rate, offset } => ("row perforation", rate, offset),
            Self::PerforateColumns { rate, offset } => ("column perforation", rate, offset),
            Self::Sample { rate, offset } => ("sampling", rate, offset),
        };
        f.pad(&format!("{name} at rate {rate}, offset {offset}"))
    }
}

/// Leaves out each index that is `offset` modulo `rate`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Skip {
    pub rate: u64,
    pub offset: u64,
}

impl Skip {
    /// How many of the indices below `end` are kept.
    pub fn kept_below(self, end: u64) -> u64 {
        end - end.saturating_sub(self.offset).div_ceil(self.rate)
    }
}

/// An approximation and a precision, by their number in HPVM.
///
/// 11 is exact in f32 and 12 in f16. In the ranges below, the offset counts up from 0; add 30 for f16.
///
/// | Rate | Columns | Rows | Sampling |
/// |---|---|---|---|
/// | 2 | 121–122 | 123–124 | 231–232 |
/// | 3 | 125–127 | 128–130 | 233–235 |
/// | 4 | 131–134 | 135–138 | 236–239 |
///
/// ```
/// use tickgraph::ops::{Approximation, Knob};
///
/// let knob = Knob::new(159)?;
/// assert_eq!(knob.approximation(), Approximation::PerforateRows { rate: 3, offset: 1 });
/// assert!(knob.is_f16());
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Knob {
    number: u32,
    approximation: Approximation,
    is_f16: bool,
}

impl Knob {
    /// The knob of this number.
    pub fn new(number: u32) -> Result<Self> {
        let known = "11, 121 to 138 and 231 to 239 in f32, and 12, 151 to 168 and 261 to 269 in f16";
        let knob = Self::all().find(|knob| knob.number == number);
        knob.ok_or_else(|| Error::invalid(format!("{number} is not a convolution knob; those are {known}")))
    }

    /// Every knob: those of f32, then those of f16, each in order of number.
    pub fn all() -> impl Iterator<Item = Self> {
        [false, true].into_iter().flat_map(|is_f16| {
            let perforations = (2..=4).flat_map(|rate| {
                let columns = (0..rate).map(move |offset| Approximation::PerforateColumns { rate, offset });
                columns.chain((0..rate).map(move |offset| Approximation::PerforateRows { rate, offset }))
            });
            let samplings =
                (2..=4).flat_map(|rate| (0..rate).map(move |offset| Approximation::Sample { rate, offset }));
            let [exact, perforated, sampled] = if is_f16 { [12, 151, 261] } else { [11, 121, 231] };
            let numbered = (perforated..).zip(perforations).chain((sampled..).zip(samplings));
            let all = std::iter::once((exact, Approximation::Exact)).chain(numbered);
            all.map(move |(number, approximation)| Self { number, approximation, is_f16 })
        })
    }

    /// Its number.
    pub fn number(self) -> u32 {
        self.number
    }

    /// What it leaves out.
    pub fn approximation(self) -> Approximation {
        self.approximation
    }

    /// Whether it rounds the operands and the result to f16.
    pub fn is_f16(self) -> bool {
        self.is_f16
    }
}

impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} ({}, {})", self.number, self.approximation, if self.is_f16 { "f16" } else { "f32" }))
    }
}
