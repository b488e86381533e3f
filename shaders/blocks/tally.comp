// Counts the keys of each tile by digit. A scan of the counts then says where each tile's keys of each digit go.
#version 450
#define SIZES tiles, shift, mask, flip
#include "live.glsl"
#include "digits.glsl"

// A row for each digit, and a column for each tile.
layout(binding = 2) writeonly buffer Tallies { uint tallies[]; };

shared uint seen[DIGITS];

void main() {
    if (group_number() >= tiles) return;
    // Backwards, so that the keys which are placed first are still in the cache.
    uint own = gl_LocalInvocationIndex, tile = tiles - 1 - group_number(), live = live_len();
    uint first = tile * TILE + own;
    KEY held[ITEMS];
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
        held[nth] = first + nth * LOCAL < live ? keys[first + nth * LOCAL] : KEY(0);
    }
    for (uint digit = own; digit < DIGITS; digit += LOCAL) seen[digit] = 0;
    barrier();
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
        if (first + nth * LOCAL < live) atomicAdd(seen[digit_of(held[nth])], 1);
    }
    barrier();
    for (uint digit = own; digit < DIGITS; digit += LOCAL) tallies[digit * tiles + tile] = seen[digit];
}
