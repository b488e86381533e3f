// Local response normalisation, with one invocation for each element.
#version 450
#include "common.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Result { T result[]; };
// The sum reaches over `before` earlier channels and `after` later ones, which are `inner` elements apart.
layout(push_constant) uniform Sizes { uint count, channels, inner, before, after; float factor, beta, bias; };

void main() {
    uint i = group_number() * LOCAL + gl_LocalInvocationIndex;
    if (i >= count) return;
    uint own = i / inner % channels, first = i - own * inner;
    float squares = 0.0;
    for (uint c = own - min(own, before); c <= min(own + after, channels - 1); c++) {
        float value = float(x[first + c * inner]);
        squares += value * value;
    }
    // `pow` of a NaN is undefined.
    result[i] = T(is_nan(squares) ? squares : float(x[i]) * pow(bias + factor * squares, -beta));
}
