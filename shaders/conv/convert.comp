#version 450
// Rounds f32 to f16, or widens f16 to f32.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require

layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer From { FROM from[]; };
layout(binding = 1) writeonly buffer To { TO to[]; };
layout(push_constant) uniform Size { uint len; };

void main() {
    uint first = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 1024 + gl_LocalInvocationIndex;
    // All the loads are under way before the first store waits for one.
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) values[i] = float(from[min(first + 256 * i, len - 1)]);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (first + 256 * i < len) to[first + 256 * i] = TO(values[i]);
    }
}
