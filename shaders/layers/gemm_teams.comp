// A matrix product with one output for each team, for results that are too small or narrow to fill tiles.
#version 450
#include "common.glsl"
#include "team.glsl"
#include "vectors.glsl"
#include "epilogue.glsl"

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) readonly buffer W { T w[]; };
layout(binding = 2) writeonly buffer Result { T result[]; };
// The pitches are those of `w`.
layout(push_constant) uniform Sizes { uint items, depth, columns, term_pitch, column_pitch; };

void main() {
    uint item = team_item(), row = item / columns, column = item % columns, end = item < items ? depth : 0;
    float sum = 0.0;
    for (uint k = team_lane(); k < end; k += TEAM) {
        sum += float(x[row * depth + k]) * float(w[k * term_pitch + column * column_pitch]);
    }
    sum = team_sum(sum);
    if (item < items && team_lane() == 0) result[item] = T(finished(sum, item, column));
}
