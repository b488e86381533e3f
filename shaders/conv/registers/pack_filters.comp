#version 450
// Lays the weights out as [group][filter tile][step][tap group][unit][place], padded with zeros.
// With FILTERS_LAST there is one group, and `w` has a column for each filter.
#include "geometry.glsl"
#include "terms.glsl"

#if HALF
layout(binding = 0) readonly buffer W { uint16_t w[]; };
#else
layout(binding = 0) readonly buffer W { uint w[]; };
#endif
layout(binding = 1) writeonly buffer Packed { uvec4 units[]; };

// The filter that the `i`th weight of a row's `n`th unit belongs to, and which of a quarter's values.
uvec2 filter_and_value(uint row, uint n, uint i) {
#if HALF
    // Half of a block's matrix, in the order of its registers: two values of each filter, and then two more of each.
    return uvec2(first_filter_of(n % BLOCKS, row) + i / 2 % 2, n / BLOCKS * 4 + i / 4 * 2 + i % 2);
#else
    // One value of four filters.
    return uvec2(first_filter_of(2 * n % BLOCKS, row) + i, 2 * n / BLOCKS);
#endif
}

void main() {
    uint rest = invocation_number();
    if (rest >= WEIGHT_UNITS) return;
    uint first_unit = rest / TEAM * TEAM, quarter = take(rest, 4), row = take(rest, 8);
    uint n = take(rest, 2 * BLOCKS), tap_group = take(rest, TAP_GROUPS), step = take(rest, STEPS);
    uint first_filter = take(rest, FILTER_TILES) * 16 * BLOCKS, group = rest;

    uvec4 unit = uvec4(0);
    [[unroll]] for (uint i = 0; i < VALUES; i++) {
        uvec2 source = filter_and_value(row, n, i);
        uint f = first_filter + source.x, element = weight_of(step, tap_group, quarter, source.y);
        uint len = channels * window.x * window.y;
        uint index = FILTERS_LAST != 0 ? element * filters + f : (group * filters + f) * len + element;
        if (f < filters && element != NO_WEIGHT) unit[i * 4 / VALUES] |= uint(w[index]) << i % (VALUES / 4) * 16;
    }
    units[first_unit + weight_place(row, quarter)] = unit;
}
