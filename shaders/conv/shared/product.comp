#version 450
// Convolution as a matrix product whose right-hand side, the unrolled input, exists only a tile at a time.
//
// A workgroup sums TILE_FILTERS × TILE_PIXELS outputs, UNITS units at a step. While it multiplies one step's operands
// in shared memory, those of the next AHEAD steps are on their way into as many sets of registers.
// Perforation shortens the list of pixels and sampling the list of terms, so the loop is the same for every
// approximation.
#if MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#define MORE_CONSTANTS uint bundles, steps, strip, strips, span;
#include "geometry.glsl"
#include "packing.glsl"

// The input is gathered element by element, unless it is PACKED or a unit can be a run of pixels, as in RUNS.
#if PACKED || RUNS
#define LOADED uvec4
#define LOADS_PER_UNIT 1
layout(binding = 0) readonly buffer X { uvec4 x[]; };
#else
#define LOADED uint
#define LOADS_PER_UNIT LANES
layout(binding = 0) readonly buffer X { BITS x[]; };
#endif
layout(binding = 1) readonly buffer W { uvec4 w[]; };
layout(binding = 2) readonly buffer Terms { uvec2 terms[]; };

const uint TERMS = PACKED != 0 ? UNITS : UNITS * LANES;
// Holds the operands, a row for each filter and then for each pixel. After the loop it holds the sums of a BAND
// of filters at a time.
shared uvec4 tile[SHARED_UNITS];
shared uvec2 step_terms[2][TERMS];
#if OUT_NHWC
const uint SUM_PITCH = BAND / 4 + 1; // The sums have a row for each pixel, as the output has.
#else
const uint SUM_PITCH = TILE_PIXELS / 4 + 2;
#endif
uint me; // The index of the invocation, in a form that shows the compiler its range.

// Each defines `put`, `put_run`, `clear`, `multiply` and `share_sums`.
#if MATRICES
#include "multiply_matrices.glsl"
#else
#include "multiply_scalars.glsl"
#endif
// Each defines `locate_stores` and `store`.
#if OUT_NHWC
#include "store_nhwc.glsl"
#else
#include "store.glsl"
#endif

// Runs for each `n` below `len` that is this invocation's, the `i`th of them. It tests nothing if the shares are equal.
#define FOR_STORES(i, n, first, pitch, len) \
    UNROLL for (uint i = 0, n = first; i < CEIL(len, pitch); i++, n += pitch) if ((i + 1) * pitch <= len || n < len)
// A branch around a load would make the multiplication wait for it, so a share that has run out repeats the last item.
#define FOR_LOADS(i, n, first, pitch, len) \
    UNROLL for (uint i = 0, n = pitch <= len ? first : min(first, len - 1); i < CEIL(len, pitch); \
                i++, n = (i + 1) * pitch <= len ? n + pitch : min(n + pitch, len - 1))

// For each operand the invocations form a grid, with columns for filters or pixels and rows for the depth of the sum.
const uint WEIGHT_ROWS = THREADS / WEIGHT_COLUMNS, MY_FILTERS = TILE_FILTERS / WEIGHT_COLUMNS;
const uint RUN = RUNS != 0 ? LANES : 1, GATHER_DEPTH = UNITS * RUN, LOADS = TERMS / GATHER_DEPTH;
const uint GATHER_ROWS = THREADS / GATHER_COLUMNS, MY_PIXELS = TILE_PIXELS / RUN / GATHER_COLUMNS;
// Neighbouring invocations load what lies side by side.
#if READS_NHWC
#define MY_GATHER_ROW (me % GATHER_ROWS)
#define MY_GATHER_COLUMN (me / GATHER_ROWS)
#else
#define MY_GATHER_ROW (me / GATHER_COLUMNS)
#define MY_GATHER_COLUMN (me % GATHER_COLUMNS)
#endif

uint corner_index[MY_PIXELS];
#if MASKS
uint outside[MY_PIXELS]; // The window's rows and columns that are not in the image.
#else
uvec2 corners[MY_PIXELS];
#endif

uvec4 next_weights[AHEAD][CEIL(UNITS, WEIGHT_ROWS)][MY_FILTERS];
uvec2 next_terms[AHEAD][CEIL(TERMS, THREADS)];
LOADED next_pixels[AHEAD][CEIL(GATHER_DEPTH, GATHER_ROWS)][MY_PIXELS][LOADS];

// Pixels are numbered by image, strip of columns, row and column. Those past the end read as zeros.
void locate(uint p, uint pixel, uint group) {
    uint column = take(pixel, strip), row = take(pixel, computed.y);
    column += take(pixel, strips) * strip;
    bool exists = pixel < images && column < computed.x;
    ivec2 corner = window_corner(output_place(uvec2(column, row)));
#if READS_NHWC
    corner_index[p] = (((pixel * image_size.y + corner.y) * image_size.x + corner.x) * groups + group) * bundles;
#else
    corner_index[p] = ((pixel * groups + group) * bundles * image_size.y + corner.y) * image_size.x + corner.x;
#endif
#if MASKS
    uvec2 inside = (uvec2(1) << clamp(ivec2(image_size) - corner, 0, 15)) - (uvec2(1) << clamp(-corner, 0, 15));
    outside[p] = exists ? ~(inside.y << 16 | inside.x) : ~0u;
#else
    corners[p] = exists ? uvec2(corner) : image_size;
#endif
}

