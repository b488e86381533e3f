"""What the engine tells of its devices and its work, as frozen records. Later versions may add fields."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tickgraph import _native


@dataclass(frozen=True, kw_only=True)
class Device:
    """A device, as `tickgraph devices` lists it."""

    index: int
    name: str
    kind: str
    driver: str
    vulkan: str
    limits: Mapping[str, Any] = field(repr=False)
    features: frozenset[str] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What the scheduler has done so far. A batch or a fused group counts as one dispatch."""

    ticks: int
    submits: int
    recordings: int
    dispatches: int
    barriers: int
    transfers: int
    pipelines: int
    cached_pipelines: int
    compiled_shaders: int
    bytes_uploaded: int
    bytes_downloaded: int


@dataclass(frozen=True, kw_only=True)
class MemoryUsage:
    """The device's memory in use now, and its peak."""

    bytes: int
    peak_bytes: int
    staging_bytes: int
    objects: int
    allocations: int


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The device's time for one operation of a sequence, summed over the `count` times that it was issued."""

    index: int
    name: str
    start: int
    nanoseconds: int
    count: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a tick would be laid out. Operations go by their names, and the reasons' words may change."""

    levels: tuple[tuple[str, ...], ...]
    """The operations of each level, without fusion. One barrier lies between two levels."""
    fused: tuple[tuple[str, ...], ...]
    """The operations of each group that becomes one dispatch."""
    fused_levels: int
    """How many levels there are with fusion."""
    unfused: tuple[tuple[str, str, str], ...]
    """An operation, one that waits for it, and why they are not fused."""
    unbatched: tuple[tuple[str, str], ...]
    """The first of several dispatches that share a pipeline, and why they are not batched."""

    def __str__(self) -> str:
        lines = [f"level {number}: {', '.join(ops)}" for number, ops in enumerate(self.levels)]
        lines += [f"fused: {', '.join(ops)}" for ops in self.fused]
        lines += [f"not fused: {earlier} and {later}: {reason}" for earlier, later, reason in self.unfused]
        lines += [f"not batched: {name}: {reason}" for name, reason in self.unbatched]
        return "\n".join(lines)


def device_from_json(text: str) -> Device:
    fields = json.loads(text)
    return Device(**{**fields, "features": frozenset(fields["features"])})


def plan_from_json(text: str) -> Plan:
    fields = json.loads(text)
    count = fields.pop("fused_levels")
    return Plan(fused_levels=count, **{name: tuple(map(tuple, rows)) for name, rows in fields.items()})


def devices() -> list[Device]:
    """The devices that tickgraph can use."""
    return [device_from_json(text) for text in _native.devices()]
