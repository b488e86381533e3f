"""How each contestant of the Python benchmark is timed and checked. bench/src/bin/python_peer.rs does the same.

A contestant prints one line of JSON for each case, with the microseconds of a step in each of several batches.
"""

import json
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# 1 KiB.
WIDTH = 256
WARM_UP_SECONDS = 0.3
MEASURED_SECONDS = 0.7
ROUNDTRIPS_PER_BATCH = 200
TICKS_PER_BATCH = 2000


def ramp() -> Floats:
    return np.arange(WIDTH, dtype=np.float32)


def measure(case: str, way: str, steps: int, batch: Callable[[], None], result: Callable[[], Floats]) -> None:
    """`batch` takes `steps` steps, each of which adds 1 to every value of a ramp."""
    times: list[float] = []
    batches = 0
    for seconds in (WARM_UP_SECONDS, MEASURED_SECONDS):
        times.clear()
        end = time.perf_counter() + seconds
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            batch()
            times.append((time.perf_counter() - start) / steps * 1e6)
            batches += 1
    np.testing.assert_array_equal(result(), ramp() + batches * steps)
    print(json.dumps({"case": case, "way": way, "microseconds": times}), flush=True)


def measure_roundtrips(way: str, roundtrip: Callable[[Floats], Floats]) -> None:
    """Each roundtrip takes the values that the last one gave, so a stale or a skipped one shows."""
    latest = ramp()

    def batch() -> None:
        nonlocal latest
        values = latest
        for _ in range(ROUNDTRIPS_PER_BATCH):
            values = roundtrip(values)
        latest = values

    measure("roundtrip", way, ROUNDTRIPS_PER_BATCH, batch, lambda: latest)
