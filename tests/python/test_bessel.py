"""Bessel functions of real order: derivatives in each method's region, and the domain's edges."""

import itertools
from functools import cache, reduce

import lastbit as lb
import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

FORMS = {
    "iv": lambda i, x: i,
    "ive": lambda i, x: i * mp.exp(-x),
    "log_iv": lambda i, x: mp.log(i),
    "kv": lambda k, x: k,
    "kve": lambda k, x: k * mp.exp(x),
    "log_kv": lambda k, x: mp.log(k),
}
POINTS = [
    *[(0.3, 1e-9), (0.45, 0.37), (0.51, 0.99), (2.7, 1.01), (31.6, 0.5), (7.3, 30), (40.2, 3)],
    *[(12.4, 33), (300.3, 210)],
    *[(1e-9, 0.5), (1e-9, 9), (0.03, 25), (1e-12, 31), (1e-10, 51), (1e-30, 33)],  # I is flat
    *[(-0.5, 0.3), (-2.3, 1.5), (-40.6, 20), (-1e-9, 9)],
]


@cache
def bessel(kind, v, x):
    return mp.besseli(v, x) if kind == "i" else mp.besselk(v, x)


def true_derivative(name, v, x, places):
    def f(n, a):
        return FORMS[name](bessel("i" if "i" in name else "k", n, a), a)

    with mp.workdps(130):
        orders = places.count(0), places.count(1)
        return float(mp.diff(f, (mp.mpf(v), mp.mpf(x)), orders, h=mp.mpf(2) ** -120))


@pytest.mark.parametrize("name", FORMS)
def test_derivatives(name):
    for count in 1, 2:
        for places in itertools.combinations_with_replacement((0, 1), count):
            found = reduce(lb.derivative, places, getattr(lb, name))(*np.array(POINTS).T)
            true = [true_derivative(name, v, x, places) for v, x in POINTS]
            tolerance = (1e-13, 1e-9)[count - 1] if 0 in places else 16 * 2.0**-52
            assert_allclose(found, true, tolerance, equal_nan=False, err_msg=f"by {places}")


def test_slopes_by_the_order_at_zero():
    x = np.array([0.1, 1.5, 10, 31, 40, 300])
    assert_allclose(lb.derivative(lb.iv)(0.0, x), -lb.k0(x), 1e-13)
    assert not lb.derivative(lb.kv)(0.0, x).any()
    tiny, usual = (lb.derivative(lb.kve)(v, x) / v for v in (1e-300, 1e-10))
    assert_allclose(tiny, usual, 1e-13)


def test_the_slope_by_a_whole_negative_order():
    """DLMF 10.38.3 gives the sum of the slopes at -1 and 1."""
    x = np.array([1e-30, 0.1, 1.5, 10])
    slope = lb.derivative(lb.iv)
    assert_allclose(slope(-1.0, x) + slope(1.0, x), 2 * lb.k1(x), 1e-7)


def test_scaled_functions_of_huge_orders():
    v = np.array([1e20, 6e95, 1e150])
    x = v * v / 8
    assert_allclose(lb.ive(v, x), np.exp(-4) / np.sqrt(2 * np.pi * x), 1e-14)
    assert_allclose(lb.kve(v, x), np.exp(4) * np.sqrt(np.pi / (2 * x)), 1e-14)


@pytest.mark.parametrize("name", ["iv", "ive", "kv", "kve"])
def test_edges_of_both_arguments_are_scipys(name):
    edges = [0.0, -0.0, 1, -1, 2, -2, 0.25, -0.25, 1.5, -1.5, np.inf, -np.inf, np.nan]
    v, x = np.meshgrid(edges, edges)
    expected = np.where(np.isnan(v), v, getattr(scipy.special, name)(v, x))
    if "i" in name:
        is_pole = (x == 0) & (v < 0) & (v != np.floor(v))
        expected = np.where(is_pole, np.inf * scipy.special.gammasgn(v + 1), expected)
    assert_allclose(getattr(lb, name)(v, x), expected, 1e-13)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs a wider type for the truth")
def test_kv_densely_where_its_series_cancels_most(rng):
    """K is the integral of e^(-x cosh t) cosh(v t), on which the trapezoid rule converges fast."""
    v, x = rng.uniform(0.4, 0.7, (500, 1)), rng.uniform(0.5, 1.3, 1000)
    t = np.arange(1, 44, dtype=np.longdouble)[:, None] / 7
    true = (np.cosh(v * t.T) @ np.exp(-x * np.cosh(t)) + np.exp(-np.longdouble(x)) / 2) / 7
    assert abs(lb.kv(v, x) / true - 1).max() < 12 * 2.0**-53
