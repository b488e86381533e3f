// Lists how many rows the target holds already, and then a 1 for each row that is to join them.
// The inclusive scan of that list has each row's place, and last the new number of rows.
#version 450
#define SIZES has_keep, has_start, capacity
#include "live.glsl"

layout(binding = 1) readonly buffer Keep { uint keep[]; };
layout(binding = 2) readonly buffer Start { uint start[]; };
layout(binding = 3) writeonly buffer Marks { uint marks[]; };

void main() {
    uint row = group_number() * LOCAL + gl_LocalInvocationIndex;
    if (row == 0) marks[0] = has_start != 0 ? min(start[0], capacity) : 0;
    if (row < len) marks[row + 1] = uint(row < live_len() && (has_keep == 0 || keep[row] != 0));
}
