"""Runs a scenario file in this process, and gives its tensors as arrays."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tickgraph import _native
from tickgraph._arguments import whole
from tickgraph._dtypes import Array
from tickgraph._errors import UsageError
from tickgraph._layouts import dtype_of
from tickgraph._shader import Path

# As in a scenario file.
_DEEPEST = 32


def run_scenario(
    path: Path,
    params: Mapping[str, Any] | None = None,
    *,
    case: int | None = None,
    tuned: Path | None = None,
    point: int | None = None,
    device: int | str | None = None,
    validation: bool = False,
    sanitize: bool = False,
    trap_nan: bool = False,
) -> dict[str, Array]:
    """Takes a scenario's steps as `tickgraph run` does, and gives each tensor as the last step left it.

    `params` replace the file's parameters. If its matrix still has several cases, `case` picks one by its number.
    `tuned` is a file of `tickgraph tune --save`. The convolutions get the knobs of its choice, or of `point`.
    """
    if tuned is None and point is not None:
        raise UsageError(f"`point` is {point}, but there is no `tuned` file to take it from")
    position = None if point is None else whole("`point`", point)
    # `params` come last, so that they override the file's knobs.
    settings = [] if tuned is None else _native.tuned_params(os.fspath(tuned), position)
    settings += [(name, _toml(name, value, 0)) for name, value in (params or {}).items()]
    chosen = None if device is None else str(device)
    setup = {"device": chosen, "validation": validation, "sanitize": sanitize, "trap_nan": trap_nan}
    tensors = _native.run_scenario(os.fspath(path), settings, None if case is None else whole("`case`", case), setup)
    return {
        name: np.ndarray(shape, dtype_of(json.loads(layout), stride), data)
        for name, shape, layout, stride, data in tensors
    }


def _toml(name: str, value: object, depth: int) -> str:
    if depth > _DEEPEST:
        raise UsageError(f"the parameter `{name}` is nested deeper than the limit of {_DEEPEST}")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        # A subclass, such as an `IntEnum`, has a `repr` of its own.
        return repr(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, str | os.PathLike):
        # TOML has JSON's escapes, and wants one for DEL too.
        return json.dumps(os.fspath(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, Mapping):
        entries = (f"{_toml(name, str(key), depth)} = {_toml(name, item, depth + 1)}" for key, item in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_toml(name, item, depth + 1) for item in value) + "]"
    raise TypeError(f"the parameter `{name}` has a {type(value).__name__}, which a scenario cannot hold")
