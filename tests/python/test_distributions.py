"""What the incomplete gamma and beta functions promise beyond each value's bound."""

import functools
import itertools
import math
import subprocess
import sys

import gmpy2
import lastbit as lb
import numpy as np
import pytest
import scipy.special
from lastbit._functions import OPERATIONS
from lastbit.accuracy import variates
from lastbit.accuracy.spec import all_specs
from support import FLOATS, assert_same

SPECS = {
    name: spec
    for name, spec in all_specs().items()
    if OPERATIONS[name][0] in ("incomplete_gamma", "incomplete_beta", "log_beta")
}
INVERSES = {"gammaincinv": "gammainc", "gammainccinv": "gammaincc", "chdtri": "chdtrc"}
INVERSES |= {"betaincinv": "betainc", "betainccinv": "betaincc"}
INVERSES |= {"stdtrit": "stdtr", "fdtri": "fdtr"}
FALLING = ("gammaincc", "chdtrc", "pdtr", "betaincc", "fdtrc", "bdtr", "nbdtrc")
CDFS = sorted(SPECS.keys() - INVERSES.keys() - {"betaln", "log_poch"})
wide = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)


def bound_of(name, dtype):
    return 1 if dtype == np.float32 else 8 if OPERATIONS[name][0] == "incomplete_gamma" else 32


def drawn(name, rng, dtype, count):
    with np.errstate(over="ignore"):
        return [a.astype(dtype) for a in SPECS[name].draw(rng, count)]


def moved(x, ulps):
    """Finite values, by that many floats; they stop at 0."""
    steps = np.where(np.signbit(x), -ulps, ulps)
    word = np.maximum(abs(x).view(f"i{x.itemsize}") + steps, 0).astype(f"i{x.itemsize}")
    return np.copysign(word.view(x.dtype), x)


@wide
@pytest.mark.parametrize("name", CDFS)
def test_a_cdf_is_monotonic_to_within_its_bound(name, dtype, rng):
    *shapes, x = drawn(name, rng, dtype, 20_000)
    further = moved(x, variates.spread(rng, 0, 5 * dtype.itemsize, x.size).astype(int))
    ends = (further, x) if name.removeprefix("log_") in FALLING else (x, further)
    low, high = (getattr(lb, name)(*shapes, end) for end in ends)
    known = np.isfinite(low) & np.isfinite(high)
    assert known.mean() > 0.6
    assert (moved(low, -2 * bound_of(name, dtype)) <= high)[known].all()


@wide
@pytest.mark.parametrize("name", INVERSES)
def test_round_trips(name, dtype, rng):
    """The cdf passes p within the quantile's bound, give or take the bounds on p and on itself."""
    *shapes, p = drawn(name, rng, dtype, 20_000)
    x, bound = getattr(lb, name)(*shapes, p), bound_of(name, dtype)
    known = np.isfinite(moved(abs(x), bound)) & (np.min(shapes, axis=0) > 0) & (p > 0) & (p < 1)
    assert known.mean() > 0.4
    end = 1 if name.startswith("beta") else np.inf
    sides = [
        getattr(lb, INVERSES[name])(*shapes, moved(x, k).clip(max=end)) for k in (-bound, bound)
    ]
    assert (np.minimum(*sides) <= moved(p, 3 * bound))[known].all()
    assert (np.maximum(*sides) >= moved(p, -3 * bound))[known].all()


@wide
@pytest.mark.parametrize("name", SPECS)
def test_scalar_shapes_give_the_bits_of_arrays(name, dtype, rng):
    *shapes, x = drawn(name, rng, dtype, 300)
    for function in getattr(lb, name), lb.derivative(getattr(lb, name), len(shapes)):
        for k in range(12):
            scalars = [float(shape[k]) for shape in shapes]
            assert_same(function(*scalars, x), function(*(np.full_like(x, s) for s in scalars), x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in SPECS if hasattr(scipy.special, name)])
def test_every_mix_of_edges_is_scipys(name):
    edges = [0, 0.25, 1, 3, -1.5, np.inf, -np.inf, np.nan]
    arguments = np.array([*itertools.product(edges, repeat=len(SPECS[name].typical))]).T
    ours, theirs = getattr(lb, name)(*arguments), getattr(scipy.special, name)(*arguments)
    differs = ~np.isclose(ours, theirs, 1e-12, 1e-15, equal_nan=True)
    # Where docs/scipy.md lists a difference.
    differs &= ~(np.isnan(arguments).any(axis=0) & np.isnan(ours))
    if name == "stdtrit":
        differs &= ours != -np.inf
    elif name in ("betaincinv", "betainccinv"):
        differs &= ~(np.isinf(arguments).any(axis=0) & np.isnan(ours))
    assert not differs.any(), np.c_[arguments.T, ours, theirs][differs]


