"""The standard normal distribution function, and what is built on it."""

import gmpy2
from gmpy2 import mpfr

from ..spec import Interval, Spec
from .erf import erfc, erfcx


def density(x: mpfr) -> mpfr:
    return gmpy2.exp(-x * x / 2) / gmpy2.sqrt(2 * gmpy2.const_pi())


def ndtr(x: mpfr) -> mpfr:
    return erfc(-x / gmpy2.sqrt(2)) / 2


def _log_ndtr(x: mpfr) -> mpfr:
    if x < 0:
        return gmpy2.log(erfcx(-x / gmpy2.sqrt(2)) / 2) - x * x / 2
    return gmpy2.log1p(-ndtr(-x))


def _log_ndtr_slope(x: mpfr) -> mpfr:
    if x < 0:
        return gmpy2.sqrt(2 / gmpy2.const_pi()) / erfcx(-x / gmpy2.sqrt(2))
    return density(x) / ndtr(x)


def _gelu(x: mpfr) -> mpfr:
    return mpfr("-0") if x == -gmpy2.inf() else x * ndtr(x)


def _gelu_slope(x: mpfr) -> mpfr:
    return ndtr(x) if gmpy2.is_infinite(x) else ndtr(x) + x * density(x)


_REGIONS: list[list[Interval]] = [
    [(-1, 1)],
    [(-8, 9)],
    [(-15, -7)],
    [(-39, 39)],
    [(-13.4, -12.8)],
    [(-37.8, -37.4)],
]
_EDGES = [sign * edge for edge in (0.6745, 7.5, 8.46875, 14.625, 38.75) for sign in (-1, 1)]

SPECS = [
    Spec(
        "ndtr",
        ndtr,
        typical=[(-6, 6)],
        regions=_REGIONS,
        points=[*_EDGES, -12.95, -14.1701, -37.5194, -38.4854],
        slope=density,
        peers={"scipy": "special.ndtr", "torch": "special.ndtr"},
    ),
    Spec(
        "log_ndtr",
        _log_ndtr,
        typical=[(-10, 6)],
        regions=[[(-1, 1)], [(-8, 8)], [(-15, 15)], [(-39, 39)], [(-1000, -7)]],
        points=[*_EDGES, -128, -40, -10.8283, 7.4744, -(2**32), -2.60876e19, -1.89615e154],
        slope=_log_ndtr_slope,
        peers={"scipy": "special.log_ndtr", "torch": "special.log_ndtr"},
    ),
    Spec(
        "gelu",
        _gelu,
        typical=[(-6, 6)],
        regions=_REGIONS,
        points=[*_EDGES, -2, -0.7518, 2.0**-125, 2.0**-1021],
        slope=_gelu_slope,
        slope_floor=lambda _, x: float(-2 < x < 0),
        peers={"torch": "nn.functional.gelu"},
    ),
]
