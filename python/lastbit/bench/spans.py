"""Where a one-argument function's inputs lie, other than over its typical range."""

import math
import random

import ml_dtypes
import numpy as np

from .functions import Function, Interval


def exponents(dtype: str) -> range:
    """Of every binade, subnormal ones too, but the last."""
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return range(info.minexp - info.nmant, info.maxexp - 1)


def binades(function: Function, exponent: int) -> list[Interval]:
    """Those of the two, one of each sign, whose inputs have results."""
    low = math.ldexp(1, exponent)
    probe = np.array([1.37 * low])
    signed = {1: (low, 2 * low), -1: (-2 * low, -low)}
    return [span for sign, span in signed.items() if not np.isnan(function.ours()(sign * probe))]


def drawn_binade(rng: random.Random, function: Function, dtype: str) -> Interval:
    """Half of them are from 1/4 to 1024, where tails begin and results overflow."""
    while True:
        exponent = rng.choice(rng.choice([exponents(dtype), range(-2, 10)]))
        if found := binades(function, exponent):
            return rng.choice(found)


def drawn_range(rng: random.Random, function: Function) -> Interval:
    """Between two points of the whole usual range."""
    low, high = sorted(rng.uniform(*function.usual) for _ in range(2))
    return low, high
