#version 450
// The filters with which an exact convolution simulates a sampled one.
#include "geometry.glsl"

layout(binding = 0) readonly buffer W { T w[]; };
layout(binding = 1) writeonly buffer Zeroed { T zeroed[]; };

void main() {
    uint index = invocation_number();
    if (index >= items) return;
    uint taps = window.x * window.y, element = index % (channels * taps);
    bool dropped = element % rate == (sampling_rotates() ? (offset + element / taps) % rate : offset);
    zeroed[index] = T(dropped ? 0.0 : float(w[index]) * scale);
}
