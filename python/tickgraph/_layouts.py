"""What a shader declares, and NumPy types with the layout of its blocks.

Padding within a struct is a gap between fields. Padding after each item of an array makes the item's axis longer, so an
array of `vec3` has four floats in each item.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickgraph._dtypes import BARE_SHAPE, NUMBERS, RUNTIME_ARRAY, DType
from tickgraph._errors import UsageError

# One of {"number"}, {"element", "len", "stride"} and {"members": [[name, offset, layout]]}.
Layout = dict[str, Any]


@dataclass(frozen=True)
class Binding:
    names: list[str]
    # "storage", "uniform" or "other".
    kind: str
    layout: Layout | None
    image: dict[str, Any] | None
    writes: bool


@dataclass(frozen=True)
class Interface:
    bindings: list[Binding]
    push: Layout | None
    constants: list[str]

    @staticmethod
    def from_json(text: str) -> "Interface":
        fields = json.loads(text)
        return Interface([Binding(**it) for it in fields["bindings"]], fields["push"], fields["constants"])

    def position(self, name: str) -> int | None:
        return next((position for position, it in enumerate(self.bindings) if name in it.names), None)

    def binding_names(self) -> list[str]:
        return [it.names[0] for it in self.bindings if it.names]


def member_names(block: Layout | None) -> list[str]:
    return [name for name, _, _ in block["members"]] if block else []


def runtime_array(block: Layout) -> str | None:
    """The name of the array of any length that follows a header, if the block has both."""
    members = block["members"]
    return members[-1][0] if len(members) > 1 and members[-1][2].get("len", 0) is None else None


def dtype_of_block(block: Layout, length: int | None) -> DType:
    """The elements of a block that is one array, or else the block itself. `length` is that of an array after a header."""
    members = block["members"]
    array = runtime_array(block)
    if array is None and length is not None:
        raise UsageError("`length` is only for a block that has other members before an array of any length")
    if array is not None:
        if length is None:
            raise UsageError(f"the block ends in `{array}[]`, so give its `length`")
        name, offset, layout = members[-1]
        fixed = dtype_of({"members": [*members[:-1], [name, offset, {**layout, "len": length}]]})
        return np.dtype(fixed, metadata={RUNTIME_ARRAY: name})
    if len(members) == 1 and members[0][1] == 0:
        only = members[0][2]
        if "element" in only:
            return dtype_of(only["element"], only["stride"])
        if "members" in only:
            return dtype_of(only)
    return dtype_of(block)


def dtype_of(layout: Layout, stride: int | None = None) -> DType:
    """The type of `layout`, padded to `stride` bytes."""
    try:
        if "members" in layout:
            return _struct(layout["members"], stride)
        if "number" in layout:
            item, count = NUMBERS[layout["number"]], 1
        else:
            item, count = dtype_of(layout["element"], layout["stride"]), layout["len"] or 0
        if stride is not None and item.itemsize:
            count = stride // item.itemsize
        if "number" in layout and count == 1:
            return item
        return np.dtype((item.base, (count, *item.shape)), metadata={BARE_SHAPE: _bare_shape(layout)})
    except UsageError:
        raise
    except (ValueError, OverflowError) as error:
        raise UsageError(f"NumPy has no type for the shader's block: {error}") from error


def _bare_shape(layout: Layout) -> tuple[int, ...]:
    return (layout["len"] or 0, *_bare_shape(layout["element"])) if "element" in layout else ()


def _struct(members: list[Any], size: int | None) -> DType:
    # Stripped SPIR-V has no names.
    names = [name or f"f{position}" for position, (name, _, _) in enumerate(members)]
    offsets = [offset for _, offset, _ in members]
    formats = [dtype_of(layout) for _, _, layout in members]
    end = max((offset + it.itemsize for offset, it in zip(offsets, formats, strict=True)), default=0)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size or end})
