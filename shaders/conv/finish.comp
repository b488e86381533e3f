#version 450
// The epilogue as a pass of its own, from sums of type FROM. They may be the output itself.
#include "geometry.glsl"
#include "vectors.glsl"
#include "epilogue.glsl"

layout(binding = 0) readonly buffer Sums { FROM sums[]; };
layout(binding = 1) writeonly buffer Out { T result[]; };

void main() {
    uint index = invocation_number(), inner = OUT_NHWC != 0 ? 1 : output_size.x * output_size.y;
    if (index < items) result[index] = T(finished(float(sums[index]), index, index / inner % (groups * filters)));
}
