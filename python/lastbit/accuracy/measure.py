"""The one measure of error: ULP of the result's dtype at the true value."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import gmpy2
import numpy as np
from gmpy2 import mpfr

from .samples import Array
from .spec import Spec

# Significant bits, and the largest exponent.
FORMATS = {"float16": (11, 15), "bfloat16": (8, 127), "float32": (24, 127), "float64": (53, 1023)}
PRECISION = 124  # MPFR has quicker code for fewer than 128 bits
CORRECTLY_ROUNDED = 0.5 + 2.0**-30


@dataclass(frozen=True)
class Worst:
    error: float
    arguments: tuple[float, ...]
    result: float
    truth: float
    bound: float  # at these arguments

    @property
    def share(self) -> float:
        """Of the bound: under 1 is a pass."""
        return self.error / self.bound

    def __str__(self) -> str:
        at = ", ".join(argument.hex() for argument in self.arguments)
        return f"{self.error:.4f} ULP at {at}: got {self.result.hex()}, true {self.truth.hex()}"


class Reference:
    """True values of a function at some inputs, to compare any number of results with."""

    def __init__(self, spec: Spec, arguments: Sequence[Array]) -> None:
        self.dtype = arguments[0].dtype.name
        bits, top = FORMATS[self.dtype]
        with np.errstate(all="ignore"), gmpy2.context(precision=PRECISION):
            self.inputs = np.stack([a.astype(np.float64) for a in arguments], axis=1)
            columns = self.inputs.T.tolist()
            truths = list(map(spec.truth, *(map(mpfr, column) for column in columns)))
            self.truth, high, low, shift = _split(truths)

            fraction, exponent = np.frexp(high)
            exponent = exponent + shift - (abs(fraction) == 0.5) * (fraction * low < 0)
            exponent = np.where(high == 0, -top, exponent)
            beyond = np.isinf(high) | (exponent > top + 1)
            self.truth = np.where(beyond, high * np.inf, self.truth)
            floor = _each(partial(spec.floor, self.dtype), columns) if spec.floor else 0.0
            self._floored = floor > abs(self.truth)
            exponent = np.where(self._floored, np.frexp(floor)[1], exponent)

            # The truth is (_high + _low) 2^_scale, and 2^_scale is its ULP.
            self._scale = np.maximum(exponent, 2 - top) - bits
            self._high = np.where(beyond, self.truth, np.ldexp(high, shift - self._scale))
            self._low = np.ldexp(low, shift - self._scale)

        tabulated = bits < 16 and len(arguments) == 1 and spec.bound == 1
        self.bounds = np.full(len(truths), CORRECTLY_ROUNDED if tabulated else float(spec.bound))
        if spec.double_bound and self.dtype == "float64":
            self.bounds = _each(spec.double_bound, columns)
        if spec.extra_bound:
            self.bounds += _each(spec.extra_bound, columns)

    def errors(self, result: Array) -> Array:
        """ULP at each input. A wrong NaN, infinity or sign of zero counts as an infinite error."""
        bits, top = FORMATS[self.dtype]
        with np.errstate(all="ignore"):
            y = result.astype(np.float64)
            scaled = np.ldexp(y, -self._scale)
            # An infinity stands for 2^(top + 1), the float that would follow the largest.
            overflow = np.isinf(y) & (self._scale == top + 1 - bits)
            scaled = np.where(overflow, np.copysign(2.0**bits, y), scaled)
            errors = abs(scaled - self._high - self._low)
            # Floats are twice as dense below a power of two, but none there is next to the truth.
            binade = 2.0 ** (bits - 1)
            skipped = (abs(scaled) < binade) & (abs(self._high) >= binade)
            errors = np.where(skipped, np.maximum(errors, 1), errors)
        same = (y == self.truth) | (np.isnan(y) & np.isnan(self.truth))
        errors = np.where(np.isfinite(self._high), errors, np.where(same, 0, np.inf))
        signed = (self.truth == 0) | ~np.asarray(self._floored)
        wrong_zero = (y == 0) & signed & (np.signbit(y) != np.signbit(self.truth))
        return np.where(wrong_zero | np.isnan(errors), np.inf, errors)

    def worst(self, result: Array) -> Worst:
        """The error that is the largest part of its bound."""
        errors = self.errors(result)
        at = int((errors / self.bounds).argmax())
        arguments = tuple(self.inputs[at].tolist())
        got, truth, bound = float(result[at]), float(self.truth[at]), float(self.bounds[at])
        return Worst(float(errors[at]), arguments, got, truth, bound)


def _each(function: Callable[..., object], columns: Sequence[Sequence[object]]) -> Array:
    return np.fromiter(map(function, *columns), np.float64, len(columns[0]))


def _split(truths: list[mpfr]) -> tuple[Array, Array, Array, Array]:
    """The nearest float64 of each value, and the value as (high + low) 2^shift."""
    nearest = _each(float, [truths])
    shift = np.where(abs(nearest) < 2.0**-900, -200, np.where(np.isinf(nearest), 200, 0))
    high = nearest.copy()
    for k in np.flatnonzero(shift).tolist():
        truths[k] = truths[k] * 2.0 ** -int(shift[k])
        high[k] = float(truths[k])
    return nearest, high, _each(float, [list(map(operator.sub, truths, high.tolist()))]), shift
