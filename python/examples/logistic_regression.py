"""Fits a logistic regression on the device, and checks it against the same descent in NumPy."""

import numpy as np

import tickgraph as tg

GRADIENT = tg.Shader.glsl("""#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Labels { float labels[]; };
layout(binding = 1) buffer Features { vec2 features[]; };
layout(binding = 2) buffer Model { vec2 weights; float bias; };
layout(binding = 3) buffer Errors { float errors[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < labels.length()) errors[i] = 1.0 / (1.0 + exp(-dot(weights, features[i]) - bias)) - labels[i];
}""")

DESCEND = tg.Shader.glsl("""#version 450
layout(binding = 0) buffer Model { vec2 weights; float bias; };
layout(binding = 1) buffer Features { vec2 features[]; };
layout(binding = 2) buffer Errors { float errors[]; };
layout(push_constant) uniform Knobs { float rate; };

void main() {
    for (int i = 0; i < errors.length(); i++) {
        weights -= rate * errors[i] / errors.length() * features[i];
        bias -= rate * errors[i] / errors.length();
    }
}""")

FEATURES = np.array([[0, 0], [1, 0], [1, 0], [1, 1], [1, 1]], "f4")
LABELS = np.array([0, 0, 0, 1, 1], "f4")
START = [0.001, 0.001, 0.0]
RATE = 0.1
ITERATIONS = 100


def main() -> None:
    gpu = tg.Manager()
    features, model, errors = gpu.tensor(FEATURES), gpu.tensor(START), gpu.zeros(len(LABELS))
    gradient = gpu.algorithm(GRADIENT, [gpu.tensor(LABELS), features, model, errors])
    descend = gpu.algorithm(DESCEND, [model, features, errors], push={"rate": RATE}, workgroups=1)
    gpu.sequence([gradient, descend]).eval(ticks=ITERATIONS)
    fitted = model.numpy()

    inputs = np.column_stack([FEATURES, np.ones(len(LABELS))])
    expected = np.array(START)
    for _ in range(ITERATIONS):
        expected -= RATE * inputs.T @ (1 / (1 + np.exp(-inputs @ expected)) - LABELS) / len(LABELS)
    np.testing.assert_allclose(fitted, expected, atol=1e-4)
    print(f"on {gpu.device.name}: weights {fitted[:2]}, bias {fitted[2]:.6f}")


if __name__ == "__main__":
    main()
