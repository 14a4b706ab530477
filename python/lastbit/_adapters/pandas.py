"""pandas: arguments are aligned by label as by its operators, and results keep the labels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lastbit import _adapters
from lastbit import _functions as lb
from lastbit._adapters import _columns
from lastbit._adapters._axes import OPERATORS, Axes, axes_of, fits, line_up
from lastbit._adapters._base import Adapter, Call
from lastbit._adapters._columns import Column, Storage
from lastbit._adapters._labelled import (
    Draw,
    Labelled,
    is_draw,
    reduce_present,
    run_into,
    sum_of_present,
)

_ALIGNED = (pd.Series, pd.DataFrame)
_KINDS = (*_ALIGNED, pd.Index)


class Pandas(Labelled):
    priority = 3
    is_pandas = True

    def run(self, call: Call, inputs: list[Any], target: Any) -> Any:
        if isinstance(target, pd.Index):
            raise ValueError(f"{call.name}: out is an Index, which is read-only")
        for name, x in zip([*call.arguments, "out"], [*inputs, target], strict=True):
            _check_dtypes(call.name, name, x)
        operands = _align(call, [_operand(call, x) for x in inputs])
        if isinstance(target, _ALIGNED):
            if not all(_line_up(target, x) for x in operands if isinstance(x, _ALIGNED)):
                raise ValueError(f"{call.name}: out needs labels equal to those of the result")
            # As `+=` does. Whatever shared the old values keeps them.
            target._update_inplace(_compute(call, operands, target, target))
        elif target is not None:
            _write_to_array(call, operands, target)
        elif call.name == "contiguous":
            return _contiguous(inputs[0])
        else:
            result = _compute(call, operands, _leader(operands), None)
            return _described(result, operands[:1] if is_draw(call) else operands, call.name)
        return target

    def sum(self, x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
        _check_dtypes("sum", "x", x)
        axes = axes_of(axis, x.ndim)
        values, storage = _whole(x), Storage.NUMPY
        if values is None:
            columns = [_columns.read(column) for column in _columns_of(x)]
            storage = max((column.storage for column in columns), default=storage)
            parts = [column.values for column in columns]
            if x.ndim == 2 and axes == (0,):  # each column in its own dtype
                parts = [sum_of_present(part, None, 0, True, dtype) for part in parts]
                values = np.stack(parts, 1) if parts else np.empty((1, 0))
                return _summed(x, axes, values if keepdims else values[0], storage)
            values = np.stack(parts, -1).reshape(x.shape) if parts else np.empty(x.shape)
        return _summed(x, axes, sum_of_present(values, None, axes, keepdims, dtype), storage)

    def reduce(
        self, name: str, x: Any, axis: Any, keepdims: bool, dtype: Any, correction: float
    ) -> Any:
        _check_dtypes(name, "x", x)
        if (values := _whole(x)) is None:
            raise TypeError(f"{name}: x must have one NumPy dtype; convert it with its astype")
        axes = axes_of(axis, x.ndim, name)
        result = reduce_present(name, values, None, axes, keepdims, dtype, correction)
        return _summed(x, axes, result, Storage.NUMPY)

    def takes_stand_in(self, array: Any) -> bool:
        return type(array) in _ALIGNED  # subclasses may have their own operators

    def is_exact(self, array: Any) -> bool:
        if type(array) not in _ALIGNED or not array.flags.allows_duplicate_labels:
            return False
        dtype = _one_dtype(array)
        return dtype is not None and _columns.is_supported(dtype)

    def split(self, array: Any) -> tuple[Any, Axes] | None:
        if self.is_exact(array):
            return array.to_numpy(), Axes.of(array)
        is_plain = type(array) in _ALIGNED or isinstance(array, pd.Index)
        values = _converted(array) if is_plain else None
        return None if values is None else (values, Axes.of(array))

    def memory(self, array: Any) -> list[Any]:
        blocks = array._mgr.blocks if isinstance(array, _ALIGNED) else ()
        return [block.values for block in blocks if isinstance(block.values, np.ndarray)]

    def saved(self, array: Any) -> Callable[[], object] | None:
        if isinstance(array, pd.Index):
            return None
        return functools.partial(array._update_inplace, array.copy())


PANDAS = Pandas()


def adapter_for(kind: type) -> Adapter | None:
    return PANDAS if issubclass(kind, _KINDS) else None


def _check_dtypes(function: str, name: str, x: Any) -> None:
    if isinstance(x, pd.DataFrame):
        for k, dtype in enumerate(x.dtypes.array):
            if not _columns.is_supported(dtype):
                _refuse(function, f"column {x.columns[k]!r} of {name}", dtype)
    elif isinstance(x, _KINDS) and not _columns.is_supported(x.dtype):
        _refuse(function, name if x.name is None else f"{name}, named {x.name!r},", x.dtype)


def _refuse(function: str, what: str, dtype: Any) -> None:
    raise TypeError(f"{function}: {what} is {dtype}, which is not a supported dtype")


def _operand(call: Call, x: Any) -> Any:
    if np.ma.isMaskedArray(x):
        return np.where(x.mask, np.nan, x.data) if np.ma.is_masked(x) else x.data
    is_scalar = isinstance(x, np.generic | np.ndarray) and x.ndim == 0 and x.dtype.kind in "biuf"
    return x.item() if is_scalar and call.name.removesuffix("_") in OPERATORS else x


def _line_up(x: Any, y: Any) -> bool:
    return line_up(x.axes, y.axes)


def _align(call: Call, operands: list[Any]) -> list[Any]:
    """On the union of their labels; or on those of x, if the result is written to x or like it."""
    places = [k for k, x in enumerate(operands) if isinstance(x, _ALIGNED)]
    places.sort(key=lambda k: -operands[k].ndim)
    is_anchored = (call.written or is_draw(call)) and places[:1] == [0]
    for count, place in enumerate(places[1:], 1):
        first, new = operands[places[0]], operands[place]
        if _line_up(first, new) or call.name == "fill_":
            continue
        if is_anchored:
            same, operands[place] = _join(first, new, "left")
            if not _line_up(first, same):
                raise ValueError(f"{call.name}: a label of x matches several of another argument")
            continue
        operands[places[0]], operands[place] = _join(first, new, "outer")
        for k in places[1:count]:
            operands[k] = _join(operands[k], new, "outer")[0]
    return operands


def _join(x: Any, y: Any, how: str) -> Any:
    return x.align(y, how, axis=1 if x.ndim > y.ndim else None)


def _leader(operands: Sequence[Any]) -> Any:
    """The one whose class and axes the result has."""
    labelled = (x for x in operands if isinstance(x, _KINDS))
    return max(labelled, key=lambda x: (x.ndim, isinstance(x, _ALIGNED)))


def _one_dtype(x: Any) -> Any:
    """The NumPy dtype of every column, or None."""
    dtypes = set(x.dtypes.array) if x.ndim == 2 else {x.dtype}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    return dtype if isinstance(dtype, np.dtype) and dtype.kind != "O" else None


def _whole(x: Any) -> Any:
    """The values as one plain array, or None unless they have one NumPy dtype."""
    return None if _one_dtype(x) is None else x.to_numpy()


def _converted(x: Any) -> Any:
    """The values in their common NumPy dtype, or None if that would lose an NA or a digit."""
    if not all(_columns.is_supported(column.dtype) for column in _columns_of(x)):
        return None
    columns = [_columns.read(column) for column in _columns_of(x)]
    if not columns or any(column.missing.any() for column in columns):
        return None
    values = np.stack([column.values for column in columns])
    with np.errstate(invalid="ignore"):
        for column, row in zip(columns, values, strict=True):
            own = column.values
            if own.dtype.kind in "iu" and (row.astype(own.dtype) != own).any():
                return None
    return values.T.reshape(x.shape)


def _wholes(call: Call, operands: Sequence[Any]) -> list[Any] | None:
    """The call's arguments as plain ones, or None if it has to go column by column."""
    if call.name == "astype" and pd.api.types.is_extension_array_dtype(operands[1]):
        return None
    plain = [_whole(x) if isinstance(x, _KINDS) else x for x in operands]
    is_lost = any(a is None and x is not None for a, x in zip(plain, operands, strict=True))
    return None if is_lost else plain


