// The products of a team: BLOCKS × 16 filters by eight runs.
//
// Invocation `4g + q` loads quarter q of run g, and of its own two filters in each block. It sums those filters for
// the runs 2q and 2q + 1. That is how NVIDIA's instruction for 16 × 8 × 16 spreads its operands, so what is loaded
// is a matrix already. Vulkan does not promise it, so it is tested first, and plain arithmetic is the way out.

// The first filter for both runs, then the second.
vec4 sums[BLOCKS][RUN];

uint weight_index(uint step, uint tap_group, uint part, uint block) {
    return (filter_tile * STEPS + step) * STEP_UNITS + ((tap_group * 2 + part) * BLOCKS + block) * TEAM;
}

uvec2 part_of(uvec4 values, uint part) {
    return part == 0 ? values.xy : values.zw;
}

float dot_of_halves(uvec2 a, uvec2 b) {
    return dot(unpackHalf2x16(a.x), unpackHalf2x16(b.x)) + dot(unpackHalf2x16(a.y), unpackHalf2x16(b.y));
}

// Each invocation loads all that its own sums need.
void multiply_plainly() {
    vec4 totals[BLOCKS * RUN];
    [[dont_unroll]] for (uint i = 0; i < BLOCKS * RUN; i++) totals[i] = vec4(0.0);
    [[dont_unroll]] for (uint turn = 0; turn < 2 * 4; turn++) {
        uint second = turn / 4, quarter = turn % 4;
        Source source = source_of(run_of(first_run + lane % 4 * 2 + second), group, quarter);
        [[dont_unroll]] for (uint step = slice; step < STEPS; step += SLICES) {
            uvec4 columns[RUN_COLUMNS][STEP_CHUNKS];
            load_columns(source, step, columns);
            [[dont_unroll]] for (uint i = 0; i < TAP_GROUPS * RUN * BLOCKS * 2; i++) {
                uint tap_group = i, part = take(tap_group, 2), block = take(tap_group, BLOCKS), n = take(tap_group, RUN);
                uvec2 values = part_of(values_of(columns, step, tap_group, n) & mask_of(step, tap_group, quarter), part);
                uvec4 weights = w[weight_index(step, tap_group, part, block) + lane / 4 * 4 + quarter];
                vec2 products = vec2(dot_of_halves(weights.xz, values), dot_of_halves(weights.yw, values));
                totals[block * RUN + n] += second == 0 ? vec4(products.x, 0, products.y, 0) : vec4(0, products.x, 0, products.y);
            }
        }
    }
    UNROLL for (uint i = 0; i < BLOCKS * RUN; i++) sums[i / RUN][i % RUN] = totals[i];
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
bool matrices_are_laid_out_as_expected() {
    vec4 k = 4.0 * float(lane % 4) + vec4(0, 1, 2, 3), f = 2.0 * float(lane / 4) + vec4(0, 0, 1, 1);
    vec4 r = 2.0 * float(lane % 4) + vec4(0, 1, 0, 1), values = float(lane / 4) + 8.0 * k;
    vec4 early = f + 16.0 * k.xyxy, late = f + 16.0 * k.zwzw;
    uvec4 weights = uvec4(packHalf2x16(early.xy), packHalf2x16(early.zw), packHalf2x16(late.xy), packHalf2x16(late.zw));
    SUMS sum = add_products(weights, uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw)), SUMS(0.0));
    return subgroupAll(elements(sum) == 16.0 * f * r + 960.0 * f + 1920.0 * r + 158720.0);
}

// Teams that share an operand each load a share of it AHEAD steps early, and then all find it in the cache.
const uint WEIGHT_PREFETCHES = CEIL(STEP_UNITS / 2 / TEAM, RUN_TEAMS);
const uint PREFETCHES = WEIGHT_PREFETCHES + (WINDOW == uvec2(1) ? CEIL(RUN, 2 * FILTER_TEAMS) : 0);

// One word brings in 32 bytes, which are two units.
uint prefetch(Source source, uint step, uint i) {
    if (i < WEIGHT_PREFETCHES) {
        uint unit = 2 * ((run_team * WEIGHT_PREFETCHES + i) * TEAM + lane) % STEP_UNITS;
        return w[weight_index(step, 0, 0, 0) + unit].x;
    }
    uint n = min(2 * ((i - WEIGHT_PREFETCHES) * FILTER_TEAMS + filter_team) + lane % 2, RUN - 1);
    return x[min(first_unit(source, step) + n * STRIDE[ALONG] * PITCH[ALONG], INPUT_UNITS - 1)].x;
}

void multiply_matrices() {
    Source source = source_of(run_of(first_run + lane / 4), group, lane % 4);
    SUMS totals[BLOCKS][RUN];
    [[unroll]] for (uint i = 0; i < BLOCKS * RUN; i++) totals[i / RUN][i % RUN] = SUMS(0.0);
    uint prefetched[PREFETCHES], digest = 0;
    [[unroll]] for (uint i = 0; i < PREFETCHES; i++) prefetched[i] = 0;

    [[dont_unroll]] for (uint turn = 0; turn < STEPS / SLICES; turn++) {
        uint step = turn * SLICES + slice;
#if AHEAD
        [[unroll]] for (uint i = 0; i < PREFETCHES; i++) {
            digest ^= prefetched[i];
            prefetched[i] = prefetch(source, min(step + AHEAD * SLICES, STEPS - 1), i);
        }
#endif
        uvec4 columns[RUN_COLUMNS][STEP_CHUNKS];
        load_columns(source, step, columns);
        [[unroll]] for (uint tap_group = 0; tap_group < TAP_GROUPS; tap_group++) {
            uvec4 weights[2][BLOCKS], mask = mask_of(step, tap_group, lane % 4);
            [[unroll]] for (uint i = 0; i < 2 * BLOCKS; i++) {
                weights[i / BLOCKS][i % BLOCKS] = w[weight_index(step, tap_group, i / BLOCKS, i % BLOCKS) + lane];
            }
            [[unroll]] for (uint i = 0; i < 2 * RUN; i++) {
                uint part = i / RUN, n = i % RUN;
                uvec2 values = part_of(values_of(columns, step, tap_group, n) & mask, part);
                [[unroll]] for (uint block = 0; block < BLOCKS; block++) {
                    totals[block][n] = add_products(weights[part][block], values, totals[block][n]);
                }
            }
        }
    }
    [[unroll]] for (uint i = 0; i < BLOCKS * RUN; i++) sums[i / RUN][i % RUN] = elements(totals[i / RUN][i % RUN]);
    // No dispatch has a second layer of workgroups. The compiler cannot know that, so it keeps the prefetches.
    if (AHEAD != 0 && gl_WorkGroupID.z > 0) sums[0][0].x = float(digest);
}
#endif

void multiply() {
#if MATRICES
    if (matrices_are_laid_out_as_expected()) {
        multiply_matrices();
        return;
    }
#endif
    multiply_plainly();
}
