"""On pandas, xarray and masked objects, a reduction is that library's, or is refused by name."""

import itertools

import lastbit as lb
import numpy as np
import pytest
from labelled import assert_identical
from support import require

pd, xr = require("pandas"), require("xarray")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TAKEN = ["prod", "mean", "max", "min", "var", "std"]
VALUES = np.array([[3, -1, 4, 1], [5, 9, -2, 6], [-5, 3, 5, 8]])
MISSING = np.array([[0, 0, 1, 1], [0, 1, 1, 0], [1, 1, 1, 1]], bool)
GAPS = np.where(MISSING, np.nan, VALUES)


def options(name):
    """Ours, and theirs."""
    has_spread = name in ("var", "std")
    return [({"correction": k}, {"ddof": k}) for k in (0, 1)] if has_spread else [({}, {})]


@pytest.mark.parametrize("name", TAKEN)
def test_pandas(name):
    for values, (ours, theirs) in itertools.product(
        [GAPS, GAPS.astype("f"), VALUES], options(name)
    ):
        frame = pd.DataFrame(values, list("pqr"), list("abcd"))
        for axis in "index", 1:
            expected = getattr(frame, name)(axis=axis, **theirs)
            pd.testing.assert_series_equal(getattr(lb, name)(frame, axis, **ours), expected)
        expected = getattr(frame["a"], name)(**theirs)
        assert getattr(lb, name)(frame["a"], **ours) == pytest.approx(expected)


@pytest.mark.parametrize("name", TAKEN)
def test_xarray(name):
    for values, (ours, theirs) in itertools.product([GAPS, VALUES, VALUES > 0], options(name)):
        x = xr.DataArray(values, {"t": [1, 2, 3]}, ("t", "s"), "v")
        for dim, keepdims in ("t", False), (["s"], True), (None, False):
            found = getattr(lb, name)(x, dim, keepdims, **ours)
            expected = getattr(x, name)(dim, keepdims=keepdims, **theirs)
            xr.testing.assert_allclose(found, expected, 1e-14)
            assert (found.name, found.dtype) == (expected.name, expected.dtype)


@pytest.mark.parametrize("name", TAKEN)
def test_masked_arrays(name):
    arrays = [np.ma.array(values, mask=MISSING) for values in (GAPS, VALUES, VALUES > 0)]
    for x, (ours, theirs) in itertools.product([*arrays, np.ma.array(VALUES)], options(name)):
        for axis, keepdims in (0, False), (1, True), (None, False):
            found = getattr(lb, name)(x, axis, keepdims, **ours)
            expected = getattr(x, name)(axis, keepdims=keepdims, **theirs)
            assert (type(found), found.dtype) == (type(expected), expected.dtype)
            assert (np.ma.getmaskarray(found) == np.ma.getmaskarray(expected)).all()
            np.testing.assert_allclose(np.ma.filled(found, 0), np.ma.filled(expected, 0), 1e-14)
    assert getattr(lb, name)(arrays[0][2]) is np.ma.masked


def test_a_large_mean_costs_no_digits():
    assert lb.var(pd.Series([2.0**53 + 2, np.nan, 2.0**53])) == 1


@pytest.mark.parametrize(
    "x", [pd.DataFrame(GAPS), xr.DataArray(GAPS), np.ma.masked_invalid(GAPS)], ids=type
)
def test_the_rest_is_refused_and_fused_functions_agree(x):
    for name in set(lb._reductions.__all__) - {"sum", *TAKEN}:
        for f in getattr(lb, name), lb.fuse(getattr(lb, name)):
            with pytest.raises(TypeError, match=f"^{name}: x has labels or a mask"):
                f(x, 0)
    for f in (
        lambda x: x - lb.mean(x * 2, 0),
        lambda x: x.max() + np.mean(x, axis=0),
        lambda x: np.cumsum(x * 2, axis=0),
    ):
        assert_identical(lb.fuse(f)(x), f(x))


def test_other_dtypes_and_datasets_are_refused():
    with pytest.raises(TypeError, match="mean: x must have one NumPy dtype"):
        lb.mean(pd.Series([1, None], dtype="Int64"))
    with pytest.raises(TypeError, match="max: x is a Dataset"):
        lb.max(xr.Dataset({"a": ("t", [1])}))
