// The layers whose every output depends on one element of x, and at most on where that lies.
#version 450
#include "common.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Result { T result[]; };

#if defined(ADD)
layout(binding = 2) readonly buffer B { T b[]; };
layout(push_constant) uniform Sizes { uint count, channels, inner; };
float apply(float value, uint i) { return value + float(b[channels == count ? i : i / inner % channels]); }

#elif defined(CLIP)
layout(push_constant) uniform Sizes { uint count; uvec2 bound_bits; };
float apply(float value, uint i) {
    vec2 bounds = uintBitsToFloat(bound_bits);
    return is_nan(value) ? value : min(max(value, bounds.x), bounds.y);
}

#elif defined(ACTIVATION)
#include "activation.glsl"
layout(push_constant) uniform Sizes { uint count; };
float apply(float value, uint i) { return activated(value); }

#elif defined(BROADCAST)
#include "strided.glsl"
layout(binding = 2) readonly buffer B { T b[]; };
layout(push_constant) uniform Sizes { uvec4 sizes, pitches; uint count; };
float apply(float value, uint i) { return value BROADCAST float(b[strided(i, sizes, pitches)]); }

#elif defined(BATCH_NORM)
layout(binding = 2) readonly buffer Gamma { T gamma[]; };
layout(binding = 3) readonly buffer Beta { T beta[]; };
layout(binding = 4) readonly buffer Mean { T mean[]; };
layout(binding = 5) readonly buffer Variance { T variance[]; };
layout(push_constant) uniform Sizes { uint count, channels, inner; float epsilon; };
float apply(float value, uint i) {
    uint c = i / inner % channels;
    return float(gamma[c]) * (value - float(mean[c])) * inversesqrt(float(variance[c]) + epsilon) + float(beta[c]);
}
#endif

void main() {
    // An invocation's elements are a whole grid apart, which fusion recognises as its own.
    uint first = group_number() * LOCAL + gl_LocalInvocationIndex;
    uint grid = gl_NumWorkGroups.x * gl_NumWorkGroups.y * LOCAL;
    // All loads come before the stores, which may be to the same memory and would hold them up.
    float values[EACH];
    [[unroll]] for (uint k = 0; k < EACH; k++) {
        uint i = first + k * grid;
        if (i < count) values[k] = apply(float(x[i]), i);
    }
    [[unroll]] for (uint k = 0; k < EACH; k++) {
        if (first + k * grid < count) result[first + k * grid] = T(values[k]);
    }
}
