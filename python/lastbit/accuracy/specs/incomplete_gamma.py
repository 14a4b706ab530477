"""The incomplete gamma functions, their inverses, and the chi-squared and Poisson distributions."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import gmpy2
import numpy as np
from gmpy2 import mpfr

import lastbit as lb

from .. import variates
from ..samples import Array
from ..spec import Spec
from ..tails import Tails, gamma_tails, quantile, quantile_bound

BOUND = 8


def tails(a: mpfr, x: mpfr) -> Tails:
    none, everything = x == 0 or a == gmpy2.inf(), a == 0 or x == gmpy2.inf()
    if not (a >= 0 and x >= 0) or (none and everything):
        return Tails.certain(None)
    return Tails.certain(everything) if none or everything else gamma_tails(a, x)


def poisson(k: mpfr, m: mpfr) -> Tails:
    return tails(gmpy2.rint_floor(k) + 1, m) if k >= 0 else Tails.certain(None)


@lru_cache(maxsize=1 << 16)
def inverse(a: mpfr, p: mpfr, upper: bool) -> tuple[mpfr, mpfr]:
    """The quantile, and its slope. lastbit's own is only where the search starts."""
    if a >= 0 and p in (0, 1):
        return mpfr(0) if p == upper else gmpy2.inf(), gmpy2.nan()
    if not (0 < a < gmpy2.inf() and 0 < p < 1):
        return gmpy2.nan(), gmpy2.nan()
    start = gmpy2.log((lb.gammainccinv if upper else lb.gammaincinv)(float(a), float(p)))
    u, density = quantile(lambda u: gamma_tails(a, gmpy2.exp(u)), p, upper, start)
    return gmpy2.exp(u), gmpy2.exp(u - density)


def distribution(name: str, truth: Callable[..., mpfr], scale: float = 1, **peers: str) -> Spec:
    def draw(rng: np.random.Generator, count: int) -> Sequence[Array]:
        return [scale * each for each in variates.gamma_arguments(rng, count)]

    if not name.startswith("log"):
        peers["scipy"] = f"special.{name}"
    return Spec(
        name,
        truth,
        typical=[(0.1, 20), (0, 30)],
        points=[7.25, 12],
        double_bound=lambda a, x: BOUND,
        shapes=[0],
        draw=draw,
        peers=peers,
    )


def inverse_spec(name: str, upper: bool, scale: int = 1) -> Spec:
    def bound(a: float, p: float) -> float:
        x, slope = inverse(mpfr(a) / scale, mpfr(p), upper)
        return quantile_bound(BOUND, p, scale * x, scale * slope)

    return Spec(
        name,
        lambda a, p: scale * inverse(a / scale, p, upper)[0],
        typical=[(0.1, 20), (0, 1)],
        double_bound=bound,
        shapes=[0],
        draw=lambda rng, count: [variates.shapes(rng, count), variates.probabilities(rng, count)],
        peers={"scipy": f"special.{name}"},
    )


SPECS = [
    distribution("gammainc", lambda a, x: gmpy2.exp(tails(a, x).lower), torch="special.gammainc"),
    distribution("gammaincc", lambda a, x: gmpy2.exp(tails(a, x).upper), torch="special.gammaincc"),
    distribution("log_gammainc", lambda a, x: tails(a, x).lower),
    distribution("log_gammaincc", lambda a, x: tails(a, x).upper),
    distribution("chdtr", lambda v, x: gmpy2.exp(tails(v / 2, x / 2).lower), scale=2),
    distribution("chdtrc", lambda v, x: gmpy2.exp(tails(v / 2, x / 2).upper), scale=2),
    distribution("pdtr", lambda k, m: gmpy2.exp(poisson(k, m).upper)),
    distribution("pdtrc", lambda k, m: gmpy2.exp(poisson(k, m).lower)),
    inverse_spec("gammaincinv", upper=False),
    inverse_spec("gammainccinv", upper=True),
    inverse_spec("chdtri", upper=True, scale=2),
]
