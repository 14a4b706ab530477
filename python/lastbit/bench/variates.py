"""Arguments of a cdf as a statistician has them: many shapes, and a variate that goes with each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lastbit as lb

from .arrays import PERIOD, Array

LOG_SHAPES = (-2, 6)  # from 0.14 to 400
SCALAR_SHAPES = (2.5, 7)


def _binomial(a: Any, b: Any, u: Any) -> Sequence[Any]:
    k, failures = np.floor(a), np.ceil(b)
    return k, k + failures, lb.betaincinv(k + 1, failures, u)


def _negative_binomial(a: Any, b: Any, u: Any) -> Sequence[Any]:
    k, n = np.floor(a), np.ceil(b)
    return k, n, lb.betaincinv(n, k + 1, u)


# From two shapes and a uniform draw.
_FAMILIES: dict[str, Callable[[Any, Any, Any], Sequence[Any]]] = {
    "gammainc gammaincc log_gammainc log_gammaincc": lambda a, b, u: (a, lb.gammaincinv(a, u)),
    "chdtr chdtrc": lambda a, b, u: (b, lb.chdtri(b, u)),
    "pdtr pdtrc": lambda a, b, u: (np.floor(a), lb.gammaincinv(np.floor(a) + 1, u)),
    "betainc betaincc log_betainc log_betaincc": lambda a, b, u: (a, b, lb.betaincinv(a, b, u)),
    "stdtr": lambda a, b, u: (b, lb.stdtrit(b, u)),
    "fdtr fdtrc": lambda a, b, u: (a, b, lb.fdtri(a, b, u)),
    "bdtr bdtrc": _binomial,
    "nbdtr nbdtrc": _negative_binomial,
    "gammaincinv gammainccinv": lambda a, b, u: (a, u),
    "chdtri stdtrit": lambda a, b, u: (b, u),
    "betaincinv betainccinv fdtri": lambda a, b, u: (a, b, u),
    "betaln log_poch": lambda a, b, u: (a, np.exp(np.interp(u, (0, 1), LOG_SHAPES))),
}
VARIATES = {name: draw for names, draw in _FAMILIES.items() for name in names.split()}


def variates(name: str, size: int, dtype: str, scalars: bool) -> list[Array]:
    rng = np.random.default_rng(0)
    shapes = np.exp(rng.uniform(*LOG_SHAPES, (2, PERIOD)))
    a, b = np.outer(SCALAR_SHAPES, np.ones(PERIOD)) if scalars else shapes
    return [np.resize(x.astype(dtype), size) for x in VARIATES[name](a, b, rng.random(PERIOD))]
