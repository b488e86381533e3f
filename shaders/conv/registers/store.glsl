// The end of `product.comp`: adds up the slices, fills in what was PERFORATED, and writes WIDTH filters at a time.

#if SLICES > 1
const uint SHARED_STORES = SHARED_OUTPUTS * 2 * PIECES;
shared FLOATS parts[SLICES - 1][FILTER_TEAMS * RUN_TEAMS][SHARED_STORES][TEAM];

// Leaves the totals with the first slice. Shared memory holds SHARED_OUTPUTS of each run at a time.
void add_slices() {
    uint team = run_team * FILTER_TEAMS + filter_team;
    UNROLL for (uint turn = 0; turn < CEIL(STORES, SHARED_STORES); turn++) {
        if (turn > 0) barrier();
        if (slice > 0) {
            UNROLL for (uint i = 0; i < STORES; i++) {
                if (i / SHARED_STORES == turn) parts[slice - 1][team][i % SHARED_STORES][lane] = FLOATS(SUMS_OF(i));
            }
        }
        barrier();
        if (slice == 0) {
            UNROLL for (uint j = 0; j < (SLICES - 1) * STORES; j++) {
                uint other = j / STORES, i = j % STORES;
                if (i / SHARED_STORES == turn) SUMS_OF(i) += AS_VEC4(parts[other][team][i % SHARED_STORES][lane]);
            }
        }
    }
}
#endif

// A run writes its own line, the next if that is skipped, and the first of the image if that is.
const uint OWN_LINE = 0, NEXT_LINE = 1, FIRST_LINE = 2;

// What one of the invocation's two runs writes to a kind of line.
FLOATS outputs_of(uint kind, Run run, uint second, uint n, uint piece) {
    FLOATS own = FLOATS(sums[n][second][piece]);
#if PERFORATED
    if (kind == NEXT_LINE) {
        FLOATS next = FLOATS(sums[n][1 - second][piece]);
        if (second == 1) next = subgroupShuffleDown(next, COLUMN_PITCH);
        next = run.line + 2 == OUTPUT[CROSS] ? own : next;
        // Sums of f16 cannot overflow, so they need not be halved first.
        return HALF != 0 ? 0.5 * (own + next) : MEAN(own, next);
    }
#endif
    return scale * own;
}

uint line_of(uint kind, Run run) {
    return kind == FIRST_LINE ? 0 : run.line + kind;
}

// `number` counts the runs of the team.
bool writes(uint kind, Run run, uint number) {
    uint line = line_of(kind, run);
    bool is_skipped = kind == FIRST_LINE ? run.line == 1 : line % rate == offset && line < OUTPUT[CROSS];
    return number < OWN_RUNS && first_run + number < RUNS && (kind == OWN_LINE || is_skipped);
}

void store_lines(uint kind) {
    const uint PIXEL_STORES = groups * filters / WIDTH, OUTPUT_PITCH = (ALONG == 0 ? 1 : OUTPUT.x) * PIXEL_STORES;
    const uint ALL_STORES = IMAGES * OUTPUT.y * OUTPUT.x * PIXEL_STORES;
    FLOATS values[STORES];
    uint targets[STORES];
    bool exists[STORES];
    UNROLL for (uint i = 0; i < STORES; i++) {
        uint n = i, piece = take(n, PIECES), second = take(n, 2), number = 2 * team_column + second;
        Run run = run_of(first_run + number);
        uvec2 place = on_axes(run.start, min(line_of(kind, run), OUTPUT[CROSS] - 1));
        uint pixel = (run.image * OUTPUT.y + place.y) * OUTPUT.x + place.x;
        uint f = first_filter + first_filter_of(0, team_row);
        bool has_filter = filters % (16 * BLOCKS * FILTER_TEAMS) == 0 || f + 32 * piece < filters;
        bool has_output = n < (OUTPUT[ALONG] - 1) % RUN + 1 || run.start + n < OUTPUT[ALONG];
        exists[i] = all(bvec3(writes(kind, run, number), has_filter, has_output));
        // What does not exist loads something else, so that all loads are under way before the first store.
        uint channel = group * filters + f;
        uint target = with_known_range(pixel * PIXEL_STORES + channel / WIDTH, ALL_STORES);
        targets[i] = has_filter && has_output ? target + (n * OUTPUT_PITCH + 32 / WIDTH * piece) : 0;
        FLOATS outputs = outputs_of(kind, run, second, n, piece);
        values[i] = finished(outputs, targets[i], has_filter ? channel + 32 * piece : 0);
    }
    UNROLL for (uint i = 0; i < STORES; i++) {
        if (exists[i]) result[targets[i]] = STORED(values[i]);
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
    // Only a team with a run at the start of a strip has one to write.
    if (offset == 0 && (first_run + OWN_RUNS - 1) % LINES < OWN_RUNS) store_lines(FIRST_LINE);
#endif
}
