// A matrix product with a square tile of the result for each workgroup, and 4 x 4 of it for each invocation.
#version 450
#include "common.glsl"

#define SIDE 16u
#define TILE (4 * SIDE)

layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) readonly buffer W { T w[]; };
layout(binding = 2) writeonly buffer Result { T result[]; };
layout(push_constant) uniform Sizes { uint rows, depth, columns; };

// By step along the depth. The odd length keeps the transposing stores of x off each other's banks.
shared vec4 x_slab[SIDE][SIDE + 1], w_slab[SIDE][SIDE];

void main() {
    uint across = (columns + TILE - 1) / TILE;
    uint down = gl_LocalInvocationIndex / SIDE, along = gl_LocalInvocationIndex % SIDE;
    uvec4 row = group_number() / across * TILE + down + SIDE * uvec4(0, 1, 2, 3);
    uvec4 column = group_number() % across * TILE + along + SIDE * uvec4(0, 1, 2, 3);

    mat4 sums = mat4(0.0);
    for (uint k = 0; k < depth; k += SIDE) {
        vec4 from_x = vec4(0.0), from_w = vec4(0.0);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (row[i] < rows && k + along < depth) from_x[i] = float(x[row[i] * depth + k + along]);
            if (column[i] < columns && k + down < depth) from_w[i] = float(w[(k + down) * columns + column[i]]);
        }
        barrier();
        x_slab[along][down] = from_x;
        w_slab[down][along] = from_w;
        barrier();
        [[unroll]] for (uint j = 0; j < SIDE; j++) sums += outerProduct(w_slab[j][along], x_slab[j][down]);
    }

    [[unroll]] for (uint i = 0; i < 4; i++) {
        [[unroll]] for (uint j = 0; j < 4; j++) {
            if (row[i] < rows && column[j] < columns) result[row[i] * columns + column[j]] = T(sums[i][j]);
        }
    }
}
