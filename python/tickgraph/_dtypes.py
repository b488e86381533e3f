"""NumPy's types as the engine's, and any array as the contiguous bytes that a tensor holds.

The engine only ever sees plain data in C order and in the host's byte order. Structs are converted by the names of
their fields, where NumPy would go by position.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tickgraph._errors import UsageError

Array = NDArray[Any]
DType = np.dtype[Any]

# By the engine's name.
NUMBERS: dict[str, DType] = {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}")
    for kind, sizes in [("f", (16, 32, 64)), ("i", (8, 16, 32, 64)), ("u", (8, 16, 32, 64))]
    for bits in sizes
}
_NAMES = {dtype: name for name, dtype in NUMBERS.items()} | {np.dtype(bool): "u8"}

# The key of a dtype's metadata that names the last field as a block's runtime array.
RUNTIME_ARRAY = "tickgraph_runtime_array"


def native(dtype: DTypeLike) -> DType:
    """`dtype` in the host's byte order. It is refused unless a tensor can hold it."""
    given = np.dtype(dtype)
    own = given if given.isnative and not given.names else given.newbyteorder("=")
    _check(own)
    # Equal types are then also identical, which the quick ways of reading and writing ask for.
    return NUMBERS[_NAMES[own]] if own.kind in "fiu" else own


def _check(dtype: DType) -> None:
    base = dtype.base
    if base.fields is not None:
        for field, *_ in base.fields.values():
            _check(field)
    elif base not in _NAMES and base not in (np.complex64, np.complex128) and base.kind != "V":
        raise UsageError(f"a tensor cannot hold {base}; it holds bools, numbers of up to 64 bits, and structs of them")


def element(dtype: DType) -> str | int:
    """The engine's name for a number type, or else the size of a struct. A complex number is a struct of two floats."""
    return _NAMES.get(dtype, dtype.itemsize)


def describe(dtype: DType) -> dict[str, object]:
    """What the engine needs to check a tensor of `dtype` against shaders."""
    array = dtype.metadata.get(RUNTIME_ARRAY) if dtype.metadata else None
    if array is None or dtype.fields is None or array not in dtype.fields:
        fields = [(*field, dtype.itemsize) for field in _fields(dtype, "", 0)]
        return {"element": element(dtype), "fields": fields, "header": None}
    items, offset = dtype.fields[array][:2]
    stride = items.base.itemsize * math.prod(items.shape[1:])
    fields = [(*field, offset) for field in _fields(dtype, "", 0) if field[0] != array]
    fields += [(*field, stride) for field in _fields(items.base, f"{array}.", 0)]
    return {"element": element(dtype), "fields": fields, "header": (offset, stride)}


def _fields(dtype: DType, prefix: str, start: int) -> list[tuple[str, int, str | int]]:
    """The path, the offset and the type of each field, with those of inner structs."""
    found: list[tuple[str, int, str | int]] = []
    fields: Any = dtype.fields
    for name in dtype.names or ():
        field, offset = fields[name][:2]
        if field.names:
            found += _fields(field, f"{prefix}{name}.", start + offset)
        else:
            found.append((prefix + name, start + offset, element(field)))
    return found


def as_array(data: object) -> Array:
    """An array, with no copy if `data` is one or offers its memory through a protocol."""
    try:
        if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
            return np.from_dlpack(data)
        return np.asarray(data)
    except UsageError:
        raise
    except (ValueError, BufferError) as error:
        raise UsageError(f"the data is not an array on the host: {error}") from error


def to_tensor_array(data: object, dtype: DTypeLike | None) -> Array:
    """The values of a new tensor. Python's own numbers get 32 bits, as they have in shaders."""
    if dtype is not None:
        wanted = native(dtype)
        array = converted(data, wanted.base)
        return padded(array, wanted.shape) if wanted.shape else array
    array = as_array(data)
    if not _has_dtype(data) and array.dtype.kind in "fic":
        return converted(array, np.dtype({"f": "f4", "i": "i4", "c": "c8"}[array.dtype.kind]))
    return converted(array, native(array.dtype))


