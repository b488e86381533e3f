// Random numbers that depend only on a seed, an agent, a step and a draw, so they need no state and no order.
// A seed is 64 bits, the low word first. Each draw gives four numbers; count `draw` up from 0 for more.
#ifndef TICKGRAPH_RANDOM
#define TICKGRAPH_RANDOM

// Philox4x32-10, by Salmon, Moraes, Dror and Shaw (2011).
uvec4 philox4x32(uvec4 counter, uvec2 key) {
    for (int turn = 0; turn < 10; turn++) {
        uvec2 high, low;
        umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), counter.xz, high, low);
        counter = uvec4(high.y ^ counter.y ^ key.x, low.y, high.x ^ counter.w ^ key.y, low.x);
        key += uvec2(0x9E3779B9u, 0xBB67AE85u);
    }
    return counter;
}

uvec4 random_bits(uvec2 seed, uint agent, uint step, uint draw) {
    return philox4x32(uvec4(agent, step, draw, 0u), seed);
}

// Multiples of 2^-24 in [0, 1).
vec4 random_uniform(uvec2 seed, uint agent, uint step, uint draw) {
    return vec4(random_bits(seed, agent, step, draw) >> 8) * (1.0 / 16777216.0);
}

// Mean 0 and deviation 1, by Box-Muller.
vec4 random_normal(uvec2 seed, uint agent, uint step, uint draw) {
    vec4 u = random_uniform(seed, agent, step, draw);
    // A device's logarithm may be a little above 0 near 1, and its sine is only accurate within ±π.
    vec2 radius = sqrt(max(-2.0 * log(1.0 - u.xz), 0.0));
    vec2 angle = 6.283185307 * (u.yw - 0.5);
    return radius.xxyy * vec4(cos(angle.x), sin(angle.x), cos(angle.y), sin(angle.y));
}

#endif
