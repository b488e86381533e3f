// The tensor `x`, by elements and by groups of four, and how two of its values are combined.

layout(binding = 1) readonly buffer X { T x[]; };
layout(binding = 2) readonly buffer XQuads { T4 x_quads[]; };

// NAN_BYTES is the size of the floats whose NaN a minimum or maximum would hide, or 0.
#if NAN_BYTES == 8
bool is_nan(double value) {
    uvec2 words = unpackDouble2x32(value);
    return (words.y & 0x7fffffffu | min(words.x, 1)) > 0x7ff00000u;
}
#endif
#if NAN_BYTES
T combine(T a, T b) { return is_nan(a) ? a : is_nan(b) ? b : COMBINE; }
#else
// A driver must not change the order of a sum, which is the same whether it is fused or not.
T combine(T a, T b) {
    precise T combined = COMBINE;
    return combined;
}
#endif
T combine_quad(T4 quad) { return combine(combine(quad.x, quad.y), combine(quad.z, quad.w)); }
