// A fill as a stage of a fused shader, with one invocation for each word.
#version 450

layout(binding = 0) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Pattern { uint to, word; };

void main() { target[to + gl_GlobalInvocationID.x] = word; }
