"""Reads a model with its weights, and fixes the shapes of its inputs. Every fault in it is a `UsageError`."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from tickgraph._arguments import axes
from tickgraph._dtypes import Array
from tickgraph._errors import UsageError
from tickgraph._shader import Path
from tickgraph.onnx._graph import MOST_AXES, MOST_ELEMENTS, Shape

Model = Path | onnx.ModelProto

FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
STANDARD_DOMAINS = ("", "ai.onnx")
# Earlier opsets broadcast by other rules.
OLDEST_OPSET = 7


def read_model(source: Model) -> onnx.ModelProto:
    """The model, with its external data loaded and its functions written out."""
    if isinstance(source, onnx.ModelProto):
        model, what = source, "the model"
    elif not isinstance(source, str | os.PathLike):
        raise TypeError(f"the model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    else:
        what = f"`{os.fspath(source)}`"
        try:
            model = onnx.load(source, format="protobuf")
        except DecodeError as error:
            raise UsageError(f"{what} is not an ONNX model: {error}") from error
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise UsageError(f"cannot read {what}: {error}") from error
    if not model.graph.output:
        raise UsageError(f"{what} has no graph with an output")
    _check_declared_names("input", true_inputs(model))
    _check_declared_names("output", model.graph.output)
    if model.graph.sparse_initializer:
        raise UsageError(f"{what} has sparse weights, which are not supported")
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise UsageError(f"the functions of {what} are invalid: {error}") from error


def _check_declared_names(kind: str, entries: Iterable[onnx.ValueInfoProto]) -> None:
    for name, count in Counter(entry.name for entry in entries).items():
        # Protobuf gives bytes for what is not UTF-8.
        if not name or not isinstance(name, str):
            raise UsageError(f"an {kind} has the name {name!r}, but must have one of UTF-8 text that is not empty")
        if count > 1:
            raise UsageError(f"the model lists the {kind} `{name}` {count} times, but must list it once")


def opset_of(model: onnx.ModelProto) -> int:
    versions = [int(entry.version) for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    if not versions:
        raise UsageError("the model names no version of ONNX's standard opset")
    version, newest = max(versions), onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= version <= newest:
        known = f"onnx {onnx.__version__} is installed"
        raise UsageError(f"the model has opset {version}, but it must be from {OLDEST_OPSET} to {newest} ({known})")
    return version


def array_of(tensor: onnx.TensorProto) -> Array:
    if onnx.external_data_helper.uses_external_data(tensor):
        raise UsageError(f"the external data of `{tensor.name}` has not been loaded; give the model's path")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"the constant `{tensor.name}` is invalid: {error}") from error


def true_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Older exporters list the weights among the inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [entry for entry in model.graph.input if entry.name not in weights]


def input_shapes(
    model: onnx.ModelProto, batch: int, given: Mapping[str, Iterable[int]]
) -> tuple[dict[str, Shape], bool]:
    """The shape of each input, and whether `batch` is the first axis of any, because the model leaves that open."""
    inputs = true_inputs(model)
    check_names("a shape", given, [entry.name for entry in inputs])
    shapes = {}
    takes_batch = False
    for entry in inputs:
        what = f"an axis of the input `{entry.name}`"
        lengths = axes(given[entry.name], what, MOST_ELEMENTS) if entry.name in given else None
        first, *rest = _declared_axes(entry, lengths)
        takes_batch |= first == 0
        shapes[entry.name] = (first or batch, *rest)
        if fault := size_fault(shapes[entry.name]):
            raise UsageError(f"the input `{entry.name}` {fault}")
    return shapes, takes_batch


def check_names(what: str, given: Iterable[str], inputs: Iterable[str]) -> None:
    known = list(inputs)
    for name in given:
        if name not in known:
            listed = ", ".join(f"`{it}`" for it in known)
            raise UsageError(f"{what} is given for `{name}`, which is no input of the model; it has {listed}")


def size_fault(shape: Shape) -> str | None:
    """Why the operators cannot work on a tensor of this shape."""
    if not 1 <= len(shape) <= MOST_AXES:
        return f"has {len(shape)} axes, but must have from 1 to {MOST_AXES}"
    if min(shape) < 1 or math.prod(shape) > MOST_ELEMENTS:
        return f"has the shape {list(shape)}, but must have from 1 to {MOST_ELEMENTS} elements"
    return None


def type_name(number: int) -> str:
    names: dict[int, str] = {value: name.lower() for name, value in onnx.TensorProto.DataType.items()}
    return names.get(number, str(number))


def _declared_axes(entry: onnx.ValueInfoProto, given: Shape | None) -> Shape:
    """The first is 0 if the model leaves it open. `given` holds the others."""
    what, tensor = f"the input `{entry.name}`", entry.type.tensor_type
    if tensor.elem_type not in FLOAT_TYPES:
        raise UsageError(f"{what} has the type {type_name(tensor.elem_type)}, but must be a tensor of floats")
    declared = [max(int(axis.dim_value), 0) for axis in tensor.shape.dim]
    shown = ", ".join(str(n or axis.dim_param or "?") for n, axis in zip(declared, tensor.shape.dim, strict=True))
    if given is None:
        if not tensor.HasField("shape") or 0 in declared[1:]:
            advice = "give its axes after the first with `--shape`, or `shapes` in Python"
            raise UsageError(f"{what} has the open shape [{shown or '...'}]; {advice}")
        if not declared:
            raise UsageError(f"{what} {size_fault(())}")
        return tuple(declared)
    if not tensor.HasField("shape"):
        return (0, *given)
    if len(declared) != len(given) + 1 or any(own not in (0, n) for own, n in zip(declared[1:], given, strict=True)):
        raise UsageError(f"{what} has the shape [{shown}], so its axes after the first cannot be {list(given)}")
    return (declared[0], *given)
