"""The exceptions. The native module raises them too, so this imports nothing of the package."""


class Error(Exception):
    """The base of all of tickgraph's exceptions."""


class UsageError(Error, ValueError):
    """A value does not fit a shader, a tensor or a limit, or something that has been destroyed was used."""


class ShaderError(Error):
    """A shader does not compile, or refuses a constant."""


class MissingFeatureError(Error):
    """The device lacks a feature, or the machine lacks the validation layer."""


class DeviceError(Error):
    """There is no such device, or its driver has failed."""


class OutOfMemoryError(Error, MemoryError):
    """The device, the memory budget or the host has no room."""


class WaitTimeoutError(Error, TimeoutError):
    """A wait ran out. The work is still pending."""


class SanitizerError(Error):
    """`sanitize` or `trap_nan` found a bug in a shader."""


class CheckpointError(Error):
    """A checkpoint cannot be written or read, or does not match the manager's tensors."""


class ScenarioError(Error):
    """A scenario is invalid, or has failed."""
