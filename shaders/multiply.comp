// out = a * b, for elements of type T.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer A { T a[]; };
layout(binding = 1) readonly buffer B { T b[]; };
layout(binding = 2) writeonly buffer Product { T product[]; };
// A driver may round the length of an array of 8 or 16-bit numbers up to a whole word.
layout(push_constant) uniform Size { uint count; };

void main() {
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < count; i += stride) {
        product[i] = a[i] * b[i];
        // With nearly 2³² elements, the next index could wrap.
        if (count - i <= stride) break;
    }
}
