// Jacobi's method for −∇²u = f on the unit square, with u = 0 on its edge, at N × N inner points.
#version 450

layout(local_size_x = 64) in;
layout(constant_id = 0) const int N = 1;

layout(binding = 0) buffer Current { float current[]; };
layout(binding = 1) buffer Next { float next[]; };
layout(binding = 2) buffer Load { float f[]; };
layout(binding = 3) buffer Progress { uint done; uint sweeps; uint largest_residual; };
layout(push_constant) uniform Goal { float tolerance; };

float at(int x, int y) {
    return x < 0 || y < 0 || x >= N || y >= N ? 0.0 : current[y * N + x];
}

void sweep() {
    int i = int(gl_GlobalInvocationID.x), x = i % N, y = i / N;
    if (i >= N * N) return;

    float h2 = 1.0 / float((N + 1) * (N + 1));
    next[i] = 0.25 * (at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1) + h2 * f[i]);
    // Floats that are not negative order as their bits do.
    atomicMax(largest_residual, floatBitsToUint(abs(next[i] - current[i]) * 4.0 / h2));
    if (i == 0) sweeps++;
}

void judge() {
    if (gl_GlobalInvocationID.x != 0) return;
    done = uint(uintBitsToFloat(largest_residual) <= tolerance);
    largest_residual = 0;
}
