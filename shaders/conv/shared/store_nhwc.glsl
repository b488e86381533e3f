// The end of `product.comp` for an NHWC output: as `store.glsl`, but a store holds WIDTH filters of one output pixel.

#include "outputs.glsl"

layout(binding = 3) writeonly buffer Out { STORED result[]; };

const uint STORES_PER_PIXEL = BAND / WIDTH, NOWHERE = ~0u;
uint tile_first_output, tile_first_pixel, filters_before_group;

void locate_stores(uint first_output, uint first_pixel, uint group) {
    tile_first_output = first_output;
    tile_first_pixel = first_pixel;
    filters_before_group = group * filters;
}

// `f` counts within the band, and is a multiple of WIDTH.
FLOATS sums_at(uint pixel, uint f) {
    vec4 values = vec4(0.0);
    [[unroll]] for (uint i = 0; i < SLICES; i++) {
        uint unit = (i * TILE_PIXELS + pixel) * SUM_PITCH + f / 4;
#if WIDTH == 4
        vec4 part = uintBitsToFloat(tile[unit]);
#else
        vec4 part = vec4(0.0);
        [[unroll]] for (uint j = 0; j < WIDTH; j++) part[j] = uintBitsToFloat(tile[unit][f % 4 + j]);
#endif
        values = i == 0 ? part : values + part;
    }
    return FLOATS(values);
}

// Where the tile's `n`th output lies among the pixels of all images.
uint place_of(uint n) {
    uint image = tile_first_output + n;
    if (PERFORATED != ROWS) {
        uvec2 size = PERFORATED == NOTHING ? computed : output_size;
        return image < images * size.x * size.y ? image : NOWHERE;
    }
    uint column = take(image, strip), row = take(image, output_size.y);
    column += take(image, strips) * strip;
    return image < images && column < output_size.x ? (image * output_size.y + row) * output_size.x + column : NOWHERE;
}

FLOATS outputs_of(uint n, uint f) {
    // Scalar sums arrive scaled.
    if (PERFORATED == NOTHING) return (MATRICES != 0 ? scale : 1.0) * sums_at(n, f);
    uvec2 from = sources(tile_first_output + n, strip) - tile_first_pixel;
    return MEAN(sums_at(from.x, f), sums_at(from.y, f));
}

void store(uint first_filter) {
    // Several loads are under way before the first store waits for one.
    const uint BATCH = 4;
    [[dont_unroll]] for (uint first = me; first < span * STORES_PER_PIXEL; first += BATCH * THREADS) {
        FLOATS values[BATCH];
        uint targets[BATCH];
        UNROLL for (uint i = 0; i < BATCH; i++) {
            uint n = first + i * THREADS, f = take(n, STORES_PER_PIXEL) * WIDTH, place = place_of(n);
            bool exists = n < span && place != NOWHERE && first_filter + f < filters;
            // What does not exist loads the first of everything, so that no load needs a branch.
            uint channel = exists ? filters_before_group + first_filter + f : 0;
            uint target = exists ? (place * groups * filters + channel) / WIDTH : 0;
            values[i] = finished(outputs_of(exists ? n : 0, f), target, channel);
            targets[i] = exists ? target : NOWHERE;
        }
        UNROLL for (uint i = 0; i < BATCH; i++) {
            if (targets[i] != NOWHERE) result[targets[i]] = STORED(values[i]);
        }
    }
}
