// A copy as a stage of a fused shader, with one invocation for each word.
#version 450

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Starts { uint from, to; };

void main() { target[to + gl_GlobalInvocationID.x] = source[from + gl_GlobalInvocationID.x]; }
