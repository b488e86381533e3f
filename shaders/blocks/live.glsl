// What the building blocks share. SIZES lists a shader's own push constants.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#include "common.glsl"

// Without a count, any tensor is bound here and never read. That halves the number of pipelines.
layout(binding = 0) readonly buffer Count { uint count[]; };
layout(push_constant) uniform Sizes { uint len, is_counted, SIZES; };

uint live_len() { return is_counted != 0 ? min(count[0], len) : len; }
