// A workgroup's tile of `x`, which it loads four elements at a time: neighbouring invocations take neighbouring quads.

layout(binding = 1) readonly buffer X { T x[]; };
layout(binding = 2) readonly buffer XQuads { T4 x_quads[]; };

#define TILE (4 * QUADS * LOCAL)

// NAN_BYTES is the size of the floats whose NaN a minimum or maximum would hide, or 0.
#if NAN_BYTES == 8
bool is_nan(double value) {
    uvec2 words = unpackDouble2x32(value);
    return (words.y & 0x7fffffffu | min(words.x, 1)) > 0x7ff00000u;
}
#endif
#if NAN_BYTES
T combine(T a, T b) { return is_nan(a) ? a : is_nan(b) ? b : COMBINE; }
#else
T combine(T a, T b) { return COMBINE; }
#endif
T combine_quad(T4 quad) { return combine(combine(quad.x, quad.y), combine(quad.z, quad.w)); }
#include "group_scan.glsl"

uint quad_number(uint tile, uint nth) { return (tile * QUADS + nth) * LOCAL + gl_LocalInvocationIndex; }

T4 quads[QUADS];

void load_tile(uint tile, uint live) {
    if (tile < live / TILE) {
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) quads[nth] = x_quads[quad_number(tile, nth)];
        return;
    }
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) {
        uint first = 4 * quad_number(tile, nth);
        quads[nth] = T4(IDENTITY);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (first + i < live) quads[nth][i] = x[first + i];
        }
    }
}
