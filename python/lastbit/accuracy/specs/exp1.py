"""The exponential integral."""

import gmpy2
from gmpy2 import mpfr

from ..arb import from_arb
from ..spec import Spec


def exp1(x: mpfr) -> mpfr:
    if not 0 < x < 2**19:
        return gmpy2.inf() if x == 0 else mpfr(0) if x > 0 else gmpy2.nan()
    return from_arb(lambda a: a.expint(1), x)


SPECS = [
    Spec(
        "exp1",
        exp1,
        [(0.01, 30)],
        [[(0, 0.3)], [(0, 2)], [(30, 110)], [(100, 760)]],
        [0.25, 64, 82.9, 701.8],
        slope=lambda x: -gmpy2.exp(-x) / abs(x),
        peers={"scipy": "special.exp1"},
    ),
]
