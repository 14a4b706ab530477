"""Errors of first and second derivatives, by every argument and in both modes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import gmpy2
import lastbit as lb
import numpy as np
from gmpy2 import mpfr
from lastbit.accuracy.arb import is_cut_off
from lastbit.accuracy.devices import Arrays, Function
from lastbit.accuracy.measure import FORMATS, PRECISION, Reference, Worst
from lastbit.accuracy.samples import Array, samples
from lastbit.accuracy.spec import Spec, all_specs

from .differences import true_derivative

Places = tuple[int, ...]

# Relative bounds of derivatives by shape parameters and orders, by dtype and order of derivative.
_BY_SHAPES = {("float32", 2): 1e-4, ("float64", 1): 1e-13, ("float64", 2): 1e-9}

# Their shape parameters are counts, by which they are step functions.
_DISCRETE = ("bdtr", "bdtrc", "nbdtr", "nbdtrc", "pdtr", "pdtrc")

# Differences take seconds for each of their poles, so those are left out.
_SLOW_AT_POLES = ("polygamma", "zeta")

# Exact functions whose derivatives round. They have no Spec, since IEEE 754 defines their values.
_EXACT = [
    Spec("sqrt", gmpy2.sqrt, [(0, 100)], slope=lambda x: gmpy2.rec_sqrt(x) / 2),
    Spec("reciprocal", lambda x: 1 / x, [(0.1, 10)], slope=lambda x: -1 / (x * x)),
    Spec("square", gmpy2.square, [(-10, 10)], slope=lambda x: 2 * x),
    Spec("div", gmpy2.div, [(-10, 10), (-10, 10)]),
]


def specs() -> dict[str, Spec]:
    return all_specs() | {spec.name: spec for spec in _EXACT}


def forward(f: Function, place: int, seed: float) -> Function:
    """The derivative by one argument times `seed`, as a tangent."""

    def derived(*at: Any) -> Any:
        return lb.jvp(lambda x: f(*at[:place], x, *at[place + 1 :]), [at[place]], [seed])[1]

    return lb.fuse(derived)


def reverse(f: Function, place: int, seed: float) -> Function:
    """The same, as a gradient."""

    def derived(*at: Any) -> Any:
        return lb.vjp(lambda x: f(*at[:place], x, *at[place + 1 :]), [at[place]], [seed])[0]

    return lb.fuse(derived)


class Derivatives:
    """Of one function, at the samples where it has a value and the arguments are finite."""

    def __init__(self, spec: Spec, arguments: Sequence[Array]) -> None:
        self.spec = spec
        self.function = getattr(lb, spec.name)
        values = Arrays().evaluate(self.function, spec, arguments)
        with np.errstate(invalid="ignore"):
            usable = ~np.isnan(values)
            usable &= np.isfinite(arguments).all(axis=0)
            if len(arguments) > 1:
                usable &= np.any(arguments, axis=0)  # the origin is a kink of most
        if spec.name in ("i1e", "elu"):
            usable &= arguments[0] != 0  # a derivative jumps there
        for k in np.flatnonzero(usable & np.isinf(values)).tolist():
            with gmpy2.context(precision=PRECISION):
                value = spec.truth(*(mpfr(float(a[k])) for a in arguments))
            is_slow = spec.name in _SLOW_AT_POLES and gmpy2.is_infinite(value)
            usable[k] = not (is_cut_off(value) or is_slow)
        self.arguments = [a[usable] for a in arguments]
        self.dtype = arguments[0].dtype
        self.top = FORMATS[self.dtype.name][1]
        counts = spec.shapes if spec.name in _DISCRETE else spec.whole
        self.variables = [k for k in range(len(arguments)) if k not in counts]
        self.truth = cache(self._truth)
        self.floor = cache(self._floor)

    def measure(self, order: int) -> Iterator[tuple[Places, str, Worst]]:
        """The worst error for each choice of arguments, modes and seeds."""
        far = 1.3 * 2.0 ** (self.top // 2 if order == 1 else self.top // 8)
        seeds = [(1.0,) * order]
        for k, seed in itertools.product(range(order), (far, -1 / far)):
            seeds.append(tuple(float(self.dtype.type(seed)) if j == k else 1 for j in range(order)))
        for places, factors in itertools.product(
            itertools.product(self.variables, repeat=order), seeds
        ):
            arguments = self._counted(places, is_scaled=math.prod(factors) != 1)
            if not arguments[0].size:
                continue
            spec = self._spec(places, math.prod(factors))
            reference = Reference(spec, arguments)
            for modes in itertools.product((forward, reverse), repeat=order):
                function = self.function
                for mode, place, seed in zip(modes, places, factors, strict=True):
                    function = mode(function, place, seed)
                y = Arrays().evaluate(function, self.spec, arguments)
                how = " then ".join(
                    f"{mode.__name__} with {seed:.3g}"
                    for mode, seed in zip(modes, factors, strict=True)
                )
                yield places, how, self._worst(reference, spec, places, math.prod(factors), y)

    def _truth(self, places: Places, at: tuple[float, ...]) -> mpfr:
        if not self.spec.slope:
            return true_derivative(self.spec.truth, at, places, self.top)
        if len(places) == 2:
            return true_derivative(self.spec.slope, at, places[1:], self.top)
        with gmpy2.context(precision=PRECISION):
            return self.spec.slope(mpfr(at[0]))

    def _floor(self, places: Places, at: tuple[float, ...]) -> float:
        """Next to a zero of the derivative, its size nearby.

        That is the lesser of its sizes a quarter of an argument (or of 1) to either side, if its
        sign differs there.
        """
        floor = 0.0
        if self.spec.slope_floor and len(places) == 1:
            floor = self.spec.slope_floor(self.dtype.name, *at)
        for k in self.variables:
            for distance in {abs(at[k]) / 4, min(abs(at[k]), 1) / 4}:
                sides = [(*at[:k], at[k] + d, *at[k + 1 :]) for d in (distance, -distance)]
                if np.isfinite(sides).all():
                    a, b = (self.truth(places, side) for side in sides)
                    floor = max(floor, float(min(abs(a), abs(b))) if a * b < 0 else 0)
        return min(floor, 2.0**self.top)

    def _counted(self, places: Places, is_scaled: bool) -> list[Array]:
        """A seed cannot bring back a derivative that has overflowed or underflowed by itself."""
        rows = zip(*(a.tolist() for a in self.arguments), strict=True)
        sizes = [abs(self.truth(tuple(sorted(places)), at)) for at in rows]
        limit = 2.0 ** (self.top - 1 if len(places) == 1 else self.top * 3 // 4)
        counts = [1 / limit < y < limit if is_scaled else not gmpy2.is_nan(y) for y in sizes]
        return [a[np.array(counts, bool)] for a in self.arguments]

    def _spec(self, places: Places, seed: float) -> Spec:
        def truth(*at: mpfr) -> mpfr:
            return seed * self.truth(tuple(sorted(places)), tuple(map(float, at)))

        spec = Spec(self.spec.name, truth, self.spec.typical)
        relative = _BY_SHAPES.get((self.dtype.name, len(places)))
        if relative and set(places) & set(self.spec.shapes):
            ulps = relative * 2.0 ** FORMATS[self.dtype.name][0]

            def bound(*at: float) -> float:
                return ulps * max(abs(math.frexp(float(truth(*at)))[0]), 0.5)

            return replace(spec, bound=0, extra_bound=bound)
        is_plain = len(places) == 1 and len(self.arguments) == 1 and seed == 1
        return replace(spec, bound=8 if is_plain else 16)

    def _worst(
        self, reference: Reference, spec: Spec, places: Places, seed: float, y: Array
    ) -> Worst:
        with np.errstate(all="ignore"):
            true = reference.truth.astype(y.dtype)
        # A zero may have either sign. At a pole, the sign may depend on the side.
        y = np.where((y == 0) & (true == 0), true, y)
        whole = (reference.inputs == np.rint(reference.inputs)) & (abs(reference.inputs) < 2**53)
        for k in np.flatnonzero(whole.any(axis=1) & np.isinf(true) & ~np.isfinite(y)).tolist():
            if gmpy2.is_infinite(spec.truth(*reference.inputs[k])) or not reference.inputs[k].all():
                y[k] = true[k]
        # Floors take time, so they are found only as far as they could lower the worst error.
        errors = reference.errors(y)

        def floor(_: str, *at: float) -> float:
            return abs(seed) * self.floor(tuple(sorted(places)), at)

        worst = None
        for k in np.argsort(-errors).tolist():
            if worst and errors[k] <= worst.error:
                break
            at = [column[k : k + 1].astype(y.dtype) for column in reference.inputs.T]
            own = Reference(replace(spec, floor=floor), at).worst(y[k : k + 1])
            worst = own if not worst or own.error > worst.error else worst
        assert worst is not None
        return worst


def sampled(spec: Spec, dtype: str, count: int, seed: int = 0) -> Derivatives:
    """With shape parameters, only a few usual arguments.

    True values then take much longer, and at large shapes have too few bits for differences.
    """
    if not spec.shapes:
        return Derivatives(spec, samples(spec, dtype, count, seed))
    rng, few = np.random.default_rng(seed), max(spec.affordable(count), 1)
    return Derivatives(spec, [rng.uniform(*box, few).astype(dtype) for box in spec.typical])
