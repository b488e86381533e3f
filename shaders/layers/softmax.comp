// The softmax across the channels of one position for each team.
#version 450
#include "common.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Result { T result[]; };
layout(push_constant) uniform Sizes { uint items, channels, inner; };

void main() {
    uint item = team_item(), start = item / inner * channels * inner + item % inner;
    uint end = item < items ? channels : 0;

    float largest = -INFINITY, sum = 0.0;
    for (uint c = team_lane(); c < end; c += TEAM) largest = larger(largest, float(x[start + c * inner]));
    largest = team_max(largest);
    for (uint c = team_lane(); c < end; c += TEAM) sum += exp(float(x[start + c * inner]) - largest);
    sum = team_sum(sum);
    for (uint c = team_lane(); c < end; c += TEAM) {
        result[start + c * inner] = T(exp(float(x[start + c * inner]) - largest) / sum);
    }
}
