#version 450
// Fills each agent's row with its draws. An invocation makes one draw, which is up to four elements.
#include "tickgraph/random.glsl"

layout(local_size_x = 256) in;

layout(binding = 0) writeonly buffer Out { uint values[]; };
layout(binding = 1) readonly buffer Step { uint steps_taken; };
layout(binding = 2) readonly buffer Count { uint count; };

layout(push_constant) uniform Knobs {
    uvec2 seed;
    uint first_step, capacity, width;
    float offset, scale, highest;
};

uvec4 drawn(uint agent, uint step, uint draw) {
#if defined(UNIFORM)
    precise vec4 scaled = offset + scale * random_uniform(seed, agent, step, draw);
    return floatBitsToUint(min(scaled, highest));
#elif defined(NORMAL)
    return floatBitsToUint(offset + scale * random_normal(seed, agent, step, draw));
#else
    return random_bits(seed, agent, step, draw);
#endif
}

void main() {
    uint item = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 256 + gl_LocalInvocationID.x;
    uint draws = (width + 3) / 4, agent = item / draws, draw = item % draws, step = first_step;
    if (agent >= capacity) return;
#ifdef HAS_COUNT
    if (agent >= count) return;
#endif
#ifdef HAS_STEP
    step += steps_taken;
#endif
    uvec4 words = drawn(agent, step, draw);
    for (uint word = 0; word < 4; word++) {
        if (4 * draw + word < width) values[agent * width + 4 * draw + word] = words[word];
    }
}
