"""The network as layers of tickgraph's operators, before layouts are chosen.

Shapes are fixed, and their axes are in ONNX's order. One layer writes each computed value, and comes before the layers
that read it. Besides the operators there are `log_softmax`, which is a shader, and `reshape` and `pad`, which `_layouts`
turns into copies and joins.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tickgraph._dtypes import Array

Shape = tuple[int, ...]

# The operators' limits.
MOST_AXES = 4
MOST_ELEMENTS = 2**31 - 1

ACTIVATIONS = ("relu", "clipped_relu", "tanh", "sigmoid", "hard_sigmoid", "hard_swish")


@dataclass(eq=False)
class Value:
    """A constant if it has `data`, and otherwise an input or the result of a layer."""

    shape: Shape
    data: Array | None = None


def constant(data: Array) -> Value:
    return Value(data.shape, data)


@dataclass(eq=False)
class Layer:
    """An operator with its operands by name, and its `args` as in a scenario. `name` is that of its node."""

    name: str
    op: str
    inputs: dict[str, Value]
    output: Value
    args: dict[str, Any]


@dataclass
class Graph:
    inputs: dict[str, Value]
    outputs: dict[str, Value] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)

    def readers(self) -> Counter[Value]:
        """How often each value is an operand or an output of the graph."""
        operands = [value for layer in self.layers for value in layer.inputs.values()]
        return Counter([*operands, *self.outputs.values()])

    def writers(self) -> dict[Value, Layer]:
        return {layer.output: layer for layer in self.layers}

    def drop_unused_layers(self) -> None:
        needed = set(self.outputs.values())
        for layer in reversed(self.layers):
            if layer.output in needed:
                needed.update(layer.inputs.values())
        self.layers = [layer for layer in self.layers if layer.output in needed]
