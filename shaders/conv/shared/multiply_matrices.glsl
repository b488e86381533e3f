// The products of `product.comp` on cooperative matrices of M × N × K. A subgroup owns OWN_FILTERS × OWN_PIXELS sums,
// over one of SLICES parts of each step.

#define SUMS coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
const uint ACROSS = TILE_PIXELS / OWN_PIXELS, DOWN = TILE_FILTERS / OWN_FILTERS;
// An odd pitch spreads rows over the banks. The stages share a row, and with it the padding.
const uint PITCH = STAGES * UNITS + 1;
// With RUNS the pixels lie the other way round, a row for each term.
const uint FIRST_RUN = TILE_FILTERS * PITCH, RUN_PITCH = TILE_PIXELS / LANES + 1;

SUMS sums[OWN_FILTERS / M][OWN_PIXELS / N];
uint own_filter, own_pixel, slice;

void put(uint stage, uint row, uint unit, uvec4 values) {
    tile[row * PITCH + stage * UNITS + unit] = values;
}

void put_run(uint stage, uint term, uint run, uvec4 values) {
    tile[FIRST_RUN + (stage * TERMS + term) * RUN_PITCH + run] = values;
}

void clear() {
    own_pixel = gl_SubgroupID % ACROSS * OWN_PIXELS;
    own_filter = gl_SubgroupID / ACROSS % DOWN * OWN_FILTERS;
    slice = SLICES == 1 ? 0 : gl_SubgroupID / (ACROSS * DOWN);
    UNROLL for (uint i = 0; i < OWN_FILTERS / M; i++) {
        UNROLL for (uint j = 0; j < OWN_PIXELS / N; j++) sums[i][j] = SUMS(0.0);
    }
}

void multiply(uint stage) {
    UNROLL for (uint k = 0; k < UNITS / SLICES; k += K / LANES) {
        uint unit = stage * UNITS + slice * (UNITS / SLICES) + k;
        coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA> weights[OWN_FILTERS / M];
        UNROLL for (uint i = 0; i < OWN_FILTERS / M; i++) {
            uint first = (own_filter + i * M) * PITCH + unit;
            coopMatLoad(weights[i], tile, first, PITCH, gl_CooperativeMatrixLayoutRowMajor);
        }
        UNROLL for (uint j = 0; j < OWN_PIXELS / N; j++) {
            coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB> pixels;
#if RUNS
            uint first = FIRST_RUN + unit * LANES * RUN_PITCH + own_pixel / LANES + j * N / LANES;
            coopMatLoad(pixels, tile, first, RUN_PITCH, gl_CooperativeMatrixLayoutRowMajor);
#else
            uint first = (TILE_FILTERS + own_pixel + j * N) * PITCH + unit;
            coopMatLoad(pixels, tile, first, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
#endif
            UNROLL for (uint i = 0; i < OWN_FILTERS / M; i++) {
                sums[i][j] = coopMatMulAdd(weights[i], pixels, sums[i][j]);
            }
        }
    }
}

void share_sums(uint band) {
    UNROLL for (uint i = 0; i < OWN_FILTERS / M; i++) {
        uint f = own_filter + i * M;
        if (f / BAND != band) continue;
        UNROLL for (uint j = 0; j < OWN_PIXELS / N; j++) {
#if OUT_NHWC
            uint first = (slice * TILE_PIXELS + own_pixel + j * N) * SUM_PITCH + f % BAND / 4;
            coopMatStore(sums[i][j], tile, first, SUM_PITCH, gl_CooperativeMatrixLayoutColumnMajor);
#else
            uint first = (slice * BAND + f % BAND) * SUM_PITCH + (own_pixel + j * N) / 4;
            coopMatStore(sums[i][j], tile, first, SUM_PITCH, gl_CooperativeMatrixLayoutRowMajor);
#endif
        }
    }
}
