// Adds 1 to each value, in place.
#version 450

layout(local_size_x = 256) in;
layout(binding = 0) buffer Values { float values[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < values.length()) values[i] += 1.0;
}
