"""NumPy's and PyTorch's reductions and scans on stand-ins, as lastbit's.

Each function has its library's signature. A call that would differ from the library's in meaning,
dtype or errors is a TypeError or a ValueError here, and so is left to that library.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from lastbit import _core
from lastbit import _functions as lb

Function = Callable[..., Any]

_NOT_GIVEN: Any = object()
# Their arrays' methods mean what NumPy's do.
_LIKE_NUMPY = ("NumPy", "CuPy", "Dask", "JAX")


def _refuse(what: str) -> NoReturn:
    raise TypeError(f"fuse: lastbit has no operation {what}")


def _is_float(x: Any) -> bool:
    return "float" in _core.dtype_of(x)


def _is_integer(k: Any) -> bool:
    return isinstance(k, int | np.integer) and not isinstance(k, bool)


def _one(name: str, axis: Any) -> Any:
    return axis if _is_integer(axis) else _refuse(f"{name} with an axis that is not one integer")


def _reduce(
    name: str, x: Any, axis: Any, keepdims: Any = False, dtype: Any = None, correction: Any = 0
) -> Any:
    axes = axis if axis is None or isinstance(axis, tuple) else (axis,)
    if not all(map(_is_integer, axes or ())):
        _refuse(f"{name} with axes that are not integers")
    if type(keepdims) is not bool or type(correction) not in (int, float):
        _refuse(f"{name} with options of these types")
    result = _core.reduce(name, x, axes, keepdims, dtype, correction)
    if name in ("mean", "nanmean", "var", "std") and _core.can_break():
        terms, rows = (math.prod(_core.shape_of(array)) for array in (x, result))
        if terms <= max(correction, 0) * rows:
            _refuse(f"{name} of too few values, which its library warns of")
    return result


# NumPy. What follows the dtype goes by keyword, since the libraries like it differ there.


def _numpy_total(
    name: str, x: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> Any:
    if isinstance(axis, list) and _core.adapter_for(x).library in ("JAX", "Paddle"):
        axis = tuple(axis)
    return _reduce(name, x, axis, keepdims, dtype)


def _numpy_typeless(name: str, x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    is_position = name.startswith("arg") and axis is not None
    return _reduce(name, x, _one(name, axis) if is_position else axis, keepdims)


def _numpy_spread(
    name: str,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    correction: Any = _NOT_GIVEN,
) -> Any:
    if correction is not _NOT_GIVEN and ddof != 0:
        _refuse(f"{name} with both ddof and correction")
    return _reduce(name, x, axis, keepdims, dtype, ddof if correction is _NOT_GIVEN else correction)


def _numpy_scan(name: str, x: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None and len(_core.shape_of(x)) != 1:
        _refuse(f"{name} with no axis, which flattens")
    if _core.adapter_for(x).library == "JAX" and not _is_float(x):
        _refuse(f"{name} of JAX's integers, which keeps their dtype")
    return _reduce(name, x, 0 if axis is None else _one(name, axis), False, dtype)


def _table(*rows: tuple[Function, str]) -> dict[str, Function]:
    return {name: partial(form, name) for form, names in rows for name in names.split()}


NUMPY = _table(
    (_numpy_total, "sum prod mean nansum nanmean"),
    (_numpy_typeless, "max min nanmax nanmin any all count_nonzero argmax argmin"),
    (_numpy_spread, "var std"),
    (_numpy_scan, "cumsum cumprod"),
)


def _numpy_average(x: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is not None or not _is_float(x):
        _refuse("average with weights, or of integers")
    return _reduce("mean", x, axis, keepdims)


NUMPY["average"] = _numpy_average
NUMPY |= {"amax": NUMPY["max"], "amin": NUMPY["min"]}
NUMPY |= {"cumulative_sum": NUMPY["cumsum"], "cumulative_prod": NUMPY["cumprod"]}

UFUNCS = {
    "reduce": {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    "accumulate": {"add": "cumsum", "multiply": "cumprod", "logaddexp": "logcumsumexp"},
}
UFUNCS["reduce"] |= {"fmax": "nanmax", "fmin": "nanmin", "logaddexp": "logsumexp"}
UFUNCS["reduce"] |= {"logical_or": "any", "logical_and": "all"}


def ufunc_method(ufunc: str, how: str, x: Any, /, *_: Any, axis: Any = 0, **options: Any) -> Any:
    """NumPy passes every argument but the array by keyword."""
    name, label = UFUNCS.get(how, {}).get(ufunc), f"{ufunc}.{how}"
    if name is None or (name != "sum" and _core.adapter_for(x).library not in ("NumPy", "CuPy")):
        _refuse(label)
    if unknown := options.keys() - {"dtype", "keepdims"}:
        _refuse(f"{label} with {min(unknown)}=")
    if ufunc == "logaddexp" and not _is_float(x):
        _refuse(f"{label} of integers")
    return _reduce(name, x, axis if how == "reduce" else _one(label, axis), **options)


# PyTorch. Its `dim` and `keepdim` arrive under NumPy's names, which it also takes.

_TORCH_NAMES = {"amax": "max", "amin": "min"}
_OF_FLOATS = ("mean", "nanmean", "var", "std", "softmax", "log_softmax", "logcumsumexp")
_LACKING = {"any": "uint8", "all": "uint8", "argmax": "bool", "argmin": "bool"}
_EMPTY_MEANS_ALL = ("sum", "mean", "amax", "amin")


def _torch_reduce(
    name: str, x: Any, axis: Any, keepdims: Any = False, dtype: Any = None, correction: Any = 0
) -> Any:
    own = _core.dtype_of(x)
    is_converted = dtype is not None and name != "nanmean"
    if name != "sum" and (
        own in ("uint16", "uint32", "uint64", _LACKING.get(name))
        or (name in _OF_FLOATS and not (_is_float(x) or is_converted))
        or (name.startswith("cum") and str(dtype) == "torch.bool")
        or (name == "nansum" and _is_float(x) and "float" not in str(dtype or own))
    ):
        _refuse(f"{name} of {own} by PyTorch's rules")
    if dtype is not None and not isinstance(dtype, sys.modules["torch"].dtype):
        _refuse(f"{name} with a dtype that is not PyTorch's")
    _leave_to_autocast(name, x)
    axis = tuple(axis) if isinstance(axis, list) else axis
    if isinstance(axis, tuple) and not axis:
        axis = None if name in _EMPTY_MEANS_ALL else _refuse(f"{name} over no dimension")
    return _reduce(_TORCH_NAMES.get(name, name), x, axis, keepdims, dtype, correction)


def _leave_to_autocast(name: str, x: Any) -> None:
    """A compiled graph has its dtypes already."""
    is_on = any(map(sys.modules["torch"].is_autocast_enabled, ("cpu", "cuda")))
    if is_on and _core.dtype_of(x).endswith("float16") and _core.can_break():
        _refuse(f"{name} under autocast, which may widen its result")


def _torch_total(
    name: str, x: Any, axis: Any = _NOT_GIVEN, keepdims: Any = False, *, dtype: Any = None
) -> Any:
    if axis is _NOT_GIVEN and keepdims and name in ("mean", "nansum"):
        _refuse(f"{name} with keepdim but no dim")
    return _torch_reduce(name, x, None if axis is _NOT_GIVEN else axis, keepdims, dtype)


def _torch_prod(x: Any, *args: Any, dtype: Any = None, **options: Any) -> Any:
    def along(axis: Any, keepdims: Any = False) -> tuple[Any, Any]:
        return _one("prod", axis), keepdims

    axis, keepdims = along(*args, **options) if args or options else (None, False)
    return _torch_reduce("prod", x, axis, keepdims, dtype)


def _torch_typeless(name: str, x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    if axis is None and name == "logsumexp":
        _refuse("logsumexp with no dimension")
    is_position = name.startswith("arg") and axis is not None
    return _torch_reduce(name, x, _one(name, axis) if is_position else axis, keepdims)


def _torch_along(name: str, x: Any, axis: Any, *, dtype: Any = None) -> Any:
    return _core.in_row_major_order(_torch_reduce(name, x, _one(name, axis), False, dtype))


def _torch_softmax(name: str, x: Any, axis: Any, dtype: Any = None, *, _stacklevel: int = 3) -> Any:
    return _torch_along(name, x, axis, dtype=dtype)


def _torch_spread(
    name: str,
    x: Any,
    axis: Any = None,
    unbiased: Any = _NOT_GIVEN,
    keepdims: Any = _NOT_GIVEN,
    *,
    correction: Any = _NOT_GIVEN,
) -> Any:
    """`var` and `std`, and with the mean `var_mean` and `std_mean`."""
    if isinstance(axis, bool) and unbiased is keepdims is _NOT_GIVEN:
        axis, unbiased = None, axis
    if unbiased is _NOT_GIVEN:
        correction = 1 if correction in (None, _NOT_GIVEN) else correction
    elif isinstance(unbiased, bool) and correction is _NOT_GIVEN:
        correction = int(unbiased)
    else:
        _refuse(f"{name} with this unbiased=")
    keepdims = False if keepdims is _NOT_GIVEN else keepdims
    spread = _torch_reduce(name[:3], x, axis, keepdims, None, correction)
    return (spread, _torch_reduce("mean", x, axis, keepdims)) if "mean" in name else spread


def _torch_extreme(name: str, x: Any, *args: Any, **options: Any) -> Any:
    """Of everything, of two tensors, or along a dimension."""
    if not args and not options:
        return _torch_reduce(name, x, None)
    other = args[0] if args else options.get("y")
    if isinstance(other, _core.Value | sys.modules["torch"].Tensor):
        return (lb.maximum if name == "max" else lb.minimum)(x, *args, **options)
    return _torch_extreme_along(name, x, *args, **options)


def _torch_extreme_along(name: str, x: Any, axis: Any, keepdims: Any = False) -> Any:
    """The values and their places. The first of a tie gets the whole gradient."""
    values = _torch_reduce(name, x, _one(name, axis), keepdims)
    if _is_float(x):
        shape = _core.shape_of(x)[axis:]
        row = [shape[0]] + [1] * (len(shape) - 1)
        places = lb.astype(_core.index(row, [1] * len(row), 0), "int64")
        is_chosen = lb.equal(places, _reduce(f"arg{name}", x, axis, True))
        values = _reduce("sum", lb.where(is_chosen, x, -0.0), axis, keepdims)
    pair = values, _reduce(f"arg{name}", x, axis, keepdims)
    return getattr(sys.modules["torch"].return_types, name)(pair)


def _normalised_axes(name: str, x: Any, shape: Any, *factors: Any) -> tuple[int, ...]:
    given = [factor for factor in factors if factor is not None]
    if not _is_float(x) or any(_core.dtype_of(factor) != _core.dtype_of(x) for factor in given):
        _refuse(f"{name} of these dtypes")
    _leave_to_autocast(name, x)
    shapes = [_core.shape_of(x)[-len(shape) :], *map(_core.shape_of, given)]
    if not shape or any(each != tuple(shape) for each in shapes):
        raise ValueError(f"{name}: normalized_shape is {shape}, but the arguments have {shapes}")
    return tuple(range(-len(shape), 0))


def _scaled_by_rms(x: Any, axes: tuple[int, ...], weight: Any, eps: Any) -> Any:
    y = lb.mul(x, lb.rsqrt(lb.add(_reduce("mean", lb.square(x), axes, True), float(eps))))
    return y if weight is None else lb.mul(y, weight)


def _layer_norm(
    x: Any,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:
    axes = _normalised_axes("layer_norm", x, normalized_shape, weight, bias)
    y = _scaled_by_rms(lb.sub(x, _reduce("mean", x, axes, True)), axes, weight, eps)
    return _core.in_row_major_order(y if bias is None else lb.add(y, bias))


def _rms_norm(
    x: Any, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Any:
    axes = _normalised_axes("rms_norm", x, normalized_shape, weight)
    least = 2.0**-52 if _core.dtype_of(x) == "float64" else 2.0**-23
    return _scaled_by_rms(x, axes, weight, least if eps is None else eps)


TORCH = _table(
    (_torch_total, "sum mean nansum nanmean"),
    (_torch_typeless, "amax amin any all argmax argmin logsumexp"),
    (_torch_extreme, "max min"),
    (_torch_spread, "var std var_mean std_mean"),
    (_torch_along, "cumsum cumprod"),
    (_torch_softmax, "softmax log_softmax"),
)
TORCH["prod"] = _torch_prod
TORCH["count_nonzero"] = lambda x, axis=None: _torch_reduce("count_nonzero", x, axis)
TORCH["logcumsumexp"] = lambda x, axis: _torch_along("logcumsumexp", x, axis)
TAKE_AXES = frozenset(TORCH)
TORCH["_is_all_true"] = TORCH["all"]  # as torch.distributions checks its arguments
TORCH |= {"layer_norm": _layer_norm, "rms_norm": _rms_norm}

NAMES = frozenset([*NUMPY, *TORCH])


def is_numpys(name: str, x: Any) -> bool:
    """Whether NumPy's function of that name is recorded on x."""
    return name == "sum" or (name in NUMPY and _core.adapter_for(x).library in _LIKE_NUMPY)


def check_method(name: str, x: Any, keywords: Iterable[str]) -> None:
    """NumPy's methods take fewer keywords than `call` does. Every stand-in's `sum` takes all."""
    if name in NUMPY and name != "sum" and _core.adapter_for(x).library != "PyTorch":
        for keyword in {"dim", "keepdim", "correction"}.intersection(keywords):
            _refuse(f".{name} with {keyword}=")


def call(name: str, /, *args: Any, **options: Any) -> Any:
    """The function or method of that name in the first argument's library."""
    library = _core.adapter_for(args[0] if args else options.get("x")).library
    table = TORCH if library == "PyTorch" else NUMPY
    is_known = library in ("PyTorch", *_LIKE_NUMPY) or name == "sum"  # which every stand-in has
    if not is_known or name not in table:
        _refuse(f"{name} in the spelling of {library}")
    try:
        return table[name](*args, **options)
    except TypeError as error:
        raise TypeError(error if name in str(error) else f"{name}: {error}") from None
