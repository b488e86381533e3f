// The products of `product.comp` in f32 arithmetic. An invocation owns OWN_FILTERS × OWN_PIXELS sums, in blocks of
// 4 × 4 that are spread over the tile, and over one of SLICES parts of each step.

const uint ACROSS = TILE_PIXELS / OWN_PIXELS, DOWN = TILE_FILTERS / OWN_FILTERS;
// Shared memory is [stage][term][row], so that one load gives four filters or four pixels.
const uint PITCH = (TILE_FILTERS + TILE_PIXELS) / 4, DEPTH = UNITS * LANES;

vec4 sums[OWN_FILTERS][OWN_PIXELS / 4];
uint own_filters, own_pixels, slice;

void put(uint stage, uint row, uint unit, uvec4 values) {
    uint first = (stage * DEPTH + unit * LANES) * PITCH + row / 4;
    UNROLL for (uint lane = 0; lane < LANES; lane++) {
#if HALF
        tile[first + lane * PITCH][row % 4] = floatBitsToUint(unpackHalf2x16(values[lane / 2])[lane % 2]);
#else
        tile[first + lane * PITCH][row % 4] = values[lane];
#endif
    }
}

void put_run(uint stage, uint term, uint run, uvec4 values) {
    uint first = (stage * DEPTH + term) * PITCH + (TILE_FILTERS + run * LANES) / 4;
#if HALF
    tile[first] = floatBitsToUint(vec4(unpackHalf2x16(values.x), unpackHalf2x16(values.y)));
    tile[first + 1] = floatBitsToUint(vec4(unpackHalf2x16(values.z), unpackHalf2x16(values.w)));
#else
    tile[first] = values;
#endif
}

void clear() {
    // Each four invocations form a square, since neighbours that load the same 16 bytes share the access.
    uint square = me / 4;
    own_pixels = square % (ACROSS / 2) * 2 + me % 2;
    own_filters = square / (ACROSS / 2) % (DOWN / 2) * 2 + me / 2 % 2;
    slice = SLICES == 1 ? 0 : me / (ACROSS * DOWN);
    UNROLL for (uint i = 0; i < OWN_FILTERS; i++) {
        UNROLL for (uint j = 0; j < OWN_PIXELS / 4; j++) sums[i][j] = vec4(0.0);
    }
}

void multiply(uint stage) {
    UNROLL for (uint k = 0; k < DEPTH / SLICES; k++) {
        uint first = (stage * DEPTH + slice * (DEPTH / SLICES) + k) * PITCH;
        vec4 pixels[OWN_PIXELS / 4];
        UNROLL for (uint j = 0; j < OWN_PIXELS / 4; j++) {
            pixels[j] = uintBitsToFloat(tile[first + TILE_FILTERS / 4 + own_pixels + j * ACROSS]);
        }
        UNROLL for (uint i = 0; i < OWN_FILTERS / 4; i++) {
            vec4 weights = uintBitsToFloat(tile[first + own_filters + i * DOWN]);
            UNROLL for (uint f = 0; f < 4; f++) {
                UNROLL for (uint j = 0; j < OWN_PIXELS / 4; j++) {
                    sums[4 * i + f][j] = fma(vec4(weights[f]), pixels[j], sums[4 * i + f][j]);
                }
            }
        }
    }
}

#if OUT_NHWC
void share_sums(uint band) {
    UNROLL for (uint i = 0; i < OWN_FILTERS; i += 4) {
        uint f = 4 * (own_filters + i / 4 * DOWN);
        if (f / BAND != band) continue;
        UNROLL for (uint j = 0; j < OWN_PIXELS / 4; j++) {
            mat4 by_pixel = transpose(mat4(sums[i][j], sums[i + 1][j], sums[i + 2][j], sums[i + 3][j]));
            UNROLL for (uint p = 0; p < 4; p++) {
                uint row = slice * TILE_PIXELS + 4 * (own_pixels + j * ACROSS) + p;
                tile[row * SUM_PITCH + f % BAND / 4] = floatBitsToUint(scale * by_pixel[p]);
            }
        }
    }
}
#else
// Scaling here frees the sums from the aligned registers of a wide store, which would cost moves in the loop.
void share_sums(uint band) {
    UNROLL for (uint i = 0; i < OWN_FILTERS; i++) {
        uint f = 4 * (own_filters + i / 4 * DOWN);
        if (f / BAND != band) continue;
        UNROLL for (uint j = 0; j < OWN_PIXELS / 4; j++) {
            uint row = slice * BAND + f % BAND + i % 4;
            tile[row * SUM_PITCH + own_pixels + j * ACROSS] = floatBitsToUint(scale * sums[i][j]);
        }
    }
}
#endif
