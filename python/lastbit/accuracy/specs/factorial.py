"""The gamma function."""

import gmpy2
from gmpy2 import mpfr

from ..spec import Spec


def _slope(x: mpfr) -> mpfr:
    return gmpy2.gamma(x) * gmpy2.digamma(x)


def _slope_floor(dtype: str, x: float) -> float:
    """digamma's floor, times gamma."""
    return float(abs(gmpy2.gamma(x))) if dtype == "float64" and -200 < x < -0.25 else 0


SPECS = [
    Spec(
        "gamma",
        gmpy2.gamma,
        [(0.01, 30)],
        [[(0, 3)], [(30, 175)], [(-4, 0)], [(-45, 0)], [(-190, -160)]],
        [2, 3, 7, 33, 35.04, 170, 171.62, -2, -35, -40, -171, -180, 2.0**-32, 2.0**-60, 2.0**-1024],
        slope=_slope,
        slope_floor=_slope_floor,
        peers={"scipy": "special.gamma"},
    ),
]
