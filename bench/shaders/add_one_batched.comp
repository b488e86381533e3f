// `add_one.comp` batched by hand: a workgroup for each tensor of an array.
#version 450

layout(local_size_x = 256) in;
layout(binding = 0) buffer Values { float values[]; } tensors[COUNT];

void main() {
    uint tensor = gl_WorkGroupID.x, i = gl_LocalInvocationID.x;
    if (i < tensors[tensor].values.length()) tensors[tensor].values[i] += 1.0;
}
