// What the built-in kernels share. Floats are stored as T and computed in 32 bits.
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_control_flow_attributes : require

#ifndef LOCAL
#define LOCAL 256u
#endif
layout(local_size_x = LOCAL) in;

#define NOT_A_NUMBER uintBitsToFloat(0x7fc00000u)
#define INFINITY uintBitsToFloat(0x7f800000u)

// It goes by the bits. Drivers may assume that floats are numbers, and turn comparisons into min and max.
bool is_nan(float value) { return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u; }

// Workgroups are spread over x and y, and the last few may have nothing to do.
uint group_number() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }

// An INDEX is one word or two. One that is negative or needs both comes out above every valid index.
uint narrowed(uint index) { return index; }
uint narrowed(uvec2 index) { return index.y == 0 ? index.x : ~0u; }
