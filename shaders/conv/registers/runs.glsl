// Runs of outputs, and the input that they need.
//
// A run is RUN outputs that follow each other on the axis ALONG, which is never perforated. Their windows overlap, so
// a step loads each column of the input once for all of them. Runs are numbered by image, strip and computed line.

const uint STRIPS = CEIL(OUTPUT[ALONG], RUN), RUNS = IMAGES * STRIPS * LINES;

struct Run {
    uint image;
    uint start; // On the axis ALONG.
    uint line;  // In the output, so with the skipped lines counted.
};

// A number past the end gives the last run.
Run run_of(uint number) {
    uint rest = min(number, RUNS - 1), line = take(rest, LINES), strip = take(rest, STRIPS);
    return Run(rest, strip * RUN, PERFORATED != 0 ? nth_kept(line, offset) : line);
}

// Where an invocation loads its quarter of a run.
struct Source {
    uvec2 corner; // Of the first window. Padding wraps round.
    uint first;   // The index of the unit at the corner, in the first chunk.
    uint quarter;
};

const uvec2 PITCH = uvec2(1, IMAGE.x) * PIXEL_PITCH;
const uint TAP_GROUP_PITCH = TAPS_AT_ONCE * DILATION[ALONG];
const uint RUN_COLUMNS = (RUN - 1) * STRIDE[ALONG] + (TAP_GROUPS - 1) * TAP_GROUP_PITCH + 1;

Source source_of(Run run, uint group, uint quarter) {
    uvec2 corner = on_axes(run.start, run.line) * STRIDE - PAD;
    corner[ALONG] += quarter / CHUNK_UNITS * DILATION[ALONG];
    uint first = run.image * IMAGE_PITCH + group * GROUP_PITCH + corner.y * PITCH.y + corner.x * PITCH.x;
    return Source(corner, first + quarter % CHUNK_UNITS, quarter);
}

// The index of the first unit that a step loads.
uint first_unit(Source source, uint step) {
    uint chunk = step / WINDOW[CROSS] * STEP_CHUNKS, line = step % WINDOW[CROSS] * DILATION[CROSS];
    return source.first + chunk * CHUNK_PITCH + line * PITCH[CROSS];
}

// These are known when compiling, and spare most loads their test.
const bool LINES_ARE_INSIDE =
    PAD[CROSS] == 0 && (OUTPUT[CROSS] - 1) * STRIDE[CROSS] + (WINDOW[CROSS] - 1) * DILATION[CROSS] < IMAGE[CROSS];
const bool UNITS_EXIST = CEIL(STEPS, WINDOW[CROSS]) * STEP_CHUNKS * CHUNK_UNITS == PIXEL_UNITS;

bool column_is_inside(uint column) {
    uint last_corner = (STRIPS - 1) * RUN * STRIDE[ALONG] + (TAPS_AT_ONCE - 1) * DILATION[ALONG];
    return column >= PAD[ALONG] && last_corner + (column - PAD[ALONG]) < IMAGE[ALONG];
}

// The unit in a column of the `i`th chunk of a step, or zeros.
uvec4 load_unit(Source source, uint step, uint column, uint i) {
    uint line = source.corner[CROSS] + step % WINDOW[CROSS] * DILATION[CROSS];
    uint unit = (step / WINDOW[CROSS] * STEP_CHUNKS + i) * 4 + source.quarter % CHUNK_UNITS;
    bool is_always_inside = column_is_inside(column), is_inside = source.corner[ALONG] + column < IMAGE[ALONG];
    bool has_line = line < IMAGE[CROSS], has_unit = unit < PIXEL_UNITS;
    bvec3 exists = bvec3(is_always_inside || is_inside, LINES_ARE_INSIDE || has_line, UNITS_EXIST || has_unit);
    // An index that has wrapped below 0 has no known range. So columns after the padding count from the first one.
    uint base = min(column, PAD[ALONG]);
    uint index = with_known_range(first_unit(source, step) + base * PITCH[ALONG], INPUT_UNITS);
    return all(exists) ? x[index + ((column - base) * PITCH[ALONG] + i * CHUNK_PITCH)] : uvec4(0);
}

// The values that a column gives to the even tap groups of a step, and those that it gives to the odd ones.
struct Column {
    uvec4 even, odd;
};

Column load_column(Source source, uint step, uint column) {
    uvec4 first = load_unit(source, step, column, 0);
#if RATE_2
    uvec4 second = load_unit(source, step, column, 1);
    bool keeps_odd_first = keeps_odd_channels(on_axes(0, step % WINDOW[CROSS]));
    bool alternates = ALONG == 0 || window.x % 2 == 1;
#if HALF
    uvec4 mask = uvec4(keeps_odd_first ? 0xffff0000u : 0xffffu), swapped = second << 16 | second >> 16;
#else
    uvec4 mask = uvec4(0, ~0u, 0, ~0u) ^ (keeps_odd_first ? 0 : ~0u), swapped = second.yxwz;
#endif
    uvec4 even = first & mask | swapped & ~mask;
    return Column(even, alternates ? first & ~mask | swapped & mask : even);
#else
    return Column(first, first);
#endif
}

// The column that the `n`th output of a run has under a tap group.
uint column_of(uint n, uint tap_group) {
    return n * STRIDE[ALONG] + tap_group * TAP_GROUP_PITCH;
}

uvec4 values_of(Column column, uint tap_group) {
    return tap_group % 2 == 0 ? column.even : column.odd;
}

// The `i`th unit of weights at a place of a tap group. See `pack_filters.comp`.
uvec4 load_weights(uint step, uint tap_group, uint place, uint i) {
    uint first = with_known_range((filter_tile * STEPS + step) * STEP_UNITS + place, WEIGHT_UNITS);
    return w[first + (tap_group * 2 * BLOCKS + i) * TEAM];
}
