"""Times calls that take turns, so that each meets the same clock speed and load."""

import gc
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import repeat
from time import perf_counter

Call = Callable[[], object]

BATCH = 2e-4  # seconds: long beside the clock's cost, and short beside a scheduler's slice
LEAST_ROUNDS = 3
LONG = 0.1  # seconds: a peer this slow, and twice the fastest, is not repeated


@dataclass(frozen=True)
class Candidate:
    call: Call
    prepare: Call | None = None  # untimed, before each batch
    once: bool = False  # the call spoils its input, so a batch is one call
    wait: Call | None = None  # for work that the calls only queue

    def seconds(self, count: int) -> float:
        if self.prepare:
            self.prepare()
        if self.wait:
            self.wait()
        call, calls = self.call, repeat(None, count)
        start = perf_counter()
        for _ in calls:
            call()
        if self.wait:
            self.wait()
        return (perf_counter() - start) / count


def race(candidates: Mapping[str, Candidate], budget: float) -> dict[str, float]:
    """The least seconds per call of each candidate, in about `budget` seconds."""
    best = dict.fromkeys(candidates, math.inf)
    first = next(iter(candidates), None)  # lastbit, whose first call may fill a table
    rounds, end = 0, perf_counter() + budget
    gc.disable()
    try:
        while rounds < LEAST_ROUNDS or perf_counter() < end:
            for name, candidate in candidates.items():
                if rounds and name != first and best[name] > max(LONG, 2 * min(best.values())):
                    continue
                count = 1 if candidate.once else 1 + int(BATCH / best[name])
                best[name] = min(best[name], candidate.seconds(count))
            rounds += 1
    finally:
        gc.enable()
    return best
