// Copies a tensor with its axes in another order, with one invocation for each element of the result.
#version 450
#include "common.glsl"
#include "strided.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Result { T result[]; };
layout(push_constant) uniform Sizes { uvec4 sizes, pitches; uint count; };

void main() {
    uint i = group_number() * LOCAL + gl_LocalInvocationIndex;
    if (i < count) result[i] = x[strided(i, sizes, pitches)];
}
