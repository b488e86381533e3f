"""Checks of plain arguments, so that a number out of range gets a `UsageError` that names it."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeVar

from tickgraph._errors import UsageError

T = TypeVar("T")
Shape = SupportsIndex | Iterable[SupportsIndex]

U32_MAX = 2**32 - 1
U64_MAX = 2**64 - 1


def whole(what: str, value: SupportsIndex, most: int = U64_MAX) -> int:
    """`value` as an integer from 0 to `most`."""
    number = operator.index(value)
    if not 0 <= number <= most:
        raise UsageError(f"{what} is {number}, but must be from 0 to {most}")
    return number


def axes(shape: Shape, what: str = "the length of an axis", most: int = U64_MAX) -> tuple[int, ...]:
    """One length or several, as a tuple."""
    # An array with no axes claims to be iterable.
    listed: Any = shape if isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0 else [shape]
    return tuple(whole(what, axis, most) for axis in listed)


def names(given: str | Iterable[str]) -> list[str]:
    """One name or several. A bare string would otherwise pass for a list of letters."""
    return [given] if isinstance(given, str) else list(given)


def expect(what: str, value: object, kind: type[T]) -> T:
    """`value`, if it is of this class."""
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a tickgraph.{kind.__name__}, not {type(value).__name__}")
    return value
