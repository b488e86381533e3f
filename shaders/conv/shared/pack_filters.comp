#version 450
// Lays the kept weights out as [group][tile][unit][filter], padded with zeros, and lists the term that each belongs to.
// With FILTERS_LAST there is one group, and `w` has a column for each filter.
#define MORE_CONSTANTS uint bundles, depth, tile_filters;
#include "geometry.glsl"
#include "packing.glsl"

layout(binding = 0) readonly buffer W { BITS w[]; };
layout(binding = 1) writeonly buffer Packed { uvec4 units[]; };
layout(binding = 2) writeonly buffer Terms { uvec2 terms[]; };

// The channel or bundle, and the place in its window, of the nth term that is not dropped.
uvec2 kept_term(uint n) {
    uint taps = window.x * window.y;
#if READS_NHWC && !SAMPLED
    // The terms of a step should be neighbours in the input.
    return n < bundles * taps ? uvec2(n % bundles, n / bundles) : uvec2(bundles, 0);
#else
    if (SAMPLED != 0 && sampling_rotates()) {
        uint tap = take(n, taps - taps / rate);
        return uvec2(n, nth_kept(tap, first_dropped(n)));
    }
    if (SAMPLED != 0) n = nth_kept(n, offset);
    return uvec2(n / taps, n % taps);
#endif
}

uvec2 listed(uvec2 term) {
    if (term.x >= bundles) return uvec2(0, NO_TERM);
    uint a = term.y / window.x * DILATION.y, b = term.y % window.x * DILATION.x;
#if READS_NHWC
    uint offset_in_input = (a * image_size.x + b) * groups * bundles + term.x;
#else
    uint offset_in_input = (term.x * image_size.y + a) * image_size.x + b;
#endif
    return uvec2(offset_in_input, MASKS != 0 ? 1u << 16 + a | 1u << b : a << 16 | b);
}

void main() {
    uint tile = invocation_number();
    if (tile >= items) return;
#if FILTERS_LAST
    uint row = take(tile, tile_filters), unit = take(tile, depth);
#else
    uint unit = take(tile, depth), row = take(tile, tile_filters);
#endif
    uint group = tile, f = take(group, CEIL(filters, tile_filters)) * tile_filters + row;

    uint taps = window.x * window.y, len = channels * taps, lanes[LANES];
    [[unroll]] for (uint lane = 0; lane < LANES; lane++) {
        uvec2 term = kept_term(PACKED != 0 ? unit : unit * LANES + lane);
        uint element = (PACKED != 0 ? channel_in_bundle(term.x, lane) : term.x) * taps + term.y;
        if (PACKED == 0 && SAMPLED == 0 && READS_NHWC == 0) element = unit * LANES + lane;
        uint index = FILTERS_LAST != 0 ? element * filters + f : (group * filters + f) * len + element;
        lanes[lane] = LOAD_IF(uint, f < filters && element < len, w, LANES, index);
    }
    units[(tile * depth + unit) * tile_filters + row] = unit_of(lanes);

    const uint TERMS_PER_UNIT = PACKED != 0 ? 1 : LANES;
    if (tile == 0 && row < TERMS_PER_UNIT) {
        uint n = unit * TERMS_PER_UNIT + row;
        terms[n] = listed(kept_term(n));
    }
}
