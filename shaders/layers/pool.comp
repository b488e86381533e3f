// The largest or the mean of the in-image values of one window for each team. The window may have any size.
#version 450
#include "common.glsl"
#include "team.glsl"

layout(constant_id = 2) const bool IS_MAX = true;
// Whether the windows divide the image among the outputs, whatever `window` and `stride` say.
layout(constant_id = 3) const bool IS_ADAPTIVE = false;
layout(constant_id = 4) const bool COUNTS_PADDING = false;

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Result { T result[]; };
// Pairs are (rows, columns). Neighbouring pixels are `pitch` elements apart.
layout(push_constant) uniform Sizes { uvec2 image, pooled_size, window, stride, pad, padded_size; uint pitch, items; };

void main() {
    uint item = min(team_item(), items - 1), pixel = item / pitch, line = pixel / pooled_size.y;
    uvec2 place = uvec2(line % pooled_size.x, pixel % pooled_size.y), corner = place * stride;
    uvec2 first = max(corner, pad) - pad, end = min(corner + window - pad, image);
    if (IS_ADAPTIVE) {
        first = place * image / pooled_size;
        end = ((place + 1) * image + pooled_size - 1) / pooled_size;
    }
    uvec2 extent = end - first;
    uint start = (line / pooled_size.x * image.x + first.x) * image.y + first.y, count = extent.x * extent.y;

    float value = IS_MAX ? -INFINITY : 0.0;
    for (uint k = team_lane(); k < count; k += TEAM) {
        float next = float(x[(start + k / extent.y * image.y + k % extent.y) * pitch + item % pitch]);
        value = IS_MAX ? larger(value, next) : value + next;
    }
    value = team_combine(value, IS_MAX);
    vec2 with_padding = vec2(min(corner + window, padded_size) - corner);
    float divisor = COUNTS_PADDING ? with_padding.x * with_padding.y : float(count);
    if (team_item() < items && team_lane() == 0) result[item] = T(IS_MAX ? value : value / divisor);
}
