"""sin(pi x) / (pi x)."""

import gmpy2
from gmpy2 import mpfr

from ..arb import from_arb
from ..spec import Spec


def sinc(x: mpfr) -> mpfr:
    if not gmpy2.is_finite(x):
        return gmpy2.nan()
    return mpfr(x == 0) if gmpy2.is_integer(x) else from_arb(lambda a: a.sinc_pi(), x)


def _slope(x: mpfr) -> mpfr:
    return from_arb(lambda a: (a.cos_pi() - a.sinc_pi()) / a, x) if x else x


SPECS = [
    Spec(
        "sinc",
        sinc,
        [(-10, 10)],
        [[(-1, 1)], [(10, 1e5)]],
        [0.5, 1.5, 2, 1.4302966531242027, 2.0**22, 2.0**23, 2.0**51, 2.0**52],
        slope=_slope,
        slope_floor=lambda dtype, x: 1 / (4 * x * x) if abs(x) > 1 else 0,
        peers={"scipy": "special.sinc", "torch": "sinc"},
    ),
]