@pytest.mark.parametrize("name", ["gammaincc", "gammainccinv", "betaincc", "betainccinv"])
def test_float32_densely_where_it_takes_the_complement_of_nearly_1(name, rng):
    """float64 takes other methods there, and is the reference."""
    count = 200_000
    a, b = rng.uniform(0.06, 0.5, count), variates.spread(rng, -3, 9, count)
    x = rng.uniform(0.5, 2.5, count)
    last = rng.uniform(0.002, 0.05, count) if name in INVERSES else x
    if name == "betaincc":
        last = x / (x + b + 1)
    at = np.float32([a, b, last] if name.startswith("beta") else [a, last])
    found, true = getattr(lb, name)(*at), getattr(lb, name)(*at.astype(float))
    assert (abs(found - true) < np.spacing(found)).all()


def true_derivatives(truth, at):
    """The first and second, by their places, as differences with steps far under any deviation."""
    with gmpy2.context(precision=480 - 2 * min(0, *(math.frexp(x)[1] for x in at))):
        steps = [gmpy2.mpfr(x) * gmpy2.exp2(-150) for x in at]

        @functools.cache
        def f(*places):
            return truth(*(x + places.count(k) * steps[k] for k, x in enumerate(at)))

        found = {(k,): (f(k) - f()) / h for k, h in enumerate(steps)}
        for j, k in itertools.combinations_with_replacement(range(len(at)), 2):
            found[j, k] = (f(j, k) - f(j) - f(k) + f()) / (steps[j] * steps[k])
        return {places: float(slope) for places, slope in found.items()}


def size_nearby(truth, at, places):
    """The derivative's lesser size on the two sides of a zero within a quarter of an argument."""
    sizes = [0]
    for k in range(len(at)):
        sides = ([*at[:k], at[k] * factor, *at[k + 1 :]] for factor in (0.75, 1.25))
        below, above = (true_derivatives(truth, side)[places] for side in sides)
        sizes += [min(abs(below), abs(above))] * (below * above < 0)
    return max(sizes)


def assert_derivatives(name, arguments):
    truth, points = SPECS[name].truth, np.transpose(arguments).tolist()
    true = [true_derivatives(truth, at) for at in points]
    for places in true[0]:
        found = functools.reduce(lb.derivative, places, getattr(lb, name))(*arguments)
        by_shape = places[0] in SPECS[name].shapes
        tolerance = (1e-13, 1e-9)[len(places) - 1] if by_shape else 16 * 2.0**-52
        for at, ours, each in zip(points, found, true, strict=True):
            error = abs(ours - each[places]) / tolerance
            assert error <= abs(each[places]) or error < size_nearby(truth, at, places), (
                at,
                places,
            )


