// Counts all keys by digit, for every pass of the sort at once, and clears the statuses for the first pass.
#version 450
#define SIZES tiles, bits, last_flip
#include "live.glsl"
#include "digits.glsl"

// A row of DIGITS for each pass. They start at 0.
layout(binding = 2) buffer Tallies { uint tallies[]; };
layout(binding = 3) writeonly buffer Statuses { uint statuses[]; };

#define MOST_PASSES (4 * KEY_WORDS)
shared uint seen[MOST_PASSES * DIGITS];

void main() {
    uint own = gl_LocalInvocationIndex, live = live_len();
    for (uint bin = own; bin < MOST_PASSES * DIGITS; bin += LOCAL) seen[bin] = 0;
    barrier();
    for (uint number = gl_WorkGroupID.x; number < tiles; number += gl_NumWorkGroups.x) {
        // Backwards, so that the keys which are placed first are still in the cache.
        uint tile = tiles - 1 - number, first = tile * TILE + own;
        KEY held[ITEMS];
        [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
            held[nth] = first + nth * LOCAL < live ? keys[first + nth * LOCAL] : KEY(0);
        }
        for (uint digit = own; digit < DIGITS; digit += LOCAL) statuses[tile * DIGITS + digit] = 0;
        [[unroll]] for (uint pass = 0; pass < MOST_PASSES; pass++) {
            uint shift = 8 * pass;
            if (shift >= bits) break;
            uint mask = (1u << min(bits - shift, 8)) - 1, flip = shift + 8 >= bits ? last_flip : 0;
            [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
                if (first + nth * LOCAL < live) atomicAdd(seen[pass * DIGITS + digit_at(held[nth], shift, mask, flip)], 1);
            }
        }
    }
    barrier();
    for (uint bin = own; bin < MOST_PASSES * DIGITS; bin += LOCAL) {
        if (seen[bin] != 0) atomicAdd(tallies[bin], seen[bin]);
    }
}
