// Moves the marked rows to their places, as far as there is room. An invocation moves one word.
#version 450
#include "common.glsl"

layout(binding = 0) readonly buffer Places { uint places[]; };
layout(binding = 1) readonly buffer Rows { uint rows[]; };
layout(binding = 2) writeonly buffer Target { uint target[]; };
layout(binding = 3) writeonly buffer NewCount { uint new_count; };
layout(binding = 4) writeonly buffer Dropped { uint dropped; };
layout(push_constant) uniform Sizes { uint len, row_words, capacity, drops_are_errors; };

void main() {
    uint word = group_number() * LOCAL + gl_LocalInvocationIndex;
    if (word == 0) {
        uint wanted = places[len], fitting = min(wanted, capacity);
        new_count = fitting;
        // A zero would erase the error of an earlier run that the host has not yet seen.
        if (wanted > fitting || drops_are_errors == 0) dropped = wanted - fitting;
    }
    if (word >= len * row_words) return;
    uint row = word / row_words, place = places[row];
    if (place < capacity && places[row + 1] != place) target[place * row_words + word % row_words] = rows[word];
}
