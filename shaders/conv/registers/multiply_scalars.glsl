// The products of `product.comp` in f32. An invocation loads all that its sums need, a quarter at a time.

// In a network the weights have left the cache since they were last used, and each step would wait for memory. So all
// invocations first fetch them together, 64 bytes with each word. This gives 0.
uint fetch_all_weights() {
    const uint INVOCATIONS = WORKGROUPS * THREADS, WORDS = min(CEIL(WEIGHT_UNITS / 4, INVOCATIONS), 8);
    uint digest = 0;
    UNROLL for (uint i = 0; i < WORDS; i++) {
        digest |= w[min(4 * (i * INVOCATIONS + invocation_number()), WEIGHT_UNITS - 1)].x;
    }
    return digest & RUNTIME_ZERO;
}

void multiply() {
    first_run += fetch_all_weights();
    Run runs[2] = Run[](run_of(first_run + 2 * team_column), run_of(first_run + 2 * team_column + 1));
    UNROLL for (uint i = 0; i < STORES; i++) SUMS_OF(i) = vec4(0.0);

    [[dont_unroll]] for (uint turn = 0; turn < STEPS / SLICES * 4; turn++) {
        uint step = turn / 4 * SLICES + slice, quarter = turn % 4, place = weight_place(team_row, quarter);
        Column columns[2][RUN_COLUMNS];
        UNROLL for (uint i = 0; i < 2 * RUN_COLUMNS; i++) {
            columns[i % 2][i / 2] = load_column(source_of(runs[i % 2], group, quarter), step, i / 2);
        }
        UNROLL for (uint term = 0; term < TAP_GROUPS * VALUES; term++) {
            uint tap = term / VALUES, k = term % VALUES;
            vec4 weights[PIECES];
            UNROLL for (uint piece = 0; piece < PIECES; piece++) {
                weights[piece] = uintBitsToFloat(load_weights(step, tap, place, k * PIECES + piece));
            }
            UNROLL for (uint i = 0; i < STORES; i++) {
                uint n = i, piece = take(n, PIECES), second = take(n, 2);
                float value = uintBitsToFloat(values_of(columns[second][column_of(n, tap)], tap)[k]);
                SUMS_OF(i) = fma(weights[piece], vec4(value), SUMS_OF(i));
            }
        }
    }
    // This frees the sums from the aligned registers of a wide store, which would cost moves in the loop.
    UNROLL for (uint i = 0; i < STORES; i++) SUMS_OF(i) *= float(RUNTIME_ZERO + 1);
}
