"""xarray: arguments are aligned and broadcast by name, and results keep their labels."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import xarray as xr
from numpy.lib.array_utils import normalize_axis_index

from lastbit import _adapters, _core, _reductions
from lastbit import _functions as lb
from lastbit._adapters._base import DTYPES, Adapter, Call
from lastbit._adapters._labelled import Labelled, is_draw, reduce_present, run_into, sum_of_present
from lastbit._adapters._labels import COMPARISONS, Labels, Operand, Spelling, Step, refuse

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

    def reduce(
        self, name: str, x: Any, axis: Any, keepdims: bool, dtype: Any, correction: float
    ) -> Any:
        def reduced(data: Any, axis: Any = None) -> Any:
            return reduce_present(name, data, None, axis, False, dtype, correction)

        if isinstance(x, xr.Dataset):
            raise TypeError(f"{name}: x is a Dataset; reduce each of its variables")
        return _reduce(x, reduced, _dims(x, axis, name), keepdims)

    def takes_stand_in(self, array: Any) -> bool:
        # Subclasses may have their own operators.
        is_plain = type(array) in (xr.DataArray, xr.Variable, xr.IndexVariable)
        return is_plain and isinstance(array.dtype, np.dtype) and array.dtype.name in DTYPES

    def split(self, array: Any) -> "tuple[Any, Dimensions] | None":
        if not self.takes_stand_in(array):
            return None
        data = array.data
        adapter = _adapters.find(type(data))
        if adapter is None or adapter.has_labels or not adapter.takes_stand_in(data):
            return None
        outline = _Outline(array.shape)
        if isinstance(array, xr.Variable):
            model: Any = xr.Variable(array.dims, outline, array.attrs)
        elif isinstance(array.variable, xr.IndexVariable):
            model = xr.DataArray(outline, array.coords, array.dims, array.name, array.attrs)
        else:
            model = array.copy(deep=False, data=outline)
            model.encoding = {}
        is_index = isinstance(getattr(array, "variable", array), xr.IndexVariable)
        return data, Dimensions(model, adapter.library, is_index)

    def memory(self, array: Any) -> list[Any]:
        is_dataset = isinstance(array, xr.Dataset)
        variables = array.variables.values() if is_dataset else [getattr(array, "variable", array)]
        return [x._data for x in variables if isinstance(x._data, np.ndarray)]

    def saved(self, array: Any) -> Callable[[], object] | None:
        copies = [(x, x.copy("K")) for x in self.memory(array) if x.flags.writeable]

        def restore() -> None:
            for x, values in copies:
                np.copyto(x, values)

        return restore


class Dimensions(Labels):
    """xarray itself works out a result's labels, on a model whose data has only a shape."""

    def __init__(self, model: Any, library: str, is_index: bool = False) -> None:
        self.model, self.library, self.kind = model, library, type(model)
        self.is_index = is_index

    def record(self, step: Step, operands: Sequence[Operand]) -> Operand:
        is_shift = step.name.endswith("shift") and step.spelling is Spelling.OPERATOR
        if is_shift and operands[0].labels is None:
            step.refuse("xarray has no reflected shift operators")
        models = [_model(x) for x in operands]
        try:
            if step.spelling is not Spelling.OPERATOR:
                model = _apply(step.name, _Outline.of, models, _option("arithmetic_join"))
            elif step.name in COMPARISONS:  # which have no reflected form
                right, left = operands[1].labels, operands[0].labels
                if right and right.is_index and left and not _core.is_differentiating():
                    step.refuse("an index coordinate on the right reflects the comparison")
                model = models[0] < models[1]
            else:
                model = models[0] + (models[1] if models[1:] else 0)
        except ValueError as error:
            step.refuse(str(error))
        if isinstance(model, xr.DataArray) and any(map(_has_name, operands)):
            model.name = None
        result = step.function(*(_arranged(x, model.dims) for x in operands))
        return Operand(result, Dimensions(model, _core.current_adapter().library))

    def sum(self, values: Any, axis: Any, keepdims: bool, dtype: Any) -> Operand:
        dims = _dims(self.model, axis)
        if dims == []:
            refuse("sum", "it is over no dimension")
        axes = None if dims is None else self.model.get_axis_num(dims)
        total = sum_of_present(values, None, axes, keepdims, dtype)
        shape = [n for k, n in enumerate(values.shape) if axes is not None and k not in axes]
        model = _reduce(self.model, lambda *_, **__: np.broadcast_to(0, shape), dims, keepdims)
        model = model.copy(deep=False, data=_Outline(model.shape))
        return Operand(total, Dimensions(model, self.library))

    def like(self, function: str, other: Any) -> "Dimensions":
        if other is None:
            return self
        dims = self.model.dims
        if (
            not isinstance(other, Dimensions)
            or other.model.dims != dims[len(dims) - other.model.ndim :]
        ):
            refuse(function, "its arguments have different dimensions")
        return Dimensions(
            _apply(function, _Outline.of, [self.model, other.model], "exact"), self.library
        )

    def updated(self, result: "Dimensions") -> "Dimensions":
        if self.kind is not xr.DataArray:
            return self
        model = result.model.copy(deep=False)
        model.name, model.attrs = self.model.name, self.model.attrs
        return Dimensions(model, result.library)

    def wrap(self, values: Any) -> Any:
        return self.model.copy(deep=False, data=values)


