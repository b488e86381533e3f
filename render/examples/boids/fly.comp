// Each boid matches the heading of those in sight, moves towards their middle, and keeps away from the nearest.
// It reads `sorted`, so all boids see the old positions.
#version 450
#include "tickgraph/grid.glsl"

layout(local_size_x = 64) in;

// The position is in xy, and the heading, of length 1, in zw. A boid sees as far as 1.
layout(binding = 0) writeonly buffer Boids { vec4 boids[]; };
layout(binding = 1) readonly buffer Grid { uint grid[]; };
layout(binding = 2) readonly buffer Sorted { vec4 sorted[]; };
layout(push_constant) uniform Sky { float width, height; };

const float STRIDE = 0.3, ROOM = 0.85, MARGIN = 14.0;

void main() {
    uint self = gl_GlobalInvocationID.x;
    if (self >= grid_agents(grid)) return;
    vec2 position = sorted[self].xy, heading = sorted[self].zw;

    vec2 headings = vec2(0.0), middle = vec2(0.0), push = vec2(0.0);
    float seen = 0.0;
    GRID_FOR_NEIGHBOURS(slot, grid, position) {
        vec4 other = sorted[slot];
        vec2 apart = other.xy - position;
        float far = length(apart);
        if (far > 0.0 && far < 1.0) {
            headings += other.zw;
            middle += apart;
            push -= apart / far * max(ROOM - far, 0.0);
            seen += 1.0;
        }
    }
    vec2 turn = (0.9 * headings + 0.05 * middle) / max(seen, 1.0) + 0.3 * push;

    // Near an edge, they turn back.
    vec2 inside = 0.5 * vec2(width, height) - MARGIN;
    turn -= 0.012 * (position - clamp(position, -inside, inside));

    heading += turn;
    heading /= max(length(heading), 1e-6);
    boids[self] = vec4(position + STRIDE * heading, heading);
}
