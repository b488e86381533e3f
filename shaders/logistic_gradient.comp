// Logistic regression on two features: each sample's share of the gradient, and its loss.
#version 450

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint SAMPLES = 1;

layout(binding = 0) buffer Xi { float xi[]; };
layout(binding = 1) buffer Xj { float xj[]; };
layout(binding = 2) buffer Y { float y[]; };
layout(binding = 3) buffer W { float w[]; };
layout(binding = 4) buffer GradientWi { float dwi[]; };
layout(binding = 5) buffer GradientWj { float dwj[]; };
layout(binding = 6) buffer B { float b[]; };
layout(binding = 7) buffer GradientB { float db[]; };
layout(binding = 8) buffer Loss { float loss[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= SAMPLES) return;

    float predicted = 1.0 / (1.0 + exp(-(w[0] * xi[i] + w[1] * xj[i] + b[0])));
    float share = (predicted - y[i]) / float(SAMPLES);
    dwi[i] = xi[i] * share;
    dwj[i] = xj[i] * share;
    db[i] = share;
    loss[i] = -(y[i] * log(predicted) + (1.0 - y[i]) * log(1.0 - predicted));
}
