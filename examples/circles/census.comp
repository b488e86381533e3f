#version 450
// Adds up how many agents the 27 cells around each agent hold.
#include "tickgraph/grid.glsl"

layout(local_size_x = LOCAL) in;
layout(binding = 0) buffer Total { uint low, high; };
layout(binding = 1) readonly buffer Grid { uint grid[]; };
layout(binding = 2) readonly buffer Sorted { vec4 sorted[]; };

void main() {
    uint self = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * LOCAL + gl_LocalInvocationID.x;
    if (self >= grid_agents(grid)) return;
    uint held = 0;
    GRID_FOR_RUNS(begin, end, grid, sorted[self].xyz) held += end - begin;
    if (atomicAdd(low, held) + held < held) atomicAdd(high, 1);
}
