"""The logistic family."""

import math
from collections.abc import Callable

import gmpy2
from gmpy2 import mpfr

from ..spec import Spec
from .exp import EDGES, LIMITS, TAILS

REGIONS = [[(-2, 2)], [(-40, 40)], *TAILS]
POINTS = [-700, -600, -80, -60, 60, 80, 600, 700, *EDGES, *LIMITS]


def sigmoid(x: mpfr) -> mpfr:
    return 1 / (1 + gmpy2.exp(-x))


def logit(x: mpfr) -> mpfr:
    return gmpy2.log(x) - gmpy2.log1p(-x) if x != 0.5 else mpfr(0)


def softplus(x: mpfr) -> mpfr:
    return gmpy2.log1p(gmpy2.exp(-abs(x))) + (x if x > 0 else 0)


def log1mexp(x: mpfr) -> mpfr:
    return gmpy2.log1p(-gmpy2.exp(x)) if x < -1 else gmpy2.log(-gmpy2.expm1(x))


def silu(x: mpfr) -> mpfr:
    return mpfr("-0") if x == -math.inf else x * sigmoid(x)


def silu_slope(x: mpfr) -> mpfr:
    return sigmoid(x) if gmpy2.is_infinite(x) else sigmoid(x) * (1 + x * sigmoid(-x))


def logaddexp(a: mpfr, b: mpfr) -> mpfr:
    if a == b:
        return a + gmpy2.const_log2()
    high, low = (a, b) if a > b else (b, a)
    return high + gmpy2.log1p(gmpy2.exp(low - high))


def times(logarithm: Callable[[mpfr], mpfr]) -> Callable[[mpfr, mpfr], mpfr]:
    return lambda x, y: mpfr(0) if x == 0 and not gmpy2.is_nan(y) else x * logarithm(y)


SPECS = [
    Spec(
        "sigmoid",
        sigmoid,
        typical=[(-10, 10)],
        regions=[*REGIONS, [(-18, -17.6)], [(-38, -37.7)]],
        points=[18, 38, *POINTS],
        slope=lambda x: sigmoid(x) * sigmoid(-x),
        peers={"scipy": "special.expit", "torch": "sigmoid"},
    ),
    Spec(
        "logit",
        logit,
        typical=[(0, 1)],
        regions=[[(0.2, 0.8)]],
        points=[0.25, 1 / 3, 0.375, 0.4, 0.5, 0.6, 0.625, 2 / 3, 0.75, 2**-126, 2**-1022],
        slope=lambda x: 1 / (x * (1 - x)),
        peers={"scipy": "special.logit", "torch": "logit"},
    ),
    Spec(
        "log_sigmoid",
        lambda x: -softplus(-x),
        typical=[(-10, 10)],
        regions=[[(-high, -low)] for [(low, high)] in REGIONS],
        points=[-point for point in POINTS],
        slope=lambda x: sigmoid(-x),
        peers={"scipy": "special.log_expit", "torch": "nn.functional.logsigmoid"},
    ),
    Spec(
        "softplus",
        softplus,
        typical=[(-10, 10)],
        regions=REGIONS,
        points=POINTS,
        slope=sigmoid,
        peers={"scipy": "special.softplus", "torch": "nn.functional.softplus"},
    ),
    Spec(
        "log1mexp",
        log1mexp,
        typical=[(-10, 0)],
        regions=[[(-2, 0)], [(-40, 0)], [(-105, -75)], [(-746, -695)]],
        points=[-(2**-126), -(2**-1022), -math.log(4), -20, -45, *(x for x in POINTS if x < 0)],
        slope=lambda x: -1 / abs(gmpy2.expm1(-x)),
    ),
    Spec(
        "silu",
        silu,
        typical=[(-10, 10)],
        regions=[*REGIONS, [(-110, -75)], [(-753, -695)]],
        points=[2**-125, 2**-1021, *POINTS],
        slope=silu_slope,
        slope_floor=lambda _, x: float(-2 < x < 0),
        peers={"torch": "nn.functional.silu"},
    ),
    Spec(
        "logaddexp",
        logaddexp,
        typical=[(-10, 10), (-10, 10)],
        regions=[
            [(-1, 0), (-1, 0)],
            [(-0.01, 0.01), (-10, 0)],
            [(-1e-30, 1e-30), (-105, -60)],
            [(-1e-300, 1e-300), (-746, -680)],
            [(-1000, 1000), (-1000, 1000)],
        ],
        bound=2,
        floor=lambda _, a, b: abs(max(a, b)),
        peers={"numpy": "logaddexp", "torch": "logaddexp"},
    ),
    Spec(
        "xlogy",
        times(gmpy2.log),
        typical=[(0, 10), (0, 10)],
        regions=[[(-2, 2), (0.5, 2)]],
        bound=2,
        peers={"scipy": "special.xlogy", "torch": "xlogy"},
    ),
    Spec(
        "xlog1py",
        times(gmpy2.log1p),
        typical=[(0, 10), (-1, 10)],
        regions=[[(-2, 2), (-0.5, 1)]],
        bound=2,
        peers={"scipy": "special.xlog1py", "torch": "special.xlog1py"},
    ),
]
