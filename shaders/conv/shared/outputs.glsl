// Outputs, written WIDTH at a time, and the computed pixels that they come from if an axis is PERFORATED.

#include "vectors.glsl"
#include "epilogue.glsl"

// The two pixels whose mean an output is. They are the same unless it lies between two computed lines.
// Both are numbered row by row within strips of `strip` columns.
uvec2 sources(uint position, uint strip) {
    if (PERFORATED == NOTHING) return uvec2(position);
    const uint AXIS = PERFORATED == ROWS ? 1 : 0;
    uint pitch = PERFORATED == ROWS ? strip : 1;
    uint inner = take(position, pitch), line = take(position, output_size[AXIS]);
    uint phase = line % rate, kept_before = line - line / rate - uint(phase > offset);
    uvec2 kept = uvec2(kept_before);
    if (phase == offset) kept -= uvec2(line > 0, line + 1 == output_size[AXIS]);
    return (position * computed[AXIS] + kept) * pitch + inner;
}

// The next output along a row, given the second of its `sources`. If they differ, the first is the output `before`.
float next_column(inout float before, float second, uvec2 from) {
    float value = from.x == from.y ? second : MEAN(before, second);
    before = second;
    return value;
}
