"""The modified Bessel functions of real order."""

import math
import sys
from fractions import Fraction
from functools import cache, partial
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpfr

from ..arb import from_arb
from ..spec import Interval, Spec

# From this hypot(v, x) on, so many terms of Debye's expansion give 108 bits. Arb is slow there.
_DEBYE_FROM, _DEBYE_TERMS = 100, 24


@cache
def debye_polynomials(count: int) -> list[list[Fraction]]:
    """u_k(p) / p^k in powers of p^2, by DLMF 10.41.9, for k up to `count`."""
    rows = [[Fraction(1)]]
    for k in range(count):
        row = [Fraction(0)] * (k + 2)
        for m, c in enumerate(rows[-1]):
            power = k + 2 * m
            row[m] += c * (Fraction(power, 2) + Fraction(1, 8 * (power + 1)))
            row[m + 1] -= c * (Fraction(power, 2) + Fraction(5, 8 * (power + 3)))
        rows.append(row)
    return rows


@cache
def _debye_rows() -> list[list[mpfr]]:
    rows = reversed(debye_polynomials(_DEBYE_TERMS))
    return [[mpfr(gmpy2.mpq(c.numerator, c.denominator), 200) for c in row[::-1]] for row in rows]


def _log_scaled(sign: int, v: mpfr, x: mpfr) -> mpfr:
    """log(I e^-x) or log(K e^x), for finite v >= 0 and x > 0."""
    w = gmpy2.hypot(v, x)
    if w < _DEBYE_FROM:
        kind = "bessel_i" if sign > 0 else "bessel_k"
        return gmpy2.log(from_arb(lambda n, a: getattr(a, kind)(n, scaled=True), v, x))
    t, g, total = (v / w) ** 2, sign / w, mpfr(0)
    for row in _debye_rows():
        term = mpfr(0)
        for c in row:
            term = term * t + c
        total = total * g + term
    pi = gmpy2.const_pi()
    phase = v * v / (w + x) - v * gmpy2.asinh(v / x)
    return sign * phase + gmpy2.log(total * gmpy2.sqrt(pi**-sign / (2 * w)))


def _log_reflected(v: mpfr, x: mpfr) -> tuple[int, mpfr]:
    """The sign and the logarithm of e^-x (I + (2 / pi) sin(pi v) K), which is I of order -v."""
    of_i, of_k = _log_scaled(1, v, x), _log_scaled(-1, v, x) - 2 * x
    pi, top, whole = gmpy2.const_pi(), max(of_i, of_k), gmpy2.rint(v)
    weight = (-2 if whole % 2 else 2) / pi * gmpy2.sin(pi * (v - whole))
    total = gmpy2.exp(of_i - top) + weight * gmpy2.exp(of_k - top)
    return gmpy2.sign(total), top + gmpy2.log(abs(total))


def _bessel(sign: int, form: str, v: mpfr, x: mpfr) -> mpfr:
    """I or K by `sign`; the form is plain, scaled or log."""
    whole = v == gmpy2.rint(v)
    if gmpy2.is_nan(v) or gmpy2.is_nan(x) or (x < 0 and (sign < 0 or form == "log")):
        return gmpy2.nan()
    if sign > 0 and x < 0 and not whole:
        return gmpy2.nan()
    is_reflected = sign > 0 and v < 0 and not whole
    parity = -1 if x < 0 and gmpy2.is_finite(v) and v % 2 else 1
    v, x = abs(v), abs(x)
    if x == 0 and is_reflected:
        parity, y = 1 if v % 2 < 1 else -1, gmpy2.inf()
    elif x == 0 and (sign < 0 or gmpy2.is_finite(v)):
        y = mpfr(0) if sign > 0 and v == 0 else -sign * gmpy2.inf()
    elif gmpy2.is_infinite(v) or gmpy2.is_infinite(x):
        y = sign * (x - v)
        if form == "scaled" or (form == "plain" and y > 0):  # as in SciPy
            return gmpy2.nan()
    else:
        spare = min(max(gmpy2.get_exp(v), 0), 1024) + 10
        with gmpy2.context(precision=gmpy2.get_context().precision + spare):
            parity, y = _log_reflected(v, x) if is_reflected else (parity, _log_scaled(sign, v, x))
            y += 0 if form == "scaled" else sign * x
    if form == "log":
        return y if parity > 0 else gmpy2.nan()
    return parity * gmpy2.exp(y)


def _floor(form: str, dtype: str, v: float, x: float) -> float:
    """I has a zero at orders from -2 to -1, -4 to -3 and so on, where its two terms cancel."""
    if not (v < 0 and 0 < v % 2 < 1 and 0 < x < math.inf):
        return form == "log"
    term = _bessel(1, form, mpfr(-v), mpfr(x))
    if form == "log":
        term = gmpy2.exp(term - _bessel(1, form, mpfr(v), mpfr(x)))
    return max(form == "log", min(float(term), sys.float_info.max))


def _draw(rng: np.random.Generator, count: int) -> list[Any]:
    """Orders of every size, with an x at which the plain or the scaled functions are finite."""
    count //= 4
    v = np.ldexp(1 + rng.random(count), rng.integers(-3, 49, count))
    plain = 0.6627434193491816 * v + rng.uniform(-1, 1, count) * np.minimum(0.66 * v, 380)
    scaled = v * v / rng.uniform(0.01, 1400, count)
    return [v, np.where(rng.random(count) < 0.5, plain, scaled)]


_TYPICAL: list[Interval] = [(0, 10), (0.01, 30)]
_REGIONS: list[list[Interval]] = [
    [(0, 2), (0, 2)],
    [(0, 0.5), (0.3, 1.5)],
    [(0.4, 0.7), (0.5, 1.05)],
    [(0, 34), (0, 3)],
    [(0, 40), (0, 40)],
    [(0, 3), (11, 13)],
    [(0, 3), (30, 34)],
    [(0, 300), (0, 800)],
    [(3, 3), (-40, 40)],
    [(-4, 0), (0, 4)],
    [(-50, 0), (0, 40)],
]


def _spec(name: str, sign: int, form: str, **more: Any) -> Spec:
    return Spec(
        name,
        partial(_bessel, sign, form),
        _TYPICAL,
        _REGIONS,
        [0.5, 1.5, 2, 12, 31.5, 32],
        double_bound=lambda *_: 16,
        shapes=[0],
        draw=_draw,
        **more,
    )


SPECS = [
    _spec("iv", 1, "plain", floor=partial(_floor, "plain"), peers={"scipy": "special.iv"}),
    _spec("ive", 1, "scaled", floor=partial(_floor, "scaled"), peers={"scipy": "special.ive"}),
    _spec("log_iv", 1, "log", floor=partial(_floor, "log")),
    _spec("kv", -1, "plain", peers={"scipy": "special.kv"}),
    _spec("kve", -1, "scaled", peers={"scipy": "special.kve"}),
    _spec("log_kv", -1, "log", floor=lambda *_: 1),
]
