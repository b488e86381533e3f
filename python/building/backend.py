"""The build backend that pip calls: maturin's, once the environment has been made fit for the build."""

import os
from typing import Any

import maturin  # type: ignore[import-not-found]
from environment import prepare

# maturin warns of any backend but its own, though this one only passes its calls on.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
prepare(os.environ)


def __getattr__(hook: str) -> Any:
    return getattr(maturin, hook)
