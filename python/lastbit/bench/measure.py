"""Runs cases."""

import multiprocessing
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
from numpy._core._multiarray_umath import __cpu_dispatch__

from .candidates import candidates
from .case import MAGNITUDE, Case, rows_of
from .results import CLIFF, OURS, USUAL, Result
from .timing import Candidate, race

PROBE = 1 << 14  # elements
SCREENED = 1 << 20  # from this size on, only peers that have a chance run

_AVX2_ONLY = {
    "LASTBIT_TARGET": "avx2",
    "NPY_DISABLE_CPU_FEATURES": " ".join(filter(re.compile("512|V4").search, __cpu_dispatch__)),
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _contenders(case: Case) -> set[str]:
    """The peers within twice the best time in cache, plus a nanosecond an element."""
    probe = candidates(replace(case, size=PROBE, threads=1))
    seconds = race({name: each for name, each in probe.items() if name != OURS}, 0)
    return {
        name for name, time in seconds.items() if time < 2 * min(seconds.values()) + PROBE / 1e9
    }


def _race(field: Mapping[str, Candidate], budget: float) -> dict[str, float]:
    return {k: time * (CLIFF if k == USUAL else 1) for k, time in race(field, budget).items()}


def measure(case: Case, budget: float) -> Result | None:
    """None if no installed peer can run the case. One under its target gets a second race."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        has_one_peer = case.scaling or case.on_gpu or case.interface == "jax"
        is_screened = case.size >= SCREENED and not has_one_peer
        field = candidates(case, _contenders(case) if is_screened else None)
        if len(field) == 1:
            return None
        if MAGNITUDE in rows_of(case):
            field[USUAL] = candidates(replace(case, distribution="typical", span=None), ())[OURS]
        rows, seconds = rows_of(case), _race(field, budget)
        names, target = [row.name for row in rows], max(row.least for row in rows)
        result = Result(
            case.function, case.dtype, case.size, case.details(), names, target, seconds
        )
        if result.ratio < target and seconds[OURS] < budget:
            again = _race({name: field[name] for name in (OURS, result.rival)}, budget)
            seconds |= {name: min(time, seconds[name]) for name, time in again.items()}
        return result


def measure_all(cases: Sequence[Case], budget: float) -> Iterator[Result | None]:
    """Libraries choose their instruction set at import, so AVX2 cases get their own process."""
    yield from (measure(case, budget) for case in cases if not case.avx2)
    if held := [case for case in cases if case.avx2]:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with mock.patch.dict(os.environ, _AVX2_ONLY), pool:
            yield from pool.map(partial(measure, budget=budget), held)
