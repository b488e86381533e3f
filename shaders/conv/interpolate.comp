#version 450
// Fills the skipped lines in place, with one invocation for each of their elements.
#include "geometry.glsl"

layout(binding = 0) buffer Out { T result[]; };

void main() {
    uint outer = invocation_number();
    if (outer >= items) return;
    uint axis = skips == ROWS ? 1 : 0;
    uint lines = output_size[axis], pitch = skips == ROWS ? output_size.x : 1;
#if OUT_NHWC
    pitch *= groups * filters;
#endif
    uint inner = take(outer, pitch);
    uint line = offset + rate * take(outer, lines - computed[axis]);
    uint first = outer * lines * pitch + inner;
    uvec2 from = first + neighbours(line, lines) * pitch;
    result[first + line * pitch] = T(MEAN(float(result[from.x]), float(result[from.y])));
}
