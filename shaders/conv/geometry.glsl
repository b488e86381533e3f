// The sizes of a convolution, and the arithmetic of what its approximation skips.
// In a pair, x runs along a row and y down a column. T is the tensors' element type.
// The taps of a window lie DILATION apart. With X_NHWC the input's channels come last, and with OUT_NHWC the output's.

#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require

#define CEIL(a, b) (((a) + (b) - 1) / (b))

const uint NOTHING = 0, ROWS = 1, COLUMNS = 2, WEIGHTS = 3;

#ifdef FIXED_GEOMETRY
FIXED_GEOMETRY // The same names as constants, but for `items`.
#else
layout(push_constant) uniform Geometry {
    uvec2 image_size, window, pad, stride, output_size;
    uvec2 computed; // Output columns and rows that are not skipped.
    uint images, groups;
    uint channels, filters; // In one group.
    uint skips, rate, offset;
    float scale; // Makes up for dropped weights.
    uint items;  // What the dispatch covers.
#ifdef MORE_CONSTANTS
    MORE_CONSTANTS
#endif
};
#endif

#ifndef THREADS
#define THREADS 256
#endif
layout(local_size_x = THREADS) in;

uint workgroup_number() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint invocation_number() {
    return workgroup_number() * THREADS + gl_LocalInvocationIndex;
}

// Takes the fastest-varying coordinate off a row-major index.
uint take(inout uint index, uint len) {
    uint coordinate = index % len;
    index /= len;
    return coordinate;
}

// The index of the nth kept item, where every `rate`th from `first` on is left out.
uint nth_kept(uint n, uint first) {
    return n < first ? n : n + (n - first) / (rate - 1) + 1;
}

// Where in the output a computed column and row lie.
uvec2 output_place(uvec2 place) {
    if (skips == ROWS) place.y = nth_kept(place.y, offset);
    if (skips == COLUMNS) place.x = nth_kept(place.x, offset);
    return place;
}

// The top left corner of an output's window, in the image.
ivec2 window_corner(uvec2 place) {
    return ivec2(place * stride - pad);
}

// The two lines whose mean a skipped line is. At an edge they are the same.
uvec2 neighbours(uint line, uint lines) {
    return uvec2(line == 0 ? 1 : line - 1, line + 1 == lines ? line - 1 : line + 1);
}

// Halves first, so that the sum cannot overflow.
#define MEAN(a, b) (0.5 * (a) + 0.5 * (b))

bool sampling_rotates() {
    return window.x * window.y % rate == 0;
}

// The first place in a channel's window whose weight is dropped. It may lie past the window.
uint first_dropped(uint channel) {
    if (sampling_rotates()) return (offset + channel) % rate;
    uint start = channel * window.x * window.y % rate;
    return offset >= start ? offset - start : offset + (rate - start);
}
