"""What the incomplete gamma and beta functions promise beyond each value's bound."""

import itertools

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


def difference(truth, place):
    def slope(*at):
        step = at[place] * gmpy2.exp2(-64)
        above, below = (truth(*at[:place], at[place] + h, *at[place + 1 :]) for h in (step, -step))
        return (above - below) / (2 * step)

    return slope


@pytest.mark.parametrize(
    "name", ["log_gammainc", "gammaincc", "gammaincinv", "log_betainc", "betaincc", "betainccinv"]
)
def test_derivatives_in_every_region(name, rng):
    """The other tests of derivatives take usual shapes, which reach only some of the methods."""
    spec, function = SPECS[name], getattr(lb, name)
    arguments = np.array(drawn(name, rng, np.float32, 100), float)
    y = function(*arguments)
    # Differences would be lost beside a value that is nearly 1.
    usable = (abs(y) > 1e-30) & (y != 1) & (arguments[:-1] > 1e-3).all(axis=0)
    usable &= (arguments[-1] > 0) & (arguments[-1] != 1) & np.isfinite(y)
    arguments = arguments[:, usable]
    assert usable.sum() > 30
    orders = [1] if name.endswith("inv") else [1, 2]
    for places in (
        p for n in orders for p in itertools.combinations_with_replacement(range(len(arguments)), n)
    ):
        ours, truth = function, spec.truth
        for place in places:
            ours, truth = lb.derivative(ours, place), difference(truth, place)
        with gmpy2.context(precision=300):
            true = [float(truth(*map(gmpy2.mpfr, at))) for at in arguments.T]
        tolerance = 1e-13 if len(places) == 1 else 1e-9
        limit = tolerance * np.abs(true)
        if name.startswith("log") and len(places) == 2:  # as docs/distributions.md says
            first, second = (lb.derivative(function, k)(*arguments) for k in places)
            limit = np.maximum(limit, 2.0**-48 * abs(first * second))
        assert (abs(ours(*arguments) - true) <= limit).all(), places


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
        ("stdtr", (1, 0), (0, 1 / np.pi)),
    ],
)
def test_slopes_at_the_ends(name, at, expected):
    found = [lb.derivative(getattr(lb, name), k)(*map(float, at)) for k in range(len(at))]
    np.testing.assert_allclose(found, expected, 1e-14, 1e-280)
