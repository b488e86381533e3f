#version 450
// Lays the weights out as [group][filter tile][step][tap group][part][block][lane], padded with zeros. A part is four
// of a quarter's values, and a unit holds them for both filters of a lane: two of each, then the other two of each.
// With FILTERS_LAST there is one group, and `w` has a column for each filter.
#include "geometry.glsl"
#include "terms.glsl"

layout(binding = 0) readonly buffer W { uint16_t w[]; };
layout(binding = 1) writeonly buffer Packed { uvec4 units[]; };

void main() {
    uint group = invocation_number();
    if (group >= groups * FILTER_TILES * STEPS * STEP_UNITS) return;
    uint lane = take(group, TEAM), block = take(group, BLOCKS), part = take(group, 2);
    uint tap_group = take(group, TAP_GROUPS), step = take(group, STEPS);
    uint first_filter = take(group, FILTER_TILES) * 16 * BLOCKS + first_filter_of(block, lane);

    uvec4 unit = uvec4(0);
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint f = first_filter + i / 2 % 2, element = weight_of(step, tap_group, lane % 4, 4 * part + i / 4 * 2 + i % 2);
        uint len = channels * window.x * window.y;
        uint index = FILTERS_LAST != 0 ? element * filters + f : (group * filters + f) * len + element;
        if (f < filters && element != NO_WEIGHT) unit[i / 2] |= uint(w[index]) << i % 2 * 16;
    }
    units[invocation_number()] = unit;
}
