"""True tails and quantiles of the gamma and beta distributions, in MPFR, for any shapes.

MPFR's and Arb's own functions take seconds at large shapes, or give up. These use plain series,
continued fractions and quadrature, with as many spare bits as the shapes cost.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count

import gmpy2
import numpy as np
from flint import arb
from gmpy2 import mpfr

from .arb import from_arb

LARGE = 200  # shapes from which the density is integrated
NODES = 48


@dataclass(frozen=True)
class Tails:
    """Logarithms: of each tail, and of the density of log x (gamma) or logit x (beta)."""

    lower: mpfr
    upper: mpfr
    density: mpfr

    @staticmethod
    def certain(lower: bool | None) -> "Tails":
        """With all the probability in one tail, or NaN for None."""
        if lower is None:
            return Tails(gmpy2.nan(), gmpy2.nan(), gmpy2.nan())
        none = -gmpy2.inf()
        return Tails(mpfr(0), none, none) if lower else Tails(none, mpfr(0), none)


def spare_bits(*sizes: mpfr) -> gmpy2.context:
    extra = max(abs(gmpy2.get_exp(size)) for size in sizes)
    return gmpy2.context(precision=gmpy2.get_context().precision + extra + 16)


def gamma_tails(a: mpfr, x: mpfr) -> Tails:
    """For positive, finite arguments."""
    tolerance = _tolerance()
    with spare_bits(a, max(x, mpfr(1))):
        density = a * gmpy2.log(x) - x - log_gamma(a)
        if a > LARGE:
            ratio = _integral(lambda v: a * v - x * gmpy2.expm1(v), a - x, x)
            return _both(density, density + gmpy2.log(ratio), x > a)
        if a < 1 and x < 7:
            leading = a * gmpy2.log(x) - log_gamma(1 + a)
            return _both(density, leading + _small_shape(a, mpfr(0), x, tolerance), False)
        if x < a + 6:
            ratio = _sum(1 / a, lambda n: x / (a + n), tolerance)
            return _both(density, density + gmpy2.log(ratio), False)
        fraction = _fraction(x - a + 1, lambda n: (n * (a - n), x - a + 1 + 2 * n), tolerance)
        return _both(density, density - gmpy2.log(fraction), True)


def beta_tails(a: mpfr, b: mpfr, below: mpfr, above: mpfr) -> Tails:
    """At x = below / (below + above), for positive, finite arguments."""
    tolerance = _tolerance()
    with spare_bits(a, b, a / b):
        is_mirrored = below * (b + 1) > above * (a + 1)
        if is_mirrored:
            a, b, below, above = b, a, above, below
        x, y, s = below / (below + above), above / (below + above), a + b
        leading = -a * gmpy2.log1p(above / below) - log_beta(a, b)
        density = leading - b * gmpy2.log1p(below / above)

        def terms(n: int) -> tuple[mpfr, int]:
            m = n // 2
            top = -(a + m) * (s + m) if n % 2 else m * (b - m)
            return top * x / ((a + (n - 1)) * (a + n)), 1

        def exponent(v: mpfr) -> mpfr:
            return a * v - s * gmpy2.log1p(x * gmpy2.expm1(v))

        if min(a, b) > LARGE:
            slope = a * y - b * x
            log_tail = density + gmpy2.log(_integral(exponent, slope, s * x * y))
            is_mirrored ^= slope < 0
            tails = _both(density, log_tail, False)
        elif a < 1:
            log_tail = leading - gmpy2.log(a) + _small_shape(a, x, b * x, tolerance)
            tails = _both(density, log_tail, False)
        else:
            tails = _both(density, density - gmpy2.log(a * _fraction(1, terms, tolerance)), False)
    return Tails(tails.upper, tails.lower, density) if is_mirrored else tails


def log_gamma(x: mpfr) -> mpfr:
    """log |gamma(x)|. Arb takes a tenth of MPFR's time."""
    if x <= 0:
        return gmpy2.lgamma(x)[0]
    with gmpy2.context(precision=gmpy2.get_context().precision + 40):  # which from_arb may lose
        return from_arb(arb.lgamma, x)


