"""ldexp and lerp."""

from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpfr

from ..spec import Spec


def ldexp(x: mpfr, n: mpfr) -> mpfr:
    """2ⁿ may be past MPFR's range, but only an infinite n gives 0 · ∞."""
    return x if gmpy2.is_finite(n) and not gmpy2.is_regular(x) else x * gmpy2.exp2(n)


def lerp(x: mpfr, y: mpfr, weight: mpfr) -> mpfr:
    with gmpy2.context(precision=gmpy2.get_context().precision + 2200):  # y − x is exact
        return gmpy2.fma(weight, y - x, x)


def near_the_zero(rng: np.random.Generator, count: int) -> list[Any]:
    x, y = rng.uniform(0, 10, count), -np.exp2(rng.uniform(-8, 8, count))
    return [x, y, x / (x - y)]


SPECS = [
    Spec(
        "ldexp",
        ldexp,
        typical=[(-10, 10), (-20, 20)],
        regions=[[(-2, 2), (-160, 130)], [(-2, 2), (-1080, 1030)]],
        draw=lambda rng, count: [rng.uniform(-2, 2, count), rng.integers(-160, 130, count) * 1.0],
        peers={"torch": "ldexp"},
    ),
    Spec(
        "lerp",
        lerp,
        typical=[(-10, 10), (-10, 10), (0, 1)],
        regions=[[(-10, 10), (-10, 10), (-3, 3)]],
        bound=2,
        draw=near_the_zero,
        peers={"torch": "lerp"},
    ),
]
