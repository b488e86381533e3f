#version 450
// The kernel `advance` of peers/circles.cu, loop for loop. nvcc unrolls the inner one by itself.
#extension GL_EXT_control_flow_attributes : require
#include "tickgraph/grid.glsl"

layout(local_size_x = LOCAL) in;
layout(binding = 0) writeonly buffer Agents { vec4 agents[]; };
layout(binding = 1) readonly buffer Grid { uint grid[]; };
layout(binding = 2) readonly buffer Sorted { vec4 sorted[]; };

// The sum of the pulls, and their number.
vec4 pulls = vec4(0.0);

void feel(vec3 towards, bool counts) {
    float squared = dot(towards, towards);
    if (counts && squared > 0.0 && squared < RADIUS * RADIUS) {
        float inverse = inversesqrt(squared);
        pulls += vec4(towards * (inverse * sin(squared * inverse * (-2.0 * 3.141 / RADIUS))), 1.0);
    }
}

void main() {
    uint self = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * LOCAL + gl_LocalInvocationID.x;
    if (self >= grid_agents(grid)) return;
    vec4 agent = sorted[self];
    GridShape shape = grid_shape(grid);
    ivec3 cell = ivec3(grid_cell(shape, agent.xyz)), cells = ivec3(shape.cells);
    int left = max(cell.x - 1, 0), right = min(cell.x + 2, cells.x);
    for (int z = max(cell.z - 1, 0); z < min(cell.z + 2, cells.z); z++) {
        for (int y = max(cell.y - 1, 0); y < min(cell.y + 2, cells.y); y++) {
            int row = (z * cells.y + y) * cells.x;
            uint end = grid[row + right];
            [[dont_unroll]] for (uint slot = grid[row + left]; slot < end; slot += 2) {
                vec3 first = sorted[slot].xyz, second = sorted[slot + 1].xyz;
                feel(first - agent.xyz, true);
                feel(second - agent.xyz, slot + 1 < end);
            }
        }
    }
    agents[self] = vec4(agent.xyz + pulls.xyz * (0.05 / max(pulls.w, 1.0)), agent.w);
}
