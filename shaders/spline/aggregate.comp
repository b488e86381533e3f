// One channel of one node for each team: the messages that arrive, its own features, and the bias.
#version 450
#include "common.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer Starts { uint starts[]; };
layout(binding = 1) readonly buffer Members { uint members[]; };
layout(binding = 2) readonly buffer Messages { float messages[]; };
layout(binding = 3) writeonly buffer Result { T result[]; };
#if HAS_ROOT
layout(binding = 4) readonly buffer X { T x[]; };
layout(binding = 5) readonly buffer RootWeight { T root_weight[]; };
#endif
#if HAS_BIAS
layout(binding = 6) readonly buffer Bias { T bias[]; };
#endif
layout(push_constant) uniform Sizes { uint items, inputs, outputs; bool norm; };

float share_of(uint node, uint o) {
    uint start = starts[node], end = starts[node + 1];
    float sum = 0.0;
    for (uint member = start + team_lane(); member < end; member += TEAM) {
        sum += messages[members[member] * outputs + o];
    }
    if (norm) sum /= float(max(end - start, 1));
#if HAS_ROOT
    for (uint i = team_lane(); i < inputs; i += TEAM) {
        sum += float(x[node * inputs + i]) * float(root_weight[i * outputs + o]);
    }
#endif
#if HAS_BIAS
    if (team_lane() == 0) sum += float(bias[o]);
#endif
    return sum;
}

void main() {
    uint item = team_item();
    float sum = team_sum(item < items ? share_of(item / outputs, item % outputs) : 0.0);
    if (item < items && team_lane() == 0) result[item] = T(sum);
}
