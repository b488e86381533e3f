// The end of `product.comp`: adds up the slices, interpolates what was PERFORATED, and writes WIDTH outputs at a time.
//
// Outputs are numbered like pixels, but with the skipped lines. A workgroup writes `span` of them in a row, and has
// computed every pixel that those depend on.

#include "outputs.glsl"

layout(binding = 3) writeonly buffer Out { STORED result[]; };

float sum_at(uint row, uint pixel) {
    float sum = uintBitsToFloat(tile[row * SUM_PITCH + pixel / 4][pixel % 4]);
    [[unroll]] for (uint i = 1; i < SLICES; i++) {
        sum += uintBitsToFloat(tile[(i * BAND + row) * SUM_PITCH + pixel / 4][pixel % 4]);
    }
    return sum;
}

// `pixel` is a multiple of WIDTH.
vec4 sums_from(uint row, uint pixel) {
    vec4 values = vec4(0.0);
#if WIDTH == 4
    values = uintBitsToFloat(tile[row * SUM_PITCH + pixel / 4]);
    [[unroll]] for (uint i = 1; i < SLICES; i++) {
        values += uintBitsToFloat(tile[(i * BAND + row) * SUM_PITCH + pixel / 4]);
    }
#else
    [[unroll]] for (uint i = 0; i < WIDTH; i++) values[i] = sum_at(row, pixel + i);
#endif
    return values;
}

// The invocations form a grid, with rows for filters. Each column has SLOTS places that it writes for every filter.
const uint STORE_ROWS = THREADS / STORE_COLUMNS, SLOTS = CEIL(LONGEST_SPAN / WIDTH, STORE_COLUMNS), NOWHERE = ~0u;
uint targets[SLOTS];
uvec2 slot_sources[SLOTS][WIDTH];
#if HAS_EPILOGUE
uint filters_before_group;
#endif

uint output_plane() {
    return PERFORATED == NOTHING ? computed.x * computed.y : output_size.x * output_size.y;
}

void locate_stores(uint first_output, uint first_pixel, uint group) {
#if HAS_EPILOGUE
    filters_before_group = group * filters;
#endif
    UNROLL for (uint slot = 0; slot < SLOTS; slot++) {
        uint n = (me % STORE_COLUMNS + slot * STORE_COLUMNS) * WIDTH, image = first_output + n, place;
        bool exists = n < span;
        if (PERFORATED == ROWS) {
            uint column = take(image, strip), row = take(image, output_size.y);
            column += take(image, strips) * strip;
            exists = exists && column < output_size.x;
            place = row * output_size.x + column;
        } else {
            place = take(image, output_plane());
        }
        uint target = ((image * groups + group) * filters * output_plane() + place) / WIDTH;
        targets[slot] = exists && image < images ? target : NOWHERE;
        UNROLL for (uint i = 0; i < WIDTH; i++) {
            slot_sources[slot][i] = sources(first_output + n + i, strip) - first_pixel;
        }
    }
}

vec4 outputs_of(uint row, uvec2 from[WIDTH]) {
    // Scalar sums arrive scaled.
    if (PERFORATED == NOTHING) return (MATRICES != 0 ? scale : 1.0) * sums_from(row, from[0].x);
    if (PERFORATED == ROWS) return MEAN(sums_from(row, from[0].x), sums_from(row, from[0].y));
    vec4 values = vec4(0.0);
    float before = sum_at(row, from[0].x);
    UNROLL for (uint i = 0; i < WIDTH; i++) values[i] = next_column(before, sum_at(row, from[i].y), from[i]);
    return values;
}

void store(uint first_filter) {
    // Several reads of shared memory are under way before the first store waits for one.
    const uint BATCH = min(4, CEIL(BAND, STORE_ROWS));
    uint rows = min(BAND, filters - min(first_filter, filters)), pitch = output_plane() / WIDTH;
    UNROLL for (uint slot = 0; slot < SLOTS; slot++) {
        if (targets[slot] == NOWHERE) continue;
        [[dont_unroll]] for (uint first = me / STORE_COLUMNS; first < rows; first += BATCH * STORE_ROWS) {
            vec4 values[BATCH];
            UNROLL for (uint i = 0; i < BATCH; i++) {
                uint row = first + i * STORE_ROWS;
                values[i] = outputs_of(BAND % (BATCH * STORE_ROWS) == 0 ? row : min(row, BAND - 1), slot_sources[slot]);
#if HAS_EPILOGUE
                // A row past the end repeats the last, so that no load needs a branch.
                uint f = first_filter + min(row, rows - 1);
                FLOATS outputs = finished(FLOATS(values[i]), targets[slot] + f * pitch, filters_before_group + f);
                values[i] = AS_VEC4(outputs);
#endif
            }
            UNROLL for (uint i = 0; i < BATCH; i++) {
                uint row = first + i * STORE_ROWS;
                if (row < rows) result[targets[slot] + (first_filter + row) * pitch] = STORED(FLOATS(values[i]));
            }
        }
    }
}
