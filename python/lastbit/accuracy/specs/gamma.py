"""The logarithm of the gamma function, and its first two derivatives."""

import gmpy2
from gmpy2 import mpfr

from ..spec import Interval, Spec
from .zeta import polygamma

DIGAMMA_ZERO = 1.4616321449683622

# From here on, 16 terms of trigamma's asymptotic series give 108 bits.
_ASYMPTOTIC = 24
with gmpy2.context(precision=160):
    _BERNOULLI = [
        2 * gmpy2.fac(2 * k) * gmpy2.zeta(2 * k) / -((-4 * gmpy2.const_pi() ** 2) ** k)
        for k in range(16, 0, -1)
    ]


def lgamma(x: mpfr) -> mpfr:
    return gmpy2.lgamma(x)[0]


def trigamma(x: mpfr) -> mpfr:
    """By reflection, then the recurrence up to where 1/x + 1/2x^2 + sum B_2k / x^(2k+1) serves."""
    if x <= 0:
        if gmpy2.is_integer(x):
            return gmpy2.inf()
        pi = gmpy2.const_pi()
        return (pi / gmpy2.sin(pi * (x - gmpy2.rint(x)))) ** 2 - trigamma(1 - x)
    total = series = mpfr(0)
    while x < _ASYMPTOTIC:
        total += 1 / (x * x)
        x += 1
    z = 1 / (x * x)
    for bernoulli in _BERNOULLI:
        series = (series + bernoulli) * z
    return total + z / 2 + (1 + series) / x


def _floor(dtype: str, x: float) -> float:
    return float(dtype == "float64" and x < 0)


_TYPICAL = [(0.01, 30.0)]
_REGIONS: list[list[Interval]] = [
    [(0, 1)],
    [(0.5, 3)],
    [(3, 12)],
    [(30, 5000)],
    [(-4, 0)],
    [(-20, -2)],
    [(-1e5, 0)],
]
# Where the method changes, and some poles.
_EDGES = [0.5, 7.5, 2.0**-12, 2.0**20, 2.0**-60, -(2.0**-60), -0.5, -7.5]
_POINTS = [*_EDGES, *range(-19, 0), -(2.0**23), -(2.0**52)]
_LGAMMA_ZEROS = [1, 2, -2.4570247382208006, -2.7476826467274127, -3.14358088834998]

SPECS = [
    Spec(
        "lgamma",
        lgamma,
        _TYPICAL,
        _REGIONS,
        [*_POINTS, *_LGAMMA_ZEROS, 2.0**23, 2.0**52, 4.085003e36, 2.5599833278516383e305],
        floor=_floor,
        slope=gmpy2.digamma,
        slope_floor=_floor,
        peers={"scipy": "special.gammaln", "torch": "lgamma"},
    ),
    Spec(
        "digamma",
        gmpy2.digamma,
        _TYPICAL,
        _REGIONS,
        [*_POINTS, DIGAMMA_ZERO, -0.5040830082644554, -66.79590606689453, 2.0**-128, 2.0**-1024],
        floor=_floor,
        slope=trigamma,
        peers={"scipy": "special.digamma", "torch": "digamma"},
    ),
    Spec(
        "trigamma",
        trigamma,
        _TYPICAL,
        _REGIONS,
        [*_POINTS, 2.0**-64, 2.0**-70, 2.0**-512, 2.0**-520, 2.0**126, 2.0**1022],
        slope=lambda x: polygamma(mpfr(2), x),
        slope_floor=lambda dtype, x: 1 / (x * x) if dtype == "float64" and x < -0.25 else 0,
    ),
]