bool in_image(uint p, uint place) {
#if MASKS
    return (outside[p] & place) == 0;
#else
    return place != NO_TERM && all(lessThan(corners[p] + uvec2(place & 0xffff, place >> 16), image_size));
#endif
}

void fetch_terms(uint set, uint step) {
    FOR_LOADS(i, n, me, THREADS, TERMS) next_terms[set][i] = terms[min(step, steps - 1) * TERMS + n];
}

void put_terms(uint set, uint step) {
    FOR_STORES(i, n, me, THREADS, TERMS) step_terms[step & 1][n] = next_terms[set][i];
}

// The terms run AHEAD steps ahead of the operands, whose addresses depend on them.
void fetch(uint set, uint step, uint filter_tile) {
    uint first_weight = (filter_tile * steps + min(step, steps - 1)) * UNITS * TILE_FILTERS + me % WEIGHT_COLUMNS;
    FOR_LOADS(i, unit, me / WEIGHT_COLUMNS, WEIGHT_ROWS, UNITS) {
        UNROLL for (uint f = 0; f < MY_FILTERS; f++) {
            next_weights[set][i][f] = w[first_weight + unit * TILE_FILTERS + f * WEIGHT_COLUMNS];
        }
    }
    fetch_terms(set, step + AHEAD);
    FOR_LOADS(i, row, MY_GATHER_ROW, GATHER_ROWS, GATHER_DEPTH) {
        UNROLL for (uint lane = 0; lane < LOADS; lane++) {
            uvec2 term = step_terms[step & 1][row * LOADS + lane];
            UNROLL for (uint p = 0; p < MY_PIXELS; p++) {
                uint index = (corner_index[p] + term.x) / RUN;
                next_pixels[set][i][p][lane] = LOAD_IF(LOADED, in_image(p, term.y), x, LOADS_PER_UNIT, index);
            }
        }
    }
}

void put_fetched(uint set, uint step) {
    FOR_STORES(i, unit, me / WEIGHT_COLUMNS, WEIGHT_ROWS, UNITS) {
        UNROLL for (uint f = 0; f < MY_FILTERS; f++) {
            put(step % STAGES, me % WEIGHT_COLUMNS + f * WEIGHT_COLUMNS, unit, next_weights[set][i][f]);
        }
    }
    put_terms(set, step + AHEAD);
    FOR_STORES(i, row, MY_GATHER_ROW, GATHER_ROWS, GATHER_DEPTH) {
        UNROLL for (uint p = 0; p < MY_PIXELS; p++) {
            uint column = MY_GATHER_COLUMN + p * GATHER_COLUMNS;
#if RUNS
            put_run(step % STAGES, row, column, next_pixels[set][i][p][0]);
#elif PACKED
            put(step % STAGES, TILE_FILTERS + column, row, next_pixels[set][i][p][0]);
#else
            put(step % STAGES, TILE_FILTERS + column, row, unit_of(next_pixels[set][i][p]));
#endif
        }
    }
}

void main() {
    uint pixel_tile = workgroup_number();
    if (pixel_tile >= items) return;
    // Workgroups that read the same pixels run side by side.
    uint filter_tiles = CEIL(filters, TILE_FILTERS), filter_tile = take(pixel_tile, groups * filter_tiles);
    uint group = filter_tile / filter_tiles, first_filter = filter_tile % filter_tiles * TILE_FILTERS;
    uint first_output = pixel_tile * span, first_pixel = sources(first_output, strip).x;

    me = gl_LocalInvocationIndex % THREADS;
    UNROLL for (uint set = 0; set < AHEAD; set++) fetch_terms(set, set);
    UNROLL for (uint p = 0; p < MY_PIXELS; p++) {
        locate(p, first_pixel + (MY_GATHER_COLUMN + p * GATHER_COLUMNS) * RUN, group);
    }
    UNROLL for (uint set = 0; set < AHEAD; set++) put_terms(set, set);
    barrier();
    UNROLL for (uint set = 0; set < AHEAD; set++) fetch(set, set, filter_tile);
    clear();
    if (AHEAD > 1) barrier();
    put_fetched(0, 0);
    barrier();
    uint step = 0;
    [[dont_unroll]] do {
        UNROLL for (uint set = 0; set < AHEAD; set++) {
            fetch(set, step + AHEAD, filter_tile);
            multiply(step % STAGES);
            if (STAGES == 1) barrier();
            put_fetched((set + 1) % AHEAD, ++step);
            barrier();
        }
    } while (step < steps);

    locate_stores(first_output, first_pixel, group);
    [[dont_unroll]] for (uint band = 0; band < TILE_FILTERS / BAND; band++) {
        if (band > 0) barrier();
        share_sums(band);
        barrier();
        store(first_filter + band * BAND);
    }
}
