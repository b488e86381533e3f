"""NumPy's types as the engine's, and any array as the contiguous bytes that a tensor holds.

The engine only ever sees plain data in C order and in the host's byte order. Structs are converted by the names of
their fields, where NumPy would go by position.
"""

import math
import reprlib
from collections.abc import Callable
from operator import itemgetter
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
# The key of an array type's metadata that has its shape without padding.
BARE_SHAPE = "tickgraph_bare_shape"

# NumPy's limit. A list may hold itself.
_MOST_AXES = 64


def native(dtype: DTypeLike) -> DType:
    """`dtype` in the host's byte order. It is refused unless a tensor can hold it."""
    given = np.dtype(dtype)
    own = given if given.base.isnative and not given.base.names else given.newbyteorder("=")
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
        return padded(converted(data, wanted.base), wanted)
    array = _exact_array(data)
    if array.dtype.kind == "O" and array is not data and _are_integers(array):
        return converted(array, NUMBERS["i32"])
    if not has_dtype(data) and array.dtype.kind in "fiuc":
        return converted(array, np.dtype({"f": "f4", "i": "i4", "u": "i4", "c": "c8"}[array.dtype.kind]))
    return converted(array, native(array.dtype))


def _first(data: object, kinds: tuple[type[list[Any] | tuple[Any, ...]], ...]) -> object:
    """The first item of nested lists of these kinds."""
    for _ in range(_MOST_AXES):
        if isinstance(data, kinds) and data:
            data = data[0]
    return data


def has_dtype(data: object) -> bool:
    """Whether `data` is more than Python's own numbers, which have no width."""
    first = _first(data, (list, tuple))
    return isinstance(first, np.generic) or not isinstance(first, list | tuple | range | int | float | complex)


def _exact_array(data: object) -> Array:
    """Integers that none of NumPy's types holds together stay objects, where NumPy would round them to floats."""
    array = as_array(data)
    if array.dtype.kind == "f" and isinstance(_first(data, (list, tuple)), int | np.integer):
        objects = np.array(data, object)
        return objects if _are_integers(objects) else array
    return array


def _are_integers(objects: Array) -> bool:
    return all(isinstance(item, int | np.integer) for item in objects.flat)


def converted(data: object, dtype: DType, what: str = "the data") -> Array:
    """`data` as a contiguous array of `dtype`. Floats may be rounded, but no integer changes its value."""
    if dtype.names and isinstance(_first(data, (list,)), list | tuple):
        return _from_tuples(data, dtype, what)
    array = _exact_array(data)
    if array.dtype == dtype:
        return np.asarray(array, order="C").view(dtype)
    target = np.zeros(array.shape, dtype)
    _assign(target, array, what)
    return target


def _from_tuples(data: object, dtype: DType, what: str) -> Array:
    """Each tuple is a struct. NumPy would cut floats to integers, and spread one number over several."""
    names = dtype.names or ()

    def each(nested: object, pick: Callable[[tuple[Any, ...]], object], depth: int = 0) -> object:
        if isinstance(nested, list) and depth < _MOST_AXES:
            return [each(item, pick, depth + 1) for item in nested]
        if not isinstance(nested, tuple) or len(nested) != len(names):
            raise UsageError(f"{what} has {reprlib.repr(nested)}, but a struct is a tuple of {', '.join(names)}")
        return pick(nested)

    target = np.zeros(as_array(each(data, len)).shape, dtype)
    for position, name in enumerate(names if target.size else ()):
        field = f"field `{name}` of {what}"
        _assign_field(target, name, converted(each(data, itemgetter(position)), dtype[name].base, field), field)
    return target


def bare_shape(element: DType) -> tuple[int, ...]:
    """The shape of an element without its padding. Four numbers that no shader has described may be a `vec3`."""
    if element.metadata and BARE_SHAPE in element.metadata:
        return tuple(element.metadata[BARE_SHAPE])
    return (3,) if element.shape == (4,) else element.shape


def lacks_padding(array: Array, element: DType) -> bool:
    """Whether `array` holds elements without their padding. Four numbers alone are four elements, not one padded."""
    bare, full = bare_shape(element), element.shape
    return _ends_with(array.shape, bare) and not (_ends_with(array.shape, full) and array.ndim > len(full))


