"""The imported network as tensors and operations, which either a scenario or a manager can be given.

The inputs and outputs have the model's names. All other names are plain, differ from those and from each other, and
depend only on the model and the options, so that a tuned choice fits the next import too.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tickgraph._dtypes import Array
from tickgraph._errors import UsageError
from tickgraph.onnx._graph import Shape

FloatType = Literal["f32", "f16"]
NUMPY_TYPES = {"f32": np.float32, "f16": np.float16}
SEQUENCE = "forward"


@dataclass(eq=False)
class TensorSpec:
    """A weight if it has `data`."""

    name: str
    shape: Shape
    data: Array | None = None


@dataclass
class Dispatch:
    name: str
    op: str
    bind: dict[str, TensorSpec]
    args: dict[str, Any]


@dataclass
class Copy:
    source: TensorSpec
    target: TensorSpec


@dataclass
class Program:
    dtype: FloatType
    inputs: dict[str, TensorSpec] = field(default_factory=dict)
    outputs: dict[str, TensorSpec] = field(default_factory=dict)
    tensors: list[TensorSpec] = field(default_factory=list)
    ops: list[Dispatch | Copy] = field(default_factory=list)

    def is_scratch(self, tensor: TensorSpec) -> bool:
        return tensor.data is None and tensor.name not in self.inputs and tensor.name not in self.outputs


class Names:
    """Hands out names that need no quotes in TOML or in a shell."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {SEQUENCE, *taken}

    def new(self, wanted: str) -> str:
        stem = "_".join(re.findall("[A-Za-z0-9]+", wanted)) or "node"
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def as_array(what: str, given: ArrayLike) -> Array:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise UsageError(f"{what} cannot be read as an array: {error}") from error


def rounded(what: str, given: ArrayLike, dtype: FloatType) -> Array:
    """An array of the network's type. A number that would become infinite is refused."""
    data = as_array(what, given)
    if data.dtype.kind not in "fiub":
        raise UsageError(f"{what} has the type {data.dtype}, but must hold real numbers")
    with np.errstate(over="ignore"):
        result: Array = np.asarray(data, NUMPY_TYPES[dtype], order="C")
    if result.dtype != data.dtype and (lost := np.isinf(result) & np.isfinite(data)).any():
        limit = float(np.finfo(result.dtype).max)
        raise UsageError(f"{what} has the value {data[lost][0]:g}, but {dtype} ends at {limit:g}")
    return result
