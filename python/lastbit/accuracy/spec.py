"""What the accuracy tools and benchmarks need to know about one function."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from gmpy2 import mpfr

from . import specs

Interval = tuple[float, float]
SHAPE_RANGE = (1e-300, 1e15)  # where the bounds hold


@dataclass(frozen=True)
class Spec:
    name: str
    # The true value, from MPFR numbers. It takes any input, NaN and infinities too, and gives
    # the contract's result there, with the sign of zero. Relative errors must stay under 2^-65.
    truth: Callable[..., mpfr]
    # An interval per argument where users' values lie. Benchmarks draw from it uniformly.
    typical: Sequence[Interval]
    # More boxes to sample uniformly, such as tails.
    regions: Sequence[Sequence[Interval]] = ()
    # Zeros, poles and thresholds of the first argument, sampled densely from both sides.
    points: Sequence[float] = ()
    # Errors are under `bound` ULP of max(|result|, floor(dtype's name, *arguments)).
    bound: float = 1
    floor: Callable[..., float] | None = None
    # ULP to add to `bound`, where that depends on the arguments.
    extra_bound: Callable[..., float] | None = None
    # float64's bound where it differs, as a function of the arguments.
    double_bound: Callable[..., float] | None = None
    # The positions of shape parameters, whose samples are held to SHAPE_RANGE.
    shapes: Sequence[int] = ()
    # draw(rng, count) gives arguments that depend on each other, as a shape and its variate do.
    draw: Callable[[np.random.Generator, int], Sequence[Any]] | None = None
    # The arguments that are whole numbers, by position, with their least and greatest samples.
    whole: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    # The true derivative of a one-argument function, and the floor of its 8 ULP bound.
    slope: Callable[[mpfr], mpfr] | None = None
    slope_floor: Callable[..., float] | None = None
    # The same function elsewhere: {"numpy": "exp", "scipy": "special.erf", "torch": "erf"}.
    peers: Mapping[str, str] = field(default_factory=dict)
    # Marks, in arrays of the arguments, those at which a peer would loop for hours.
    stalls_peers: Callable[..., Any] | None = None

    def affordable(self, count: int) -> int:
        """How many samples a test takes: with shapes, a true value costs up to a millisecond."""
        return count // 25 if self.shapes else count

    def derivative(self) -> "Spec":
        if self.slope is None:
            raise ValueError(f"{self.name} has no reference derivative")
        return replace(self, truth=self.slope, bound=8, floor=self.slope_floor, slope=None)


@cache
def all_specs() -> dict[str, Spec]:
    names = (module.name for module in pkgutil.iter_modules(specs.__path__))
    modules = (importlib.import_module(f"{specs.__name__}.{name}") for name in names)
    return {spec.name: spec for module in modules for spec in module.SPECS}
