#version 450
// Interleaves the channels of each bundle, so that one load fetches a whole unit.
// An invocation takes one pixel of PLANES bundles.
#define MORE_CONSTANTS uint bundles;
#include "geometry.glsl"
#include "packing.glsl"

layout(binding = 0) readonly buffer X { BITS x[]; };
layout(binding = 1) writeonly buffer Packed { uvec4 units[]; };

void main() {
    uint group = invocation_number(), plane = image_size.x * image_size.y;
    if (group >= items) return;
#if X_NHWC
    // Neighbouring invocations load neighbouring channels.
    uint first_bundle = take(group, CEIL(bundles, PLANES)) * PLANES, pixel = take(group, plane);
    uint first_pixel = ((group / groups * plane + pixel) * groups + group % groups) * channels;
#define CHANNEL_PITCH 1
#else
    uint pixel = take(group, plane), first_bundle = take(group, CEIL(bundles, PLANES)) * PLANES;
    uint first_pixel = group * channels * plane + pixel;
#define CHANNEL_PITCH plane
#endif
    uint lanes[PLANES][LANES];
    [[unroll]] for (uint i = 0; i < PLANES; i++) {
        [[unroll]] for (uint lane = 0; lane < LANES; lane++) {
            uint channel = channel_in_bundle(first_bundle + i, lane);
            lanes[i][lane] = LOAD_IF(uint, channel < channels, x, LANES, first_pixel + channel * CHANNEL_PITCH);
        }
    }
    [[unroll]] for (uint i = 0; i < PLANES; i++) {
        if (first_bundle + i < bundles) units[(group * bundles + first_bundle + i) * plane + pixel] = unit_of(lanes[i]);
    }
}
