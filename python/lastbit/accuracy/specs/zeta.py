"""Hurwitz's zeta function and polygamma."""

import math
from functools import partial

import gmpy2
from flint import arb
from gmpy2 import mpfr

from ..arb import from_arb
from ..samples import Array
from ..spec import Spec


def _scaled_zeta(s: arb, q: arb) -> arb:
    """q^s zeta(s, q), for q > 0. Arb's own is slow or inexact for large arguments."""
    if s > 400 and s > q:
        return sum(((-s * (k / q).log1p()).exp() for k in range(1, 200)), arb(1))
    if q > 2**40 * s:
        return q / (s - 1) + (1 + s / (6 * q)) / 2
    if q < 1000:
        return s.zeta(q) * q**s
    # Euler and Maclaurin's series at q itself: each term is under 1/30 of the one before.
    total, rising = q / (s - 1) + 0.5, s / q
    for j in range(2, 80, 2):
        total += arb.bernoulli(j) / arb.fac_ui(j) * rising
        rising *= (s + (j - 1)) * (s + j) / (q * q)
    return total


def _zeta(s: arb, q: arb) -> arb:
    def positive(at: arb) -> arb:
        return _scaled_zeta(s, at) * (-s * at.log()).exp()

    if q > 0:
        return positive(q)
    sign = 1 if (s / 2).is_integer() else -1
    right = q - q.floor()
    poles = arb(0) if sign < 0 and right == 0.5 else positive(right) + sign * positive(1 - right)
    return poles - sign * positive(1 - q)


def _is_pole(q: mpfr) -> bool:
    return bool(q <= 0 and q == gmpy2.rint(q))


def zeta(s: mpfr, q: mpfr) -> mpfr:
    if s == 1 or (s > 1 and _is_pole(q)):
        return gmpy2.inf()
    if not s > 1 or gmpy2.is_nan(q) or (q < 0 and s != gmpy2.rint(s)):
        return gmpy2.nan()
    if gmpy2.is_infinite(s) or gmpy2.is_infinite(q):
        return gmpy2.inf() if q < 0 else q**-s
    return from_arb(_zeta, s, q)


def polygamma(n: mpfr, x: mpfr) -> mpfr:
    if n == 0:
        return gmpy2.digamma(x)
    if n < 0 or not gmpy2.is_integer(n) or gmpy2.is_nan(x):
        return gmpy2.nan()
    sign = 1 if n % 2 else -1
    if _is_pole(x) or gmpy2.is_infinite(x):
        return sign * (mpfr(0) if x > 0 else gmpy2.inf())
    return sign * from_arb(lambda m, a: (m + 1).lgamma().exp() * _zeta(m + 1, a), n, x)


def _floor(dtype: str, order: float, x: float, *, polygamma: bool) -> float:
    """The term of the nearest pole, midway between two poles whose terms cancel."""
    s = order + polygamma
    if not (dtype == "float64" and x < 0 and 0 < s < 2**53 and s % 2 == 1):
        return 0
    return 1 if s == 1 else math.exp(min(s * math.log(2) + polygamma * math.lgamma(s), 709))


def _is_far_left(_order: Array, x: Array) -> Array:
    """The peers add a term for each whole step from x to 0."""
    return x < -1000


SPECS = [
    Spec(
        "polygamma",
        polygamma,
        [(2, 2), (0.01, 30)],
        [
            [(0, 5), (0, 10)],
            [(0, 5), (-8, 0)],
            [(2, 9), (-1000, 0)],
            [(5, 40), (0, 60)],
            [(5, 170), (-3, 3)],
            [(100, 400), (30, 200)],
        ],
        double_bound=lambda *_: 8,
        floor=partial(_floor, polygamma=True),
        whole={0: (0, 400)},
        peers={"scipy": "special.polygamma"},
        stalls_peers=_is_far_left,
    ),
    Spec(
        "zeta",
        zeta,
        [(1.01, 10), (0.01, 30)],
        [
            [(1, 1.1), (0, 4)],
            [(1, 40), (0, 12)],
            [(10, 200), (1, 60)],
            [(100, 1e5), (0.99, 1.01)],
            [(1, 4), (30, 1e9)],
            *([(s, s), (-6, 0)] for s in (2, 3, 7)),
        ],
        double_bound=lambda *_: 8,
        floor=partial(_floor, polygamma=False),
        peers={"scipy": "special.zeta", "torch": "special.zeta"},
        stalls_peers=_is_far_left,
    ),
]
