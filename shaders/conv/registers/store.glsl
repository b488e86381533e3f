// The end of `product.comp`: adds up the slices, fills in what was PERFORATED, and writes WIDTH filters at a time.

#if SLICES > 1
shared vec4 partial_sums[SLICES - 1][FILTER_TEAMS * RUN_TEAMS][SHARED_OUTPUTS][BLOCKS][TEAM];

// Leaves the totals with the first slice. Shared memory holds SHARED_OUTPUTS of each run at a time.
void add_slices() {
    uint place = run_team * FILTER_TEAMS + filter_team;
    UNROLL for (uint turn = 0; turn < CEIL(RUN, SHARED_OUTPUTS); turn++) {
        if (turn > 0) barrier();
        if (slice > 0) {
            UNROLL for (uint i = 0; i < RUN * BLOCKS; i++) {
                uint n = i / BLOCKS, block = i % BLOCKS;
                if (n / SHARED_OUTPUTS == turn) partial_sums[slice - 1][place][n % SHARED_OUTPUTS][block][lane] = sums[block][n];
            }
        }
        barrier();
        if (slice == 0) {
            UNROLL for (uint i = 0; i < (SLICES - 1) * RUN * BLOCKS; i++) {
                uint other = i, block = take(other, BLOCKS), n = take(other, RUN);
                if (n / SHARED_OUTPUTS == turn) sums[block][n] += partial_sums[other][place][n % SHARED_OUTPUTS][block][lane];
            }
        }
    }
}
#endif

const uint PIECES = CEIL(BLOCKS, 2), NOWHERE = ~0u;
// A run writes its own line, the next if that is skipped, and the first of the image if that is.
const uint OWN_LINE = 0, NEXT_LINE = 1, FIRST_LINE = 2;

// WIDTH neighbouring filters at the `n`th output of one of the invocation's two runs.
FLOATS sums_of(uint second, uint piece, uint n) {
    vec4 first = sums[2 * piece][n], last = sums[min(2 * piece + 1, BLOCKS - 1)][n];
    return FLOATS(second == 0 ? vec4(first.xz, last.xz) : vec4(first.yw, last.yw));
}

FLOATS outputs_of(uint kind, Run run, uint second, uint piece, uint n) {
    FLOATS own = sums_of(second, piece, n);
#if PERFORATED
    if (kind == NEXT_LINE) {
        FLOATS next = second == 0 ? sums_of(1, piece, n) : subgroupShuffleDown(sums_of(0, piece, n), 1);
        return run.line + 2 == OUTPUT[CROSS] ? own : MEAN(own, next);
    }
#endif
    return scale * own;
}

// The pixel at which a run starts to write a kind of line.
uint first_pixel(uint kind, uint number, Run run) {
    uint line = kind == FIRST_LINE ? 0 : run.line + kind;
    bool is_wanted = kind == OWN_LINE || (kind == FIRST_LINE ? run.line == 1 : line % rate == offset && line < OUTPUT[CROSS]);
    uvec2 place = on_axes(run.start, line);
    bool exists = number < OWN_RUNS && first_run + number < RUNS;
    return exists && is_wanted ? (run.image * OUTPUT.y + place.y) * OUTPUT.x + place.x : NOWHERE;
}

void store_lines(uint kind) {
    const uint STORES = 2 * RUN * PIECES;
    FLOATS values[STORES];
    uint targets[STORES];
    UNROLL for (uint i = 0; i < STORES; i++) {
        uint second = i, piece = take(second, PIECES), n = take(second, RUN), number = lane % 4 * 2 + second;
        Run run = run_of(first_run + number);
        uint pixel = first_pixel(kind, number, run), f = first_filter + first_filter_of(2 * piece, lane);
        bool has_filter = filters % (16 * BLOCKS * FILTER_TEAMS) == 0 || f < filters;
        bool exists = pixel != NOWHERE && has_filter && (OUTPUT[ALONG] % RUN == 0 || run.start + n < OUTPUT[ALONG]);
        // What does not exist loads the first of everything, so that all loads are under way before the first store.
        uint channel = has_filter ? group * filters + f : 0;
        uint target = (pixel + n * (ALONG == 0 ? 1 : OUTPUT.x)) * (groups * filters / WIDTH) + channel / WIDTH;
        values[i] = finished(outputs_of(kind, run, second, piece, n), exists ? target : 0, channel);
        targets[i] = exists ? target : NOWHERE;
    }
    UNROLL for (uint i = 0; i < STORES; i++) {
        if (targets[i] != NOWHERE) result[targets[i]] = STORED(values[i]);
    }
}

void store() {
#if SLICES > 1
    add_slices();
    if (slice > 0) return;
#endif
    store_lines(OWN_LINE);
#if PERFORATED
    store_lines(NEXT_LINE);
    if (offset == 0 && (first_run + OWN_RUNS - 1) % LINES < OWN_RUNS) store_lines(FIRST_LINE);
#endif
}
