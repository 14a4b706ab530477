"""elu, and the tanh form of gelu."""

import math

import gmpy2
from gmpy2 import mpfr

from ..spec import Spec
from .logistic import sigmoid


def _logit_and_rate(x: mpfr) -> tuple[mpfr, mpfr]:
    scale, cubic = gmpy2.sqrt(8 / gmpy2.const_pi()), mpfr("0.044715") * x * x
    return scale * x * (1 + cubic), scale * (1 + 3 * cubic)


def gelu_tanh(x: mpfr) -> mpfr:
    return mpfr("-0") if x == -math.inf else x * sigmoid(_logit_and_rate(x)[0])


def gelu_tanh_slope(x: mpfr) -> mpfr:
    v, rate = _logit_and_rate(x)
    return sigmoid(v) if gmpy2.is_infinite(x) else sigmoid(v) * (1 + x * rate * sigmoid(-v))


SPECS = [
    Spec(
        "elu",
        lambda x, alpha: x if x > 0 else alpha * gmpy2.expm1(x),
        typical=[(-10, 10), (0, 2)],
        regions=[[(-1, 0), (0.5, 2)], [(-50, 0), (0.5, 2)], [(-800, 0), (0.5, 2)]],
        points=[-24, -44, -math.log(2) / 2],
    ),
    Spec(
        "gelu_tanh",
        gelu_tanh,
        typical=[(-6, 6)],
        regions=[[(-1, 1)], [(-12, -8)], [(-23, -19)], [(-23, 23)]],
        points=[2**-125, 2**-1021, 2**-28, 2**-100, 8.5, -8.5, 19.75, -19.75, -12, -23],
        slope=gelu_tanh_slope,
        slope_floor=lambda _, x: float(-2 < x < 0),
    ),
]
