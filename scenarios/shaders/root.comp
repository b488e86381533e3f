#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Numbers { float numbers[]; };
layout(binding = 1) buffer Roots { float roots[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < roots.length()) roots[i] = isnan(numbers[i]) ? numbers[i] : sqrt(numbers[i]);
}
