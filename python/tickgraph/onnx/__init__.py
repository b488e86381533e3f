"""Imports convolutional networks from ONNX, as a callable `Network` or as a scenario.

What `__all__` lists is the public interface. The rest of tickgraph never imports this, since its dependencies are
optional.
"""

from importlib.util import find_spec as _find_spec

if _missing := [name for name in ("onnx", "safetensors", "tomli_w") if _find_spec(name) is None]:
    import sys as _sys

    _message = f"tickgraph.onnx needs {', '.join(_missing)}; install tickgraph with its extra `onnx`"
    # Under `python -m`, this runs before `__main__` can catch anything.
    if _sys.argv[:1] == ["-m"] and __name__ in _sys.orig_argv:
        print(f"error: {_message}", file=_sys.stderr)
        raise SystemExit(2)
    raise ModuleNotFoundError(_message, name=_missing[0])

from tickgraph.onnx._network import Network
from tickgraph.onnx._scenario import write_scenario

__all__ = ["Network", "write_scenario"]
