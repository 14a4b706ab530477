"""Derivatives against true ones over the whole domain, and against differences in MPFR."""

from dataclasses import replace

import gmpy2
import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.devices import Arrays
from lastbit.accuracy.measure import Reference
from lastbit.accuracy.samples import samples
from lastbit.accuracy.spec import Spec, all_specs
from support import FLOATS

EXACT = [
    Spec("sqrt", gmpy2.sqrt, [(0, 100)], slope=lambda x: gmpy2.rec_sqrt(x) / 2),
    Spec("reciprocal", lambda x: 1 / x, [(0.1, 10)], slope=lambda x: -1 / (x * x)),
    Spec("square", gmpy2.square, [(-10, 10)], slope=lambda x: 2 * x),
    Spec("div", gmpy2.div, [(-10, 10), (-10, 10)]),
]
SPECS = all_specs() | {spec.name: spec for spec in EXACT}
UNARY = [name for name, spec in SPECS.items() if len(spec.typical) == 1]
BINARY = [name for name, spec in SPECS.items() if len(spec.typical) == 2]


def difference(truth, place):
    """The central difference by one argument, good to 100 bits."""

    def slope(*arguments):
        with gmpy2.context(precision=256):
            step = gmpy2.exp2(-56)
            above, below = list(arguments), list(arguments)
            above[place] += step
            below[place] -= step
            return (truth(*above) - truth(*below)) / (2 * step)

    return slope


def worst_error(function, spec, arguments):
    """A derivative's zero may have either sign."""
    reference = Reference(spec, arguments)
    y = Arrays().evaluate(function, spec, arguments)
    return reference.worst(np.where(y == 0, np.copysign(0, reference.truth).astype(y.dtype), y))


def typical(spec, rng, dtype, count):
    return [rng.uniform(low, high, count).astype(dtype) for low, high in spec.typical]


@pytest.mark.parametrize("name", UNARY)
def test_first_derivatives_are_under_8_ulp(name):
    spec, function = SPECS[name], getattr(lb, name)
    for dtype in FLOATS:
        (x,) = samples(spec, dtype, 300 if dtype.itemsize == 2 else 3000)
        with np.errstate(invalid="ignore"):
            x = x[~np.isnan(function(x))]
        worst = worst_error(lb.derivative(function), spec.derivative(), [x])
        assert worst.error < 8, f"{dtype}: {worst}"


@pytest.mark.parametrize("name", BINARY)
def test_partial_derivatives(name, rng):
    """In `pow` and `logaddexp`, a rounded difference of up to 20 enters an exponent."""
    spec = SPECS[name]
    floor = (lambda *_: 1) if name == "mvlgamma" else None
    for place in {0, 1} - set(spec.whole):
        slope = replace(spec, truth=difference(spec.truth, place), floor=floor, extra_bound=None)
        for dtype in FLOATS[2:]:
            arguments = typical(spec, rng, dtype, 200)
            worst = worst_error(lb.derivative(getattr(lb, name), place), slope, arguments)
            bound = 16 if spec.double_bound else 32 if name in ("pow", "logaddexp") else 8
            if place in spec.shapes and dtype == np.float64:
                bound = 1e-13 * 2**53
            assert worst.error < bound, f"{dtype}: {worst}"


@pytest.mark.parametrize("name", UNARY)
def test_second_derivatives(name, rng):
    spec = SPECS[name]
    (x,) = typical(spec, rng, np.float64, 100)
    true = Reference(replace(spec, truth=difference(spec.slope, 0)), [x]).truth
    second = lb.derivative(lb.derivative(getattr(lb, name)))
    np.testing.assert_allclose(second(x), true, rtol=1e-11)


@pytest.mark.parametrize("name", [name for name in BINARY if not SPECS[name].whole])
def test_second_partial_derivatives(name, rng):
    spec = SPECS[name]
    arguments = typical(spec, rng, np.float64, 30)
    for first, second in np.ndindex(2, 2):
        truth = difference(difference(spec.truth, first), second)
        true = Reference(replace(spec, truth=truth), arguments).truth
        found = lb.derivative(lb.derivative(getattr(lb, name), first), second)(*arguments)
        np.testing.assert_allclose(found, true, rtol=1e-10, atol=1e-15, err_msg=f"{first} {second}")
