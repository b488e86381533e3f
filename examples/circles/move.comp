#version 450
// Moves each agent by the mean pull of those within RADIUS. It reads `sorted`, so all see the old positions.
#extension GL_EXT_control_flow_attributes : require
#include "tickgraph/grid.glsl"

layout(local_size_x = LOCAL) in;
layout(binding = 0) writeonly buffer Agents { vec4 agents[]; };
layout(binding = 1) readonly buffer Grid { uint grid[]; };
layout(binding = 2) readonly buffer Sorted { vec4 sorted[]; };

// TEAM invocations share an agent's walk. A subgroup then spans fewer cells, and waits less for its longest run.
shared vec4 shares[LOCAL];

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
    uint own = gl_LocalInvocationIndex, member = own % TEAM;
    uint self = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * (LOCAL / TEAM) + own / TEAM;
    bool is_live = self < grid_agents(grid);
    vec4 agent = sorted[is_live ? self : 0];
    if (is_live) {
        GRID_FOR_RUNS(begin, end, grid, agent.xyz) {
            // Two loads are under way at a time. The second does not count if it is past the end of the run.
            [[dont_unroll]] for (uint slot = begin + member; slot < end; slot += 2 * TEAM) {
                vec3 first = sorted[slot].xyz, second = sorted[min(slot + TEAM, end - 1)].xyz;
                feel(first - agent.xyz, true);
                feel(second - agent.xyz, slot + TEAM < end);
            }
        }
    }
    shares[own] = pulls;
    barrier();
    if (!is_live || member != 0) return;
    for (uint other = 1; other < TEAM; other++) pulls += shares[own + other];
    // Agents stay in the order of their cells, which makes the next sort cheap.
    agents[self] = vec4(agent.xyz + pulls.xyz * (0.05 / max(pulls.w, 1.0)), agent.w);
}