def log_beta(a: mpfr, b: mpfr) -> mpfr:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def quantile(
    tails: Callable[[mpfr], Tails], p: mpfr, upper: bool, start: mpfr
) -> tuple[mpfr, mpfr]:
    """The u = log x or logit x with that tail, and the logarithm of its density.

    Newton's method, kept within a bracket. Beyond |u| = 3000 the result is infinite.
    """
    if p > 0.5:
        p, upper = 1 - p, not upper
    wanted, low, high = gmpy2.log(p), mpfr(-3001), mpfr(3001)
    close = gmpy2.exp2(24 - gmpy2.get_context().precision // 2)  # the last step squares it
    u = min(max(start, mpfr(-3000)), mpfr(3000))
    for steps in range(500):
        found = tails(u)
        tail = found.upper if upper else found.lower
        miss = wanted - tail if upper else tail - wanted
        if abs(u) == 3000 and miss * u < 0:
            return u * gmpy2.inf(), found.density
        step = -miss * gmpy2.exp(tail - found.density)
        if miss == 0 or (abs(step) < close and abs(miss) < close * 2**12):
            return (u + step if miss else u), found.density
        low, high = (u, high) if miss < 0 else (low, u)
        u = min(max(u + step, mpfr(-3000)), mpfr(3000))
        if not low < u < high or steps % 8 == 7:
            u = (low + high) / 2
    raise ArithmeticError(f"no quantile found for {p}")


def quantile_bound(ulps: float, p: float, x: mpfr, slope: mpfr) -> float:
    """`ulps` of x, and what as many ULP of p move it by, where dx/dp is `slope`."""
    if not gmpy2.is_finite(x) or not gmpy2.is_finite(slope) or math.isinf(float(x)):
        return ulps
    return ulps * (1 + float(abs(slope) * math.ulp(p) / math.ulp(float(x))))


def _tolerance() -> mpfr:
    return gmpy2.exp2(40 - gmpy2.get_context().precision)


def _both(density: mpfr, log_tail: mpfr, upper: bool) -> Tails:
    small = log_tail < -1
    other = gmpy2.log1p(-gmpy2.exp(log_tail)) if small else gmpy2.log(-gmpy2.expm1(log_tail))
    return Tails(other, log_tail, density) if upper else Tails(log_tail, other, density)


def _sum(first: mpfr, ratio: Callable[[int], mpfr], tolerance: mpfr) -> mpfr:
    total = term = first
    for n in count(1):
        term *= ratio(n)
        total += term
        if abs(term) <= tolerance * abs(total) * 2.0**-16:
            break
    return total


def _small_shape(a: mpfr, x: mpfr, bx: mpfr, tolerance: mpfr) -> mpfr:
    """The logarithm of the lower tail's power series."""
    rest = _sum((x - bx) / (a + 1), lambda n: (x - bx / (n + 1)) * (a + n) / (a + n + 1), tolerance)
    return gmpy2.log1p(a * rest)


def _fraction(
    first: mpfr | int, terms: Callable[[int], tuple[mpfr, mpfr | int]], tolerance: mpfr
) -> mpfr:
    """first + a(1) / (b(1) + ...), by Lentz's method, until two steps in a row change nothing."""
    value = c = mpfr(first)
    d, quiet = mpfr(0), 0
    for n in count(1):
        top, bottom = terms(n)
        c, d = bottom + top / c, 1 / (bottom + top * d)
        change = c * d
        value *= change
        quiet = quiet + 1 if abs(change - 1) < tolerance else 0
        if quiet == 2:
            break
    return value


def _integral(exponent: Callable[[mpfr], mpfr], slope: mpfr, curvature: mpfr) -> mpfr:
    """Of exp(exponent(v)), from 0 in the direction in which it falls, until it is under 2^-90."""
    width = 180 / (gmpy2.sqrt(slope * slope + 180 * curvature) + abs(slope))
    end = width if slope < 0 else -width
    return width * gmpy2.fsum([w * gmpy2.exp(exponent(t * end)) for t, w in _gauss_legendre()])


@cache
def _gauss_legendre() -> list[tuple[mpfr, mpfr]]:
    """Nodes and weights on [0, 1]."""
    rule = []
    with gmpy2.context(precision=256):
        for k in np.arange(NODES) + 0.75:
            t = mpfr(math.cos(math.pi * k / (NODES + 0.5)))
            for _ in range(8):
                before, legendre = mpfr(1), t
                for n in range(2, NODES + 1):
                    before, legendre = legendre, ((2 * n - 1) * t * legendre - (n - 1) * before) / n
                slope = NODES * (t * legendre - before) / (t * t - 1)
                t -= legendre / slope
            rule.append(((t + 1) / 2, 1 / ((1 - t * t) * slope * slope)))
    return rule
