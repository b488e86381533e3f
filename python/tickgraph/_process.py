"""What the package must do about its process: at a fork, at the exit, and to start workers."""

import atexit
import os
import sys
from typing import Protocol
from weakref import WeakSet

from tickgraph import _native


class Closable(Protocol):
    def close(self) -> None: ...


closed_at_exit: WeakSet[Closable] = WeakSet()


@atexit.register
def _close_managers() -> None:
    """Finishes their work while the driver is still whole, whichever references are left."""
    if _native.begin_exit():
        for manager in list(closed_at_exit):
            manager.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.note_fork)


def name_worker_command() -> None:
    """Has `test` and `sweep` start their workers through this interpreter."""
    # Without -P, a folder called `tickgraph` in the working directory would be imported instead.
    _native.set_worker_command(sys.executable, ["-P", "-m", "tickgraph"])
