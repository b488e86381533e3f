#version 450
// Spreads the computed lines over an NHWC output and interpolates between them. An invocation writes WIDTH channels.
#include "geometry.glsl"
#include "outputs.glsl"

layout(binding = 0) readonly buffer Lines { STORED lines[]; };
layout(binding = 1) writeonly buffer Out { STORED result[]; };

void main() {
    uint index = invocation_number(), stores = groups * filters / WIDTH;
    if (index >= items) return;
    uvec2 from = sources(index / stores, output_size.x) * stores + index % stores;
    FLOATS values = MEAN(FLOATS(lines[from.x]), FLOATS(lines[from.y]));
    result[index] = STORED(finished(values, index, index % stores * WIDTH));
}
