"""Writes an imported network as a scenario, with its weights and any data set beside it.

Everything is checked before the first file is written, and `model.toml` is written last.
"""

import os
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
import tomli_w
from numpy.typing import ArrayLike

from tickgraph._dtypes import Array
from tickgraph._errors import UsageError
from tickgraph._shader import Path
from tickgraph.onnx._graph import MOST_ELEMENTS
from tickgraph.onnx._importer import Shapes, import_model
from tickgraph.onnx._layouts import Layout
from tickgraph.onnx._log_softmax import log_softmax
from tickgraph.onnx._model import Model, check_names
from tickgraph.onnx._program import SEQUENCE, Copy, Dispatch, FloatType, Program, TensorSpec, as_array, rounded

Table = dict[str, Any]

_SCENARIO = "model.toml"
_WEIGHTS = "model.weights.safetensors"
_DATA = "model.data.safetensors"
_LABELS = "labels"


def write_scenario(
    model: Model,
    folder: Path,
    *,
    batch: int | None = None,
    dtype: FloatType = "f32",
    shapes: Shapes | None = None,
    layout: Layout | None = None,
    data: Mapping[str, ArrayLike] | None = None,
    labels: ArrayLike | None = None,
) -> pathlib.Path:
    """Writes `model.toml` and the files that it reads into `folder`, and gives its path.

    `data` holds the rows of each input, which the steps run batch by batch, and `labels` the class of each row. Without
    `data`, the steps run one batch of random values.
    """
    if data is not None and not isinstance(data, Mapping):
        raise TypeError(f"`data` must be a dict of arrays by input, not {type(data).__name__}")
    program = import_model(model, batch, dtype, shapes, layout)
    tensors = {spec.name: _tensor(program, spec) for spec in program.tensors}
    files = {_WEIGHTS: {spec.name: spec.data for spec in program.tensors if spec.data is not None}}
    if data:
        steps, files[_DATA] = _data_steps(program, data, labels)
    elif labels is not None:
        raise UsageError("labels are given, but no data for them")
    else:
        steps = [{"run": SEQUENCE}]
        for seed, name in enumerate(program.inputs):
            tensors[name]["random"] = {"normal": [0, 1], "seed": seed}
    if labels is not None:
        if _LABELS in tensors:
            raise UsageError(f"the labels go in a tensor `{_LABELS}`, but the model has one of that name")
        tensors[_LABELS] = {"file": _DATA, "key": _LABELS}
    document = {
        "version": 1,
        "steps": steps,
        "tensors": tensors,
        "algorithms": {op.name: _algorithm(op, dtype) for op in program.ops if isinstance(op, Dispatch)},
        "sequences": {SEQUENCE: {"ops": [_operation(op) for op in program.ops]}},
    }
    path = pathlib.Path(folder, _SCENARIO)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # If a write fails, no older scenario is left to read the newer weights.
        path.unlink(missing_ok=True)
        for name, arrays in files.items():
            # The library's `save_file` makes a file that only its owner can read.
            path.with_name(name).write_bytes(safetensors.numpy.save(arrays))
        path.write_text(tomli_w.dumps(_escaped(document)), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write to `{os.fspath(folder)}`: {error}") from error
    return path


def _escaped(value: Any) -> Any:
    """A scenario substitutes parameters in its strings, but not in its keys."""
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


def _tensor(program: Program, spec: TensorSpec) -> Table:
    table: Table = {"dtype": program.dtype, "shape": list(spec.shape)}
    if spec.data is not None:
        table |= {"file": _WEIGHTS, "key": spec.name}
    elif program.is_scratch(spec):
        table["memory"] = "scratch"
    return table


def _algorithm(op: Dispatch, dtype: FloatType) -> Table:
    if op.op == "log_softmax":
        return {"bind": [op.bind["x"].name, op.bind["out"].name]} | log_softmax(op.bind["x"].shape, dtype)
    table = {"op": op.op, "bind": {operand: spec.name for operand, spec in op.bind.items()}}
    return table | {"args": op.args} if op.args else table


def _operation(op: Dispatch | Copy) -> Table:
    return {"copy": op.source.name, "to": op.target.name} if isinstance(op, Copy) else {"dispatch": op.name}


def _data_steps(
    program: Program, data: Mapping[str, ArrayLike], labels: ArrayLike | None
) -> tuple[list[Table], dict[str, Array]]:
    """The steps that run all batches, and the arrays that they read."""
    check_names("data", data, program.inputs)
    inputs = {name: _rows(program, name, data) for name in program.inputs}
    counts = {name: (len(rows), program.inputs[name].shape[0]) for name, rows in inputs.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"`{name}` has {count} in batches of {batch}" for name, (count, batch) in counts.items())
        raise UsageError(f"all inputs need the same number of rows and the same batch, but {listed}")
    [(count, batch)] = set(counts.values())
    missing = -count % batch
    arrays = {}
    if labels is not None:
        # `tune` leaves out the rows with the label -1.
        arrays[_LABELS] = np.pad(_classes(labels, count), (0, missing), constant_values=-1)
    elif missing:
        raise UsageError(f"the data has {count} rows; without labels, that must be a multiple of the batch of {batch}")
    steps: list[Table] = []
    for turn, start in enumerate(range(0, count, batch)):
        for index, (name, rows) in enumerate(inputs.items()):
            key = f"input{index}_batch{turn}"
            arrays[key] = rows.take(range(start, start + batch), axis=0, mode="wrap")
            steps.append({"write": name, "file": _DATA, "key": key})
        steps.append({"run": SEQUENCE})
    return steps, arrays


def _rows(program: Program, name: str, data: Mapping[str, ArrayLike]) -> Array:
    if name not in data:
        raise UsageError(f"the input `{name}` has no data, but others have")
    rows = rounded(f"the data for `{name}`", data[name], program.dtype)
    wanted = program.inputs[name].shape[1:]
    if rows.ndim == 0 or rows.shape[1:] != wanted or len(rows) == 0:
        raise UsageError(f"the data for `{name}` has the shape {list(rows.shape)}, but needs rows of {list(wanted)}")
    return rows


def _classes(labels: ArrayLike, count: int) -> Array:
    array = as_array("the list of labels", labels)
    if array.dtype.kind not in "iu" or array.shape != (count,):
        raise UsageError(f"the labels are {array.dtype} of the shape {list(array.shape)}, but must be {count} integers")
    if (wrong := (array < -1) | (array >= MOST_ELEMENTS)).any():
        row = wrong.argmax()
        raise UsageError(f"the label of row {row} is {array[row]}, but must be from -1 to {MOST_ELEMENTS - 1}")
    return array.astype(np.int64)
