"""The manager: a device, and all that is made on it."""

import json
import os
from collections.abc import Iterable, Mapping
from itertools import groupby
from types import TracebackType
from typing import Any, Literal, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tickgraph import _dtypes, _native
from tickgraph._algorithm import Algorithm, Values, Workgroups, keyed, settings
from tickgraph._arguments import U32_MAX, Shape, axes, expect, names, whole
from tickgraph._dtypes import Array, DType
from tickgraph._errors import UsageError
from tickgraph._kernel import Kernel
from tickgraph._layouts import Interface, dtype_of_block
from tickgraph._ops import Op, Ops, as_ops
from tickgraph._process import closed_at_exit
from tickgraph._reports import Device, MemoryUsage, Plan, Stats, device_from_json, plan_from_json
from tickgraph._sequence import Sequence
from tickgraph._shader import Path, Shader, as_shader
from tickgraph._tensor import Tensor, View, engine_dtype

Memory = Literal["device", "host", "device_and_host", "device_only", "scratch"]
PackedFormat = Literal["rgb10_a2", "rgb10_a2ui", "r11f_g11f_b10f", "rgb9_e5"]
Mode = Literal["auto", "off", "always"]
Work = Sequence | Op | Algorithm | Iterable[Sequence | Op | Algorithm]


