// Joins the rows of up to four tensors, with one invocation for each of their elements.
#version 450
#include "common.glsl"

layout(binding = 0) readonly buffer A { T a[]; };
layout(binding = 1) readonly buffer B { T b[]; };
layout(binding = 2) readonly buffer C { T c[]; };
layout(binding = 3) readonly buffer D { T d[]; };
layout(binding = 4) writeonly buffer Result { T result[]; };
// The rows have `widths` elements. They go side by side into rows of `pitch`, from the column `start` on.
layout(push_constant) uniform Sizes { uvec4 widths; uint start, pitch, count; };

void main() {
    uint i = group_number() * LOCAL + gl_LocalInvocationIndex;
    if (i >= count) return;
    uvec4 ends = uvec4(widths.x, widths.x + widths.y, widths.x + widths.y + widths.z, 0);
    ends.w = ends.z + widths.w;
    uint row = i / ends.w, column = i % ends.w, target = row * pitch + start + column;
    uvec4 sources = row * widths + column - (ends - widths);
    if (column < ends.x) result[target] = a[sources.x];
    else if (column < ends.y) result[target] = b[sources.y];
    else if (column < ends.z) result[target] = c[sources.z];
    else result[target] = d[sources.w];
}
