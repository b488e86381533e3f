//! The shapes that a workgroup of the register kernel can have.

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
    /// How many steps early the operands are fetched into the cache, or 0.
    pub ahead: u64,
    /// Whether a first pass rearranges even an input that could be read as it is.
    pub packs: bool,
}

impl RegisterTile {
    /// Those that the rule picks from.
    pub fn all() -> impl Iterator<Item = Self> {
        let teams = [[1, 1], [1, 2], [1, 4], [2, 1], [2, 2], [2, 4], [4, 1], [4, 2]];
        let shapes = itertools::iproduct!([16, 32, 64], 1..=8, teams, [1, 2, 3, 4, 6, 8, 12, 16]);
        let tiles =
            shapes.map(|(filters, run, teams, slices)| Self { filters, run, teams, slices, ahead: 0, packs: false });
        tiles.filter(Self::is_sound)
    }

    pub(super) fn is_sound(&self) -> bool {
        let parts = [self.teams[0], self.teams[1], self.slices];
        [16, 32, 64].contains(&self.filters)
            && (1..=8).contains(&self.run)
            && parts.iter().all(|part| (1..=16).contains(part))
            && self.all_teams() <= 16
            && self.ahead <= 8
    }

    pub(super) fn all_teams(&self) -> u64 {
        self.teams[0] * self.teams[1] * self.slices
    }

    /// Blocks of 16 filters in a team.
    pub(super) fn blocks(&self) -> u64 {
        self.filters / 16
    }

    /// The filters in one store.
    pub(super) fn width(&self) -> u64 {
        (2 * self.blocks()).min(4)
    }
}
