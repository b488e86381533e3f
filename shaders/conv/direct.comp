#version 450
// One invocation for each computed output. It needs no scratch memory, and suits groups of few filters.
#include "geometry.glsl"
#include "vectors.glsl"
#include "epilogue.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) readonly buffer W { T w[]; };
layout(binding = 2) writeonly buffer Out { T result[]; };

// Planes are numbered by image, then by channel, and an image has `depth` of them.
uint element_index(bool is_nhwc, uint plane, uint depth, uvec2 place, uvec2 size) {
    if (is_nhwc) return ((plane / depth * size.y + place.y) * size.x + place.x) * depth + plane % depth;
    return (plane * size.y + place.y) * size.x + place.x;
}

void main() {
    uint plane = invocation_number();
    if (plane >= items) return;
#if OUT_NHWC
    uint own_filter = take(plane, groups * filters);
#endif
    uint column = take(plane, computed.x), row = take(plane, computed.y);
#if OUT_NHWC
    plane = plane * groups * filters + own_filter;
#endif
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
                uvec2 at = uvec2(corner) + uvec2(b, a) * DILATION;
                if (any(greaterThanEqual(at, image_size))) continue;
                uint pixel = element_index(X_NHWC != 0, first_channel + channel, groups * channels, at, image_size);
                sum += float(w[weight]) * float(x[pixel]);
            }
        }
    }
    uint index = element_index(OUT_NHWC != 0, plane, groups * filters, place, output_size);
    result[index] = T(finished(sum * scale, index, plane % (groups * filters)));
}
