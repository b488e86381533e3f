"""One ONNX node as a rule sees it, and the means to append its layers.

A rule either gives exactly what the node means, or raises `Unsupported`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickgraph._dtypes import Array
from tickgraph.onnx._graph import Layer, Shape, Value, constant
from tickgraph.onnx._model import size_fault


class Unsupported(Exception):
    """Why a node cannot be imported. The text follows the node's name."""


@dataclass
class Node:
    """An input that the node leaves out is `None`. `inferred` is the result's shape, if ONNX can tell it."""

    name: str
    opset: int
    inputs: list[Value | None]
    attributes: dict[str, Any]
    inferred: Shape | None
    layers: list[Layer]

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise Unsupported(f"input {index} is missing")
        return value

    def constant(self, index: int, what: str) -> Array:
        data = self.input(index).data
        if data is None:
            raise Unsupported(f"its input `{what}` is computed, but must be constant")
        return data

    def setting(self, name: str, index: int, default: list[Any]) -> list[Any]:
        """The numbers that older opsets have as the attribute `name`, and newer ones as an input."""
        given = self.attributes.get(name, default) if self.optional(index) is None else self.constant(index, name)
        return list(np.ravel(given).tolist())

    def number(self, name: str, index: int, default: float) -> float:
        """A `setting` that is one number."""
        values = self.setting(name, index, [default])
        if len(values) != 1:
            raise Unsupported(f"its `{name}` has {len(values)} values, but must have one")
        return float(values[0])

    def axis(self, axis: int, rank: int) -> int:
        """The axis as counted from the first."""
        if not -rank <= axis < rank:
            raise Unsupported(f"its axis is {axis}, but must be from {-rank} to {rank - 1}")
        return axis % rank

    def layer(self, op: str, inputs: dict[str, Value], shape: Sequence[int], /, **args: Any) -> Value:
        """Appends a layer, and gives its result."""
        output = Value(tuple(shape))
        if fault := size_fault(output.shape):
            raise Unsupported(f"its result {fault}")
        self.layers.append(Layer(self.name, op, inputs, output, args))
        return output

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if math.prod(shape) != math.prod(x.shape):
            raise Unsupported(f"the shape {list(x.shape)} cannot become {list(shape)}")
        if x.data is not None:
            return constant(x.data.reshape(shape))
        return x if x.shape == tuple(shape) else self.layer("reshape", {"x": x}, shape)

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        if x.data is not None:
            return constant(x.data.transpose(axes))
        if list(axes) == sorted(axes):
            return x
        return self.layer("transpose", {"x": x}, [x.shape[axis] for axis in axes], axes=list(axes))


@dataclass(frozen=True)
class Rule:
    """How to translate one type of node. A node with an attribute that is not listed is refused."""

    translate: Callable[[Node], Value]
    attributes: tuple[str, ...] = ()
