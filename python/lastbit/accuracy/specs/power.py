"""pow, rsqrt and hypot."""

from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpfr

from ..spec import Spec


def rsqrt(x: mpfr) -> mpfr:
    """MPFR's own gives +inf at -0."""
    return 1 / gmpy2.sqrt(x)


def small_exponents(rng: np.random.Generator, count: int) -> list[Any]:
    """Whole ones, which take products, with powers that reach past both ends of each dtype."""
    scale = rng.choice([1, 20, 150, 1100], count)
    y = rng.integers(-9, 10, count)
    x = np.ldexp(rng.uniform(-2, 2, count), rng.integers(-scale, scale) // np.maximum(abs(y), 1))
    return [x, y * 1.0]


SPECS = [
    Spec(
        "pow",
        lambda x, y: x**y,
        typical=[(0, 10), (-4, 4)],
        # For each precision: log x's error counts most where x is near 1 and the result extreme.
        regions=[
            [(0.97, 1.04), (-4000, 4000)],
            [(0.6, 1.5), (-300, 300)],
            [(0.99, 1.01), (-1e5, 1e5)],
            [(0.6, 1.5), (-2200, 2200)],
            [(-1.00001, -0.99999), (2.0**23, 2.0**24)],
        ],
        points=[0.6875, 1.375, 2.0**-126, 2.0**-1022],
        draw=small_exponents,
        peers={"numpy": "power", "torch": "pow"},
    ),
    Spec(
        "rsqrt",
        rsqrt,
        typical=[(0, 100)],
        regions=[[(1, 4)]],
        points=[2.0**-1022, 2.0**-126, 2.0**124, 2.0**1020, 1.5, 2, 3, 4],
        slope=lambda x: -rsqrt(x) / (2 * x),
        peers={"torch": "rsqrt"},
    ),
    Spec(
        "hypot",
        gmpy2.hypot,
        typical=[(-10, 10), (-10, 10)],
        # For each precision: subnormal results, both ends of the unscaled range, and overflow.
        regions=[[(0, 2.0**k)] * 2 for k in (-126, -44, 64, 128, -1022, -479, 512, 1023.999)],
        peers={"numpy": "hypot", "torch": "hypot"},
    ),
]
