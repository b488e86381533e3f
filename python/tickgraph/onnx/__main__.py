"""The command `python -m tickgraph.onnx`, which writes a model as a scenario. Any fault ends it with status 2."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tickgraph._dtypes import Array
from tickgraph._errors import Error, UsageError
from tickgraph.onnx._layouts import ORDERS
from tickgraph.onnx._program import NUMPY_TYPES
from tickgraph.onnx._scenario import write_scenario

T = TypeVar("T")


def _shape(text: str) -> tuple[str, list[int]]:
    # An input's name may have an equals sign too.
    name, _, lengths = text.rpartition("=")
    if not name or not all(length.isdecimal() for length in lengths.split(",")):
        raise argparse.ArgumentTypeError(f"expected a name and lengths, as in images=3,224,224, not {text!r}")
    return name, [int(length) for length in lengths.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tickgraph.onnx", description="Writes an ONNX model as a scenario.")
    add = parser.add_argument
    add("model", help="the .onnx file")
    add("--out", required=True, metavar="DIR", help="the folder for model.toml and its weights")
    add("--batch", type=int, metavar="N", help="the first axis of the inputs (default: the model's own, or 1)")
    add("--dtype", choices=list(NUMPY_TYPES), default="f32", help="the type of all tensors (default: f32)")
    add("--shape", type=_shape, action="append", default=[], metavar="INPUT=C,H,W", help="the axes after the first")
    add("--layout", choices=list(ORDERS), help="the layout between layers (default: nhwc)")
    add("--data", nargs=2, action="append", default=[], metavar=("INPUT", "FILE.npy"), help="the rows to run")
    add("--labels", metavar="FILE.npy", help="the class of each row, for `tickgraph tune`")
    return parser


def _read_array(path: str) -> Array:
    try:
        with open(path, "rb") as file:
            return np.lib.format.read_array(file)
    # NumPy parses the header as Python, and passes on whatever that raises.
    except Exception as error:
        raise UsageError(f"cannot read `{path}` as a .npy file: {error}") from error


def _by_input(option: str, pairs: Sequence[tuple[str, T]]) -> dict[str, T]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise UsageError(f"`{option}` is given {count} times for `{name}`, but must be given once")
    return dict(pairs)


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        path = write_scenario(
            args.model,
            args.out,
            batch=args.batch,
            dtype=args.dtype,
            shapes=_by_input("--shape", args.shape),
            layout=args.layout,
            data={name: _read_array(file) for name, file in _by_input("--data", args.data).items()},
            labels=None if args.labels is None else _read_array(args.labels),
        )
    except (Error, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
