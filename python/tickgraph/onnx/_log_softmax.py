"""The shader for `LogSoftmax`, with which many small classifiers end. It is the one layer that has no operator.

Like the operators it computes in f32, and for f16 needs only 16-bit storage.
"""

import math
from typing import Any

from tickgraph.onnx._graph import Shape
from tickgraph.onnx._program import FloatType

_LOCAL_SIZE = 64
# Every device allows this many.
_MOST_WORKGROUPS = 65_535

_HEADERS = {
    "f32": "#define T float",
    "f16": "#extension GL_EXT_shader_16bit_storage : require\n#define T float16_t",
}
_BODY = """
layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Out { T result[]; };
layout(push_constant) uniform Sizes { uint positions; uint channels; uint inner; };

void main() {
    uint invocations = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint position = gl_GlobalInvocationID.x; position < positions; position += invocations) {
        uint first = position / inner * channels * inner + position % inner, end = first + channels * inner;
        // The largest is subtracted first, so that no power overflows.
        float largest = float(x[first]), sum = 0;
        for (uint i = first; i < end; i += inner) largest = max(largest, float(x[i]));
        for (uint i = first; i < end; i += inner) sum += exp(float(x[i]) - largest);
        for (uint i = first; i < end; i += inner) result[i] = T(float(x[i]) - largest - log(sum));
    }
}
"""


def log_softmax(shape: Shape, dtype: FloatType) -> dict[str, Any]:
    """The `glsl`, `push` and `workgroups` of an algorithm that works across the second axis. It binds `x`, then `out`."""
    inner = math.prod(shape[2:])
    positions = shape[0] * inner
    return {
        "glsl": f"#version 450\n{_HEADERS[dtype]}\nlayout(local_size_x = {_LOCAL_SIZE}) in;{_BODY}",
        "push": {"positions": positions, "channels": shape[1], "inner": inner},
        "workgroups": [min(math.ceil(positions / _LOCAL_SIZE), _MOST_WORKGROUPS)],
    }
