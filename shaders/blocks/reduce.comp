// Combines each tile of `x` into one value. A tile has `quads` groups of four elements for each of `lanes` invocations.
//
// Fusion may run this in a larger workgroup, whose further invocations only take part in the barriers. The order of the
// values depends on the tile alone, so a sum has the same bits either way.
#version 450
#define SIZES tiles, lanes, quads, is_backwards
#include "live.glsl"
#include "combine.glsl"

layout(binding = 3) writeonly buffer Totals { T totals[]; };

#define RUN 16u
shared T of_invocations[LOCAL];
shared T of_runs[LOCAL / RUN];

T combine_own(uint first_quad, uint live) {
    T own = IDENTITY;
#ifdef IS_FULL
    if (first_quad + (QUADS - 1) * LOCAL < live / 4) {
        // With all loads in flight at once, a large tensor keeps the memory busy.
        T4 loaded[QUADS];
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) loaded[nth] = x_quads[first_quad + nth * LOCAL];
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) own = combine(own, combine_quad(loaded[nth]));
        return own;
    }
#endif
    for (uint nth = 0; nth < quads; nth++) {
        uint quad = first_quad + nth * lanes;
        T4 loaded = T4(IDENTITY);
        if (quad < live / 4) {
            loaded = x_quads[quad];
        } else if (quad == live / 4) {
            [[unroll]] for (uint i = 0; i < 3; i++) {
                if (i < live % 4) loaded[i] = x[4 * quad + i];
            }
        }
        own = combine(own, combine_quad(loaded));
    }
    return own;
}

void main() {
    uint own = gl_LocalInvocationIndex, number = group_number();
    // For a scan: the end of `x` was written last, and its start is read next. Both are then in the cache.
    uint tile = is_backwards != 0 ? tiles - 1 - number : number;
    T value = IDENTITY;
    if (own < lanes && number < tiles) value = combine_own(tile * quads * lanes + own, live_len());
    if (own < LOCAL) of_invocations[own] = value;
    barrier();
    if (own < LOCAL / RUN) {
        T run = of_invocations[own];
        [[unroll]] for (uint i = 1; i < RUN; i++) run = combine(run, of_invocations[i * RUN + own]);
        of_runs[own] = run;
    }
    barrier();
    if (own == 0 && number < tiles) {
        T total = of_runs[0];
        [[unroll]] for (uint i = 1; i < LOCAL / RUN; i++) total = combine(total, of_runs[i]);
        totals[tile] = total;
    }
}
