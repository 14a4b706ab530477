"""xarray: arguments are aligned and broadcast by name, and results keep their labels."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.array_utils import normalize_axis_index

from lastbit import _adapters, _fuse
from lastbit import _functions as lb
from lastbit._adapters._base import DTYPES, Adapter, Call
from lastbit._adapters._labelled import Labelled, is_draw, run_into, sum_of_present

_KINDS = (xr.DataArray, xr.Dataset, xr.Variable)


class Xarray(Labelled):
    priority = 30  # its data may be any library's

    def run(self, call: Call, inputs: list[Any], target: Any) -> Any:
        for name, x in zip([*call.arguments, "out"], [*inputs, target], strict=True):
            if isinstance(x, xr.Dataset):
                _check_variables(call, name, x)
        if target is not None:
            _write(call, inputs, target)
            return target
        join = "exact" if is_draw(call) else _option("arithmetic_join")
        return _apply(call.name, lambda *data: call.run(data)[0], inputs, join)

    def sum(self, x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
        def total(data: Any, axis: Any = None) -> Any:
            if axis == ():  # a variable of a Dataset that has none of the dimensions
                return data.copy()
            return sum_of_present(data, None, axis, False, dtype)

        return _reduce(x, total, _dims(x, axis), keepdims)


XARRAY = Xarray()


def adapter_for(kind: type) -> Adapter | None:
    return XARRAY if issubclass(kind, _KINDS) else None


def _option(name: str) -> Any:
    options: Callable[[], Any] = xr.get_options
    return options()[name]


def _check_variables(call: Call, name: str, x: xr.Dataset) -> None:
    if is_draw(call):
        raise TypeError(
            f"{call.name}: the variables of a Dataset would share their draws; draw for each one, "
            "with a sequence of its own"
        )
    for key, dtype in x.dtypes.items():
        if _adapters.dtype_name(dtype) not in DTYPES:
            what = f"variable {key!r} of {name}"
            raise TypeError(f"{call.name}: {what} is {dtype}, which is not a supported dtype")


def _apply(name: str, function: Any, arguments: Sequence[Any], join: Any) -> Any:
    """`function` on their data, with the labels that a NumPy ufunc or `xr.where` would give."""
    result = xr.apply_ufunc(
        function,
        *arguments,
        join=join,
        dataset_join=join,
        dataset_fill_value=np.nan,
        dask="allowed",
    )
    if name == "where" and _option("keep_attrs"):
        x = arguments[1]
        result.attrs = x.attrs if isinstance(x, type(result)) else {}
        for key, variable in getattr(result, "data_vars", {}).items():
            variable.attrs = getattr(x[key] if isinstance(x, xr.Dataset) else x, "attrs", {})
    return result


def _write(call: Call, inputs: Sequence[Any], target: Any) -> None:
    """As `+=` does: into the target's own memory, and from arguments with its labels."""
    if isinstance(getattr(target, "variable", target), xr.IndexVariable):
        raise ValueError(f"{call.name}: out is an index coordinate, which is read-only")
    if not isinstance(target, xr.Dataset) and any(isinstance(x, xr.Dataset) for x in inputs):
        raise TypeError(f"{call.name}: out must be a Dataset, as an argument is")
    is_labelled = isinstance(target, _KINDS)
    if is_labelled:
        target.load()
    arguments = [x.compute() if isinstance(x, _KINDS) and x.chunks else x for x in inputs]
    arguments.insert(0, target)  # so that its dimensions keep their order
    calls = []

    def note(*data: Any) -> Any:
        calls.append(data)
        shapes = [a.shape for a, x in zip(data, arguments, strict=True) if isinstance(x, _KINDS)]
        return np.broadcast_to(False, np.broadcast_shapes(*shapes))

    try:
        _apply("", note, arguments, "exact" if is_labelled else _option("arithmetic_join"))
    except ValueError as error:
        raise ValueError(f"{call.name}: out needs the labels of the result: {error}") from None
    if len(calls) == 1:
        run_into(call, calls[0][1:], calls[0][0])
        return
    # No variable of a Dataset is written before all are known to succeed.
    if not all(getattr(getattr(data[0], "flags", None), "writeable", True) for data in calls):
        raise ValueError(f"{call.name}: a variable of out is read-only")
    copies = [lb.clone(data[0]) for data in calls]
    for data, copy in zip(calls, copies, strict=True):
        run_into(call, data[1:], copy)
    for data, copy in zip(calls, copies, strict=True):
        lb.copy(copy, out=data[0])


def _dims(x: Any, axis: Any) -> list[Hashable] | None:
    """The names of dimensions, which are given by name or by position."""
    if axis is None or axis is ...:
        return None

    def name(k: Any) -> Any:
        if k in x.dims:
            return k
        if isinstance(k, str) or isinstance(x, xr.Dataset):
            raise ValueError(f"sum: axis is {k!r}, but the dimensions are {tuple(x.dims)}")
        return x.dims[normalize_axis_index(_fuse.axes_of(k)[0], x.ndim, "sum")]

    is_one = isinstance(axis, str) or getattr(axis, "ndim", 1) == 0
    return [name(k) for k in (axis if isinstance(axis, Iterable) and not is_one else [axis])]


def _reduce(x: Any, function: Any, dims: list[Hashable] | None, keepdims: bool) -> Any:
    options = {"numeric_only": True} if isinstance(x, xr.Dataset) else {}
    return x.reduce(function, dims, keepdims=keepdims, **options)
