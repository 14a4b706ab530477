"""The incomplete beta function, its inverses, and the t, F and binomial distributions."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import gmpy2
import numpy as np
from gmpy2 import mpfr

import lastbit as lb

from .. import variates
from ..samples import Array
from ..spec import Interval, Spec
from ..tails import Tails, beta_tails, quantile, quantile_bound

BOUND = 32
INF = gmpy2.inf()
NONE = gmpy2.nan(), gmpy2.nan()
NORMAL = mpfr(2**200)  # stands for infinitely many degrees of freedom
Draw = Callable[[np.random.Generator, int], Sequence[Array]]


def tails(a: mpfr, b: mpfr, x: mpfr) -> Tails:
    if not (a >= 0 and b >= 0 and 0 <= x <= 1) or (a == b and a in (0, INF)):
        return Tails.certain(None)
    if x in (0, 1):
        return Tails.certain(x == 1)
    if min(a, b) == 0 or max(a, b) == INF:
        return Tails.certain(a == 0 or b == INF)
    with gmpy2.context(precision=gmpy2.get_context().precision + 1100):
        y = 1 - x
    return beta_tails(a, b, x, y)


def fisher(dfn: mpfr, dfd: mpfr, x: mpfr) -> Tails:
    if not (dfn > 0 and dfd > 0 and x >= 0) or (max(dfn, dfd) == INF and x < INF):
        return Tails.certain(None)
    return Tails.certain(x == INF) if x in (0, INF) else beta_tails(dfn / 2, dfd / 2, dfn * x, dfd)


def stdtr(df: mpfr, t: mpfr) -> mpfr:
    half = gmpy2.exp(fisher(mpfr(1), min(df, NORMAL), t * t).upper) / 2
    return half if t < 0 else 1 - half


def binomial(k: mpfr, n: mpfr, p: mpfr) -> Tails:
    """The lower tail is that of the counts over k."""
    if not (gmpy2.is_finite(k) and gmpy2.is_finite(n) and 0 <= p <= 1):
        return Tails.certain(None)
    k, n = gmpy2.rint_floor(k), gmpy2.rint_trunc(n)
    if k >= n or k < 0:
        return Tails.certain(None if k > n else k < 0)
    return tails(k + 1, n - k, p)


def bdtr(k: mpfr, n: mpfr, p: mpfr) -> mpfr:
    return gmpy2.nan() if k < 0 else gmpy2.exp(binomial(k, n, p).upper)


def negative_binomial(k: mpfr, n: mpfr, p: mpfr) -> Tails:
    if not (-1 < k < INF and 1 <= n < INF):
        return Tails.certain(None)
    return tails(gmpy2.rint_trunc(n), gmpy2.rint_trunc(k) + 1, p)


# Each inverse gives the quantile and its slope. lastbit's own is only where the search starts.


def logit(a: mpfr, b: mpfr, p: mpfr, upper: bool, odds: mpfr) -> tuple[mpfr, mpfr]:
    return quantile(lambda u: beta_tails(a, b, gmpy2.exp(u), mpfr(1)), p, upper, gmpy2.log(odds))


def beta_inverse(a: mpfr, b: mpfr, p: mpfr, upper: bool) -> tuple[mpfr, mpfr]:
    if a > 0 and b > 0 and p in (0, 1):
        return mpfr(int(p != upper)), gmpy2.nan()
    if not (0 < a < INF and 0 < b < INF and 0 < p < 1):
        return NONE
    if a == b and p == 0.5:  # for tiny shapes, no precision would find it
        return p, gmpy2.exp(-beta_tails(a, b, p, p).density) / 4
    start = mpfr((lb.betainccinv if upper else lb.betaincinv)(float(a), float(b), float(p)))
    u, density = logit(a, b, p, upper, start / (1 - start))
    x = 1 / (1 + gmpy2.exp(-u))
    return x, x / (1 + gmpy2.exp(u)) * gmpy2.exp(-density)


def fdtri(dfn: mpfr, dfd: mpfr, p: mpfr) -> tuple[mpfr, mpfr]:
    if not (0 < dfn < INF and 0 < dfd < INF and 0 <= p <= 1):
        return NONE
    if p in (0, 1):
        return INF if p else mpfr(0), gmpy2.nan()
    if dfn == dfd and p == 0.5:
        return mpfr(1), gmpy2.exp(-beta_tails(dfn / 2, dfd / 2, p, p).density)
    start = lb.fdtri(float(dfn), float(dfd), float(p))
    u, density = logit(dfn / 2, dfd / 2, p, False, start * dfn / dfd)
    return gmpy2.exp(u) * dfd / dfn, gmpy2.exp(u - density) * dfd / dfn


def stdtrit(df: mpfr, p: mpfr) -> tuple[mpfr, mpfr]:
    if not (df > 0 and 0 <= p <= 1):
        return NONE
    if p in (0, 0.5, 1):
        return mpfr(0) if p == 0.5 else (p - 0.5) * INF, gmpy2.nan()
    df, start = min(df, NORMAL), mpfr(lb.stdtrit(float(df), float(p)))
    u, density = logit(mpfr(0.5), df / 2, 2 * min(p, 1 - p), True, start * start / df)
    size = gmpy2.sqrt(gmpy2.exp(u) * df)
    return size if p > 0.5 else -size, size * gmpy2.exp(-density)


def draw_fisher(rng: np.random.Generator, count: int) -> list[Array]:
    a, b, odds = variates.ratio_arguments(rng, count)
    return [2 * a, 2 * b, odds / a * b]


def draw_student(rng: np.random.Generator, count: int) -> list[Array]:
    stretch = variates.mixture(
        rng, np.ones(count), np.ones(count), variates.spread(rng, -9, 99, count)
    )
    return [variates.shapes(rng, count), variates.deviations(rng, count) * stretch]


def draw_binomial(rng: np.random.Generator, count: int) -> list[Array]:
    a, b, p = variates.beta_arguments(rng, count)
    return [np.floor(a), np.floor(a) + np.ceil(b), p]


def draw_negative_binomial(rng: np.random.Generator, count: int) -> list[Array]:
    a, b, p = variates.beta_arguments(rng, count)
    return [np.floor(b), np.ceil(a), p]


def distribution(
    name: str,
    truth: Callable[..., mpfr],
    typical: Sequence[Interval],
    draw: Draw,
    bound: Callable[..., float] = lambda *_: BOUND,
) -> Spec:
    peers = {} if name.startswith("log") else {"scipy": f"special.{name}"}
    shapes = range(len(typical) - 1)
    return Spec(name, truth, typical, double_bound=bound, shapes=shapes, draw=draw, peers=peers)


def inverse_spec(name: str, inverse: Callable[..., tuple[mpfr, mpfr]], shapes: int) -> Spec:
    solved = lru_cache(maxsize=1 << 16)(inverse)

    def draw(rng: np.random.Generator, count: int) -> list[Array]:
        return [
            *(variates.shapes(rng, count) for _ in range(shapes)),
            variates.probabilities(rng, count),
        ]

    def bound(*at: float) -> float:
        return quantile_bound(BOUND, at[-1], *solved(*map(mpfr, at)))

    return distribution(
        name, lambda *at: solved(*at)[0], [*[(0.5, 20)] * shapes, (0, 1)], draw, bound
    )


BETA = [(0.1, 20), (0.1, 20), (0, 1)], variates.beta_arguments
FISHER = [(1, 20), (1, 100), (0, 5)], draw_fisher
BINOMIAL = [(0, 20), (20, 60), (0, 1)], draw_binomial
NEGATIVE = [(0, 30), (1, 20), (0, 1)], draw_negative_binomial

SPECS = [
    distribution("betainc", lambda *at: gmpy2.exp(tails(*at).lower), *BETA),
    distribution("betaincc", lambda *at: gmpy2.exp(tails(*at).upper), *BETA),
    distribution("log_betainc", lambda *at: tails(*at).lower, *BETA),
    distribution("log_betaincc", lambda *at: tails(*at).upper, *BETA),
    distribution("stdtr", stdtr, [(1, 40), (-4, 4)], draw_student),
    distribution("fdtr", lambda *at: gmpy2.exp(fisher(*at).lower), *FISHER),
    distribution("fdtrc", lambda *at: gmpy2.exp(fisher(*at).upper), *FISHER),
    distribution("bdtr", bdtr, *BINOMIAL),
    distribution("bdtrc", lambda *at: gmpy2.exp(binomial(*at).lower), *BINOMIAL),
    distribution("nbdtr", lambda *at: gmpy2.exp(negative_binomial(*at).lower), *NEGATIVE),
    distribution("nbdtrc", lambda *at: gmpy2.exp(negative_binomial(*at).upper), *NEGATIVE),
    inverse_spec("betaincinv", lambda a, b, p: beta_inverse(a, b, p, False), shapes=2),
    inverse_spec("betainccinv", lambda a, b, p: beta_inverse(a, b, p, True), shapes=2),
    inverse_spec("stdtrit", stdtrit, shapes=1),
    inverse_spec("fdtri", fdtri, shapes=2),
]
