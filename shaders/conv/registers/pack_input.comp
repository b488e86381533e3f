#version 450
// Lays the input out in units, as [image][group][chunk][pixel][unit of the chunk], padded with zeros. An image there
// has IMAGE_PIXELS, as `terms.glsl` counts them.
#include "geometry.glsl"

#if HAS_UNITS
layout(binding = 0) readonly buffer X { uvec4 x[]; };
#else
layout(binding = 0) readonly buffer X { uint16_t x[]; };
#endif
layout(binding = 1) writeonly buffer Packed { uvec4 units[]; };

const uint COLUMNS_OF_UNITS = CEIL(image_size.x, FOLD), PIXELS = images * image_size.y * COLUMNS_OF_UNITS;

uvec4 unit_of(uint group, uint pixel, uint unit) {
#if HAS_UNITS
    return unit < channels / 8 ? x[(pixel * groups + group) * (channels / 8) + unit] : uvec4(0);
#else
    uint image = pixel, first_column = take(image, COLUMNS_OF_UNITS) * FOLD, row = take(image, image_size.y);
    uvec4 values = uvec4(0);
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint channel = unit * 8 + i % (8 / FOLD), column = first_column + i / (8 / FOLD);
#if X_NHWC
        uint index = (((image * image_size.y + row) * image_size.x + column) * groups + group) * channels + channel;
#else
        uint index = (((image * groups + group) * channels + channel) * image_size.y + row) * image_size.x + column;
#endif
        values[i / 2] |= (channel < channels && column < image_size.x ? uint(x[index]) : 0) << i % 2 * 16;
    }
    return values;
#endif
}

void main() {
    // A workgroup takes a few chunks of a few pixels, so that its loads and its stores both come in long pieces.
    uint rest = invocation_number(), unit = take(rest, CHUNK_UNITS);
    uint pixel = take(rest, BATCH), chunk = take(rest, CHUNKS);
    pixel += take(rest, CEIL(PIXELS, BATCH)) * BATCH;
    uint group = rest;
    if (group >= groups || pixel >= PIXELS) return;
    uint plane = (pixel / IMAGE_PIXELS * groups + group) * CHUNKS + chunk;
    units[(plane * IMAGE_PIXELS + pixel % IMAGE_PIXELS) * CHUNK_UNITS + unit] = unit_of(group, pixel, chunk * 4 + unit);
}
