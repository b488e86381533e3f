//! The tiles of the shared-memory kernel, with the measured pace of each.

/// The part of a convolution that one workgroup computes, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedTile {
    /// Filters, a multiple of 16.
    pub filters: u64,
    /// Output pixels, a multiple of 8.
    pub pixels: u64,
    /// Whether it multiplies cooperative matrices.
    pub matrices: bool,
    /// The filters and pixels of one subgroup if it does, else of one invocation.
    pub own: [u64; 2],
    /// The terms in one step of the sum, where shared memory has room for them.
    pub depth: u64,
    /// The parts of a step that are summed side by side, to occupy a device with few outputs.
    pub slices: u64,
    /// The steps that are being loaded while one is multiplied: 1 or 2.
    pub ahead: u64,
    /// Whether a first pass interleaves the input's channels.
    pub packs: bool,
    /// Whether the padding comes from the device's bounds check. Otherwise the check is off, and loads are conditional.
    pub checked: bool,
    /// Whether it fills in skipped lines itself, overlapping its neighbours to do so. Otherwise a last pass does.
    pub interpolates: bool,
}

/// What a step of a tile takes on one multiprocessor.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// The workgroups that run at a time.
    pub together: u64,
    pub nanoseconds_each: f64,
    /// Waiting, which those that run together share.
    pub nanoseconds_together: f64,
}

const fn scalars(size: [u64; 2], own: [u64; 2], depth: u64, slices: u64) -> SharedTile {
    let [filters, pixels] = size;
    SharedTile {
        filters,
        pixels,
        matrices: false,
        own,
        depth,
        slices,
        ahead: 1,
        packs: false,
        checked: false,
        interpolates: true,
    }
}

const fn matrices(size: [u64; 2], own: [u64; 2], depth: u64, slices: u64) -> SharedTile {
    SharedTile { matrices: true, packs: true, ..scalars(size, own, depth, slices) }
}

const fn pace(together: u64, nanoseconds_each: f64, nanoseconds_together: f64) -> Pace {
    Pace { together, nanoseconds_each, nanoseconds_together }
}

/// Paces and the constants of `estimate` are fitted to what `conv --tiles` measured on Hopper GPUs, over 15 layers.
/// The smallest of each kind comes first.
pub(super) const TILES: [(SharedTile, Pace); 18] = [
    (scalars([32, 32], [4, 4], 32, 4), pace(3, 348.0, 193.0)),
    (scalars([16, 128], [4, 4], 8, 1), pace(4, 68.0, 554.0)),
    (scalars([32, 128], [4, 8], 8, 1), pace(2, 50.0, 612.0)),
    (scalars([64, 96], [8, 12], 16, 2), pace(2, 566.0, 363.0)),
    (scalars([64, 96], [8, 12], 32, 4), pace(1, 1558.0, 0.0)),
    (scalars([64, 128], [8, 8], 8, 1), pace(2, 392.0, 205.0)),
    (scalars([64, 192], [8, 12], 8, 1), pace(2, 640.0, 160.0)),
    (SharedTile { checked: true, ..scalars([128, 128], [16, 8], 8, 1) }, pace(2, 807.0, 187.0)),
    (matrices([32, 32], [32, 16], 128, 4), pace(5, 303.0, 216.0)),
    (matrices([64, 96], [32, 48], 128, 2), pace(2, 1144.0, 35.0)),
    (matrices([64, 128], [64, 32], 96, 2), pace(2, 962.0, 4.0)),
    (matrices([64, 256], [64, 32], 32, 1), pace(2, 616.0, 0.0)),
    (matrices([64, 384], [64, 48], 32, 1), pace(1, 808.0, 0.0)),
    (SharedTile { ahead: 2, checked: true, ..matrices([64, 448], [64, 56], 32, 1) }, pace(1, 960.0, 0.0)),
    (SharedTile { ahead: 2, checked: true, ..matrices([128, 96], [64, 48], 64, 2) }, pace(2, 853.0, 0.0)),
    (SharedTile { checked: true, ..matrices([128, 256], [64, 64], 48, 1) }, pace(2, 1121.0, 92.0)),
    (
        SharedTile { ahead: 2, checked: true, packs: false, ..matrices([64, 128], [64, 32], 16, 1) },
        pace(2, 127.0, 253.0),
    ),
    (SharedTile { ahead: 2, checked: true, packs: false, ..matrices([64, 256], [64, 32], 32, 1) }, pace(1, 988.0, 0.0)),
];

impl SharedTile {
    /// Those that the rule picks from, each with and without `interpolates`.
    #[cfg(feature = "testing")]
    pub fn all() -> impl Iterator<Item = Self> {
        TILES.iter().flat_map(|(tile, _)| tile.both_ways())
    }

    pub(super) fn both_ways(self) -> [Self; 2] {
        [self, Self { interpolates: false, ..self }]
    }

    /// Whether its parts divide as the shaders need.
    pub(super) fn is_sound(&self) -> bool {
        let divides = |part: u64, whole: u64| (1..=1024).contains(&whole) && whole.is_multiple_of(part);
        let (block, owners) = if self.matrices { ([16, 8], 1) } else { ([4, 4], 2) };
        let axis_divides = |axis: usize, size: u64, unit: u64| {
            divides(unit, size) && divides(block[axis], self.own[axis]) && divides(owners * self.own[axis], size)
        };
        axis_divides(0, self.filters, 16)
            && axis_divides(1, self.pixels, 8)
            && divides(self.slices, 16)
            && divides(self.least_depth(), self.depth)
            && (1..=2).contains(&self.ahead)
    }

    /// Every depth is a multiple of this: whole units of either type, and a whole matrix for each slice.
    pub(super) fn least_depth(&self) -> u64 {
        if self.matrices { 16 * self.slices } else { self.slices.max(8) }
    }
}
