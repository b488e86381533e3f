// The basis and the weight indices of a tile of edges. The outputs are far larger than the input, so the
// pieces of each edge go to shared memory first, and neighbouring invocations then write neighbouring terms.
#version 450
#include "common.glsl"
#include "spline.glsl"

layout(constant_id = 0) const uint TILE = 1;

layout(binding = 0) readonly buffer Pseudo { T pseudo[]; };
layout(binding = 1) writeonly buffer Basis { T basis[]; };
layout(binding = 2) writeonly buffer WeightIndex { uint weight_index[]; };
layout(binding = 3) writeonly buffer Fault { uint bad_pseudo; };
layout(push_constant) uniform Sizes { Axis axes[MOST_DIMENSIONS]; uint edges; };

// For each edge, dimension and piece: the bits of its value, and its share of the index.
shared uvec2 factors[TILE * DIMENSIONS * PIECES];

void main() {
    uint first = group_number() * TILE;
    if (first >= edges) return;
    uint count = min(TILE, edges - first);

    for (uint i = gl_LocalInvocationIndex; i < count * DIMENSIONS; i += LOCAL) {
        float u = float(pseudo[first * DIMENSIONS + i]);
        if (!is_coordinate(u)) bad_pseudo = first * DIMENSIONS + i + 1;
        Axis axis = axes[i % DIMENSIONS];
        uint point;
        float t = locate(u, axis, point);
        [[unroll]] for (uint q = 0; q < PIECES; q++) {
            factors[i * PIECES + q] = uvec2(floatBitsToUint(piece(q, t)), point * axis.stride);
            point = point + 1 == axis.size ? 0 : point + 1;
        }
    }
    barrier();

    for (uint i = gl_LocalInvocationIndex; i < count * TERMS; i += LOCAL) {
        uint row = i / TERMS * DIMENSIONS * PIECES, digits = i % TERMS, index = 0;
        float product = 1.0;
        [[unroll]] for (uint d = 0; d < DIMENSIONS; d++) {
            uvec2 factor = factors[row + d * PIECES + (d + 1 == DIMENSIONS ? digits : digits % PIECES)];
            product *= uintBitsToFloat(factor.x);
            index += factor.y;
            digits /= PIECES;
        }
        basis[first * TERMS + i] = T(product);
        weight_index[first * TERMS + i] = index;
    }
}
