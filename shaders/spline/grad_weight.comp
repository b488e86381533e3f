// The gradient of one weight for each team, gathered from the terms that use its control point.
#version 450
#include "common.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer Starts { uint starts[]; };
layout(binding = 1) readonly buffer Members { uint members[]; };
layout(binding = 2) readonly buffer GradOut { T grad_out[]; };
layout(binding = 3) readonly buffer X { T x[]; };
layout(binding = 4) readonly buffer Basis { T basis[]; };
layout(binding = 5) writeonly buffer GradWeight { T grad_weight[]; };
layout(push_constant) uniform Sizes { uint items, terms, inputs, outputs; };

void main() {
    uint item = team_item(), o = item % outputs, i = item / outputs % inputs, point = item / outputs / inputs;
    float sum = 0.0;
    if (item < items) {
        for (uint member = starts[point] + team_lane(), end = starts[point + 1]; member < end; member += TEAM) {
            uint term = members[member], edge = term / terms;
            sum += float(basis[term]) * float(x[edge * inputs + i]) * float(grad_out[edge * outputs + o]);
        }
    }
    sum = team_sum(sum);
    if (item < items && team_lane() == 0) grad_weight[item] = T(sum);
}
