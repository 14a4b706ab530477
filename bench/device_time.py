"""Times work on a GPU by its own clock."""

import itertools
import math
from collections.abc import Mapping

import torch
from lastbit.bench.timing import Call, Candidate, race

QUEUEING_CYCLES = 100_000  # of the GPU's: longer than the host takes to queue most calls


def device_seconds(calls: Mapping[str, Call], repeats: int = 4) -> dict[str, float]:
    """The least time that the GPU spends on each call, the calls taking turns."""
    best = dict.fromkeys(calls, math.inf)
    for _, (name, call) in itertools.product(range(5), calls.items()):
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        call()
        torch.cuda._sleep(QUEUEING_CYCLES * repeats)  # type: ignore[no-untyped-call]
        start.record()
        for _ in range(repeats):
            call()
        end.record()
        end.synchronize()
        best[name] = min(best[name], start.elapsed_time(end) / 1000 / repeats)
    return best


def host_seconds(calls: Mapping[str, Call], budget: float = 0) -> dict[str, float]:
    """The least time that the host takes to queue each call."""
    for call in calls.values():
        call()  # may compile
    idle = torch.cuda.synchronize
    return race({name: Candidate(call, idle) for name, call in calls.items()}, budget)