class Manager:
    """A device, with its tensors, algorithms and sequences. Any number of threads can share it.

    It closes when it and all that it made have been collected, or at the end of a `with` block. What has no name is
    destroyed once Python has dropped it and nothing else in the manager uses it.
    """

    def __init__(
        self,
        device: int | str | None = None,
        *,
        validation: bool = False,
        sanitize: bool = False,
        trap_nan: bool = False,
        poison_scratch: bool = False,
        debug: bool = False,
        timing: bool = False,
        reload_shaders: bool = False,
        fusion: Mode = "auto",
        batching: Mode = "auto",
        barriers: Literal["fewest", "after_everything"] = "fewest",
        timeout: float | None = None,
        memory_budget: int | None = None,
        ticks_in_flight: int = 3,
        cache_dir: Path | None = None,
        extensions: Iterable[str] = (),
        without: Iterable[str] = (),
        without_device: bool = False,
    ) -> None:
        """Opens a device by its index or part of its name. The default is `TICKGRAPH_DEVICE`, or else the best."""
        missing = names(without)
        for feature in missing:
            _native.check_feature(feature)
        self._native = _native.Manager(
            {
                "device": None if device is None else str(device),
                "validation": validation,
                "sanitize": sanitize,
                "trap_nan": trap_nan,
                "poison_scratch": poison_scratch,
                "debug": debug,
                "timing": timing,
                "reload_shaders": reload_shaders,
                "fusion": fusion,
                "batching": batching,
                "barriers": barriers,
                "timeout": timeout,
                "memory_budget": None if memory_budget is None else whole("`memory_budget`", memory_budget),
                "ticks_in_flight": whole("`ticks_in_flight`", ticks_in_flight, U32_MAX),
                "cache_dir": cache_dir,
                "extensions": names(extensions),
                "without": missing,
                "without_device": without_device,
            }
        )
        # What the engine does not know of each named tensor: its NumPy type.
        self._named: dict[str, DType] = {}
        self._kernels: WeakValueDictionary[int, Kernel] = WeakValueDictionary()
        closed_at_exit.add(self)

    @property
    def device(self) -> Device:
        """The device, and what it offers."""
        text = self._native.device()
        if text is None:
            raise UsageError("the manager was made without a device")
        return device_from_json(text)

    def tensor(
        self,
        data: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        memory: Memory = "device",
        name: str | None = None,
        packed: PackedFormat | None = None,
    ) -> Tensor:
        """A tensor that holds a copy of `data`. An array keeps its type, and Python's own numbers get 32 bits."""
        array = _dtypes.to_tensor_array(data, dtype)
        own = array.dtype if dtype is None else _dtypes.native(dtype)
        return self._add(array.shape, own, array, memory, name, packed=packed)

    def zeros(
        self, shape: Shape, dtype: DTypeLike | None = np.float32, *, memory: Memory = "device", name: str | None = None
    ) -> Tensor:
        """A tensor of zeros."""
        # To NumPy, `None` would mean float64.
        own = _dtypes.native(np.float32 if dtype is None else dtype)
        return self._add(axes(shape) + own.shape, own, None, memory, name)

    def image(
        self,
        data: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        kind: Literal["2d", "3d", "2d_array"] = "2d",
        normalized: bool = False,
        packed: PackedFormat | None = None,
        memory: Literal["device", "device_only"] = "device",
        name: str | None = None,
    ) -> Tensor:
        """An image of shape `(height, width)`, with depth or layers before those, and 1, 2 or 4 channels after."""
        array = _dtypes.to_tensor_array(data, dtype)
        return self._add(array.shape, array.dtype, array, memory, name, kind, normalized, packed)

    def dtype_of(
        self,
        shader: Shader | Path,
        binding: str | int,
        *,
        length: int | None = None,
        constants: Values | None = None,
    ) -> DType:
        """The NumPy type of the elements at a binding, with the shader's own offsets and padding.

        For a block with a header before an array of any length, it is the whole block, with an array of `length`.
        """
        interface = self._reflect(as_shader(shader), keyed("constants", constants), {})
        position = interface.position(binding) if isinstance(binding, str) else binding
        if position is None or not 0 <= position < len(interface.bindings):
            raise UsageError(f"the shader has no binding {binding!r}; it has {', '.join(interface.binding_names())}")
        layout = interface.bindings[position].layout
        if layout is None:
            raise UsageError(f"binding {binding!r} is no buffer or uniform block, so it has no layout")
        return dtype_of_block(layout, None if length is None else whole("`length`", length))

    def algorithm(
        self,
        shader: Shader | Path,
        bind: Values | None = None,
        *,
        push: Values | None = None,
        constants: Values | None = None,
        workgroups: Workgroups | None = None,
        subgroup_size: int | None = None,
        name: str | None = None,
    ) -> Algorithm:
        """A shader with its bindings and constants. It waits for the shader to compile.

        `bind`, `push` and `constants` are each a dict by name or position, or a list. By default, there are enough
        `workgroups` for one invocation per element of the first binding.
        """
        given = settings(bind, push, constants, workgroups, subgroup_size, name)
        return Algorithm(self._native.algorithm(as_shader(shader)._native, given), self, {})

    def operator(
        self,
        op: str,
        bind: Values,
        *,
        args: Mapping[str, Any] | None = None,
        outputs: Iterable[str] = (),
        name: str | None = None,
    ) -> Algorithm:
        """A built-in operator, with the name and the `args` that it has in scenarios.

        It makes and binds a tensor for each of `outputs`, whose type and shape follow the inputs.
        """
        wanted = names(outputs)
        native, made = self._native.operator(op, dict(args or {}), settings(bind, name=name), wanted)
        # The engine knows a struct only by its size, and an output of structs has those of an input.
        inputs = [it.dtype for it in keyed("bind", bind).values() if isinstance(it, View)]
        structs = {_dtypes.element(dtype): dtype for dtype in reversed(inputs) if dtype.kind in "Vc"}
        tensors = [Tensor(view, self, structs.get(view.element())) for view in made]
        return Algorithm(native, self, dict(zip(wanted, tensors, strict=True)))

    def kernel(self, shader: Shader | Path, *, constants: Values | None = None) -> Kernel:
        """A function that runs `shader` once, on tensors or on NumPy arrays in place. It compiles at its first call."""
        kernel = Kernel(self, as_shader(shader), constants)
        self._kernels[id(kernel)] = kernel
        return kernel

    def sequence(
        self,
        ops: Ops = (),
        *,
        after: Iterable[Sequence] = (),
        queue: Literal["main", "transfer"] | int = "main",
        timed: bool = False,
        name: str | None = None,
    ) -> Sequence:
        """Operations to run any number of times. In a tick that runs both, it follows the sequences in `after`."""
        listed = as_ops(ops)
        earlier = [expect("each of `after`", it, Sequence)._native for it in after]
        native = self._native.sequence([op._native for op in listed], earlier, str(queue), timed, name)
        return Sequence(native, self._native, self)

    def named_tensor(self, name: str) -> Tensor:
        """The tensor of this name."""
        native = self._native.named_tensor(name)
        dtype = self._named.get(name)
        # Two tensors may have one name.
        if dtype is None or _dtypes.element(dtype.base) != native.element():
            dtype = engine_dtype(native)
        return Tensor(native, self, dtype)

    def named_sequence(self, name: str) -> Sequence:
        """The sequence of this name, which is made empty if there is none."""
        return Sequence(self._native.named_sequence(name), self._native, self)

    def eval(self, *work: Work, ticks: int = 1) -> None:
        """Runs sequences, operations and algorithms in this order, all in each of `ticks` ticks, and waits for them."""
        self._native.eval(self._sequences(work), whole("`ticks`", ticks))

    def plan(self, *work: Work) -> Plan:
        """How `eval` would lay this work out."""
        return plan_from_json(self._native.plan(self._sequences(work)))

    def finish(self) -> None:
        """Waits for everything that has been submitted."""
        self._native.finish()

    def destroy(self, *things: Tensor | Algorithm | Sequence | str) -> None:
        """Destroys each of these, or all that has that name. Runs that were started still finish."""
        handles = []
        for thing in things:
            if isinstance(thing, Tensor | Algorithm | Sequence):
                handles.append(thing._native)
            elif not isinstance(thing, str):
                raise TypeError(f"`destroy` takes tensors, algorithms, sequences and names, not {type(thing).__name__}")
        self._native.destroy(handles, [thing for thing in things if isinstance(thing, str)])

    def save_checkpoint(self, path: Path) -> None:
        """Saves every tensor in a safetensors file. Each needs a name of its own."""
        self._forget_kernel_calls()
        self._native.save_checkpoint(os.fspath(path))

    def load_checkpoint(self, path: Path) -> None:
        """Restores every tensor. If the file does not match them, nothing changes."""
        self._forget_kernel_calls()
        self._native.load_checkpoint(os.fspath(path))

    def stats(self) -> Stats:
        """What the scheduler has done so far."""
        return Stats(**json.loads(self._native.stats()))

    def memory_usage(self) -> MemoryUsage:
        """The memory in use now, and its peak."""
        return MemoryUsage(**json.loads(self._native.memory_usage()))

    def take_validation_messages(self) -> list[str]:
        """What the validation layer has said since the last call of this. It reports leaks as the manager closes."""
        return self._native.take_validation_messages()

    def close(self) -> None:
        """Finishes its work and destroys everything. Tensors keep their last host values."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def _add(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        data: Array | None,
        memory: str,
        name: str | None,
        image: str | None = None,
        normalized: bool = False,
        packed: str | None = None,
    ) -> Tensor:
        description = _dtypes.describe(dtype.base)
        description.update(shape=shape, memory=memory, name=name, image=image, normalized=normalized, packed=packed)
        native = self._native.tensor(description, None if data is None else _dtypes.as_bytes(data))
        if name is not None:
            self._named[name] = dtype
        return Tensor(native, self, dtype)

    def _forget_kernel_calls(self) -> None:
        """The tensors that stand for a kernel's arrays have no names, and do not belong in a checkpoint."""
        # Unlike a loop over the values, this is safe while another thread adds one.
        for reference in self._kernels.valuerefs():
            if (kernel := reference()) is not None:
                kernel._forget()

    def _reflect(self, shader: Shader, constants: dict[Any, Any], guesses: dict[str, Any]) -> Interface:
        return Interface.from_json(self._native.reflect(shader._native, constants, guesses))

    def _sequences(self, work: Iterable[Work]) -> list[_native.Sequence]:
        """Operations that follow each other become one sequence, which lives for as long as the list does."""
        flat: list[Any] = [item for it in work for item in (it if isinstance(it, Iterable) else [it])]
        sequences: list[Sequence] = []
        for are_sequences, group in groupby(flat, lambda item: isinstance(item, Sequence)):
            items = list(group)
            sequences += items if are_sequences else [self.sequence(items)]
        return [sequence._native for sequence in sequences]
