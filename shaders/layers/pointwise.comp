// The layers whose every output depends on one element of x, and at most on its channel.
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

#elif defined(TANH)
layout(push_constant) uniform Sizes { uint count; };
// Vulkan's own tanh may overflow far from 0, and lose every digit near it.
float apply(float value, uint i) {
    float s = value * value, decay = exp(-2.0 * abs(value));
    float series = 1.0 + s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return abs(value) >= 0.25 ? sign(value) * (1.0 - decay) / (1.0 + decay) : value * series;
}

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