def _columns_of(x: Any) -> list[Any]:
    return [column for _, column in x.items()] if x.ndim == 2 else [x]


def _compute(call: Call, operands: Sequence[Any], like: Any, target: Any) -> Any:
    """A new object with the axes of `like`, and with the dtypes of `target` if there is one."""
    for name, x in zip(call.arguments, operands, strict=True):
        if _adapters.find(type(x)) is not None and not fits(np.shape(x), like.shape):
            raise ValueError(
                f"{call.name}: {name} has shape {np.shape(x)}, which does not broadcast to the "
                f"shape {like.shape} of the {type(like).__name__}"
            )
    plain = _wholes(call, operands)
    if plain is not None and target is None:
        return _build(like, _columns.with_zero_divisors(call, plain, call.run(plain)[0]))
    if plain is not None and (old := _whole(target)) is not None:
        new = old.copy("K") if call.written else np.empty_like(old)
        run_into(call, plain, new)
        return _build(like, new)

    old_columns = _columns_of(like)
    count = len(old_columns)
    arrays = []
    for k, *columns in zip(range(count), *(_by_column(x, like) for x in operands), strict=True):
        part = call
        if isinstance(call.function, Draw) and like.ndim == 2:
            part = Call(call.function.column(k, count), call.arguments)
        try:
            arrays.append(
                _columns.compute(part, columns, None if target is None else old_columns[k])
            )
        except (TypeError, ValueError) as error:
            if like.ndim == 1:
                raise
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{error}, in column {like.columns[k]!r}") from None
    if like.ndim == 1:
        return _build(like, arrays[0])
    result = like._constructor(dict(enumerate(arrays)), index=like.index, copy=False)
    result.columns = like.columns
    return result


