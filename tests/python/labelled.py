"""What the tests of pandas, xarray and masked objects share."""

import inspect
import sys

import lastbit as lb
import numpy as np
from lastbit import _functions
from support import assert_same


def _arguments(function):
    name = function.__name__
    count = len(inspect.signature(function).parameters.keys() - {"out"})
    arrays = [np.roll([0.3, 0.5, 0.7, 0.9, 0.1], k) for k in range(count)]
    if name == "where":
        arrays[0] = arrays[0] > 0.4
    return [arrays[0] + 1, 2] if name == "mvlgamma" else arrays


def _takes_floats(function):
    try:
        function(*_arguments(function))
    except TypeError:
        return False
    return True


# Each function that has an in-place form, with arguments of five elements.
FUNCTIONS = {
    name: (function, _arguments(function))
    for name in _functions.__all__
    if (function := getattr(lb, name)).__name__ == name
    and f"{name}_" in _functions.__all__
    and _takes_floats(function)
}
assert len(FUNCTIONS) > 60
FUNCTIONS["where"] = (lb.where, _arguments(lb.where))
FUNCTIONS["less"] = (lb.less, _arguments(lb.less))


def writes(name, arguments, out):
    """The results through `out=`, and in place if the function has that form."""
    assert getattr(lb, name)(*arguments, out=out) is out
    yield out
    if hasattr(lb, f"{name}_"):
        x = arguments[0].copy()
        assert getattr(lb, f"{name}_")(x, *arguments[1:]) is x
        yield x


def assert_identical(actual, expected):
    """In class, dtypes, values, labels, names, attrs, mask and fill value."""
    assert type(actual) is type(expected)
    library = {base.__module__.partition(".")[0] for base in type(expected).__mro__}
    if "xarray" in library:
        sys.modules["xarray"].testing.assert_identical(actual, expected)
        for name in "dtypes" if hasattr(expected, "dtypes") else "dtype", "chunks":
            assert getattr(actual, name) == getattr(expected, name)
    elif "pandas" in library and hasattr(expected, "ndim"):
        testing = sys.modules["pandas"].testing
        if hasattr(expected, "attrs"):
            check = (
                testing.assert_frame_equal if expected.ndim == 2 else testing.assert_series_equal
            )
            check(actual, expected, check_exact=True)
            assert actual.attrs == expected.attrs
        elif hasattr(expected, "name"):
            testing.assert_index_equal(actual, expected, exact=True)
        else:
            testing.assert_extension_array_equal(actual, expected)
    elif np.ma.isMaskedArray(expected):
        assert_same(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
        if expected is not np.ma.masked:
            assert_same(actual.filled(0), expected.filled(0))
            assert_same(*(np.asarray(x.fill_value).astype(x.dtype) for x in (actual, expected)))
            assert actual.hardmask == expected.hardmask
    else:
        assert_same(actual, expected)
