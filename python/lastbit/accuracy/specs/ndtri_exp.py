"""The inverse of log_ndtr."""

import math
from statistics import NormalDist

import gmpy2
from flint import arb
from gmpy2 import mpfr

from ..arb import from_arb
from ..spec import Spec


def _mills(a: mpfr) -> mpfr:
    """ndtr(-a) over the density at a."""
    if a * a > 2 * gmpy2.get_context().precision:
        total, term, k = mpfr(0), 1 / a, 1
        while total + term != total:
            total, term, k = total + term, -term * k / (a * a), k + 2
        return total
    return from_arb(
        lambda b: (b / arb(2).sqrt()).erfc() * (b * b / 2).exp() * (arb.pi() / 2).sqrt(), a
    )


def ndtri_exp(y: mpfr) -> mpfr:
    """Newton's method on the lower tail."""
    if not -math.inf < y < 0:
        return gmpy2.inf() if y == 0 else y if y < 0 else gmpy2.nan()
    if y > -0.69:
        return -ndtri_exp(gmpy2.log(-gmpy2.expm1(y)))
    a = mpfr(-NormalDist().inv_cdf(math.exp(y))) if y > -700 else gmpy2.sqrt(-2 * y)
    while True:
        ratio = _mills(a)
        step = (gmpy2.log(ratio / gmpy2.sqrt(2 * gmpy2.const_pi())) - a * a / 2 - y) * ratio
        a += step
        if abs(step) < (1 + abs(a)) * gmpy2.exp2(20 - gmpy2.get_context().precision // 2):
            return -a


def _slope(y: mpfr) -> mpfr:
    z = ndtri_exp(y)
    if not gmpy2.is_finite(z):
        return gmpy2.exp(z)
    return _mills(z) / gmpy2.expm1(-y) if z > 0 else _mills(-z)


SPECS = [
    Spec(
        "ndtri_exp",
        ndtri_exp,
        [(-20, 0)],
        [[(-2, 0)], [(-1e-4, 0)], [(-1000, -20)], [(-1e6, 0)]],
        [-math.log(2), -(2.0**-16), -(2.0**16), -1.8410216450092636, -0.17275377902344988],
        floor=lambda dtype, y: 1,
        slope=_slope,
        peers={"scipy": "special.ndtri_exp"},
    ),
]
