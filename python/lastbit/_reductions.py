"""Reductions and scans.

Each joins the pass that computes x. The bits of a row's result depend on that row alone: not on
the other rows, the layout, the device or the threads. 16-bit values are reduced in float32.
"""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

from lastbit import _adapters, _core, _functions

Axis = SupportsIndex | str
Axes = SupportsIndex | str | Iterable[int | str] | None

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "min",
    "nanmax",
    "nanmean",
    "nanmin",
    "nansum",
    "prod",
    "softmax",
    "std",
    "sum",
    "var",
]


def reduce(
    name: str,
    x: Any,
    axis: Any,
    keepdims: Any = False,
    dtype: Any = None,
    out: Any = None,
    correction: float = 0,
) -> Any:
    """The function of that name."""
    if keepdims not in (False, True):  # NumPy's third argument is the dtype
        raise TypeError(f"{name}: keepdims must be a bool, not {keepdims!r}")
    if out is not None and (_adapters.labelled(x) or _adapters.labelled(out)):
        return _functions.mul(
            reduce(name, x, axis, keepdims, dtype, None, correction), True, out=out
        )
    if adapter := _adapters.labelled(x):
        if name == "sum":
            return adapter.sum(x, axis, bool(keepdims), dtype)
        if name not in ("prod", "mean", "max", "min", "var", "std"):
            raise TypeError(f"{name}: x has labels or a mask; pass its values as a plain array")
        return adapter.reduce(name, x, axis, bool(keepdims), dtype, correction)
    axes = None if axis is None else axes_of(axis, name)
    arguments = (name, x, axes, bool(keepdims), dtype, correction)
    result = _core.single_reduction(*arguments) if out is None else None
    return _core.call_fused(_core.reduce, name, arguments, {}, out) if result is None else result


def axes_of(axis: Any, name: str = "sum") -> tuple[int, ...]:
    if type(axis) is int:
        return (axis,)
    is_several = isinstance(axis, Iterable) and getattr(axis, "ndim", 1) != 0
    try:
        return tuple(map(operator.index, axis if is_several else (axis,)))
    except TypeError:
        raise TypeError(f"{name}: axis must be an integer or several, not {axis!r}") from None


def _one(name: str, axis: Any) -> Any:
    if axis is None or isinstance(axis, (tuple, list)):
        raise TypeError(f"{name}: axis must be one integer, not {axis!r}")
    return axis


def sum(
    x: Any, axis: Axes = None, keepdims: bool = False, dtype: Any = None, *, out: Any = None
) -> Any:
    """The sum over `axis`, in a float dtype of x or else the integer that its library gives.

    The error is under (log₂ n + 8) · u · Σ|x| before the last rounding, u being the unit roundoff
    of float32, or of float64 for float64. On pandas, xarray and masked objects it skips what their
    own sum skips, keeps the other labels, and takes an axis by name.
    """
    return reduce("sum", x, axis, keepdims, dtype, out)


def prod(
    x: Any, axis: Axes = None, keepdims: bool = False, dtype: Any = None, *, out: Any = None
) -> Any:
    """The product, in the dtype of a sum. It has its true gradient at zeros."""
    return reduce("prod", x, axis, keepdims, dtype, out)


def mean(
    x: Any, axis: Axes = None, keepdims: bool = False, dtype: Any = None, *, out: Any = None
) -> Any:
    """The sum divided by the count, as a float."""
    return reduce("mean", x, axis, keepdims, dtype, out)


def max(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """The greatest value, or NaN if there is one. Ties share a gradient evenly."""
    return reduce("max", x, axis, keepdims, None, out)


def min(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """The least value, or NaN if there is one. Ties share a gradient evenly."""
    return reduce("min", x, axis, keepdims, None, out)


def any(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """Whether some value is not 0."""
    return reduce("any", x, axis, keepdims, None, out)


def all(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """Whether no value is 0."""
    return reduce("all", x, axis, keepdims, None, out)


def count_nonzero(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """How many values are not 0."""
    return reduce("count_nonzero", x, axis, keepdims, None, out)


def logsumexp(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """log Σ exp(x), with no overflow. Of nothing, or of only −inf, it is −inf with gradient 0."""
    return reduce("logsumexp", x, axis, keepdims, None, out)


def var(
    x: Any,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    correction: float = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Σ (x − mean)² / (n − correction). A large mean costs it no digits."""
    return reduce("var", x, axis, keepdims, dtype, out, correction)


def std(
    x: Any,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    correction: float = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The square root of `var`."""
    return reduce("std", x, axis, keepdims, dtype, out, correction)


def nansum(
    x: Any, axis: Axes = None, keepdims: bool = False, dtype: Any = None, *, out: Any = None
) -> Any:
    """The sum of the values that are not NaN."""
    return reduce("nansum", x, axis, keepdims, dtype, out)


def nanmean(
    x: Any, axis: Axes = None, keepdims: bool = False, dtype: Any = None, *, out: Any = None
) -> Any:
    """The mean of the values that are not NaN, or NaN if there is none."""
    return reduce("nanmean", x, axis, keepdims, dtype, out)


def nanmax(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """The greatest value that is not NaN, or NaN if there is none."""
    return reduce("nanmax", x, axis, keepdims, None, out)


def nanmin(x: Any, axis: Axes = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """The least value that is not NaN, or NaN if there is none."""
    return reduce("nanmin", x, axis, keepdims, None, out)


def argmax(x: Any, axis: Axis | None = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """The place of the first NaN, or else of the first greatest value; row-major with no axis."""
    return reduce("argmax", x, None if axis is None else _one("argmax", axis), keepdims, None, out)


def argmin(x: Any, axis: Axis | None = None, keepdims: bool = False, *, out: Any = None) -> Any:
    """The place of the first NaN, or else of the first least value; row-major with no axis."""
    return reduce("argmin", x, None if axis is None else _one("argmin", axis), keepdims, None, out)


def softmax(x: Any, axis: Axis = -1, *, dtype: Any = None, out: Any = None) -> Any:
    """exp(x) / Σ exp(x), within log₂ n + 8 ULP of that of the rounded x − max."""
    return reduce("softmax", x, _one("softmax", axis), False, dtype, out)


def log_softmax(x: Any, axis: Axis = -1, *, dtype: Any = None, out: Any = None) -> Any:
    """x − logsumexp(x). It keeps its relative accuracy for a confident class."""
    return reduce("log_softmax", x, _one("log_softmax", axis), False, dtype, out)


def cumsum(x: Any, axis: Axis = -1, *, dtype: Any = None, out: Any = None) -> Any:
    """The running sum. Element i has the bits of the `sum` of the first i + 1."""
    return reduce("cumsum", x, _one("cumsum", axis), False, dtype, out)


def cumprod(x: Any, axis: Axis = -1, *, dtype: Any = None, out: Any = None) -> Any:
    """The running product. It has its true gradient at zeros."""
    return reduce("cumprod", x, _one("cumprod", axis), False, dtype, out)


def logcumsumexp(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """The running `logsumexp`."""
    return reduce("logcumsumexp", x, _one("logcumsumexp", axis), False, None, out)
