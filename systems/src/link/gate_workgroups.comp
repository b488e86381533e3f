// Gives the dispatches of a loop's round their workgroup counts, or none once its flag is set.
#version 450

layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Wanted { uint wanted[]; };
layout(binding = 1) writeonly buffer Given { uint given[]; };
layout(binding = 2) readonly buffer Flags { uint flags[]; };
layout(push_constant) uniform Place { uint first; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < given.length()) given[i] = flags[first] == 0 ? wanted[i] : 0;
}
