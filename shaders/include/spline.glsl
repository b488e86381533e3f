// Uniform B-splines: where a coordinate falls, and the pieces that are not 0 there.

layout(constant_id = 2) const uint DEGREE = 1;
layout(constant_id = 3) const uint DIMENSIONS = 1;
// (DEGREE + 1) to the power of DIMENSIONS.
layout(constant_id = 4) const uint TERMS = 2;
const uint PIECES = DEGREE + 1;

struct Axis {
    float span;
    uint size;
    // How far apart its control points are in the weights.
    uint stride;
};

// Whether u is in [0, 1]. It goes by the bits, which no device flushes to zero or assumes to be a number.
bool is_coordinate(float u) { return floatBitsToUint(u) <= 0x3f800000u || floatBitsToUint(u) == 0x80000000u; }

// Gives the fraction within the cell, and its first control point. An invalid u gives NaN and 0.
float locate(float u, Axis axis, out uint point) {
    // Both must come from the one rounded product, so it may not fuse with the subtraction.
    precise float position = u * axis.span;
    precise float fraction = position - floor(position);
    point = is_coordinate(u) && uint(position) < axis.size ? uint(position) : 0;
    return is_coordinate(u) ? fraction : NOT_A_NUMBER;
}

float piece(uint q, float t) {
    // The pieces are symmetric: the first half is the second, seen from the cell's other end.
    float r = 1.0 - t, outer = q == 0 ? r : t, inner = q == 1 ? t : r;
    if (DEGREE == 1) return outer;
    if (DEGREE == 2) return q == 1 ? 0.5 + t * r : 0.5 * outer * outer;
    return q == 0 || q == 3 ? outer * outer * outer * (1.0 / 6.0) : 2.0 / 3.0 + inner * inner * (0.5 * inner - 1.0);
}

float piece_slope(uint q, float t) {
    float r = 1.0 - t;
    if (DEGREE == 1) return q == 0 ? -1.0 : 1.0;
    if (DEGREE == 2) return q == 0 ? -r : q == 1 ? r - t : t;
    return q == 0 ? -0.5 * r * r : q == 1 ? t * (1.5 * t - 2.0) : q == 2 ? r * (2.0 - 1.5 * r) : 0.5 * t * t;
}
