//! What one register tile comes to for one convolution on one device: its workgroups, shared memory and scratch memory.

use super::terms::Terms;
use super::tile::{RegisterTile, TEAM, TEAM_RUNS};
use crate::ops::conv::Geometry;
use crate::ops::conv::setup::{UNIT_BYTES, allocated, product};
use crate::{DeviceInfo, Scalar};

/// The loop over a step is unrolled, so its length is bounded.
const MOST_TAP_GROUPS: u64 = 7;
const MOST_RUN_COLUMNS: u64 = 64;
/// A run may reach past the padding, and its coordinates must not wrap round into the image.
const LONGEST_SIDE: u64 = 1 << 30;
/// With more shared memory for each team, fewer workgroups run at once.
const TEAM_SHARED_BYTES: u64 = 4096;
/// The driver spills registers to what is left, which is quicker than a stack in memory.
const MOST_SHARED_BYTES: u64 = 32 << 10;

pub(in crate::ops::conv) struct Plan {
    pub(super) geometry: Geometry,
    pub(super) scalar: Scalar,
    pub(super) terms: Terms,
    pub(super) tile: RegisterTile,
    pub(super) has_matrices: bool,
    pub(super) subgroup_size: u64,
    /// A multiple of the slices.
    pub(super) steps: u64,
    /// The outputs of each run whose partial sums shared memory holds at a time.
    pub(super) shared_outputs: u64,
    /// Sizes in bytes. That of the input is 0 if it is not packed.
    pub(super) input_bytes: u64,
    pub(super) filter_bytes: u64,
}

impl Plan {
    /// `None` if the kernel cannot run the convolution, or the device the tile.
    pub fn new(geometry: Geometry, scalar: Scalar, tile: RegisterTile, device: &DeviceInfo) -> Option<Self> {
        if !tile.is_sound() {
            return None;
        }
        let (terms, limits) = (Terms::new(geometry, scalar, tile.run), &device.limits);
        let packs = tile.prefetches || !terms.has_units;
        // Only matrices are so quick that it pays to pack the input, or to multiply what has no weight.
        let suits_type = scalar == Scalar::F16 || !(packs || tile.width() < 4 || terms.has_unused_values());
        let can_store = geometry.out_layout.is_nhwc() && geometry.filters.is_multiple_of(tile.width());
        let can_run =
            has_teams(device) && tile.all_teams() * TEAM <= limits.invocations.min(limits.local_size[0].into());
        if !(suits_type && can_store && can_run && is_short(&geometry, &terms, tile.run)) {
            return None;
        }
        let output_bytes = (tile.all_teams() - tile.teams[0] * tile.teams[1]) * tile.blocks() * TEAM * UNIT_BYTES;
        let room = (tile.all_teams() * TEAM_SHARED_BYTES).min(MOST_SHARED_BYTES).min(limits.shared_bytes);
        let shared_outputs = room.checked_div(output_bytes).map_or(1, |most| most.min(tile.run));

        let steps = terms.steps().next_multiple_of(tile.slices);
        let input_bytes =
            product([packs.into(), geometry.groups, terms.chunks(), terms.pixels(), terms.chunk_units(), UNIT_BYTES]);
        let filters = geometry.filters.next_multiple_of(tile.filters);
        let filter_bytes = product([geometry.groups, filters, steps, terms.tap_groups(), 4, UNIT_BYTES]);
        let fits = input_bytes.max(filter_bytes) <= limits.storage_binding_bytes.min(limits.tensor_bytes);
        (fits && shared_outputs > 0).then_some(Self {
            geometry,
            scalar,
            terms,
            tile,
            has_matrices: scalar == Scalar::F16 && has_matrices(device),
            subgroup_size: device.subgroup_size.into(),
            steps,
            shared_outputs,
            input_bytes,
            filter_bytes,
        })
    }

    /// The runs that a team writes. To interpolate, it also needs the run after its last, unless that ends an image.
    pub(super) fn own_runs(&self) -> u64 {
        let overlaps = self.geometry.perforation().is_some() && !TEAM_RUNS.is_multiple_of(self.terms.lines());
        TEAM_RUNS - u64::from(overlaps)
    }

    pub(super) fn workgroups(&self) -> u64 {
        let (Self { terms, tile, .. }, geometry) = (self, &self.terms.geometry);
        let runs = geometry.images * geometry.output[terms.along].div_ceil(tile.run) * terms.lines();
        let filter_tiles = geometry.groups * geometry.filters.div_ceil(tile.filters * tile.teams[0]);
        filter_tiles * runs.div_ceil(self.own_runs() * tile.teams[1])
    }

    pub(super) fn scratch_bytes(&self) -> u64 {
        allocated([self.input_bytes, self.filter_bytes])
    }
}

/// Whether a step can be unrolled, and no coordinate can wrap round.
fn is_short(geometry: &Geometry, terms: &Terms, run: u64) -> bool {
    let reach = |axis: usize| geometry.output[axis] * geometry.stride[axis] + geometry.extent()[axis];
    terms.tap_groups() <= MOST_TAP_GROUPS
        && terms.run_columns(run) <= MOST_RUN_COLUMNS
        && (0..2).all(|axis| reach(axis) <= LONGEST_SIDE && geometry.dilation[axis] <= MOST_RUN_COLUMNS)
}

/// Whether a team is a whole number of full subgroups, in which four neighbours can trade values.
fn has_teams(device: &DeviceInfo) -> bool {
    let needs = ["subgroupBasic", "subgroupShuffleRelative", "computeFullSubgroups"];
    [4, 8, 16, 32].contains(&device.subgroup_size) && needs.iter().all(|feature| device.supports(feature))
}

/// Whether the device has the matrices that the kernel is written for. Without them it is right, but very slow.
pub(super) fn has_matrices(device: &DeviceInfo) -> bool {
    let needs = ["shaderFloat16", "vulkanMemoryModel", "subgroupVote"];
    u64::from(device.subgroup_size) == TEAM
        && tickgraph_vulkan::matrix_shapes(device).contains(&[16, 8, 16])
        && tickgraph_vulkan::has_ptx_matrix_layout(device)
        && needs.iter().all(|feature| device.supports(feature))
}
