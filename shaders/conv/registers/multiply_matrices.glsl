// The products of `product.comp` in f16.
//
// The invocation in row g and column q of a team loads quarter q of run g, and of its own filters. It ends with its
// filters' sums for the runs 2q and 2q + 1. That is how NVIDIA's instruction for 16 × 8 × 16 spreads its operands, so
// what is loaded is a matrix already. Vulkan does not promise it, so it is tested first.

// A weight of zero would not hide an infinity, so a value that has no weight is cleared.
uvec4 mask_of(uint step, uint tap_group, uint quarter) {
    bool has_spare_taps = (FOLD == 2 || WINDOW[ALONG] % TAPS_AT_ONCE != 0);
    if (RATE_2 != 0 || skips != WEIGHTS && !has_spare_taps) return uvec4(~0u);
    uvec4 mask = uvec4(0);
    UNROLL for (uint i = 0; i < 8; i++) {
        if (weight_of(step, tap_group, quarter, i) != NO_WEIGHT) mask[i / 2] |= 0xffffu << i % 2 * 16;
    }
    return mask;
}

uvec2 part_of(uvec4 values, uint part) {
    return part == 0 ? values.xy : values.zw;
}

float dot_of_halves(uvec2 a, uvec2 b) {
    return dot(unpackHalf2x16(a.x), unpackHalf2x16(b.x)) + dot(unpackHalf2x16(a.y), unpackHalf2x16(b.y));
}

// A block's sums are those of its first filter for both runs, and then those of its second. They are set by a
// choice and not behind a branch, so that `sums` stays in registers.
void set_sums(uint block, uint n, vec4 totals, bool is_wanted) {
    bvec4 is_set = bvec4(uvec4(uvec2(block % 2 == 0), uvec2(block % 2 == 1)) & uint(is_wanted));
    sums[n][0][block / 2] = mix(sums[n][0][block / 2], totals.xzxz, is_set);
    sums[n][1][block / 2] = mix(sums[n][1][block / 2], totals.ywyw, is_set);
}

// The same sums without matrices. It indexes no array at run time, since that would give the whole shader a stack.
void multiply_slowly() {
    [[dont_unroll]] for (uint i = 0; i < BLOCKS * RUN; i++) {
        vec4 total = vec4(0.0);
        [[dont_unroll]] for (uint turn = 0; turn < STEPS / SLICES * TAP_GROUPS * 16; turn++) {
            uint rest = turn, part = take(rest, 2), second = take(rest, 2), quarter = take(rest, 4);
            uint tap_group = take(rest, TAP_GROUPS), step = rest * SLICES + slice;
            Source source = source_of(run_of(first_run + 2 * team_column + second), group, quarter);
            uvec4 values = values_of(load_column(source, step, column_of(i % RUN, tap_group)), tap_group);
            uvec2 used = part_of(values & mask_of(step, tap_group, quarter), part);
            uvec4 weights = load_weights(step, tap_group, weight_place(team_row, quarter), part * BLOCKS + i / RUN);
            vec2 products = vec2(dot_of_halves(weights.xz, used), dot_of_halves(weights.yw, used));
            total += mix(vec4(0.0), products.xxyy, equal(uvec4(0, 1, 0, 1), uvec4(second)));
        }
        UNROLL for (uint k = 0; k < BLOCKS * RUN; k++) set_sums(k / RUN, k % RUN, total, k == i);
    }
}

#if MATRICES
#define SUMS coopmat<float, gl_ScopeSubgroup, 16, 8, gl_MatrixUseAccumulator>

SUMS add_products(uvec4 weights, uvec2 values, SUMS sum) {
    coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> left;
    coopmat<float16_t, gl_ScopeSubgroup, 16, 8, gl_MatrixUseB> right;
    // A matrix lists an invocation's elements row by row, and its registers hold the rows in turn.
    [[unroll]] for (uint i = 0; i < 8; i++) left[i] = unpackFloat2x16(weights.xzyw[i / 2])[i % 2];
    [[unroll]] for (uint i = 0; i < 4; i++) right[i] = unpackFloat2x16(values[i / 2])[i % 2];
    return coopMatMulAdd(left, right, sum);
}

vec4 elements(SUMS sum) {
    return vec4(sum[0], sum[1], sum[2], sum[3]);
}