def _has_dtype(data: object) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return isinstance(data, np.generic) or not isinstance(data, list | tuple | range | int | float | complex)


def converted(data: object, dtype: DType) -> Array:
    """`data` as a contiguous array of `dtype`. Floats may be rounded, but no integer changes its value."""
    if not _has_dtype(data) and (dtype.names or dtype == np.uint64):
        # Tuples are then structs. NumPy would take a list with small and huge integers for floats.
        data = _from_python(data, dtype)
    array = as_array(data)
    if array.dtype == dtype:
        return np.asarray(array, order="C").view(dtype)
    target = np.zeros(array.shape, dtype)
    assign(target, array, "the data")
    return target


def _from_python(data: Any, dtype: DType) -> object:
    if dtype.names is None and any(isinstance(item, float) for item in np.array(data, object).flat):
        return data
    try:
        return np.array(data, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(f"the data does not fit {dtype}: {error}") from error


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` with its last axes widened by zeros to `shape`, as from `vec3` to its 16 bytes."""
    leading = array.ndim - len(shape)
    if leading < 0:
        raise UsageError(f"the data has the shape {array.shape}, but each element has the shape {shape}")
    if array.shape[leading:] == shape:
        return array
    target = np.zeros(array.shape[:leading] + shape, array.dtype)
    assign(target, array, "the data")
    return target


def assign(target: Array, source: Array, what: str) -> None:
    """Copies `source` to the start of each axis of `target`. Fields that start with `_` are padding."""
    if target.ndim == source.ndim + 1:
        # An array of numbers whose stride leaves padding after each.
        target = target[..., 0]
    if source.ndim != target.ndim or any(have > room for have, room in zip(source.shape, target.shape, strict=True)):
        raise UsageError(f"{what} has the shape {source.shape}, which does not fit in {target.shape}")
    target = _start_of(target, source.shape)
    if target.dtype.names is None:
        _check_cast(source, target.dtype, what)
        np.copyto(target, source, casting="unsafe")
        return
    wanted, given = ([name for name in it.dtype.names or () if name[:1] != "_"] for it in (target, source))
    if sorted(wanted) != sorted(given):
        raise UsageError(f"{what} has the fields {given}, but the tensor has {wanted}")
    for name in wanted:
        assign(target[name], source[name], f"field `{name}` of {what}")


def assign_back(target: Array, source: Array) -> None:
    """The reverse of `assign`: fills `target` from the start of each axis of `source`."""
    if source.ndim == target.ndim + 1:
        source = source[..., 0]
    source = _start_of(source, target.shape)
    if target.dtype.names is None:
        np.copyto(target, source, casting="unsafe")
    for name in target.dtype.names or ():
        if name[:1] != "_":
            assign_back(target[name], source[name])


def _start_of(array: Array, shape: tuple[int, ...]) -> Array:
    # The ellipsis keeps an array with no axes from becoming a scalar.
    index: Any = (..., *(slice(length) for length in shape))
    start: Array = array[index]
    return start


def _check_cast(source: Array, dtype: DType, what: str) -> None:
    if source.size == 0 and source.dtype.names is None:
        return
    if source.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        for extreme in [] if np.can_cast(source.dtype, dtype) else [int(source.min()), int(source.max())]:
            if not limits.min <= extreme <= limits.max:
                raise UsageError(f"{what} has {extreme}, but {dtype} goes from {limits.min} to {limits.max}")
    elif source.dtype.kind not in "biufc" or dtype.kind == "V" or not np.can_cast(source.dtype, dtype, "same_kind"):
        raise UsageError(f"{what} is {source.dtype}, but the tensor holds {dtype}; convert it with `astype`")


def as_bytes(array: Array) -> Array:
    """The bytes of a contiguous array. Not every struct has a format in the buffer protocol."""
    return array.reshape(-1).view(np.uint8) if array.nbytes else np.empty(0, np.uint8)
