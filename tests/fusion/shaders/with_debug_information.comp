// The source of the .spv file beside it: glslang -V -gVS --target-env vulkan1.2 NAME.comp -o NAME.spv
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float values[]; };
layout(push_constant) uniform Knobs { float gain; uint count; } knobs;

float scaled(float value) { return knobs.gain * value + 1.0; }

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < knobs.count) values[i] = scaled(values[i]);
}
