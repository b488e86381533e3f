// Copies an indirect dispatch's workgroup counts, clamped to what the device allows.
#version 450

layout(local_size_x = 3) in;
layout(binding = 0) readonly buffer Wanted { uint wanted[]; };
layout(binding = 1) writeonly buffer Clamped { uint clamped[]; };
layout(push_constant) uniform Bounds { uvec3 most; uint first; };

void main() {
    uint axis = gl_LocalInvocationID.x;
    clamped[axis] = min(wanted[first + axis], most[axis]);
}
