#version 450
// A convolution into NHWC whose operands go from the cache straight to registers, with no barrier in its loop.
//
// A workgroup is FILTER_TEAMS × RUN_TEAMS teams, which share their loads through the cache, for each of SLICES parts
// of the sum. A team writes OWN_RUNS of its eight runs. If that is seven, it needs the last to interpolate.
// All sizes are constants, so that most addresses are too.
#extension GL_KHR_shader_subgroup_basic : require
#if PERFORATED
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#endif
#if MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#include "geometry.glsl"
#include "vectors.glsl"
#include "epilogue.glsl"
#include "terms.glsl"

layout(binding = 0) readonly buffer X { uvec4 x[]; };
layout(binding = 1) readonly buffer W { uvec4 w[]; };
layout(binding = 3) writeonly buffer Out { STORED result[]; };

// A team's invocations form a grid of 8 rows and 4 columns. Each has the sums of its row's filters for two runs.
uint lane, team_row, team_column;
// In f32 a column is a quarter of a subgroup, so that a load of it has one address.
const uint COLUMN_PITCH = HALF == 0 && SUBGROUP == TEAM ? 8 : 1;
uint filter_team, run_team, slice;
uint group, first_filter, first_run;
uint filter_tile; // Among those of all groups.
// A piece is WIDTH filters that lie side by side.
const uint PIECES = CEIL(BLOCKS, 2), STORES = RUN * 2 * PIECES;
vec4 sums[RUN][2][PIECES];
#define SUMS_OF(store) sums[(store) / PIECES / 2][(store) / PIECES % 2][(store) % PIECES]

// No dispatch has a second layer of workgroups, but the compiler cannot know that.
#define RUNTIME_ZERO gl_WorkGroupID.z

// Shows the compiler the range of an index, so that adding a constant to it is free. It guards nothing: an index that
// is to be used must be below `len` already.
uint with_known_range(uint index, uint len) {
    return index & (2u << findMSB(len)) - 1;
}

#include "runs.glsl"
#if HALF
#include "multiply_matrices.glsl"
#else
#include "multiply_scalars.glsl"
#endif
#include "store.glsl"

void main() {
    if (workgroup_number() >= WORKGROUPS) return;
    uint rest = (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID % SUBGROUP) % THREADS;
    lane = take(rest, TEAM);
    filter_team = take(rest, FILTER_TEAMS);
    run_team = take(rest, RUN_TEAMS);
    slice = rest;
    team_row = COLUMN_PITCH == 1 ? lane / 4 : lane % 8;
    team_column = lane / COLUMN_PITCH % 4;

    // Workgroups that read the same pixels run side by side.
    rest = workgroup_number();
    uint tile_in_group = take(rest, CEIL(FILTER_TILES, FILTER_TEAMS)) * FILTER_TEAMS + filter_team;
    group = take(rest, groups);
    first_run = (rest * RUN_TEAMS + run_team) * OWN_RUNS;
    first_filter = tile_in_group * 16 * BLOCKS;
    filter_tile = group * FILTER_TILES + min(tile_in_group, FILTER_TILES - 1);
    multiply();
    store();
}
