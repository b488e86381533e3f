// Each workgroup of a (16, 8, 1) dispatch writes its x and y id at index 8x + y.
#version 450

layout(local_size_x = 1) in;
layout(binding = 0) buffer Xs { float xs[]; };
layout(binding = 1) buffer Ys { float ys[]; };

void main() {
    uint index = gl_WorkGroupID.x * gl_NumWorkGroups.y + gl_WorkGroupID.y;
    xs[index] = float(gl_WorkGroupID.x);
    ys[index] = float(gl_WorkGroupID.y);
}
