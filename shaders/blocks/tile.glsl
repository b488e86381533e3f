// A workgroup's tile of `x`, which it loads four elements at a time: neighbouring invocations take neighbouring quads.

#include "combine.glsl"
#include "group_scan.glsl"

#define TILE (4 * QUADS * LOCAL)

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
