"""Algorithms, and Python's ways of giving their bindings and constants."""

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as List
from types import MappingProxyType
from typing import Any, Literal

from tickgraph import _native
from tickgraph._arguments import U32_MAX, Shape, axes, expect, whole
from tickgraph._errors import UsageError
from tickgraph._tensor import Tensor, View


class Sampler:
    """How a shader samples an image. Bind it alone to a `sampler`, or with `of` to a `sampler2D` or the like."""

    __slots__ = ("_native",)

    def __init__(
        self,
        filter: Literal["nearest", "linear"] = "nearest",
        address: Literal["clamp", "repeat", "mirror"] = "clamp",
    ) -> None:
        self._native = _native.Sampler(filter, address)

    def of(self, image: Tensor) -> View:
        """`image` combined with this sampler, to bind."""
        native = expect("the image", image, Tensor)._native.sampled(self._native)
        return View(native, image._manager, image._dtype)


# By name or by position. A list gives the first positions.
Values = Mapping[str, Any] | Mapping[int, Any] | Mapping[str | int, Any] | List[Any]
Workgroups = Shape | View


def keyed(what: str, given: Values | None) -> dict[Any, Any]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return dict(given.items())
    if isinstance(given, str | View | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"`{what}` must be a dict or a list, not {type(given).__name__}")
    return dict(enumerate(given))


def members(what: str, given: Values | None) -> dict[Any, Any]:
    """The members of a block. A tensor stands for its address."""
    return {key: it._native if isinstance(it, View) else it for key, it in keyed(what, given).items()}


def native_workgroups(workgroups: Workgroups | None) -> _native.View | tuple[int, ...] | None:
    if workgroups is None:
        return None
    if isinstance(workgroups, View):
        return workgroups._native
    counts = axes(workgroups, "a count of workgroups", U32_MAX)
    if not 1 <= len(counts) <= 3:
        raise UsageError(f"`workgroups` has {len(counts)} counts, but takes 1, 2 or 3")
    return (*counts, 1, 1)[:3]


def _binding(key: object, given: object) -> object:
    if isinstance(given, View | Sampler):
        return given._native
    if isinstance(given, Mapping):
        return members("bind", given)
    if isinstance(given, list | tuple) and all(isinstance(item, View) for item in given):
        return [item._native for item in given]
    raise TypeError(
        f"binding {key!r} is given {type(given).__name__}, but takes a tensor, a view, a list of them, a sampler or a "
        "dict of uniform values; `Manager.tensor` makes a tensor of an array"
    )


def settings(
    bind: Values | None = None,
    push: Values | None = None,
    constants: Values | None = None,
    workgroups: Workgroups | None = None,
    subgroup_size: int | None = None,
    name: str | None = None,
) -> dict[str, object]:
    """As the native module takes them. They keep their tensors alive until an algorithm does."""
    return {
        "bind": {key: _binding(key, given) for key, given in keyed("bind", bind).items()},
        "push": members("push", push),
        "constants": keyed("constants", constants),
        "workgroups": native_workgroups(workgroups),
        "subgroup_size": None if subgroup_size is None else whole("`subgroup_size`", subgroup_size, U32_MAX),
        "name": name,
    }


class Algorithm:
    """A shader or an operator, with its bindings and constants. In a list of operations, it stands for its dispatch."""

    __slots__ = ("__weakref__", "_manager", "_native", "_outputs")

    def __init__(self, native: _native.Algorithm, manager: object, outputs: dict[str, Tensor]) -> None:
        self._native = native
        self._manager = manager
        self._outputs = outputs

    @property
    def outputs(self) -> Mapping[str, Tensor]:
        """The tensors that `Manager.operator` made for it, by name."""
        return MappingProxyType(self._outputs)

    @property
    def is_live(self) -> bool:
        """Whether it has not been destroyed, and its manager is open."""
        return self._native.is_live()

    def update(
        self,
        *,
        bind: Values | None = None,
        push: Values | None = None,
        constants: Values | None = None,
        workgroups: Workgroups | None = None,
    ) -> None:
        """Changes what is given, and keeps the rest. Its sequences follow. On a failure, nothing changes."""
        self._native.update(settings(bind, push, constants, workgroups))
