#version 450
// One invocation for each computed output. It needs no scratch memory, and suits groups of few filters.
#include "geometry.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) readonly buffer W { T w[]; };
layout(binding = 2) writeonly buffer Out { T result[]; };

void main() {
    uint plane = invocation_number();
    if (plane >= items) return;
    uint column = take(plane, computed.x), row = take(plane, computed.y);
    uvec2 place = output_place(uvec2(column, row));
    ivec2 corner = window_corner(place);
    uint first_channel = plane / filters * channels;
    uint weight = plane % (groups * filters) * channels * window.y * window.x;

    float sum = 0.0;
    for (uint channel = 0; channel < channels; channel++) {
        uint until_dropped = skips == WEIGHTS ? first_dropped(channel) : ~0u;
        for (uint a = 0; a < window.y; a++) {
            for (uint b = 0; b < window.x; b++, weight++) {
                if (until_dropped-- == 0) {
                    until_dropped = rate - 1;
                    continue;
                }
                uvec2 at = uvec2(corner) + uvec2(b, a);
                if (any(greaterThanEqual(at, image_size))) continue;
                uint pixel = ((first_channel + channel) * image_size.y + at.y) * image_size.x + at.x;
                sum += float(w[weight]) * float(x[pixel]);
            }
        }
    }
    result[(plane * output_size.y + place.y) * output_size.x + place.x] = T(sum * scale);
}
