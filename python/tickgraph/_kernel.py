"""A shader that is called like a function, on tensors or on NumPy arrays in place.

A kernel keeps the algorithm and the tensors of its last call, so a call like the one before replays its commands.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tickgraph._algorithm import Algorithm, Sampler, Values, Workgroups, keyed
from tickgraph._dtypes import Array, as_array, assign_back, converted, has_dtype, lacks_padding, padded, to_tensor_array
from tickgraph._errors import UsageError
from tickgraph._layouts import Binding, Interface, dtype_of_block, member_names, runtime_array
from tickgraph._ops import Ops, download
from tickgraph._sequence import Sequence
from tickgraph._shader import Shader
from tickgraph._tensor import Tensor, View

# A list may hold itself.
_DEEPEST = 64
_EQUAL_AS_THEY_ARE = (int, View, Sampler, type(None))


class KernelManager(Protocol):
    """What a kernel needs of `Manager`, which imports this module."""

    def tensor(self, data: Any, /) -> Tensor: ...
    def image(self, data: Any, /, *, kind: Any, normalized: bool, packed: Any) -> Tensor: ...
    def algorithm(
        self, shader: Shader, /, bind: Values, *, push: Values, constants: Values, workgroups: Workgroups | None
    ) -> Algorithm: ...
    def sequence(self, ops: Ops, /) -> Sequence: ...
    def _reflect(self, shader: Shader, constants: dict[Any, Any], guesses: dict[str, Any]) -> Interface: ...


@dataclass
class _Call:
    """The arguments of one call, sorted by where they go."""

    bind: dict[int, Any] = field(default_factory=dict)
    push: dict[str, Any] = field(default_factory=dict)
    constants: dict[Any, Any] = field(default_factory=dict)


@dataclass
class _Staged:
    """An argument that is on the host, and the tensor that stands for it."""

    given: object
    tensor: Tensor
    # Where the shader's results go, if it writes any.
    target: Array | None = None


class Kernel:
    """A shader that is called like a function. `Manager.kernel` makes it."""

    def __init__(self, manager: KernelManager, shader: Shader, constants: Values | None) -> None:
        self._manager = manager
        self._shader = shader
        self._constants = keyed("constants", constants)
        self._lock = threading.RLock()
        # The last call's interface and sequence, each with what decided it, and its tensors by position.
        self._interface: tuple[object, Interface] | None = None
        self._sequence: tuple[object, Sequence] | None = None
        self._tensors: dict[int, Tensor] = {}

    def __call__(self, /, *bindings: Any, workgroups: Workgroups | None = None, **arguments: Any) -> None:
        """Runs the shader once, and waits for it. Arrays that it writes are changed in place.

        A keyword names a binding, a push constant, a member of a uniform block, or a specialization constant.
        Arguments without one are the first bindings.
        """
        with self._lock:
            interface = self._reflected(arguments)
            call = self._sorted(interface, bindings, arguments)
            staged = self._stage(interface, call)
            written = [it for it in staged if it.target is not None]
            key = _fingerprint([call.bind, call.push, call.constants, workgroups, [it.tensor for it in written]])
            if self._sequence is None or self._sequence[0] != key:
                algorithm = self._manager.algorithm(
                    self._shader, call.bind, push=call.push, constants=call.constants, workgroups=workgroups
                )
                self._sequence = key, self._manager.sequence([algorithm, download(*(it.tensor for it in written))])
            self._sequence[1].eval()
            for it in staged:
                if it.target is not None and _is_like(it.target, it.tensor):
                    it.tensor.numpy(it.target)
                elif it.target is not None:
                    assign_back(it.target, it.tensor.numpy())

    def _forget(self) -> None:
        """Lets go of the last call's tensors."""
        with self._lock:
            self._sequence = None
            self._tensors = {}

    def _reflected(self, arguments: dict[str, Any]) -> Interface:
        """A shader may not compile without its constants, so each single number is offered as one."""
        guesses = {name: it for name, it in arguments.items() if isinstance(it, int | float | np.number | np.bool_)}

        def key(interface: Interface) -> object:
            return _fingerprint([list(guesses), [guesses.get(name) for name in interface.constants]])

        if self._interface is None or self._interface[0] != key(self._interface[1]):
            interface = self._manager._reflect(self._shader, self._constants, guesses)
            self._interface = key(interface), interface
        return self._interface[1]

    def _sorted(self, interface: Interface, bindings: tuple[Any, ...], arguments: dict[str, Any]) -> _Call:
        if len(bindings) > len(interface.bindings):
            raise UsageError(f"the shader has {len(interface.bindings)} bindings, but {len(bindings)} are given")
        call = _Call(bind=dict(enumerate(bindings)), constants=dict(self._constants))
        uniforms = {at: member_names(it.layout) for at, it in enumerate(interface.bindings) if it.kind == "uniform"}
        by_members: dict[int, dict[str, Any]] = {}
        for name, given in arguments.items():
            position = interface.position(name)
            blocks = [at for at, members in uniforms.items() if name in members]
            # The only member of a uniform block gives its name to the block too.
            if position is not None and (position not in blocks or isinstance(given, View)):
                if position in call.bind:
                    raise UsageError(f"the binding `{name}` is given twice")
                call.bind[position] = given
            elif len(blocks) + (name in member_names(interface.push)) + (name in interface.constants) > 1:
                raise UsageError(f"the shader has several members called `{name}`; give a uniform block as a dict")
            elif blocks:
                by_members.setdefault(blocks[0], {})[name] = given
            elif name in member_names(interface.push):
                call.push[name] = given
            elif name in interface.constants:
                call.constants[name] = given
            else:
                members = [member for listed in uniforms.values() for member in listed]
                known = dict.fromkeys(interface.binding_names() + member_names(interface.push) + members)
                raise UsageError(f"the shader has no `{name}`; beside its constants, it has {', '.join(known)}")
        for position, values in by_members.items():
            if position in call.bind:
                raise UsageError(f"`{next(iter(values))}` is given, and so is the whole of its uniform block")
            call.bind[position] = values
        return call

    def _stage(self, interface: Interface, call: _Call) -> list[_Staged]:
        """Replaces each array in `call` with a tensor of its values. One array that is given twice gets one tensor."""
        staged: dict[int, _Staged] = {}
        for position, given in call.bind.items():
            listed = given if isinstance(given, list | tuple) and given else [given]
            if isinstance(listed[0], View) or isinstance(given, Sampler | Mapping):
                continue
            binding = interface.bindings[position]
            name = f"`{binding.names[0]}`" if binding.names else f"binding {position}"
            one = next((it for it in staged.values() if it.given is given), None)
            if one is None:
                one = staged[position] = _Staged(given, self._tensor_for(position, binding, given))
            if binding.writes:
                one.target = _writable(name, given)
            call.bind[position] = one.tensor
        self._tensors = {position: it.tensor for position, it in staged.items()}
        return list(staged.values())

    def _tensor_for(self, position: int, binding: Binding, given: object) -> Tensor:
        tensor = self._tensors.get(position)
        # An array that is like the last one's tensor is laid out already.
        is_like_last = isinstance(given, np.ndarray) and tensor is not None and _is_like(given, tensor)
        array: Any = given if is_like_last else _laid_out(binding, given)
        if tensor is not None and (is_like_last or _is_like(array, tensor)):
            tensor.write(array)
            return tensor
        if binding.image is None:
            return self._manager.tensor(array)
        kind, packed = binding.image["kind"], binding.image["packed"]
        normalized = binding.image["is_float"] and array.dtype.kind in "iu" and packed is None
        return self._manager.image(array, kind=kind, normalized=normalized, packed=packed)


