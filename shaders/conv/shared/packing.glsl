// The tiled kernel moves its operands in units of 16 bytes: LANES elements that are summed one after another.
// If the input is PACKED, a unit is one place in the LANES channels of a bundle.
// With READS_NHWC the channels or bundles of a pixel lie side by side in what the tiled kernel reads.

#if HALF
#define BITS uint16_t
#define LANES 8
#else
#define BITS uint
#define LANES 4
#endif

// An element, or 0. A device whose bounds check gives ZERO_PAST_THE_END needs no branch for that.
// UNIT_PAST_THE_END lies behind every tensor, at an offset that fits 32 bits. A unit has `per_unit` of the elements.
// The sanitizer would take such a load for a bug.
#if ZERO_PAST_THE_END && !defined(TICKGRAPH_SANITIZER)
#define LOAD_IF(type, wanted, array, per_unit, index) \
    type(array[mix(UNIT_PAST_THE_END * uint(per_unit), index, wanted)])
#else
#define LOAD_IF(type, wanted, array, per_unit, index) ((wanted) ? type(array[index]) : type(0))
#endif

uvec4 unit_of(uint lanes[LANES]) {
#if HALF
    return uvec4(lanes[0], lanes[2], lanes[4], lanes[6]) | uvec4(lanes[1], lanes[3], lanes[5], lanes[7]) << 16;
#else
    return uvec4(lanes[0], lanes[1], lanes[2], lanes[3]);
#endif
}

// Channels that lie `rate` apart lose the same weights, so a bundle of them is sampled as if it were one channel.
uint channel_in_bundle(uint bundle, uint lane) {
    uint apart = SAMPLED != 0 ? rate : 1;
    return (bundle / apart * LANES + lane) * apart + bundle % apart;
}

// A term of the sum is listed as its distance in the input from the window's corner, and a word for its place in
// the window. With MASKS that has a bit for the row and one for the column; without, it holds their numbers.
const uint NO_TERM = 1u << 31;
