// Scans each tile of `x`, starting from the sum of the tiles before it.
#version 450
#define SIZES is_inclusive, totals_are_scanned
#include "live.glsl"
#include "tile.glsl"

// The sum of each tile, or of all the tiles before it.
layout(binding = 3) readonly buffer Totals { T totals[]; };
layout(binding = 4) writeonly buffer Sums { T sums[]; };
layout(binding = 5) writeonly buffer SumQuads { T4 sum_quads[]; };

// For each quad its sum, and then the sum of all before it. The gaps avoid bank conflicts.
shared T by_quad[QUADS * LOCAL + QUADS * LOCAL / 32];
#define BY_QUAD(quad) by_quad[(quad) + (quad) / 32]

T sum_before_tile(uint tile) {
    if (totals_are_scanned != 0) return totals[tile];
    T own = IDENTITY, total;
    for (uint earlier = gl_LocalInvocationIndex; earlier < tile; earlier += LOCAL) own += totals[earlier];
    combine_before(gl_LocalInvocationIndex, own, total);
    return total;
}

T4 scanned(uint nth) {
    T4 quad = quads[nth];
    T before = BY_QUAD(nth * LOCAL + gl_LocalInvocationIndex);
    T one = before + quad.x, two = one + quad.y, three = two + quad.z;
    return is_inclusive != 0 ? T4(one, two, three, three + quad.w) : T4(before, one, two, three);
}

void main() {
    uint own = gl_LocalInvocationIndex, tile = group_number(), live = live_len();
    if (tile >= (live + TILE - 1) / TILE) return;
    load_tile(tile, live);
    T before = sum_before_tile(tile);
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) BY_QUAD(nth * LOCAL + own) = combine_quad(quads[nth]);
    barrier();

    // Here each invocation takes QUADS quads in a row.
    T in_row = IDENTITY, total;
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) in_row += BY_QUAD(own * QUADS + nth);
    before += combine_before(own, in_row, total);
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) {
        T next = BY_QUAD(own * QUADS + nth);
        BY_QUAD(own * QUADS + nth) = before;
        before += next;
    }
    barrier();

    if (tile < live / TILE) {
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) sum_quads[quad_number(tile, nth)] = scanned(nth);
        return;
    }
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) {
        uint first = 4 * quad_number(tile, nth);
        T4 quad = scanned(nth);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (first + i < live) sums[first + i] = quad[i];
        }
    }
}