def _ends_with(shape: tuple[int, ...], end: tuple[int, ...]) -> bool:
    return len(shape) >= len(end) and shape[len(shape) - len(end) :] == end


def padded(array: Array, element: DType) -> Array:
    """`array` with the padding of each `element`, as from `vec3` to its 16 bytes."""
    bare, full = bare_shape(element), element.shape
    if bare == full or not lacks_padding(array, element):
        if not _ends_with(array.shape, full):
            raise UsageError(f"the data has the shape {array.shape}, but each element has the shape {bare}")
        return array
    target = np.zeros(array.shape[: array.ndim - len(bare)] + full, array.dtype)
    _assign(target, array, "the data")
    return target


def _assign(target: Array, source: Array, what: str) -> None:
    """Copies `source` to the start of each axis of `target`."""
    if target.ndim == source.ndim + 1:
        # An array of numbers whose stride leaves padding after each.
        target = target[..., 0]
    target = _start_of(target, source.shape)
    if target.dtype.names is None:
        _check_cast(source, target.dtype, what)
        np.copyto(target, source, casting="unsafe")
        return
    wanted, given = ([name for name in it.dtype.names or () if name[:1] != "_"] for it in (target, source))
    if sorted(wanted) != sorted(given) or source.dtype.names is None:
        raise UsageError(f"{what} has the fields {given}, but the tensor has {wanted}")
    for name in _shared_fields(target, source):
        _assign_field(target, name, source[name], f"field `{name}` of {what}")


def _assign_field(structs: Array, name: str, source: Array, what: str) -> None:
    field, shape = structs.dtype[name], source.shape[structs.ndim :]
    shapes = [bare_shape(field), field.shape]
    if shape and structs.dtype.metadata and name == structs.dtype.metadata.get(RUNTIME_ARRAY):
        # The array after a header need not be full.
        shapes += [(min(shape[0], it[0]), *it[1:]) for it in shapes]
    if shape not in shapes:
        raise UsageError(f"{what} has the shape {shape}, but must have {shapes[0]}")
    _assign(structs[name], source, what)


def _shared_fields(first: Array, second: Array) -> list[str]:
    """A field that only one has is padding, and starts with `_`."""
    return [name for name in first.dtype.names or () if name in (second.dtype.names or ())]


def assign_back(target: Array, source: Array) -> None:
    """The reverse of a conversion: fills `target` from the start of each axis of `source`."""
    if source.ndim == target.ndim + 1:
        source = source[..., 0]
    source = _start_of(source, target.shape)
    if target.dtype.names is None:
        np.copyto(target, source, casting="unsafe")
    for name in _shared_fields(target, source):
        assign_back(target[name], source[name])


def _start_of(array: Array, shape: tuple[int, ...]) -> Array:
    # The ellipsis keeps an array with no axes from becoming a scalar.
    index: Any = (..., *(slice(length) for length in shape))
    start: Array = array[index]
    return start


def _check_cast(source: Array, dtype: DType, what: str) -> None:
    if source.size == 0 and source.dtype.names is None:
        return
    are_huge = source.dtype.kind == "O" and dtype.kind in "iuf" and _are_integers(source)
    if are_huge or (source.dtype.kind in "iu" and dtype.kind in "iu"):
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        for extreme in [] if np.can_cast(source.dtype, dtype) else [int(source.min()), int(source.max())]:
            if not int(limits.min) <= extreme <= int(limits.max):
                shown = extreme if extreme.bit_length() <= 128 else f"an integer of {extreme.bit_length()} bits"
                raise UsageError(f"{what} has {shown}, but {dtype} goes from {limits.min} to {limits.max}")
    elif source.dtype.kind not in "biufc" or dtype.kind == "V" or not np.can_cast(source.dtype, dtype, "same_kind"):
        raise UsageError(f"{what} is {source.dtype}, but the tensor holds {dtype}; convert it with `astype`")


def as_bytes(array: Array) -> Array:
    """The bytes of a contiguous array. Not every struct has a format in the buffer protocol."""
    return array.reshape(-1).view(np.uint8) if array.nbytes else np.empty(0, np.uint8)
