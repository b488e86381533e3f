"""A GPU compute scheduler on Vulkan. You write shaders; it reads them, orders their dispatches and replays them.

What `__all__` lists is the public interface. Modules whose names start with `_` are not part of it.
"""

from tickgraph._algorithm import Algorithm, Sampler
from tickgraph._errors import (
    CheckpointError,
    DeviceError,
    Error,
    MissingFeatureError,
    OutOfMemoryError,
    SanitizerError,
    ScenarioError,
    ShaderError,
    UsageError,
    WaitTimeoutError,
)
from tickgraph._kernel import Kernel
from tickgraph._manager import Manager
from tickgraph._native import VERSION as _VERSION
from tickgraph._ops import Op, copy, dispatch, download, fill, repeat, swap, upload
from tickgraph._reports import Device, MemoryUsage, Plan, Stats, Timing, devices
from tickgraph._scenario import run_scenario
from tickgraph._sequence import Sequence, Ticket
from tickgraph._shader import Shader
from tickgraph._tensor import Tensor, View

__version__: str = _VERSION

__all__ = [
    "Algorithm",
    "CheckpointError",
    "Device",
    "DeviceError",
    "Error",
    "Kernel",
    "Manager",
    "MemoryUsage",
    "MissingFeatureError",
    "Op",
    "OutOfMemoryError",
    "Plan",
    "Sampler",
    "SanitizerError",
    "ScenarioError",
    "Sequence",
    "Shader",
    "ShaderError",
    "Stats",
    "Tensor",
    "Ticket",
    "Timing",
    "UsageError",
    "View",
    "WaitTimeoutError",
    "copy",
    "devices",
    "dispatch",
    "download",
    "fill",
    "repeat",
    "run_scenario",
    "swap",
    "upload",
]

# Tracebacks then show the public names.
for _error in (Error, *Error.__subclasses__()):
    _error.__module__ = __name__
del _error
