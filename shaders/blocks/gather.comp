// Fetches each live row from the position that a sort gave it. An invocation moves one word.
#version 450
#define SIZES row_words
#include "live.glsl"

layout(binding = 1) readonly buffer Positions { uint positions[]; };
layout(binding = 2) readonly buffer Rows { uint rows[]; };
layout(binding = 3) writeonly buffer Gathered { uint gathered[]; };

void main() {
    uint word = group_number() * LOCAL + gl_LocalInvocationIndex, row = word / row_words;
    if (row < live_len()) gathered[word] = rows[positions[row] * row_words + word % row_words];
}
