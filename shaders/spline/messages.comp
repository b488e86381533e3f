// One channel of one edge's message for each team. The basis is worked out as it is needed, and never stored.
#version 450
#include "common.glsl"
#include "spline.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) readonly buffer EdgeIndex { INDEX edge_index[]; };
layout(binding = 2) readonly buffer Pseudo { T pseudo[]; };
layout(binding = 3) readonly buffer Weight { T weight[]; };
layout(binding = 4) writeonly buffer Messages { float messages[]; };
layout(binding = 5) writeonly buffer NodeFault { uint bad_node; };
layout(binding = 6) writeonly buffer PseudoFault { uint bad_pseudo; };
layout(push_constant) uniform Sizes { Axis axes[MOST_DIMENSIONS]; uint items, edges, nodes, inputs, outputs; };

float share_of(uint edge, uint o) {
    uint sender = narrowed(edge_index[edges + edge]);
    if (sender >= nodes) {
        bad_node = edges + edge + 1;
        return NOT_A_NUMBER;
    }
    float t[DIMENSIONS];
    uint cells[DIMENSIONS];
    [[unroll]] for (uint d = 0; d < DIMENSIONS; d++) {
        float u = float(pseudo[edge * DIMENSIONS + d]);
        if (!is_coordinate(u)) bad_pseudo = edge * DIMENSIONS + d + 1;
        t[d] = locate(u, axes[d], cells[d]);
    }

    float sum = 0.0;
    for (uint s = team_lane(); s < TERMS; s += TEAM) {
        float basis = 1.0, inner = 0.0;
        uint digits = s, point = 0;
        [[unroll]] for (uint d = 0; d < DIMENSIONS; d++) {
            basis *= piece(digits % PIECES, t[d]);
            point += (cells[d] + digits % PIECES) % axes[d].size * axes[d].stride;
            digits /= PIECES;
        }
        for (uint i = 0; i < inputs; i++) {
            inner += float(x[sender * inputs + i]) * float(weight[(point * inputs + i) * outputs + o]);
        }
        sum += basis * inner;
    }
    return sum;
}

void main() {
    uint item = team_item();
    float sum = team_sum(item < items ? share_of(item / outputs, item % outputs) : 0.0);
    if (item < items && team_lane() == 0) messages[item] = sum;
}
