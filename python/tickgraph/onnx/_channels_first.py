"""Puts the channels first in the layers between convolutions, so that `_folding` finds them next to each other.

A model from TensorFlow may transpose before and after every convolution. That moves no elements, but would hide what
follows the convolution. So a transposition to channels last is moved behind the layers that work in any order of axes,
until it meets its inverse.
"""

from collections.abc import Sequence

from tickgraph.onnx._graph import ACTIVATIONS, Graph, Layer, Value, constant

_TO_LAST = [0, 2, 3, 1]
_TO_FIRST = [0, 3, 1, 2]
_IN_ANY_ORDER = (*ACTIVATIONS, "add", "multiply", "pad")


def put_channels_first(graph: Graph) -> None:
    layers: list[Layer] = []
    # For a value with its channels last, the same with them first.
    first: dict[Value, Value] = {}
    # For the result of a transposition that undoes another, the value before both.
    same: dict[Value, Value] = {}
    for layer in graph.layers:
        layer.inputs = {operand: same.get(value, value) for operand, value in layer.inputs.items()}
        has_channels_last = any(value in first for value in layer.inputs.values())
        if has_channels_last and layer.op in _IN_ANY_ORDER:
            inputs = {
                operand: first.get(value) or _transposed(layer.name, value, layers)
                for operand, value in layer.inputs.items()
            }
            args = layer.args | {key: _reordered(layer.args[key]) for key in ("before", "after") if key in layer.args}
            result = Value(_reordered(layer.output.shape))
            layers.append(Layer(layer.name, layer.op, inputs, result, args))
            layer = Layer(layer.name, "transpose", {"x": result}, layer.output, {"axes": _TO_LAST})
        if layer.op == "transpose" and layer.args["axes"] == _TO_LAST:
            first[layer.output] = layer.inputs["x"]
        elif has_channels_last and layer.op == "transpose" and layer.args["axes"] == _TO_FIRST:
            same[layer.output] = first[layer.inputs["x"]]
        layers.append(layer)
    graph.layers = layers
    graph.outputs = {name: same.get(value, value) for name, value in graph.outputs.items()}
    graph.drop_unused_layers()


def _reordered(numbers: Sequence[int]) -> tuple[int, ...]:
    return tuple(numbers[axis] for axis in _TO_FIRST)


def _transposed(name: str, value: Value, layers: list[Layer]) -> Value:
    if value.data is not None:
        return constant(value.data.transpose(_TO_FIRST))
    layers.append(Layer(name, "transpose", {"x": value}, Value(_reordered(value.shape)), {"axes": _TO_FIRST}))
    return layers[-1].output
