"""The operations that sequences are made of. Each keeps what it names alive, until a sequence does."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from tickgraph import _native
from tickgraph._algorithm import Algorithm, Values, Workgroups, members, native_workgroups
from tickgraph._arguments import U32_MAX, expect, whole
from tickgraph._dtypes import converted, element
from tickgraph._errors import UsageError
from tickgraph._tensor import Tensor, View


class Op:
    """One operation of a sequence. The functions `dispatch`, `copy`, `fill`, `swap` and so on make it."""

    __slots__ = ("_native", "_uses")

    def __init__(self, native: _native.Op, *uses: object) -> None:
        self._native = native
        self._uses = uses


Ops = Op | Algorithm | Iterable[Op | Algorithm]


def as_ops(ops: Ops) -> list[Op]:
    listed = [ops] if isinstance(ops, Op | Algorithm) else ops
    return [dispatch(op) if isinstance(op, Algorithm) else expect("an operation", op, Op) for op in listed]


def _natives(views: Iterable[View]) -> list[_native.View]:
    return [expect("an operand", view, View)._native for view in views]


def dispatch(algorithm: Algorithm, *, push: Values | None = None, workgroups: Workgroups | None = None) -> Op:
    """Runs an algorithm. `push` and `workgroups` replace its own for this dispatch alone."""
    pushed = members("push", push)
    native = expect("what is dispatched", algorithm, Algorithm)._native
    return Op(_native.Op.dispatch(native, pushed, native_workgroups(workgroups)), algorithm, pushed, workgroups)


def copy(source: View, target: View, *more_targets: View) -> Op:
    """Copies between tensors, views or images of one type and size."""
    first, *others = _natives([source, target, *more_targets])
    return Op(_native.Op.copy(first, others), source, target, more_targets)


def fill(target: View, value: ArrayLike) -> Op:
    """Sets every element to `value`."""
    dtype = expect("what is filled", target, View).dtype
    one = converted(value, dtype)
    if one.size != 1:
        raise UsageError(f"a fill takes one value, not {one.size}")
    return Op(_native.Op.fill(target._native, element(dtype), one.tobytes()), target)


def swap(first: Tensor, second: Tensor) -> Op:
    """Exchanges the memory of two tensors of one type, shape and kind of memory, with no copy."""
    natives = [expect("what is swapped", tensor, Tensor)._native for tensor in (first, second)]
    return Op(_native.Op.swap(*natives), first, second)


def upload(*tensors: View) -> Op:
    """Moves pending writes on the sequence's own queue. It changes no result."""
    return Op(_native.Op.upload(_natives(tensors)), tensors)


def download(*tensors: View) -> Op:
    """Fetches values along with the run, so that a later read need not. It changes no result."""
    return Op(_native.Op.download(_natives(tensors)), tensors)


def repeat(rounds: int, ops: Ops, *, until: View | None = None) -> Op:
    """Does `ops` this many times within one run. With `until`, one uint32, the device stops once that is not 0."""
    body = as_ops(ops)
    flag = None if until is None else expect("`until`", until, View)._native
    return Op(_native.Op.repeat(whole("`rounds`", rounds, U32_MAX), [op._native for op in body], flag), body, until)
