"""Shapes, and arguments that go with them, for the Specs of the distribution functions.

As in samples.py no libm draws them, so all machines get the same.
"""

import numpy as np

from .samples import Array, near_exp2

Generator = np.random.Generator


def mixture(rng: Generator, *choices: Array) -> Array:
    mixed: Array = np.choose(rng.integers(len(choices), size=choices[0].size), choices)
    return mixed


def spread(rng: Generator, low: float, high: float, count: int) -> Array:
    """About log-uniform, from 2^low to 2^high."""
    return near_exp2(rng.uniform(low, high, count))


def shapes(rng: Generator, count: int) -> Array:
    """Of all sizes, and dense on both sides of where the methods change."""
    borders = rng.choice([1, 4 / 3, 7.25, 8, 12, 24, 48], count)
    return mixture(
        rng,
        spread(rng, -3, 5, count),
        spread(rng, -10, 10, count),
        rng.uniform(0, 2, count),
        rng.uniform(6, 60, count),
        rng.integers(1, 60, count) / 2,
        borders * (1 + rng.uniform(-1, 1, count) * spread(rng, -30, -2, count)),
        spread(rng, 2, 49, count),
        near_exp2(-spread(rng, 0, 9.96, count)),
    )


def deviations(rng: Generator, count: int) -> Array:
    """Distances from a mean: ordinary ones, those where the methods change, and up to underflow."""
    distances: Array = rng.uniform(-1, 1, count) * rng.choice([0.5, 2, 4, 7, 40], count)
    return distances


def gamma_arguments(rng: Generator, count: int) -> list[Array]:
    a = shapes(rng, count)
    near = abs(a + deviations(rng, count) * np.sqrt(a + 0.25))
    return [
        a,
        mixture(rng, near, near, near, rng.uniform(0, 2, count), spread(rng, -12, 11, count)),
    ]


def ratio_arguments(rng: Generator, count: int) -> list[Array]:
    """Shapes, and the odds of a beta variate."""
    a, b = shapes(rng, count), shapes(rng, count)
    step = deviations(rng, count) * np.sqrt(1 / (a + 0.5) + 1 / (b + 0.5))
    ratio = np.where(abs(step) < 1, 1 + step / 2, near_exp2(step))
    return [a, b, np.maximum(a, 1) / np.maximum(b, 1) * ratio]


def beta_arguments(rng: Generator, count: int) -> list[Array]:
    a, b, odds = ratio_arguments(rng, count)
    return [a, b, odds / (1 + odds)]


def probabilities(rng: Generator, count: int) -> Array:
    return mixture(
        rng,
        rng.random(count),
        rng.random(count),
        near_exp2(-spread(rng, 0, 10.07, count)),
        1 - spread(rng, -53, -1, count),
    )