def _by_column(x: Any, like: Any) -> list[Column]:
    """What meets each column of `like`."""
    if isinstance(x, pd.DataFrame):
        return [_columns.read(column) for column in _columns_of(x)]
    whole = _columns.read(x) if isinstance(x, _KINDS) else Column(x)
    if like.ndim == 1:
        return [whole]
    count = like.shape[1]
    if _adapters.find(type(x)) is None or np.ndim(x) == 0:
        return [whole] * count
    whole = whole._replace(values=np.atleast_2d(whole.values), missing=np.atleast_2d(whole.missing))
    return [whole.column(k) for k in range(count)]


def _build(like: Any, values: Any) -> Any:
    if isinstance(like, pd.Index):
        return pd.Index(values, copy=False)
    return like._constructor(values, *like.axes, copy=False)


def _described(result: Any, operands: Sequence[Any], function: str) -> Any:
    """With the name, attrs and flags that an operator gives. A condition has no say in them."""
    labelled = [x for x in operands if isinstance(x, _KINDS)]
    if function == "where":
        labelled = [x for x in operands[1:] if isinstance(x, _KINDS)][:1] or labelled
    if isinstance(result, _ALIGNED):
        for x in sorted(labelled, key=lambda x: -x.ndim):
            result = result.__finalize__(x)
    if result.ndim == 1:
        names = {x.name for x in labelled}
        result.name = names.pop() if len(names) == 1 else None
    return result


def _write_to_array(call: Call, operands: Sequence[Any], target: Any) -> None:
    if (plain := _wholes(call, operands)) is not None:
        run_into(call, plain, target)
        return
    like = _leader(operands)
    if type(target) is not np.ndarray or target.shape != like.shape:
        raise TypeError(f"{call.name}: out must be like the result, or a NumPy array of its shape")
    labelled = pd.DataFrame(target, *like.axes) if like.ndim == 2 else pd.Series(target)
    lb.copy(_compute(call, operands, labelled, labelled).to_numpy(), out=target)


def _contiguous(x: Any) -> Any:
    values = _whole(x)
    if values is None:
        return x.copy()
    if values.flags.c_contiguous:
        return x
    return _described(_build(x, lb.contiguous(values)), [x], "contiguous")


def _summed(x: Any, axes: Sequence[int], total: Any, storage: Storage) -> Any:
    """An axis of `keepdims` has no label, so that result is a plain array."""
    if np.ndim(total) != 1 or x.ndim - len(axes) != 1 or not axes:
        return total
    array = _columns.build("sum", total, np.False_, _columns.dtype_for(total, storage))
    return x._constructor_sliced(array, x.axes[1 - axes[0]], copy=False).__finalize__(x)