def _is_like(array: Array, tensor: Tensor) -> bool:
    return array.shape == tensor.shape and array.dtype == tensor.dtype


def _laid_out(binding: Binding, given: object) -> Array:
    """Lists get the shader's type, and all that lacks the shader's padding gets it. Arrays of numbers keep their type."""
    if binding.layout is None:
        return to_tensor_array(given, None)
    if items := runtime_array(binding.layout):
        array = as_array(given)
        if items not in (array.dtype.names or ()) or not array.dtype[items].shape:
            return to_tensor_array(given, None)
        return to_tensor_array(array, dtype_of_block(binding.layout, array.dtype[items].shape[0]))
    declared = dtype_of_block(binding.layout, None)
    if isinstance(given, list | tuple) or not has_dtype(given):
        array = converted(given, declared.base)
        # A flat list has the bytes of its vectors, one after another.
        return padded(array, declared) if array.ndim > 1 or lacks_padding(array, declared) else array
    array = as_array(given)
    if declared.base.names and array.dtype.names:
        return to_tensor_array(array, declared)
    # Narrower numbers are packed into the shader's, and wider ones are refused later.
    if array.itemsize == declared.base.itemsize and lacks_padding(array, declared):
        return padded(to_tensor_array(array, None), declared)
    return to_tensor_array(array, None)


def _writable(name: str, given: object) -> Array:
    """The memory of `given` itself."""
    array = as_array(given)
    # What makes a new array each time, as a list does, has no memory for results.
    is_own_memory = isinstance(given, np.ndarray) or array.size == 0 or np.may_share_memory(array, as_array(given))
    if not is_own_memory or not array.flags.writeable:
        raise UsageError(f"the shader writes {name}, so it takes a tensor or a writable array")
    return array


def _fingerprint(value: Any, depth: int = 0) -> object:
    """A snapshot that is equal only for arguments that give the same dispatch. Tensors count by identity."""
    if depth > _DEEPEST:
        raise UsageError(f"a value is nested deeper than the limit of {_DEEPEST}")
    if isinstance(value, _EQUAL_AS_THEY_ARE):
        return type(value), value
    if isinstance(value, list | tuple):
        return [_fingerprint(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {key: _fingerprint(item, depth + 1) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, float):
        # It tells 0.0 from -0.0.
        return value.hex()
    return object()
