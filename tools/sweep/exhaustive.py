"""The float32 inputs of a one-argument function, in the order of their bits.

The float64 function is the truth for every input, and MPFR measures the worst of each part again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import lastbit as lb
import numpy as np
from lastbit.accuracy.devices import Arrays, Function
from lastbit.accuracy.measure import Reference, Worst
from lastbit.accuracy.samples import Array
from lastbit.accuracy.spec import Spec

from .results import Finding, checksum

PATTERNS = 1 << 32
ROW = 1 << 13  # results per weighted sum
PART = 1 << 26  # inputs per task
CPU_BLOCK, GPU_BLOCK = 1 << 18, 1 << 24
# Where a float64 function's error is absolute, it cannot judge float32 results smaller than this.
SMALLEST_JUDGED = 2.0**-14
AGREEMENT = 1e-3  # in ULP, between the errors by float64 and by MPFR


def _exactly(function: Function) -> Function:
    return lambda x, out: np.copyto(out, function(x))


# NumPy's forms of the exact functions. They are swept too, and must give the same checksum.
EXACT: dict[str, Function] = {
    "abs": np.abs,
    "neg": np.negative,
    "sign": _exactly(lambda x: np.copysign(np.sign(x), x)),
    "ceil": np.ceil,
    "floor": np.floor,
    "round": np.rint,
    "trunc": np.trunc,
    "frac": lambda x, out: np.subtract(x, np.trunc(x, out=out), out=out),
    "reciprocal": np.reciprocal,
    "sqrt": np.sqrt,
    "square": np.square,
    "relu": lambda x, out: np.abs(np.maximum(x, 0, out=out), out=out),
}


@dataclass(frozen=True)
class Sweep:
    """Every `step`-th bit pattern from a seeded start, wrapping round to fill the last row."""

    step: int = 1
    seed: int = 0

    def __str__(self) -> str:
        return "all 2^32" if self.step == 1 else f"one in {self.step}, from {self.first}"

    @property
    def first(self) -> int:
        return int(np.random.PCG64(self.seed).random_raw()) % self.step

    @property
    def count(self) -> int:
        return -(-PATTERNS // (self.step * ROW)) * ROW

    @property
    def parts(self) -> range:
        return range(0, self.count, PART)

    def run(self, part: int, function: Function, arrays: Arrays, spec: Spec | None) -> Finding:
        """Errors are measured if there is a spec."""
        sums, suspects = [], _Suspects(function, spec, arrays) if spec else None
        for x, y in self._blocks(part, arrays):
            with np.errstate(all="ignore"):
                function(x, out=y)
            rows = y.reshape(-1, ROW)
            sums.append(arrays.get(_row_sums(rows, arrays.view(rows, "int32"), _weights(arrays))))
            if suspects:
                suspects.examine(x, y)
        totals = np.concatenate(sums)
        worst = suspects.worst() if suspects else None
        return Finding(totals.size * ROW, checksum(totals), worst=worst)

    def _blocks(self, part: int, arrays: Arrays) -> Iterator[tuple[Any, Any]]:
        """Inputs, and room for their results."""
        end = min(part + PART, self.count)
        block = min(GPU_BLOCK if arrays.on_gpu else CPU_BLOCK, self.count)
        ramp = _ramp(arrays, block, self.step)
        bits, y = lb.clone(ramp), arrays.view(lb.clone(ramp), "float32")
        for begin in range(part, end, block):
            size = min(block, end - begin)
            signed = (self.first + begin * self.step + PATTERNS // 2) % PATTERNS - PATTERNS // 2
            lb.add(ramp[:size], signed, out=bits[:size])
            yield arrays.view(bits[:size], "float32"), y[:size]


@cache
def _ramp(arrays: Arrays, size: int, step: int) -> Any:
    return arrays.put((np.arange(size, dtype=np.uint32) * np.uint32(step)).view(np.int32))


@cache
def _weights(arrays: Arrays) -> Any:
    """Odd, so one wrong result changes its row's sum; random, so that several do not cancel."""
    return arrays.put((np.random.PCG64(0).random_raw(ROW) | np.uint64(1)).view(np.int64))


@lb.fuse
def _row_sums(y: Any, bits: Any, weights: Any) -> Any:
    return lb.sum(lb.where(lb.isnan(y), -1, bits) * weights, axis=1)


def _errors(function: Function, floor: float | None, x: Any, result: Any) -> Any:
    """In ULP of float32. A wrong sign or NaN gives inf or NaN, and what cannot be judged -1."""
    truth = lb.clamp(function(lb.astype(x, "float64")), -(2.0**128), 2.0**128)
    y = lb.clamp(lb.astype(result, "float64"), -(2.0**128), 2.0**128)
    size = lb.clamp(lb.minimum(abs(truth), abs(y)), floor or 2.0**-126, 2.0**127)
    ulp = (lb.nextafter(size, math.inf) - size) * 2.0**29
    errors = abs(y - truth) / ulp
    if not floor:
        errors = lb.where(lb.signbit(y) ^ lb.signbit(truth), math.inf, errors)
    if floor == 0:  # only float64 has a floor
        errors = lb.where(abs(truth) < SMALLEST_JUDGED, -1.0, errors)
    return lb.where(lb.isnan(truth) & lb.isnan(y), 0.0, errors)


class _Suspects:
    """The inputs that MPFR is asked about: the worst by float64, and those it cannot judge."""

    def __init__(self, function: Function, spec: Spec, arrays: Arrays) -> None:
        self._function, self._spec, self._arrays = function, spec, arrays
        floor = spec.floor("float32", 1.0) if spec.floor else None
        self._errors = lb.fuse(partial(_errors, function, floor))
        self._room: Any = None
        self._error = -math.inf
        self._worst = np.empty(0, np.float32)
        self._unjudged: list[Array] = []

    def examine(self, x: Any, y: Any) -> None:
        if self._room is None:
            self._room = lb.clone(y)
        errors = self._errors(x, y, out=self._room[: len(y)])
        at = int(errors.argmax())  # NaN is the largest
        error = float(errors[at])
        if not error <= self._error:
            self._error = math.inf if math.isnan(error) else error
            self._worst = self._arrays.get(x[at : at + 1]).copy()
        if self._spec.floor and errors.min() < 0:
            self._unjudged.append(self._arrays.get(x[errors < 0]))

    def worst(self) -> Worst:
        x = np.concatenate([self._worst, *self._unjudged])
        y = self._arrays.evaluate(self._function, self._spec, [x])
        reference = Reference(self._spec, [x])
        error = reference.errors(y)[0]
        if error < self._spec.bound and self._error >= 0 and abs(error - self._error) > AGREEMENT:
            raise ArithmeticError(
                f"at {float(x[0]).hex()} the error is {self._error:.4f} ULP by the float64 "
                f"function, but {error:.4f} by MPFR"
            )
        return reference.worst(y)
