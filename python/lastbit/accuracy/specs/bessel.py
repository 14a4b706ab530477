"""The modified Bessel functions of orders 0 and 1."""

from collections.abc import Callable
from functools import lru_cache

import gmpy2
from gmpy2 import mpfr

from ..spec import Interval, Spec

Formula = Callable[[mpfr, mpfr, mpfr], mpfr]  # of |x|, and the scaled functions of orders 0 and 1


def _hankel(order: int, x: mpfr) -> mpfr:
    """The asymptotic series of DLMF 10.40.2; at -x, that of 10.40.1."""
    total = term = mpfr(1)
    k, inverse = 1, 1 / (8 * x)
    while total + term != total:
        term = term * inverse * (4 * order**2 - (2 * k - 1) ** 2) / k
        total, k = total + term, k + 1
    return total


def _series(x: mpfr) -> tuple[mpfr, ...]:
    """i0, i1, k0 and k1, by DLMF 10.25.2 and 10.31.2 and the Wronskian. Arb is far slower."""
    z, k = x * x / 4, 0
    term = i0 = i1 = mpfr(1)
    harmonic = weighted = mpfr(0)
    while i0 + term != i0:
        k += 1
        term = term * z / (k * k)
        harmonic += mpfr(1) / k
        i0, i1, weighted = i0 + term, i1 + term / (k + 1), weighted + term * harmonic
    k0 = weighted - (gmpy2.log(x / 2) + gmpy2.const_euler()) * i0
    return i0, i1 * x / 2, k0, (1 / x - i1 * x / 2 * k0) / i0


@lru_cache(1 << 13)
def _scaled(x: mpfr, second_kind: bool, precision: int) -> tuple[mpfr, ...]:
    pi = gmpy2.const_pi()
    if x > 0.4 * precision:
        scale = gmpy2.sqrt(pi / (2 * x)) / (1 if second_kind else pi)
        return tuple(scale * _hankel(n, x if second_kind else -x) for n in (0, 1))
    with gmpy2.context(precision=precision + 8 + 3 * int(x) * second_kind):
        i0, i1, k0, k1 = _series(x)
    growth = gmpy2.exp(x)
    return (k0 * growth, k1 * growth) if second_kind else (i0 / growth, i1 / growth)


def scaled_i(x: mpfr) -> tuple[mpfr, ...]:
    """i0e and i1e, for x >= 0."""
    return _scaled(x, False, gmpy2.get_context().precision)


def scaled_k(x: mpfr) -> tuple[mpfr, ...]:
    """k0e and k1e, for x > 0."""
    return _scaled(x, True, gmpy2.get_context().precision)


def _cancelling(formula: Formula, x: mpfr, kind: Callable[[mpfr], tuple[mpfr, ...]]) -> mpfr:
    """With the bits that a difference of the two orders loses at large x."""
    lost = max(gmpy2.get_exp(x), 0) if 100 < x < gmpy2.inf() else 0
    with gmpy2.context(precision=gmpy2.get_context().precision + lost):
        return formula(x, *kind(x))


def _first_kind(formula: Formula, *, odd: bool, scaled: bool) -> Callable[[mpfr], mpfr]:
    def truth(x: mpfr) -> mpfr:
        if gmpy2.is_nan(x):
            return x
        y = _cancelling(formula, abs(x), scaled_i)
        y = y if scaled else y * gmpy2.exp(abs(x))
        return -y if odd and gmpy2.is_signed(x) else y

    return truth


def _second_kind(formula: Formula, *, scaled: bool, sign: int = 1) -> Callable[[mpfr], mpfr]:
    def truth(x: mpfr) -> mpfr:
        if not x > 0:
            return sign * gmpy2.inf() if x == 0 else gmpy2.nan()
        y = sign * _cancelling(formula, x, scaled_k)
        return y if scaled else y * gmpy2.exp(-x)

    return truth


def _over(b: mpfr, x: mpfr) -> mpfr:
    """i1e(x) / x."""
    return b / x if x else mpfr(0.5)


_i1 = _first_kind(lambda x, a, b: b, odd=True, scaled=False)
_REGIONS: list[list[Interval]] = [[(0, 1)], [(0, 8)], [(30, 110)], [(100, 760)]]
_NEAR_ZERO: list[list[Interval]] = [[(0, 0.3)]]
_I = ([(-30, 30)], _REGIONS, [87, 91.9, 255, -255, 708, 713.98, 2.0**-125, 2.0**-1021])
_K = ([(0.01, 30.0)], _NEAR_ZERO + _REGIONS, [0.25, 64, 2.0**-128, 2.0**-1024, 85.4, 705.4])

SPECS = [
    Spec(
        "i0",
        _first_kind(lambda x, a, b: a, odd=False, scaled=False),
        *_I,
        slope=_i1,
        peers={"scipy": "special.i0", "torch": "special.i0"},
    ),
    Spec(
        "i1",
        _i1,
        *_I,
        slope=_first_kind(lambda x, a, b: a - _over(b, x), odd=False, scaled=False),
        peers={"scipy": "special.i1", "torch": "special.i1"},
    ),
    Spec(
        "i0e",
        _first_kind(lambda x, a, b: a, odd=False, scaled=True),
        *_I,
        # Like |x|, it has a corner at 0, and the slope 0 there.
        slope=_first_kind(lambda x, a, b: b - a if x else x, odd=True, scaled=True),
        peers={"scipy": "special.i0e", "torch": "special.i0e"},
    ),
    Spec(
        "i1e",
        _first_kind(lambda x, a, b: b, odd=True, scaled=True),
        *_I,
        slope=_first_kind(lambda x, a, b: a - b - _over(b, x), odd=False, scaled=True),
        slope_floor=lambda dtype, x: (1.25 < abs(x) < 2) / 64,
        peers={"scipy": "special.i1e", "torch": "special.i1e"},
    ),
    Spec(
        "k0",
        _second_kind(lambda x, a, b: a, scaled=False),
        *_K,
        slope=_second_kind(lambda x, a, b: b, scaled=False, sign=-1),
        peers={"scipy": "special.k0", "torch": "special.modified_bessel_k0"},
    ),
    Spec(
        "k1",
        _second_kind(lambda x, a, b: b, scaled=False),
        *_K,
        slope=_second_kind(lambda x, a, b: a + b / x, scaled=False, sign=-1),
        peers={"scipy": "special.k1", "torch": "special.modified_bessel_k1"},
    ),
    Spec(
        "k0e",
        _second_kind(lambda x, a, b: a, scaled=True),
        *_K,
        slope=_second_kind(lambda x, a, b: b - a, scaled=True, sign=-1),
        peers={"scipy": "special.k0e", "torch": "special.scaled_modified_bessel_k0"},
    ),
    Spec(
        "k1e",
        _second_kind(lambda x, a, b: b, scaled=True),
        *_K,
        slope=_second_kind(lambda x, a, b: a - b + b / x, scaled=True, sign=-1),
        peers={"scipy": "special.k1e", "torch": "special.scaled_modified_bessel_k1"},
    ),
]
