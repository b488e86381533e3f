// The gradient of the coordinates of one edge for each team.
#version 450
#include "common.glsl"
#include "spline.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer GradBasis { T grad_basis[]; };
layout(binding = 1) readonly buffer Pseudo { T pseudo[]; };
layout(binding = 2) writeonly buffer GradPseudo { T grad_pseudo[]; };
layout(binding = 3) writeonly buffer Fault { uint bad_pseudo; };
layout(push_constant) uniform Sizes { Axis axes[MOST_DIMENSIONS]; uint items; };

void main() {
    uint edge = min(team_item(), items - 1);
    float t[DIMENSIONS], sums[DIMENSIONS];
    bool is_valid = true;
    [[unroll]] for (uint d = 0; d < DIMENSIONS; d++) {
        float u = float(pseudo[edge * DIMENSIONS + d]);
        if (!is_coordinate(u)) {
            bad_pseudo = edge * DIMENSIONS + d + 1;
            is_valid = false;
        }
        uint point;
        t[d] = locate(u, axes[d], point);
        sums[d] = 0.0;
    }

    for (uint s = team_lane(); s < TERMS; s += TEAM) {
        // Products from both ends leave each dimension out with no division, as a piece may be 0.
        float values[DIMENSIONS], partials[DIMENSIONS], before = float(grad_basis[edge * TERMS + s]), after = 1.0;
        uint digits = s;
        [[unroll]] for (uint d = 0; d < DIMENSIONS; d++) {
            values[d] = piece(digits % PIECES, t[d]);
            partials[d] = before * piece_slope(digits % PIECES, t[d]);
            before *= values[d];
            digits /= PIECES;
        }
        [[unroll]] for (uint back = 1; back <= DIMENSIONS; back++) {
            sums[DIMENSIONS - back] += partials[DIMENSIONS - back] * after;
            after *= values[DIMENSIONS - back];
        }
    }

    for (uint d = 0; d < DIMENSIONS; d++) {
        float gradient = team_sum(sums[d]) * axes[d].span;
        if (team_item() < items && team_lane() == 0) {
            grad_pseudo[edge * DIMENSIONS + d] = T(is_valid ? gradient : NOT_A_NUMBER);
        }
    }
}