class _Outline(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that can be broadcast and transposed, but not reindexed."""

    dtype = np.dtype(float)

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape, self.ndim = tuple(shape), len(shape)

    @staticmethod
    def of(*operands: Any) -> "_Outline":
        return _Outline(np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands)))

    def __array_ufunc__(self, ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return _Outline.of(*args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in (np.transpose, np.broadcast_to):
            self._refuse()
        return _Outline(function(np.broadcast_to(0, self.shape), *args[1:], **kwargs).shape)

    def transpose(self, *axes: Any) -> Any:
        return _Outline(np.broadcast_to(0, self.shape).transpose(*axes).shape)

    def __getitem__(self, index: Any) -> Any:
        entries = index if isinstance(index, tuple) else (index,)
        if not all(
            k is None or k is ... or (type(k) is slice and k == slice(None)) for k in entries
        ):
            self._refuse()
        return _Outline(np.broadcast_to(0, self.shape)[index].shape)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("fuse", "the arguments of a step have different coordinates; align them first")

    __array__ = astype = _refuse


def _model(x: Operand) -> Any:
    if x.labels is not None:
        return x.labels.model
    return np.broadcast_to(0, x.shape) if x.shape else 0


def _has_name(x: Operand) -> bool:
    """A Dask array has, and xarray takes it for a name that differs from the others."""
    is_plain = x.labels is None and isinstance(x.values, _core.Value)
    return is_plain and hasattr(_core.type_of(x.values), "name")


def _arranged(x: Operand, dims: Sequence[Hashable]) -> Any:
    """The values, with axes that line up with these dimensions by position."""
    own = () if x.labels is None else x.labels.model.dims
    if own == dims[len(dims) - len(own) :]:
        return x.values
    order = [own.index(dim) for dim in dims if dim in own]
    values = x.values if order == sorted(order) else _core.transpose(x.values, order)
    return _core.slice(values, tuple(slice(None) if dim in own else None for dim in dims))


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


def _dims(x: Any, axis: Any, function: str = "sum") -> list[Hashable] | None:
    """The names of dimensions, which are given by name or by position."""
    if axis is None or axis is ...:
        return None

    def name(k: Any) -> Any:
        if k in x.dims:
            return k
        if isinstance(k, str) or isinstance(x, xr.Dataset):
            raise ValueError(f"{function}: axis is {k!r}, but the dimensions are {tuple(x.dims)}")
        return x.dims[normalize_axis_index(_reductions.axes_of(k, function)[0], x.ndim, function)]

    is_one = isinstance(axis, str) or getattr(axis, "ndim", 1) == 0
    return [name(k) for k in (axis if isinstance(axis, Iterable) and not is_one else [axis])]


def _reduce(x: Any, function: Any, dims: list[Hashable] | None, keepdims: bool) -> Any:
    options = {"numeric_only": True} if isinstance(x, xr.Dataset) else {}
    return x.reduce(function, dims, keepdims=keepdims, **options)
