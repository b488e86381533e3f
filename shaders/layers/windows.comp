// Pooling and depthwise convolution with a small window, whose sizes are constants so that the loops unroll.
//
// An invocation computes STRIP outputs below one another, in WIDTH channels, and loads each input that they share once.
// Its neighbours take the next channels with OUT_NHWC, and otherwise the next columns, so their loads lie side by side.
// In a pair, x runs along a row and y down a column.
#version 450
#include "common.glsl"
#include "vectors.glsl"
#include "epilogue.glsl"

layout(binding = 0) readonly buffer X { STORED x[]; };
layout(binding = 1) writeonly buffer Result { STORED result[]; };
#ifdef WEIGHTED_SUM
// With OUT_NHWC they have a row for each tap, and otherwise one for each channel.
layout(binding = 2) readonly buffer W { STORED w[]; };
#endif
// A mean is divided by the taps that lie from `counted_from` to just before `counted_to`.
layout(push_constant) uniform Sizes {
    uvec2 image_size, output_size, pad;
    ivec2 counted_from, counted_to;
    uint vectors, items;
};

const uint TAPS = WINDOW.x * WINDOW.y, INPUT_ROWS = (STRIP - 1) * STRIDE.y + (WINDOW.y - 1) * DILATION.y + 1;

uint take(inout uint index, uint len) {
    uint coordinate = index % len;
    index /= len;
    return coordinate;
}

// `vector` counts runs of WIDTH channels.
uint index_of(uint image, uint vector, uvec2 place, uvec2 size) {
    if (OUT_NHWC != 0) return ((image * size.y + place.y) * size.x + place.x) * vectors + vector;
    return ((image * vectors + vector) * size.y + place.y) * size.x + place.x;
}

void main() {
    uint image = group_number() * LOCAL + gl_LocalInvocationIndex, vector;
    if (image >= items) return;
    if (OUT_NHWC != 0) vector = take(image, vectors);
    uint column = take(image, output_size.x), first_row = take(image, (output_size.y + STRIP - 1) / STRIP) * STRIP;
    if (OUT_NHWC == 0) vector = take(image, vectors);
    uvec2 corner = uvec2(column, first_row) * STRIDE - pad;

#ifdef WEIGHTED_SUM
    FLOATS weights[TAPS];
    [[unroll]] for (uint tap = 0; tap < TAPS; tap++) {
        weights[tap] = FLOATS(w[OUT_NHWC != 0 ? tap * vectors + vector : vector * TAPS + tap]);
    }
#endif
#ifdef MAXIMUM
    const float NEUTRAL = -INFINITY;
    // `max` may hide a NaN, but the bits of its magnitude are above those of every number.
    uvec4 magnitudes[STRIP];
    [[unroll]] for (uint i = 0; i < STRIP; i++) magnitudes[i] = uvec4(0);
#else
    const float NEUTRAL = 0.0;
#endif
    FLOATS values[STRIP];
    [[unroll]] for (uint i = 0; i < STRIP; i++) values[i] = FLOATS(NEUTRAL);

    [[unroll]] for (uint row = 0; row < INPUT_ROWS; row++) {
        [[unroll]] for (uint b = 0; b < WINDOW.x; b++) {
            // A place outside the image loads one inside, since a branch would make each load wait for the last.
            uvec2 place = corner + uvec2(b * DILATION.x, row);
            uvec2 inside = uvec2(clamp(ivec2(place), ivec2(0), ivec2(image_size) - 1));
            FLOATS loaded = FLOATS(x[index_of(image, vector, inside, image_size)]);
            FLOATS value = place == inside ? loaded : FLOATS(NEUTRAL);
            [[unroll]] for (uint i = 0; i < STRIP; i++) {
                uint below_top = row - i * STRIDE.y, a = below_top / DILATION.y;
                if (row < i * STRIDE.y || below_top % DILATION.y != 0 || a >= WINDOW.y) continue;
#if defined(MAXIMUM)
                values[i] = max(values[i], value);
                magnitudes[i] = max(magnitudes[i], floatBitsToUint(AS_VEC4(value)) & 0x7fffffffu);
#elif defined(WEIGHTED_SUM)
                uint tap = a * WINDOW.x + b;
                if (RATE == 1 || tap % RATE != OFFSET) values[i] += weights[tap] * value;
#else
                values[i] += value;
#endif
            }
        }
    }

    [[unroll]] for (uint i = 0; i < STRIP; i++) {
        uint row = min(first_row + i, output_size.y - 1);
        uint index = index_of(image, vector, uvec2(column, row), output_size);
#if defined(MAXIMUM)
        bvec4 has_nan = greaterThan(magnitudes[i], uvec4(0x7f800000u));
        values[i] = FLOATS(mix(AS_VEC4(values[i]), vec4(NOT_A_NUMBER), has_nan));
#elif defined(WEIGHTED_SUM)
        values[i] = finished(values[i] * (float(RATE) / float(max(RATE - 1, 1))), index, vector * WIDTH);
#else
        ivec2 from = ivec2(uvec2(column, row) * STRIDE - pad);
        ivec2 counted = min(from + ivec2(WINDOW), counted_to) - max(from, counted_from);
        values[i] /= float(counted.x * counted.y);
#endif
        if (first_row + i < output_size.y) result[index] = STORED(values[i]);
    }
}
