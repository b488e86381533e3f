"""Sequences, and the tickets of their runs."""

import json
from collections.abc import Generator
from typing import Any, Self

from tickgraph import _native
from tickgraph._arguments import whole
from tickgraph._ops import Ops, as_ops
from tickgraph._reports import Timing

# How long a thread of the event loop's executor stays with one ticket. A cancelled `await` frees it after that.
_TURN_SECONDS = 0.05


class Ticket:
    """A run that has been started: to poll, to wait for, or to `await` under asyncio. Dropping it cancels nothing."""

    __slots__ = ("_manager", "_native")

    def __init__(self, native: _native.Ticket, manager: object) -> None:
        self._native = native
        self._manager = manager

    def done(self) -> bool:
        """Whether the run has ended, well or not."""
        return self._native.ends_within(0.0)

    def wait(self, timeout: float | None = None) -> None:
        """Waits until the run has ended, and raises its error. Other threads can use the manager meanwhile.

        After `timeout` seconds, or else the manager's own, it raises `WaitTimeoutError`, and you can wait again.
        """
        self._native.wait(timeout)

    def __await__(self) -> Generator[Any, None, None]:
        return self._wait_in_executor().__await__()

    async def _wait_in_executor(self) -> None:
        # It is slow to import, and only those who await need it.
        import asyncio

        # Even a look at the ticket may wait for another thread's call, so the event loop never takes one.
        while not await asyncio.to_thread(self._native.ends_within, _TURN_SECONDS):
            pass
        self._native.wait(None)


class Sequence:
    """Operations that run as if one after another, any number of times."""

    __slots__ = ("__weakref__", "_engine", "_manager", "_native")

    def __init__(self, native: _native.Sequence, engine: _native.Manager, manager: object) -> None:
        self._native = native
        self._engine = engine
        self._manager = manager

    @property
    def is_live(self) -> bool:
        """Whether it has not been destroyed, and its manager is open."""
        return self._native.is_live()

    def eval(self, ticks: int = 1) -> None:
        """Runs it once in each of `ticks` ticks, and waits for the last. The loop is not in Python."""
        if ticks == 1:
            self._native.eval()
        else:
            self._engine.eval([self._native], whole("`ticks`", ticks))

    def submit(self) -> Ticket:
        """Starts one run without waiting for it."""
        return Ticket(self._native.submit(), self._manager)

    def record(self, ops: Ops) -> Self:
        """Appends an operation or a list of them. They are checked when the sequence next runs."""
        listed = as_ops(ops)
        self._native.record([op._native for op in listed])
        return self

    def clear(self) -> None:
        """Removes every operation."""
        self._native.clear()

    def timings(self) -> list[Timing]:
        """The device's time for each operation in its last finished run. It is empty unless the sequence is timed."""
        return [Timing(**fields) for fields in json.loads(self._native.timings())]
