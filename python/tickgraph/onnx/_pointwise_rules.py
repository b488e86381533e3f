"""The rules for nodes that keep each element in its place: arithmetic, activations, normalisation and softmax.

All arithmetic becomes `add` and `multiply`, so that `_folding` has only those two to recognise.
"""

import math
from functools import partial

import numpy as np

from tickgraph.onnx._graph import Value, constant
from tickgraph.onnx._model import FLOAT_TYPES, type_name
from tickgraph.onnx._node import Node, Rule, Unsupported


def combine(node: Node, op: str, first: Value, second: Value) -> Value:
    """`add` or `multiply` with ONNX's broadcasting. The operand that is repeated, or else a constant, becomes `b`."""
    rank = max(len(first.shape), len(second.shape))
    first, second = (node.reshape(it, (1,) * (rank - len(it.shape)) + it.shape) for it in (first, second))
    if first.data is not None:
        first, second = second, first
    for full, b in (first, second), (second, first):
        if all(length in (1, wanted) for length, wanted in zip(b.shape, full.shape, strict=True)):
            return node.layer(op, {"x" if op == "add" else "a": full, "b": b}, full.shape)
    raise Unsupported(f"it combines {list(first.shape)} with {list(second.shape)}, but one must be the result's shape")


def scaled(node: Node, x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    if x.data is not None:
        return constant(np.asarray(x.data.astype(np.float64) * factor))
    return combine(node, "multiply", x, constant(np.array(factor)))


def _add(node: Node) -> Value:
    total = node.input(0)
    for index in range(1, len(node.inputs)):
        total = combine(node, "add", total, node.input(index))
    return total


def _subtract(node: Node) -> Value:
    return combine(node, "add", node.input(0), scaled(node, node.input(1), -1))


def _multiply(node: Node) -> Value:
    return combine(node, "multiply", node.input(0), node.input(1))


def _divide(node: Node) -> Value:
    reciprocal = np.asarray(1 / node.constant(1, "B").astype(np.float64))
    return combine(node, "multiply", node.input(0), constant(reciprocal))


def _batch_norm(node: Node) -> Value:
    if node.attributes.get("training_mode", 0):
        raise Unsupported("`training_mode` is 1; export the model for inference")
    x = node.input(0)
    statistics = []
    for index, name in enumerate(["scale", "B", "mean", "var"], 1):
        data = node.constant(index, name)
        if len(x.shape) < 2 or data.shape != x.shape[1:2]:
            raise Unsupported(f"`{name}` is {list(data.shape)}, which is not one for each channel of {list(x.shape)}")
        statistics.append(data.astype(np.float64).reshape(-1, *[1] * (len(x.shape) - 2)))
    gamma, beta, mean, variance = statistics
    scale = gamma / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return combine(node, "add", combine(node, "multiply", x, constant(scale)), constant(beta - mean * scale))


def _activation(op: str, node: Node, **args: float) -> Value:
    x = node.input(0)
    return node.layer(op, {"x": x}, x.shape, **args)


def _clip(node: Node) -> Value:
    lo, hi = node.number("min", 1, -math.inf), node.number("max", 2, math.inf)
    if math.isnan(lo) or math.isnan(hi):
        raise Unsupported(f"its bounds are {lo} and {hi}, but must be numbers")
    # ONNX gives `max` everywhere if the bounds cross. A double beyond f32 bounds nothing here.
    lo, hi = (float(np.float32(bound)) for bound in (min(lo, hi), hi))
    return _activation("clipped_relu", node, lo=lo, hi=hi)


def _hard_sigmoid(node: Node) -> Value:
    alpha, beta = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    if not math.isfinite(alpha + beta):
        raise Unsupported(f"`alpha` and `beta` are {alpha} and {beta}, but must be finite")
    return _activation("hard_sigmoid", node, alpha=alpha, beta=beta)


def _softmax(op: str, node: Node) -> Value:
    x = node.input(0)
    # Before opset 13, it runs over all axes from `axis` on.
    is_flattening = node.opset < 13
    axis = node.axis(node.attributes.get("axis", 1 if is_flattening else -1), len(x.shape))
    end = len(x.shape) if is_flattening else axis + 1
    rows = x
    if (axis, end) != (1, 2):
        rows = node.reshape(x, [math.prod(part) for part in (x.shape[:axis], x.shape[axis:end], x.shape[end:])])
    return node.reshape(node.layer(op, {"x": rows}, rows.shape), x.shape)


def _dropout(node: Node) -> Value:
    if node.number("training_mode", 2, 0):
        raise Unsupported("`training_mode` is true; export the model for inference")
    return node.input(0)


def _cast(node: Node) -> Value:
    """The whole network has one type, so a cast between floats does nothing."""
    if node.attributes["to"] not in FLOAT_TYPES:
        raise Unsupported(f"it casts to {type_name(node.attributes['to'])}, but must cast to floats")
    return node.input(0)


RULES = {
    "Add": Rule(_add),
    # MXNet wrote `spatial` = 0 for statistics by channel, so their shape decides.
    "BatchNormalization": Rule(_batch_norm, ("epsilon", "momentum", "spatial", "training_mode")),
    # These attributes matter only for floats of 8 bits.
    "Cast": Rule(_cast, ("to", "saturate", "round_mode")),
    "Clip": Rule(_clip, ("min", "max")),
    "Div": Rule(_divide),
    "Dropout": Rule(_dropout, ("ratio", "seed")),
    "HardSigmoid": Rule(_hard_sigmoid, ("alpha", "beta")),
    "HardSwish": Rule(partial(_activation, "hard_swish")),
    "Identity": Rule(lambda node: node.input(0)),
    "LogSoftmax": Rule(partial(_softmax, "log_softmax"), ("axis",)),
    "Mul": Rule(_multiply),
    "Neg": Rule(lambda node: scaled(node, node.input(0), -1)),
    "Relu": Rule(partial(_activation, "relu")),
    "Sigmoid": Rule(partial(_activation, "sigmoid")),
    "Softmax": Rule(partial(_softmax, "softmax"), ("axis",)),
    "Sub": Rule(_subtract),
    "Sum": Rule(_add),
    "Tanh": Rule(partial(_activation, "tanh")),
}
