// glslang -V -gVS shift.comp -o shift.spv
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
void main() {
    y[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x + 1];
}
