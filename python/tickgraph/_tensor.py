"""Tensors and views, and their values as NumPy arrays.

Each holds its manager, which therefore stays open. An array either owns its memory, or has a base that keeps the mapped
memory, so it is valid whatever is destroyed first.
"""

import math
import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tickgraph import _native
from tickgraph._arguments import Shape, axes
from tickgraph._dtypes import NUMBERS, Array, DType, as_bytes, converted, lacks_padding, padded
from tickgraph._errors import OutOfMemoryError, UsageError

# DLPack's code for the host's memory, and its first device.
_DLPACK_CPU = (1, 0)


class View:
    """A range of a tensor's elements. It is read, written, bound, copied and filled like a tensor."""

    __slots__ = ("__weakref__", "_dtype", "_manager", "_native", "_row", "_shape", "_start")

    def __init__(self, native: _native.View, manager: object, dtype: DType | None) -> None:
        self._native = native
        self._manager = manager
        # `None` for an operator's output, whose type follows the inputs.
        self._dtype = None if dtype is None else dtype.base
        # The type that it was made with, if that has axes of its own, as `vec3` does. It tells which data lacks padding.
        self._row = dtype if dtype is not None and dtype.shape else None
        # `None` for a whole tensor, which can be resized.
        self._shape: tuple[int, ...] | None = None
        self._start = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._native.shape()) if self._shape is None else self._shape

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self._dtype if self._dtype is not None else engine_dtype(self._native)

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    def numpy(self, out: Array | None = None) -> Array:
        """A copy of its current values. It waits for the runs that write them.

        With `out`, which has its type and size, the values go there and no array is made.
        """
        if out is None:
            out = self._empty()
        elif not self._is_direct(out):
            return self._read_into_other(out)
        self._native.read(out if out.ndim and out.dtype.kind != "V" else as_bytes(out))
        return out

    def write(self, data: ArrayLike) -> None:
        """Replaces its values. `data` has its shape, or is flat and has its size."""
        if self._row is None and self._is_direct(data):
            self._native.write(data if data.dtype.kind != "V" else as_bytes(data))  # type: ignore[union-attr,arg-type]
            return
        array = converted(data, self.dtype)
        if self._row is not None and array.size != self.size and lacks_padding(array, self._row):
            array = padded(array, self._row)
        self._check_shape(array, "the data")
        self._native.write(as_bytes(array))

    def map(self) -> Array:
        """Its mapped memory itself, as an array, once no work uses it.

        Use the array only while no work does. It stays valid for as long as you keep it, even if the tensor does not.
        """
        shape, dtype = self.shape, self.dtype
        mapped = np.asarray(self._native.map())
        if mapped.size != math.prod(shape) * dtype.itemsize:
            raise UsageError("another thread resized the tensor while it was being mapped")
        return mapped.view(dtype).reshape(shape)

    def view(self, start: SupportsIndex, stop: SupportsIndex) -> "View":
        """The elements from `start` up to `stop`, counted in row-major order."""
        first, end = operator.index(start), operator.index(stop)
        if not 0 <= first <= end <= self.size:
            raise UsageError(f"elements {first}..{end} are not within its {self.size}")
        return self._part(first, (end - first,), are_rows=False)

    def reinterpreted(self) -> "View":
        """The same elements, which a binding or a copy may treat as another type."""
        view = View(self._native.reinterpreted(), self._manager, self._dtype)
        view._shape, view._start, view._row = self._shape, self._start, self._row
        return view

    def __getitem__(self, rows: slice) -> "View":
        """A range of the first axis, as in `tensor[16:32]`."""
        shape = self.shape
        if not isinstance(rows, slice) or rows.step not in (None, 1) or not shape:
            raise TypeError(f"a view is a range of the first axis, as in [2:5], not {rows!r}; `numpy()` gives an array")
        start, stop, _ = rows.indices(shape[0])
        return self._part(start * math.prod(shape[1:]), (max(stop - start, 0), *shape[1:]), are_rows=True)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self._native.is_mapped() and not copy and self._native.is_live():
            return np.asarray(self.map(), dtype, copy=copy)
        if copy is False:
            raise UsageError("only a live tensor in 'host' or 'device_and_host' memory is an array with no copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        try:
            array = self.__array__(copy=copy)
        except UsageError as error:
            # The protocol asks for this class.
            raise BufferError(str(error)) from error
        return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __repr__(self) -> str:
        return f"<tickgraph.{type(self).__name__} shape={self.shape} dtype={self.dtype}>"

    def _part(self, first: int, shape: tuple[int, ...], *, are_rows: bool) -> "View":
        start = self._start + first
        native = self._native.part(start, start + math.prod(shape), shape if are_rows else None)
        view = View(native, self._manager, self._dtype)
        view._shape, view._start, view._row = shape, start, self._row if are_rows else None
        return view

    def _is_direct(self, array: object) -> bool:
        """Whether the engine can use the array's own memory. It checks the size."""
        return (
            type(array) is np.ndarray
            and array.dtype is self._dtype
            and (array.ndim == 1 or (array.ndim > 1 and array.shape == self.shape))
            and array.flags.c_contiguous
        )

    def _check_shape(self, array: Array, what: str) -> None:
        if array.ndim > 1 and array.shape != self.shape:
            raise UsageError(f"the tensor has the shape {self.shape}, but {what} has {array.shape}")

    def _empty(self) -> Array:
        try:
            return np.empty(self.shape, self.dtype)
        except MemoryError as error:
            raise OutOfMemoryError(str(error)) from error
        except ValueError as error:
            raise UsageError(f"NumPy has no array of the shape {self.shape}: {error}") from error

    def _read_into_other(self, out: Array) -> Array:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}")
        self._check_shape(out, "`out`")
        if out.size != self.size or not np.can_cast(self.dtype, out.dtype, "equiv"):
            raise UsageError(f"it has {self.size} of {self.dtype}, but `out` has {out.size} of {out.dtype}")
        if not out.flags.writeable:
            raise UsageError("the array to read into is read-only")
        if out.dtype == self.dtype and out.flags.c_contiguous:
            self._native.read(as_bytes(np.asarray(out)))
        else:
            np.copyto(out, self.numpy().reshape(out.shape))
        return out


class Tensor(View):
    """An array or an image that shaders read and write. A `Manager` makes it.

    Once it has been destroyed, reads give the last values that the host had.
    """

    __slots__ = ()

    @property
    def is_live(self) -> bool:
        """Whether it has not been destroyed, and its manager is open."""
        return self._native.is_live()

    @property
    def is_stale(self) -> bool:
        """Whether it was destroyed with values on the device that the host never got."""
        return self._native.is_stale()

    def resize(self, shape: Shape) -> None:
        """Gives it another shape. It keeps its elements as far as they fit, and new ones are zero."""
        self._native.resize(axes(shape))


def engine_dtype(native: _native.View) -> DType:
    """The type of a tensor that the engine made. Operators give structs only where they take them."""
    element = native.element()
    return NUMBERS[element] if isinstance(element, str) else np.dtype((np.void, element))
