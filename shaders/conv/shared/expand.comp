#version 450
// Spreads the computed lines over the output and interpolates between them. An invocation writes WIDTH outputs at the
// same place in each of PLANES planes.
#include "geometry.glsl"
#include "outputs.glsl"

#if PERFORATED == 1
layout(binding = 0) readonly buffer Lines { STORED lines[]; };
#else
layout(binding = 0) readonly buffer Lines { T lines[]; };
#endif
layout(binding = 1) writeonly buffer Out { STORED result[]; };

void main() {
    uint batch = invocation_number(), stores = output_size.x * output_size.y / WIDTH;
    uint planes = images * groups * filters;
    if (batch >= items) return;
    uint place = take(batch, stores);
    uvec2 from[WIDTH];
    [[unroll]] for (uint j = 0; j < WIDTH; j++) from[j] = sources(place * WIDTH + j, output_size.x);

    FLOATS values[PLANES];
    [[unroll]] for (uint i = 0; i < PLANES; i++) {
        uint first = min(batch * PLANES + i, planes - 1) * computed.x * computed.y;
#if PERFORATED == 1
        values[i] = MEAN(FLOATS(lines[(first + from[0].x) / WIDTH]), FLOATS(lines[(first + from[0].y) / WIDTH]));
#else
        vec4 means = vec4(0.0);
        float before = float(lines[first + from[0].x]);
        [[unroll]] for (uint j = 0; j < WIDTH; j++) {
            means[j] = next_column(before, float(lines[first + from[j].y]), from[j]);
        }
        values[i] = FLOATS(means);
#endif
    }
    [[unroll]] for (uint i = 0; i < PLANES; i++) {
#if HAS_EPILOGUE
        uint plane = min(batch * PLANES + i, planes - 1);
        values[i] = finished(values[i], plane * stores + place, plane % (groups * filters));
#endif
        if (batch * PLANES + i < planes) result[(batch * PLANES + i) * stores + place] = STORED(values[i]);
    }
}
