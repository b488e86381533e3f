// Adds 1 to each value in place, four at a time so that memory is the limit.
#version 450

layout(local_size_x = 256) in;
layout(binding = 0) buffer Values { vec4 values[]; };

void main() {
    values[gl_GlobalInvocationID.x] += 1.0;
}
