"""NumPy's masked arrays: a result is masked wherever a value that it needs is."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lastbit import _fuse, _reductions
from lastbit._adapters._base import DTYPES, Adapter, Call
from lastbit._adapters._labelled import (
    Labelled,
    first_read,
    is_copy,
    reduce_present,
    run_into,
    sum_of_present,
)
from lastbit._adapters._masks import Mask, wrap


class Masked(Labelled):
    priority = 2

    def run(self, call: Call, inputs: list[Any], target: Any) -> Any:
        try:
            mask = _mask_of(call, inputs)
        except ValueError as error:
            raise ValueError(f"{call.name}: {error}") from None
        if target is not None:
            _write(call, inputs, target, mask)
            return target
        values = [_values(x) for x in inputs]
        (result,) = call.run(values)
        if call.name == "contiguous" and result is values[0]:
            return inputs[0]
        return wrap(result, mask, None if call.name == "where" else _first_masked(inputs))

    def sum(self, x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
        mask = np.ma.getmask(x)
        if mask is np.ma.nomask:
            total = _fuse.sum(x.data, axis, keepdims, dtype)
        else:
            total = sum_of_present(x.data, mask, axis, keepdims, dtype)
            mask = mask.all(None if axis is None else _reductions.axes_of(axis), keepdims=keepdims)
        return _reduced(x, total, mask)

    def reduce(
        self, name: str, x: Any, axis: Any, keepdims: bool, dtype: Any, correction: float
    ) -> Any:
        mask = np.ma.getmaskarray(x)
        result = reduce_present(name, x.data, mask, axis, keepdims, dtype, correction)
        is_short = _reductions.sum(~mask, axis, keepdims) <= max(correction, 0)
        if np.ma.getmask(x) is np.ma.nomask and (name == "prod" or not is_short.any()):
            is_short = np.ma.nomask
        return _reduced(x, result, is_short)

    def takes_stand_in(self, array: Any) -> bool:
        # Subclasses may have their own operators, and those of a 0-d array give scalars.
        is_plain = type(array) is np.ma.MaskedArray and type(array.data) is np.ndarray
        return is_plain and array.ndim > 0 and array.dtype.name in DTYPES

    def split(self, array: Any) -> tuple[Any, Mask] | None:
        if not self.takes_stand_in(array):
            return None
        model = array.__array_wrap__(np.empty(0, array.dtype))
        return array.data, Mask(np.ma.getmask(array), model)

    def saved(self, array: Any) -> Callable[[], object]:
        values, mask = array.data.copy("K"), np.ma.getmask(array).copy()

        def restore() -> None:
            np.copyto(array.data, values)
            if np.ma.getmask(array) is not np.ma.nomask:
                np.copyto(array.mask, mask)

        return restore


MASKED = Masked()


def adapter_for(kind: type) -> Adapter | None:
    return MASKED if issubclass(kind, np.ma.MaskedArray) else None


def _reduced(x: Any, values: Any, mask: Any) -> Any:
    if np.ndim(values) == 0:
        return np.ma.masked if mask else values[()]
    return wrap(values, mask, None).view(type(x))


def _values(x: Any) -> Any:
    return x.data if np.ma.isMaskedArray(x) else x


def _first_masked(arrays: Iterable[Any]) -> Any:
    """The one whose class, fill value and hardness a result gets."""
    return next((x for x in arrays if np.ma.isMaskedArray(x) and x is not np.ma.masked), None)


def _union(masks: Iterable[Any]) -> Any:
    """It may be one of them, so it is only to be read."""
    present = [mask for mask in masks if mask is not np.ma.nomask]
    return functools.reduce(np.logical_or, present) if present else np.ma.nomask


def _mask_of(call: Call, inputs: Sequence[Any]) -> Any:
    masks = [np.ma.getmask(x) for x in inputs[first_read(call) :]]
    if call.name.removesuffix("_") == "where":
        return masks[0] | np.where(_values(inputs[0]), masks[1], masks[2])
    return _union(masks)


def _write(call: Call, inputs: Sequence[Any], target: Any, mask: Any) -> None:
    """As `+=` does, leaves the values under the mask alone. A copy replaces those of a soft one."""
    values = [_values(x) for x in inputs]
    if not np.ma.isMaskedArray(target):
        if mask.any():
            raise TypeError(f"{call.name}: out must be a masked array, as an argument has a mask")
        run_into(call, values, target)
        return
    old_mask: Any = np.ma.getmask(target)
    hard = old_mask if target.hardmask else np.ma.nomask
    mask = _union([mask, hard])
    kept = hard if is_copy(call) and not any(x is np.ma.masked for x in inputs) else mask
    if kept.any() and target.flags.writeable:
        new = target.data.copy("K")
        run_into(call, values, new)
        np.copyto(target.data, new, where=~kept)
    else:
        run_into(call, values, target.data)
    if old_mask is not np.ma.nomask:
        np.copyto(old_mask, mask)  # in place, since views share it
    elif mask.any():
        target.mask = np.broadcast_to(mask, target.shape)
