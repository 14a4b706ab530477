"""First and second derivatives of every function against MPFR, over the whole domain."""

import itertools
import math

import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.devices import Arrays
from lastbit.accuracy.measure import Reference
from lastbit.accuracy.samples import samples
from numpy.testing import assert_allclose
from support import FLOATS

from tools.derivatives.measure import Derivatives, forward, reverse, sampled, specs

SPECS = specs()
UNARY = [name for name, spec in SPECS.items() if spec.slope]
INF = math.inf


def assert_within_bounds(derivatives):
    for order in 1, 2:
        for places, how, worst in derivatives.measure(order):
            assert worst.share < 1, f"by {places}, {how}: {worst}"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SPECS)
def test_first_and_second_derivatives(name, dtype):
    assert_within_bounds(sampled(SPECS[name], dtype, 100))


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("pow", (-1, 2.0**25)),
        ("pow", (1e-8, -1.1)),
        ("pow", (1e-37, -0.05)),
        ("pow", (1e-30, 2)),
        ("pow", (2, 0)),
        ("hypot", (9, 1e-3)),
        ("hypot", (1e-45, 1e-45)),
        ("atan2", (1e-45, 2.0**-8)),
        ("div", (1e-45, 1e-3)),
        ("erfcx", (7013.2,)),
        ("logaddexp", (0.1, 80.3)),
        ("sinc", (0.5873488187789917,)),
        ("ndtri_exp", (-1.795e-20,)),
    ],
)
def test_arguments_at_which_the_textbook_formula_fails(name, at):
    assert_within_bounds(Derivatives(SPECS[name], [np.float32([x]) for x in at]))


@pytest.mark.parametrize("function", [lb.polygamma, lb.zeta])
def test_derivatives_at_the_poles_of_zeta_are_infinite(function):
    order, x = np.meshgrid([2.0, 3, 300], [0, -1, -1e30])
    first = lb.derivative(function, 1)
    assert np.isinf([first(order, x), lb.derivative(first, 1)(order, x)]).all()


@pytest.mark.parametrize("name", UNARY)
def test_first_derivatives_of_one_argument_in_every_dtype(name):
    """With more samples than differences allow, and with the infinities."""
    spec, function = SPECS[name], getattr(lb, name)
    for dtype in FLOATS:
        (x,) = samples(spec, dtype, 300 if dtype.itemsize == 2 else 3000)
        with np.errstate(invalid="ignore"):
            x = x[~np.isnan(function(x))]
        reference = Reference(spec.derivative(), [x])
        y = Arrays().evaluate(lb.derivative(function), spec, [x])
        y = np.where(y == 0, np.copysign(0, reference.truth).astype(y.dtype), y)
        assert (worst := reference.worst(y)).error < 8, f"{dtype}: {worst}"


@pytest.mark.parametrize("name", UNARY)
def test_second_derivatives_have_their_limits_at_infinity(name):
    function = getattr(lb, name)
    for dtype, inner, outer in itertools.product(FLOATS[2:], *[(forward, reverse)] * 2):
        x = np.array([-INF, INF], dtype)
        # Left of 0, gamma's poles go on, and entr is -inf.
        x = x[~np.isnan(function(x)) & ((x > 0) | ("gamma" not in name and name != "entr"))]
        second = outer(inner(function, 0, 1), 0, 1)
        assert_allclose(second(x), second(np.nextafter(x, 0)), 1e-6, 1e-36, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "at", "first", "second"),
    [
        ("pow", (0, 0), (0, 0), (0, None, None)),
        ("pow", (0, 2), (0, 0), (2, 0, 0)),
        ("pow", (INF, -1), (0, 0), (0, 0, 0)),
        ("pow", (0.5, INF), (0, 0), (0, 0, 0)),
        ("pow", (INF, 1), (1, INF), (0, INF, INF)),
        ("hypot", (0, 0), (0, 0), (0, 0, 0)),
        ("hypot", (-INF, 2), (-1, 0), (0, 0, 0)),
        ("atan2", (0, 0), (0, 0), (0, 0, 0)),
        ("atan2", (INF, 2), (0, 0), (0, 0, 0)),
        ("div", (3, INF), (0, 0), (0, 0, 0)),
        ("logaddexp", (-INF, 2), (0, 1), (0, 0, 0)),
        ("logaddexp", (-INF, -INF), (0.5, 0.5), (0.25, -0.25, 0.25)),
        ("xlogy", (0, 0), (-INF, 0), (0, INF, 0)),
        ("xlog1py", (0, -1), (-INF, 0), (0, INF, 0)),
    ],
)
def test_kinks_and_infinite_arguments(name, at, first, second):
    function = getattr(lb, name)
    for dtype, mode in itertools.product(FLOATS[2:], (forward, reverse)):
        arguments = [np.array([x], dtype) for x in at]
        assert tuple(mode(function, k, 1)(*arguments).item() for k in range(2)) == first
        for j, k in np.ndindex(2, 2):
            found = mode(mode(function, j, 1), k, 1)(*arguments).item()
            assert second[j + k] in (None, found), (j, k, found)


@pytest.mark.parametrize("mode", [forward, reverse])
@pytest.mark.parametrize(
    ("name", "place", "at", "seed", "expected"),
    [
        ("log", 0, [1e-39], 1e-10, 1e29),
        ("log2", 0, [1e-39], 1e-10, 1e29 / math.log(2)),
        ("log10", 0, [1e-39], 1e-10, 1e29 / math.log(10)),
        ("logit", 0, [1e-39], 1e-10, 1e29),
        ("log1mexp", 0, [-1e-39], 1e-10, -1e29),
        ("reciprocal", 0, [1e-25], 1e-20, -1e30),
        ("rsqrt", 0, [1e-30], 1e-20, -0.5e25),
        ("square", 0, [3e38], 1e-10, 6e28),
        ("erf", 0, [11], 1e30, 2e30 / math.sqrt(math.pi) * math.exp(-121)),
        ("div", 0, [1, 1e-39], 1e-10, 1e29),
        ("div", 1, [1, 1e-25], 1e-20, -1e30),
        ("div", 1, [1, 1e30], 1e30, -1e-30),
        ("xlogy", 1, [1e20, 1e-25], 1e-20, 1e25),
        ("xlog1py", 1, [1e-20, 1e30], 1e30, 1e-20),
    ],
)
def test_a_seed_makes_up_for_a_partial_that_is_out_of_range(mode, name, place, at, seed, expected):
    found = mode(getattr(lb, name), place, seed)(*np.float32(at)[:, None])
    assert_allclose(found, expected, 1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "div",
        "pow",
        "hypot",
        "atan2",
        "logaddexp",
        "xlogy",
        "erf_grad",
        "erfcx",
        "log_ndtr",
        "logit",
    ],
)
def test_third_derivatives_match_differences(name, rng):
    spec = SPECS[name]
    at = [
        rng.uniform(low + (high - low) / 8, high - (high - low) / 8, 20)
        for low, high in spec.typical
    ]
    for i, j, k in itertools.product(range(len(at)), repeat=3):
        second = lb.derivative(lb.derivative(getattr(lb, name), i), j)
        above, below = (second(*at[:k], at[k] + h, *at[k + 1 :]) for h in (1e-6, -1e-6))
        assert_allclose(lb.derivative(second, k)(*at), (above - below) / 2e-6, 1e-5, 1e-6)