// With a weight of f + 16k and a value of r + 8k at each of 16 terms k, any other layout gives other sums.
// The right one is 16fr + (8f + 16r)Σk + 128Σk², where Σk is 120 and Σk² is 1,240.
bool matrices_are_laid_out_as_expected() {
    vec4 k = 4.0 * float(team_column) + vec4(0, 1, 2, 3), f = 2.0 * float(team_row) + vec4(0, 0, 1, 1);
    vec4 r = 2.0 * float(team_column) + vec4(0, 1, 0, 1), values = float(team_row) + 8.0 * k;
    vec4 early = f + 16.0 * k.xyxy, late = f + 16.0 * k.zwzw;
    uvec4 weights = uvec4(packHalf2x16(early.xy), packHalf2x16(early.zw), packHalf2x16(late.xy), packHalf2x16(late.zw));
    SUMS sum = add_products(weights, uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw)), SUMS(0.0));
    return subgroupAll(elements(sum) == 16.0 * f * r + 960.0 * f + 1920.0 * r + 158720.0);
}

// Teams that share an operand each load a share of it a step early, and then all find it in the cache.
const uint WEIGHT_WORDS = CEIL(STEP_UNITS / 2 / TEAM, RUN_TEAMS), WORDS = WEIGHT_WORDS + CEIL(RUN, 2 * FILTER_TEAMS);

// One word brings in 32 bytes, which are two units.
uint prefetch(Source source, uint step, uint i) {
    if (i < WEIGHT_WORDS) {
        uint unit = 2 * ((run_team * WEIGHT_WORDS + i) * TEAM + lane) % STEP_UNITS;
        return load_weights(step, 0, unit, 0).x;
    }
    uint n = min(2 * ((i - WEIGHT_WORDS) * FILTER_TEAMS + filter_team) + lane % 2, RUN - 1);
    return x[min(first_unit(source, step) + n * STRIDE[ALONG] * PITCH[ALONG], INPUT_UNITS - 1)].x;
}

void multiply_matrices() {
    Source source = source_of(run_of(first_run + team_row), group, team_column);
    SUMS totals[BLOCKS][RUN];
    [[unroll]] for (uint i = 0; i < BLOCKS * RUN; i++) totals[i / RUN][i % RUN] = SUMS(0.0);
    uint prefetched[WORDS], digest = 0;
    [[unroll]] for (uint i = 0; i < WORDS; i++) prefetched[i] = 0;

    [[dont_unroll]] for (uint turn = 0; turn < STEPS / SLICES; turn++) {
        uint step = turn * SLICES + slice;
#if PREFETCHES
        // In one loop, or behind a branch, these would make the products wait for the prefetches.
        [[unroll]] for (uint i = 0; i < WORDS; i++) digest ^= prefetched[i];
        [[unroll]] for (uint i = 0; i < WORDS; i++) prefetched[i] = prefetch(source, min(step + SLICES, STEPS - 1), i);
#endif
        Column columns[RUN_COLUMNS];
        [[unroll]] for (uint i = 0; i < RUN_COLUMNS; i++) columns[i] = load_column(source, step, i);
        [[unroll]] for (uint tap_group = 0; tap_group < TAP_GROUPS; tap_group++) {
            uvec4 weights[2 * BLOCKS], mask = mask_of(step, tap_group, team_column);
            [[unroll]] for (uint i = 0; i < 2 * BLOCKS; i++) weights[i] = load_weights(step, tap_group, lane, i);
            [[unroll]] for (uint i = 0; i < 2 * RUN; i++) {
                uint part = i / RUN, n = i % RUN;
                uvec2 values = part_of(values_of(columns[column_of(n, tap_group)], tap_group) & mask, part);
                [[unroll]] for (uint block = 0; block < BLOCKS; block++) {
                    totals[block][n] = add_products(weights[part * BLOCKS + block], values, totals[block][n]);
                }
            }
        }
    }
    [[unroll]] for (uint i = 0; i < BLOCKS * RUN; i++) {
        set_sums(i / RUN, i % RUN, elements(totals[i / RUN][i % RUN]), true);
    }
    // The compiler would drop prefetches that nothing uses.
    if (PREFETCHES != 0 && RUNTIME_ZERO > 0) sums[0][0][0].x = float(digest);
}
#endif

void multiply() {
#if MATRICES
    if (matrices_are_laid_out_as_expected()) {
        multiply_matrices();
        return;
    }
#endif
    multiply_slowly();
}
