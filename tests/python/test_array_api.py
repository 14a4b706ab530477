"""The array API standard's functions on stand-ins, against NumPy on Hypothesis's arrays."""

import warnings

import lastbit as lb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace
from support import assert_same

xps = make_strategies_namespace(np, api_version="2023.12")
examples = settings(max_examples=30, deadline=None, derandomize=True, database=None)
SHAPES = xps.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
FULL_SHAPES = xps.array_shapes(min_dims=1, max_dims=3, max_side=4)
INTEGERS = xps.integer_dtypes() | xps.unsigned_integer_dtypes()
FLOATS, REALS, BOOLS = xps.floating_dtypes(), xps.real_dtypes(), xps.boolean_dtypes()

# The dtypes that the standard allows, and how many ULP apart lastbit and NumPy may lie.
ELEMENTWISE = [
    (REALS, 0, "abs ceil floor isfinite isinf isnan negative positive round square trunc"),
    (REALS, 0, "add equal greater greater_equal less less_equal multiply not_equal subtract"),
    (FLOATS, 0, "copysign divide nextafter reciprocal signbit sqrt"),
    (INTEGERS | BOOLS, 0, "bitwise_and bitwise_invert bitwise_or bitwise_xor"),
    (INTEGERS, 0, "bitwise_left_shift bitwise_right_shift floor_divide"),
    (BOOLS, 0, "logical_and logical_not logical_or logical_xor"),
    (REALS, 1, "maximum minimum remainder sign"),  # a zero may have either sign
    (FLOATS, 5, "acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 hypot log log10 log1p"),
    (FLOATS, 5, "log2 pow sin sinh tan tanh"),
]
STATISTICS = "sum prod mean std var max min all any count_nonzero argmax argmin"


def both(call, *arrays):
    """Fused with no break, and plain."""
    fused = lb.fuse(lambda *xs: call(xs[0].__array_namespace__(), *xs), strict=True)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        found, expected = fused(*arrays), call(np, *arrays)
    assert (type(found), found.dtype, found.shape) == (
        type(expected),
        expected.dtype,
        expected.shape,
    )
    return found, expected


@pytest.mark.parametrize(
    ("name", "dtypes", "units"),
    [pytest.param(name, *row, id=name) for *row, names in ELEMENTWISE for name in names.split()],
)
@examples
@given(st.data())
def test_elementwise(name, dtypes, units, data):
    count = getattr(getattr(np, name), "nin", 1)
    shapes = data.draw(
        xps.mutually_broadcastable_shapes(count, max_dims=3, min_side=0)
    ).input_shapes
    dtype = data.draw(dtypes)
    arrays = [data.draw(xps.arrays(dtype, shape)) for shape in shapes]
    found, expected = both(lambda xp, *xs: getattr(xp, name)(*xs), *arrays)
    if units == 0 or expected.dtype.kind != "f":
        assert_same(found, expected)
    else:
        info = np.finfo(expected.dtype)
        np.testing.assert_allclose(
            found, expected, units * info.eps, units * info.smallest_subnormal
        )


def small_arrays(dtypes, shapes):
    """Whole numbers, which every order of addition gives alike, and for floats also no numbers."""

    def of(dtype):
        special = [np.nan, np.inf, -np.inf] if np.dtype(dtype).kind == "f" else []
        elements = st.sampled_from([0, 1, 2, 4] * 6 + special).map(np.dtype(dtype).type)
        return xps.arrays(dtype, shapes, elements=elements)

    return dtypes.flatmap(of)


@pytest.mark.parametrize("name", STATISTICS.split())
@examples
@given(st.data(), st.booleans())
def test_statistics_and_searches(name, data, keepdims):
    takes_empty = name in ("sum", "prod", "all", "any", "count_nonzero")
    dtypes = FLOATS if name in ("mean", "std", "var") else REALS
    x = data.draw(small_arrays(dtypes, SHAPES if takes_empty else FULL_SHAPES))
    axes = st.integers(-x.ndim, x.ndim - 1) if "arg" in name else xps.valid_tuple_axes(x.ndim)
    axis = data.draw(st.none() | axes)
    found, expected = both(lambda xp, x: getattr(xp, name)(x, axis=axis, keepdims=keepdims), x)
    if name in ("std", "var"):
        np.testing.assert_allclose(found, expected, 8 * np.finfo(x.dtype).eps)
    else:
        assert_same(found, expected)


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod", "diff", "flip"])
@examples
@given(small_arrays(REALS, FULL_SHAPES), st.data())
def test_along_an_axis(name, x, data):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    assert_same(*both(lambda xp, x: getattr(xp, name)(x, axis=axis), x))


@examples
@given(st.data(), xps.mutually_broadcastable_shapes(3, min_dims=1, max_dims=3, min_side=0), REALS)
def test_where(data, shapes, dtype):
    pairs = zip([np.bool, dtype, dtype], shapes.input_shapes, strict=True)
    assert_same(
        *both(lambda xp, *xs: xp.where(*xs), *(data.draw(xps.arrays(*pair)) for pair in pairs))
    )


@examples
@given(xps.arrays(REALS | BOOLS, FULL_SHAPES), st.data())
def test_indexing_and_manipulation(x, data):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    order, index = data.draw(st.permutations(range(x.ndim))), data.draw(xps.indices(x.shape))
    positions = st.integers(-x.shape[axis], x.shape[axis] - 1)
    k = data.draw(xps.arrays(xps.integer_dtypes(), x.shape, elements=positions))
    for call in [
        lambda xp, x, k: x[index],
        lambda xp, x, k: xp.take(x, xp.reshape(k, (-1,)), axis=axis),
        lambda xp, x, k: xp.take_along_axis(x, k, axis=axis),
        lambda xp, x, k: xp.reshape(xp.permute_dims(x * x, order), x.shape[::-1]) * x.T,
        lambda xp, x, k: xp.concat([x, k, x], axis=axis),
        lambda xp, x, k: xp.stack([k, xp.roll(x, 3, axis=axis)], axis=axis),
        lambda xp, x, k: xp.squeeze(xp.expand_dims(x, axis=axis), axis=axis),
        lambda xp, x, k: xp.broadcast_to(xp.asarray(x, copy=True), (2, *x.shape)),
    ]:
        assert_same(*both(call, x, k))
