"""The error function and its relatives."""

import gmpy2
from gmpy2 import mpfr

from ..spec import Spec

# From here on the asymptotic series reaches 2^-200, and is faster than MPFR's erfc.
FAR = 12


def _root_pi() -> mpfr:
    return gmpy2.sqrt(gmpy2.const_pi())


def _far_excess(x: mpfr) -> mpfr:
    """sqrt(pi) x erfcx(x) - 1, which is the sum over n > 0 of (2n - 1)!! / (-2 x^2)^n."""
    ratio = -0.5 / (x * x)
    total = term = ratio
    least = abs(ratio) * 2.0**-130
    odd = 3
    while abs(term) > least:
        term *= odd * ratio
        total += term
        odd += 2
    return total


def erfc(x: mpfr) -> mpfr:
    return gmpy2.exp(-x * x) * erfcx(x) if x > FAR else gmpy2.erfc(x)


def erfcx(x: mpfr) -> mpfr:
    if x > FAR:
        return (1 + _far_excess(x)) / (_root_pi() * x)
    return gmpy2.exp(x * x) * gmpy2.erfc(x)


def erfcx_slope(x: mpfr) -> mpfr:
    if x > FAR:
        return 2 * _far_excess(x) / _root_pi()
    return 2 * (x * erfcx(x) - 1 / _root_pi())


def _erf_slope(x: mpfr) -> mpfr:
    return 2 * gmpy2.exp(-x * x) / _root_pi()


def _erf_grad(x: mpfr, dy: mpfr) -> mpfr:
    if gmpy2.is_finite(x) and gmpy2.is_infinite(dy):  # also where MPFR's exp underflows
        return dy
    return dy * _erf_slope(x)


SPECS = [
    Spec(
        "erf",
        gmpy2.erf,
        typical=[(-4, 4)],
        regions=[[(-0.25, 0.25)], [(0.25, 1.75)], [(3, 6.5)]],
        points=[0.1186, 0.4769, 0.8, 0.8734, 1.6, 2.4, 3.9192, 4, 5.9216, 5.9375],
        slope=_erf_slope,
        peers={"scipy": "special.erf", "torch": "erf"},
    ),
    Spec(
        "erfc",
        erfc,
        typical=[(-4, 4)],
        regions=[[(-1, 1)], [(-6.5, 6)], [(4, 10.5)], [(10, 27.5)], [(26.4, 26.8)]],
        points=[-5.9883, 0.4769, 5.3033, 9.1945, 10.0542, 10.125, 26.5433, 27.226, 27.25],
        slope=lambda x: -_erf_slope(x),
        peers={"scipy": "special.erfc", "torch": "erfc"},
    ),
    Spec(
        "erfcx",
        erfcx,
        typical=[(-4, 8)],
        regions=[[(-1, 1)], [(-10, 12)], [(-27, 40)], [(26, 1000)]],
        points=[-26.6287, -26, -9.3824, -9, 9, 26],
        slope=erfcx_slope,
        peers={"scipy": "special.erfcx", "torch": "special.erfcx"},
    ),
    Spec(
        "erf_grad",
        _erf_grad,
        typical=[(-4, 4), (-2, 2)],
        regions=[
            [(-28, 28), (-2, 2)],
            [(8, 14.5), (-3e38, 3e38)],
            [(26, 38.5), (-1e307, 1e307)],
        ],
        points=[9.2736, 10.2, 26.5895, 27.3],
        bound=2,
    ),
]
