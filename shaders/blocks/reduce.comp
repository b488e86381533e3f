// Combines each tile of `x` into one value.
#version 450
#define SIZES tiles
#include "live.glsl"
#include "tile.glsl"

layout(binding = 3) writeonly buffer Totals { T totals[]; };

void main() {
    if (group_number() >= tiles) return;
    // Backwards: the end of `x` was written last, and a scan reads its start next. Both are then in the cache.
    uint tile = tiles - 1 - group_number();
    load_tile(tile, live_len());
    T own = IDENTITY, total;
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) own = combine(own, combine_quad(quads[nth]));
    combine_before(gl_LocalInvocationIndex, own, total);
    if (gl_LocalInvocationIndex == 0) totals[tile] = total;
}
