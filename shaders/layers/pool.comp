// The largest or the mean of the in-image values of one window for each team.
#version 450
#include "common.glsl"
#include "team.glsl"

layout(constant_id = 2) const bool IS_MAX = true;

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Result { T result[]; };
// Pairs are (rows, columns).
layout(push_constant) uniform Sizes { uvec2 image, pooled_size, window, stride, pad; uint items; };

void main() {
    uint item = min(team_item(), items - 1), line = item / pooled_size.y, plane = line / pooled_size.x;
    uvec2 corner = uvec2(line % pooled_size.x, item % pooled_size.y) * stride;
    uvec2 first = max(corner, pad) - pad, extent = min(corner + window - pad, image) - first;
    uint start = (plane * image.x + first.x) * image.y + first.y, count = extent.x * extent.y;

    float value = IS_MAX ? -INFINITY : 0.0;
    for (uint k = team_lane(); k < count; k += TEAM) {
        float next = float(x[start + k / extent.y * image.y + k % extent.y]);
        value = IS_MAX ? larger(value, next) : value + next;
    }
    value = team_combine(value, IS_MAX);
    if (team_item() < items && team_lane() == 0) result[item] = T(IS_MAX ? value : value / float(count));
}
