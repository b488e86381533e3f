//! The tiles of the register kernel.

use crate::Scalar;

/// The invocations of a team, which is a subgroup on the devices that the kernel is for.
pub(super) const TEAM: u64 = 32;
/// The runs that a team computes.
pub(super) const TEAM_RUNS: u64 = 8;

/// The part of a convolution that one workgroup of the register kernel computes, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterTile {
    /// The filters of a team: 16, 32 or 64.
    pub filters: u64,
    /// The outputs in a run: 1 to 8.
    pub run: u64,
    /// The teams that have other filters, and those that have other runs.
    pub teams: [u64; 2],
    /// The parts of the sum that have teams of their own, to occupy a device with few outputs.
    pub slices: u64,
    /// Whether it packs even an input that it could read as it is, and fetches each step into the cache early.
    pub prefetches: bool,
}

const fn tile(filters: u64, run: u64, teams: [u64; 2], slices: u64) -> RegisterTile {
    RegisterTile { filters, run, teams, slices, prefetches: false }
}

/// Each was the fastest for some layer, on a Hopper GPU. Many images have a side that 7 or 4 divides.
const F16_TILES: [RegisterTile; 25] = [
    tile(64, 4, [2, 2], 1),
    tile(64, 4, [1, 4], 1),
    tile(64, 3, [1, 4], 1),
    tile(64, 5, [1, 4], 1),
    tile(64, 7, [1, 4], 1),
    tile(64, 8, [2, 2], 1),
    tile(64, 6, [2, 2], 2),
    tile(64, 7, [2, 2], 2),
    tile(64, 7, [1, 2], 4),
    tile(64, 4, [1, 2], 2),
    tile(64, 4, [2, 2], 3),
    tile(32, 7, [2, 2], 1),
    tile(32, 7, [2, 2], 2),
    tile(32, 7, [2, 1], 4),
    tile(32, 7, [1, 2], 2),
    tile(32, 4, [2, 2], 1),
    tile(32, 4, [2, 2], 2),
    tile(32, 4, [1, 2], 2),
    tile(32, 4, [2, 1], 3),
    tile(32, 1, [1, 1], 16),
    tile(16, 4, [1, 4], 1),
    tile(16, 2, [2, 1], 3),
    tile(16, 2, [1, 1], 8),
    tile(16, 2, [1, 2], 4),
    tile(16, 2, [1, 1], 16),
];

const F32_TILES: [RegisterTile; 6] = [
    tile(64, 4, [1, 4], 1),
    tile(64, 7, [2, 2], 2),
    tile(64, 7, [1, 2], 4),
    tile(32, 7, [2, 1], 4),
    tile(32, 4, [2, 1], 3),
    tile(32, 1, [1, 1], 16),
];

/// For an `f16` product whose operands do not stay in the cache.
pub(super) const PREFETCHING: RegisterTile = RegisterTile { prefetches: true, ..tile(64, 8, [2, 2], 1) };

pub(super) fn tiles_for(scalar: Scalar) -> &'static [RegisterTile] {
    if scalar == Scalar::F16 { &F16_TILES } else { &F32_TILES }
}

impl RegisterTile {
    /// Those that the rule picks from.
    #[cfg(feature = "testing")]
    pub fn all(scalar: Scalar) -> Vec<Self> {
        tiles_for(scalar).iter().copied().chain((scalar == Scalar::F16).then_some(PREFETCHING)).collect()
    }

    pub(super) fn is_sound(&self) -> bool {
        let parts = [self.teams[0], self.teams[1], self.slices];
        [16, 32, 64].contains(&self.filters)
            && (1..=8).contains(&self.run)
            && parts.iter().all(|part| (1..=16).contains(part))
    }

    pub(super) fn all_teams(&self) -> u64 {
        self.teams[0] * self.teams[1] * self.slices
    }

    /// Blocks of 16 filters in a team.
    pub(super) fn blocks(&self) -> u64 {
        self.filters / 16
    }

    /// The filters in a piece.
    pub(super) fn width(&self) -> u64 {
        (2 * self.blocks()).min(4)
    }
}
