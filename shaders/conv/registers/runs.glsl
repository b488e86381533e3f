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
    uint image = min(number, RUNS - 1), line = take(image, LINES), strip = take(image, STRIPS);
    return Run(image, strip * RUN, PERFORATED != 0 ? nth_kept(line, offset) : line);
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
    uint pixel = (run.image * IMAGE.y + corner.y) * IMAGE.x + corner.x;
    return Source(corner, group * GROUP_PITCH + pixel * PIXEL_PITCH + quarter % CHUNK_UNITS, quarter);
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

void load_columns(Source source, uint step, out uvec4 columns[RUN_COLUMNS][STEP_CHUNKS]) {
    uint first = first_unit(source, step), line = source.corner[CROSS] + step % WINDOW[CROSS] * DILATION[CROSS];
    UNROLL for (uint column = 0; column < RUN_COLUMNS; column++) {
        bool is_inside = LINES_ARE_INSIDE || line < IMAGE[CROSS];
        is_inside = is_inside && (column_is_inside(column) || source.corner[ALONG] + column < IMAGE[ALONG]);
        UNROLL for (uint i = 0; i < STEP_CHUNKS; i++) {
            uint unit = (step / WINDOW[CROSS] * STEP_CHUNKS + i) * 4 + source.quarter % CHUNK_UNITS;
            bool exists = is_inside && (UNITS_EXIST || unit < PIXEL_UNITS);
            columns[column][i] = exists ? x[first + column * PITCH[ALONG] + i * CHUNK_PITCH] : uvec4(0);
        }
    }
}

// A weight of zero would not hide an infinity, so a value that has no weight is cleared.
uvec4 mask_of(uint step, uint tap_group, uint quarter) {
    bool has_spare_taps = (FOLD == 2 || WINDOW[ALONG] % TAPS_AT_ONCE != 0);
    if (HALVES != 0 || skips != WEIGHTS && !has_spare_taps) return uvec4(~0u);
    uvec4 mask = uvec4(0);
    UNROLL for (uint i = 0; i < 8; i++) {
        if (weight_of(step, tap_group, quarter, i) != NO_WEIGHT) mask[i / 2] |= 0xffffu << i % 2 * 16;
    }
    return mask;
}

// The 8 values of a quarter that the `n`th output of a run takes from a tap group.
uvec4 values_of(uvec4 columns[RUN_COLUMNS][STEP_CHUNKS], uint step, uint tap_group, uint n) {
    uvec4 chunks[STEP_CHUNKS] = columns[n * STRIDE[ALONG] + tap_group * TAP_GROUP_PITCH];
#if HALVES
    // Taps two apart must ask the same question, for the compiler to see that they share the answer.
    bool keeps_odd = keeps_odd_channels(on_axes(tap_group % 2, step % WINDOW[CROSS]));
    return keeps_odd ? chunks[0] >> 16 | chunks[1] & 0xffff0000u : chunks[0] & 0xffffu | chunks[1] << 16;
#else
    return chunks[0];
#endif
}
