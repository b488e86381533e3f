"""An imported network on a manager's device, as a function of arrays.

Nothing of it has a name in the manager, so networks do not collide, and one is freed once Python drops it.
"""

import json
import os
import threading
from typing import Any

from numpy.typing import ArrayLike

from tickgraph._algorithm import Algorithm
from tickgraph._arguments import expect
from tickgraph._dtypes import Array
from tickgraph._errors import UsageError
from tickgraph._manager import Manager
from tickgraph._ops import Op, copy
from tickgraph._sequence import Sequence
from tickgraph._shader import Path, Shader
from tickgraph._tensor import Tensor
from tickgraph.onnx._importer import Shapes, import_model
from tickgraph.onnx._layouts import Layout
from tickgraph.onnx._log_softmax import log_softmax
from tickgraph.onnx._model import Model, check_names
from tickgraph.onnx._program import NUMPY_TYPES, Copy, Dispatch, FloatType, Program, TensorSpec, rounded


class Network:
    """An ONNX model on the device. Call it with an array for each input.

    `inputs` and `outputs` hold its tensors by the model's names, and the sequence `forward` computes the outputs.
    """

    def __init__(
        self,
        gpu: Manager,
        model: Model,
        *,
        batch: int | None = None,
        dtype: FloatType = "f32",
        shapes: Shapes | None = None,
        layout: Layout | None = None,
        tuned: Path | None = None,
    ) -> None:
        """Imports a file or an `onnx.ModelProto`.

        `shapes` gives the axes after the first for inputs that leave some open. `tuned` is a choice that
        `tickgraph tune` has saved for the scenario of the same model.
        """
        expect("`gpu`", gpu, Manager)
        program = import_model(model, batch, dtype, shapes, layout)
        if tuned is not None:
            _set_knobs(program, tuned)
        tensors = {spec: _tensor(gpu, program, spec) for spec in program.tensors}
        ops: list[Op | Algorithm] = []
        for op in program.ops:
            if isinstance(op, Copy):
                ops.append(copy(tensors[op.source], tensors[op.target]))
            elif op.op == "log_softmax":
                settings = log_softmax(op.bind["x"].shape, dtype)
                bind = [tensors[op.bind["x"]], tensors[op.bind["out"]]]
                ops.append(gpu.algorithm(Shader.glsl(settings.pop("glsl")), bind, **settings))
            else:
                ops.append(gpu.operator(op.op, {key: tensors[spec] for key, spec in op.bind.items()}, args=op.args))
        self.inputs: dict[str, Tensor] = {name: tensors[spec] for name, spec in program.inputs.items()}
        self.outputs: dict[str, Tensor] = {name: tensors[spec] for name, spec in program.outputs.items()}
        self.forward: Sequence = gpu.sequence(ops)
        self._dtype = dtype
        # Calls share the tensors, so one thread's must end before another's begins.
        self._lock = threading.Lock()

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """Takes the inputs in the model's order or by name. Gives the output, or a tuple if there are several."""
        given = self._checked(arrays, named)
        with self._lock:
            for name, array in given.items():
                self.inputs[name].write(array)
            self.forward.eval()
            results = tuple(tensor.numpy() for tensor in self.outputs.values())
        return results[0] if len(results) == 1 else results

    def _checked(self, arrays: tuple[ArrayLike, ...], named: dict[str, ArrayLike]) -> dict[str, Array]:
        check_names("an array", named, self.inputs)
        given = dict(zip(self.inputs, arrays, strict=False)) | named
        if not len(given) == len(self.inputs) == len(arrays) + len(named):
            wanted = ", ".join(f"`{name}`" for name in self.inputs)
            got = ", ".join([f"{len(arrays)} by position", *(f"`{name}`" for name in named)])
            raise UsageError(f"the network takes one array for each of {wanted}, but was given {got}")
        checked = {}
        for name, data in given.items():
            checked[name] = rounded(f"the array for `{name}`", data, self._dtype)
            shape = self.inputs[name].shape
            if checked[name].shape != shape:
                raise UsageError(f"the input `{name}` has the shape {shape}, but its array has {checked[name].shape}")
        return checked


def _tensor(gpu: Manager, program: Program, spec: TensorSpec) -> Tensor:
    if spec.data is not None:
        return gpu.tensor(spec.data)
    return gpu.zeros(spec.shape, NUMPY_TYPES[program.dtype], memory="scratch" if program.is_scratch(spec) else "device")


def _set_knobs(program: Program, path: Path) -> None:
    what = f"`{os.fspath(path)}`"
    try:
        with open(path, "rb") as file:
            choice = json.load(file)
        if choice["version"] != 1:
            raise ValueError(f"its version is {choice['version']!r}, but must be 1")
        knobs = dict(dict(enumerate(choice["points"]))[choice["chosen"]]["knobs"])
    except OSError as error:
        raise UsageError(f"cannot read {what}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        fault = f"it has no entry {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{what} is not a choice that `tickgraph tune` has saved: {fault}") from error
    convolutions = {op.name: op for op in program.ops if isinstance(op, Dispatch) and op.op == "conv2d"}
    for name, knob in knobs.items():
        if name not in convolutions:
            raise UsageError(f"{what} has a knob for `{name}`, which is no convolution of the network")
        convolutions[name].args["knob"] = knob
