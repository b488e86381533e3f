// Spline weighting, and its gradients for x and for the basis. Each contracts the same four factors, and
// leaves out the one that it gives.
#version 450
#include "common.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer WeightIndex { INDEX weight_index[]; };
layout(binding = 1) readonly buffer Weight { T weight[]; };
layout(binding = 2) readonly buffer First { T first[]; };
layout(binding = 3) readonly buffer Second { T second[]; };
layout(binding = 4) writeonly buffer Result { T result[]; };
layout(binding = 5) writeonly buffer Fault { uint bad_index; };
layout(push_constant) uniform Sizes { uint items, terms, points, inputs, outputs; };

// Finds where the matrix of a term starts, if its index is valid.
bool find_matrix(uint term, out uint start) {
    uint point = narrowed(weight_index[term]);
    if (point >= points) bad_index = term + 1;
    start = point * inputs * outputs;
    return point < points;
}

#if defined(FORWARD)
#define x first
#define basis second
float share_of(uint item) {
    uint edge = item / outputs, o = item % outputs, matrix;
    float sum = 0.0;
    for (uint term = edge * terms; term < (edge + 1) * terms; term++) {
        if (!find_matrix(term, matrix)) return NOT_A_NUMBER;
        float inner = 0.0;
        for (uint i = team_lane(); i < inputs; i += TEAM) {
            inner += float(x[edge * inputs + i]) * float(weight[matrix + i * outputs + o]);
        }
        sum += float(basis[term]) * inner;
    }
    return sum;
}
#elif defined(GRAD_X)
#define grad_out first
#define basis second
float share_of(uint item) {
    uint edge = item / inputs, i = item % inputs, matrix;
    float sum = 0.0;
    for (uint term = edge * terms; term < (edge + 1) * terms; term++) {
        if (!find_matrix(term, matrix)) return NOT_A_NUMBER;
        float inner = 0.0;
        for (uint o = team_lane(); o < outputs; o += TEAM) {
            inner += float(grad_out[edge * outputs + o]) * float(weight[matrix + i * outputs + o]);
        }
        sum += float(basis[term]) * inner;
    }
    return sum;
}
#elif defined(GRAD_BASIS)
#define grad_out first
#define x second
float share_of(uint term) {
    uint edge = term / terms, matrix;
    if (!find_matrix(term, matrix)) return NOT_A_NUMBER;
    float sum = 0.0;
    for (uint o = team_lane(); o < outputs; o += TEAM) {
        float inner = 0.0;
        for (uint i = 0; i < inputs; i++) {
            inner += float(x[edge * inputs + i]) * float(weight[matrix + i * outputs + o]);
        }
        sum += float(grad_out[edge * outputs + o]) * inner;
    }
    return sum;
}
#endif

void main() {
    uint item = team_item();
    float sum = team_sum(item < items ? share_of(item) : 0.0);
    if (item < items && team_lane() == 0) result[item] = T(sum);
}