@pytest.mark.parametrize(
    "name",
    [
        "log_gammainc",
        "gammaincc",
        "log_betainc",
        "log_betaincc",
        "betaincc",
        "stdtr",
        "fdtr",
        *INVERSES,
    ],
)
def test_derivatives_in_every_region(name, rng):
    """The other tests of derivatives take usual shapes, which reach only some of the methods."""
    arguments = np.array(drawn(name, rng, np.float32, 60 if name in INVERSES else 100), float)
    y = getattr(lb, name)(*arguments)
    # Differences would be lost beside a value that is nearly 1.
    usable = (abs(y) > 1e-30) & (y != 1) & (arguments[:-1] > 1e-3).all(axis=0)
    usable &= (arguments[-1] != 0) & (arguments[-1] != 1) & (abs(y) < 1e30)
    assert usable.sum() > 20
    assert_derivatives(name, arguments[:, usable])


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("stdtr", (1e15, 0.7)),
        ("stdtr", (3e9, -6)),
        ("fdtrc", (1e14, 3, 2)),
        ("fdtrc", (0.5, 1e12, 0.01)),
        ("fdtr", (1e13, 200, 1.1)),
        ("stdtrit", (1e15, 0.9)),
        ("fdtri", (1e14, 1e15, 0.1)),
        ("gammaincinv", (5e14, 1e-35)),
        ("betaincinv", (700, 7e14, 0.1)),
        ("log_betainc", (0.001, 2000, 3e-53)),
        ("log_betaincc", (400, 0.01, 1 - 1e-12)),
        ("log_betaincc", (0.95, 1.7e13, 2.5e-4)),
        ("log_gammaincc", (2.5e-26, 0.18)),
        ("log_gammaincc", (43.8, 85.5)),
        ("log_betainc", (1.35, 1.8e-17, 0.38)),
        ("log_betainc", (7e-9, 2.4e-32, 0.92)),
        ("betainc", (2e-33, 0.2, 0.56)),
        ("fdtr", (1.2e-17, 15.8, 2.3e10)),
        ("stdtr", (9e-185, -1.7e13)),
        ("fdtr", (2.17, 10.1, 8.7e-7)),
        ("fdtri", (2.31, 14.4, 0.0476)),
        ("betaln", (-1.59, -1.3e-27)),
        ("betaln", (4e-9, -2009.32)),
        ("betaln", (-3e12 - 0.3, 0.61)),
        ("betaln", (-2.7, 11.4)),
    ],
)
def test_derivatives_that_are_far_smaller_than_their_terms(name, at):
    assert_derivatives(name, np.array(at, float)[:, None])


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("gammainccinv", (1e-9, 5e-7)),
        ("fdtri", (3.5e8, 0.0124, 0.43)),
        ("betaincinv", (1e-3, 5, 0.6)),
    ],
)
def test_the_slope_by_p_is_accurate_where_the_quantile_is_ill_conditioned(name, at):
    last = len(at) - 1
    true = true_derivatives(SPECS[name].truth, at)[last,]
    assert abs(lb.derivative(getattr(lb, name), last)(*map(float, at)) - true) < 16 * math.ulp(true)


@wide
def test_second_derivatives_of_a_t_quantile_overflow_to_infinity(dtype):
    at = np.array([[0.01], [1e-30]], dtype)
    by_p = lb.derivative(lb.stdtrit, 1)
    assert lb.derivative(by_p, 0)(*at) == lb.derivative(by_p, 1)(*at) == -np.inf


def test_a_small_stack_is_enough():
    script = """
import threading, lastbit as lb, numpy as np
a, b, p = np.random.default_rng(0).random((3, 3000)) ** 4 * [[99], [99], [1]]
done = []
def work():
    for f, at in (lb.betaincinv, (a, b, p)), (lb.gammaincinv, (a, p)), (lb.iv, (-a, b)):
        done.append(lb.derivative(lb.derivative(f))(*at) + f(*at))
threading.stack_size(128 << 10)
thread = threading.Thread(target=work)
thread.start()
thread.join()
assert len(done) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@wide
def test_a_reparameterised_gamma_sampler(dtype):
    """E[x] = a and E[log x] = digamma(a), so their slopes are 1 and trigamma(a)."""

    def sample(a):
        return lb.gammaincinv(a, lb.uniform_like(a, seed=1))

    for shape in 0.3, 4, 1e9:
        a = np.full(20_000, shape, dtype)
        x, slope = sample(a), lb.derivative(sample)(a)
        found = [x.mean(), slope.mean(), (slope / x).mean()]
        np.testing.assert_allclose(found, [shape, 1, lb.trigamma(float(shape))], 0.05)


@pytest.mark.parametrize(
    ("name", "at", "expected"),
    [
        ("gammaincinv", (0.5, 0), (0, 0)),
        ("gammaincinv", (1, 0), (0, 1)),
        ("gammaincinv", (3, 0), (0, np.inf)),
        ("chdtri", (2, 1), (0, -2)),
        ("betaincinv", (1, 4, 0), (0, 0, 0.25)),
        ("betaincinv", (5, 1, 1), (0, 0, 0.2)),
        ("betainccinv", (5, 0.5, 0), (0, 0, 0)),
        ("stdtrit", (1, 0.5), (0, np.pi)),
        ("stdtrit", (4, 1), (0, np.inf)),
        ("stdtrit", (4, 1.5), (np.nan, np.nan)),
        ("gammainc", (1, 0), (0, 1)),
        ("betainc", (3, 1, 1), (0, 0, 3)),
        ("log_betainc", (5, 1e-5, 1), (0, 0, np.inf)),
        ("log_gammaincc", (1e-5, 0), (0, -np.inf)),
        ("stdtr", (1, 0), (0, 1 / np.pi)),
    ],
)
def test_slopes_at_the_ends(name, at, expected):
    found = [lb.derivative(getattr(lb, name), k)(*map(float, at)) for k in range(len(at))]
    np.testing.assert_allclose(found, expected, 1e-14, 1e-280)
