// The order in which `product.comp` sums the terms of a filter.
//
// A unit is 16 bytes of the input: VALUES channels of a pixel, or 4 channels of two neighbours if FOLD is 2. IMAGE,
// WINDOW, PAD and STRIDE count such a pair as one pixel. The units of a pixel come in chunks of four.
//
// A step covers one chunk, and one line of the window: all its taps on the axis ALONG. Each tap has four quarters,
// one for each unit of the chunk. If a pixel has only CHUNK_UNITS units, the quarters take a group of taps
// at once. With sampling at RATE_2, a step has two chunks, and keeps every second channel of them.

const uint CROSS = 1 - ALONG, TAPS_AT_ONCE = 4 / CHUNK_UNITS, TAP_GROUPS = CEIL(WINDOW[ALONG], TAPS_AT_ONCE);
const uint STEP_CHUNKS = RATE_2 != 0 ? 2 : 1, VALUES = HALF != 0 ? 8 : 4;
// A team of 32 invocations has BLOCKS blocks of 16 filters. For each tap it loads two units of each block.
const uint TEAM = 32, STEP_UNITS = TAP_GROUPS * 2 * BLOCKS * TEAM, FILTER_TILES = CEIL(filters, 16 * BLOCKS);
const uint WEIGHT_UNITS = groups * FILTER_TILES * STEPS * STEP_UNITS, NO_WEIGHT = ~0u;

uvec2 on_axes(uint along, uint cross) {
    return ALONG == 0 ? uvec2(along, cross) : uvec2(cross, along);
}

// Whether sampling at rate 2 keeps the odd channels of a tap. That is the same whether or not it rotates.
bool keeps_odd_channels(uvec2 tap) {
    return (tap.y * window.x + tap.x + offset) % 2 == 0;
}

// The element of a filter that belongs to the `i`th of the values in a quarter.
uint weight_of(uint step, uint tap_group, uint quarter, uint i) {
    uint chunk = step, line = take(chunk, WINDOW[CROSS]);
    uvec2 tap = on_axes(tap_group * TAPS_AT_ONCE + quarter / CHUNK_UNITS, line);
#if RATE_2
    // The two chunks take turns, and the second starts if the odd channels are kept.
    uint odd = uint(keeps_odd_channels(tap));
    uint channel = ((2 * chunk + (i + odd) % 2) * 4 + quarter) * VALUES + i / 2 * 2 + odd;
#elif FOLD == 2
    // After an odd padding, the window starts in the middle of a pair.
    uint channel = chunk * 4 + i % 4;
    tap.x = 2 * tap.x + i / 4 - pad.x % 2;
#else
    uint channel = (chunk * 4 + quarter % CHUNK_UNITS) * VALUES + i;
#endif
    uint place = tap.y * window.x + tap.x;
    bool is_dropped = skips == WEIGHTS && place % rate == first_dropped(channel);
    bool exists = channel < channels && all(lessThan(tap, window)) && !is_dropped;
    return exists ? channel * window.x * window.y + place : NO_WEIGHT;
}

// A team's invocations form a grid, with eight rows that have other filters. Each row has two filters in a block, and
// this is the first. Two blocks give it four that lie side by side.
uint first_filter_of(uint block, uint row) {
    return block / 2 * 32 + row * min(2 * BLOCKS, 4) + block % 2 * 2;
}

// Where a row finds its weights for a quarter. Those that are loaded at the same time lie side by side.
uint weight_place(uint row, uint quarter) {
    return HALF != 0 ? row * 4 + quarter : quarter * 8 + row;
}
