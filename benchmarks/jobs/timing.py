"""Time calls within one process."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

_SECONDS = 6
_LEAST_ROUNDS = 5


def fastest(*calls: Callable[[], object]) -> list[float]:
    """Each call's best time. They take turns, so that a slow spell hits all alike."""
    best, rounds = [math.inf] * len(calls), 0
    end = time.perf_counter() + _SECONDS
    while rounds < _LEAST_ROUNDS or time.perf_counter() < end:
        rounds += 1
        for index, call in enumerate(calls):
            started = time.perf_counter()
            call()
            best[index] = min(best[index], time.perf_counter() - started)
    return best
