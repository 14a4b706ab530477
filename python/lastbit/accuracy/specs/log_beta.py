"""betaln and log_poch."""

import gmpy2
import numpy as np
from gmpy2 import mpfr

from .. import variates
from ..samples import Array
from ..spec import Spec
from ..tails import log_beta, log_gamma, spare_bits

INF = gmpy2.inf()


def is_pole(x: mpfr) -> bool:
    return bool(x == -INF or (x <= 0 and gmpy2.is_integer(x)))


def betaln(a: mpfr, b: mpfr) -> mpfr:
    if gmpy2.is_nan(a) or gmpy2.is_nan(b) or a == b == INF:
        return gmpy2.nan()
    a, b = sorted([a, b])
    if b == INF or a in (-INF, 0) or b == 0:
        return -INF if a > 0 else INF
    with spare_bits(a, b, a / b):
        if is_pole(a) and b > 0 and is_pole(a + b):  # as in SciPy, two poles leave their ratio
            return log_beta(1 - a - b, b)
        return INF if is_pole(a) or is_pole(b) else log_beta(a, b)


def log_poch(x: mpfr, n: mpfr) -> mpfr:
    if not (x >= 0 and x + n >= 0):
        return gmpy2.nan()
    if n == 0 or x == 0:
        return -INF if n else mpfr(0)
    if INF in (x, n):
        return n * INF
    with spare_bits(x, n, x / n):
        return log_gamma(x + n) - log_gamma(x)


def draw_betaln(rng: np.random.Generator, count: int) -> list[Array]:
    return [variates.shapes(rng, count) * rng.choice([1, 1, 1, 1, -1], count) for _ in "ab"]


def draw_log_poch(rng: np.random.Generator, count: int) -> list[Array]:
    x, n = variates.shapes(rng, count), variates.shapes(rng, count)
    return [x, variates.mixture(rng, n, n, -n, -x * variates.probabilities(rng, count))]


SPECS = [
    Spec(
        "betaln",
        betaln,
        typical=[(0.1, 20), (0.1, 20)],
        points=[7.25],
        floor=lambda dtype, a, b: 1,
        double_bound=lambda a, b: 8,
        shapes=[0, 1],
        draw=draw_betaln,
        peers={"scipy": "special.betaln"},
    ),
    Spec(
        "log_poch",
        log_poch,
        typical=[(0.1, 20), (0, 20)],
        points=[8],
        floor=lambda dtype, x, n: min(1, abs(n)),
        double_bound=lambda x, n: 8,
        shapes=[0, 1],
        draw=draw_log_poch,
    ),
]
