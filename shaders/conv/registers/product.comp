#version 450
// An f16 convolution into NHWC whose operands go from the cache straight to registers, with no barrier in its loop.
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

uint lane, filter_team, run_team, slice;
uint group, first_filter, first_run;
uint filter_tile; // Among those of all groups.

#include "runs.glsl"
#include "multiply.glsl"
#include "store.glsl"

void main() {
    uint runs_tile = workgroup_number();
    if (runs_tile >= WORKGROUPS) return;
    slice = (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID % SUBGROUP) % THREADS;
    lane = take(slice, TEAM);
    filter_team = take(slice, FILTER_TEAMS);
    run_team = take(slice, RUN_TEAMS);

    // Workgroups that read the same pixels run side by side.
    uint tile_in_group = take(runs_tile, CEIL(FILTER_TILES, FILTER_TEAMS)) * FILTER_TEAMS + filter_team;
    group = take(runs_tile, groups);
    first_filter = tile_in_group * 16 * BLOCKS;
    filter_tile = group * FILTER_TILES + min(tile_in_group, FILTER_TILES - 1);
    first_run = (runs_tile * RUN_TEAMS + run_team) * OWN_RUNS;
    multiply();
    store();
}
