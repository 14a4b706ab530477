"""The mask of a stand-in. It is recorded as the values are, so one pass computes both."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lastbit import _adapters, _core, _fuse
from lastbit import _functions as lb
from lastbit._adapters._labelled import sum_of_present
from lastbit._adapters._labels import (
    COMPARISONS,
    DIVISIONS,
    Labels,
    Operand,
    Spelling,
    Step,
    refuse,
)

_NONE = np.ma.nomask
_INTERNALS: Any = np.ma.core
# numpy.ma's operators turn a Python number into an array, whose dtype then counts.
_NUMBERS_ARE_ARRAYS = (np.ma.zeros(1, np.float32) + 1.0).dtype == np.float64
# Its other operators are ufuncs.
_OWN_OPERATORS = {"add", "sub", "mul", "div", *COMPARISONS}


@dataclasses.dataclass(eq=False, slots=True)
class Mask(Labels):
    mask: Any  # nomask, an object's own, or a stand-in, which broadcasts to the values
    # An empty array with the fill value and hardness. None for a sum of everything and what comes
    # of it, which are plain unless they are masked.
    model: Any
    shrinks: bool = False  # to nomask, if nothing is masked
    shared: Any = None  # the mask of a ufunc's argument, which it has if nothing is masked

    kind = np.ma.MaskedArray

    def record(self, step: Step, operands: Sequence[Operand]) -> Operand:
        model = next((x.labels.model for x in operands if _is_array(x)), None)
        if step.spelling is Spelling.LASTBIT or model is None:
            return _by_lastbit(step, operands, model)
        if step.name in DIVISIONS:
            if not _core.is_differentiating():
                step.refuse("numpy.ma has its own rules for remainders and whole quotients")
            return _by_ufunc(step, operands, model, getattr(np, step.name))
        if step.spelling is Spelling.UFUNC:
            return _by_ufunc(step, operands, model, step.source.__self__)
        is_own = step.source is operator.pow or (step.source is ... and step.name in _OWN_OPERATORS)
        if is_own and (step.name in COMPARISONS or not _is_numpy_scalar(operands[0])):
            return _by_operator(step, operands, model)
        return _by_ufunc(step, operands, model, np.divide if step.name == "div" else None)

    def sum(self, values: Any, axis: Any, keepdims: bool, dtype: Any) -> Operand:
        if (mask := _read(self.mask)) is _NONE:
            total = _fuse.sum(values, axis, keepdims, dtype)
        else:
            total = sum_of_present(values, mask, axis, keepdims, dtype)
            present = _core.broadcast(lb.logical_not(mask), values.shape)
            mask = lb.equal(_fuse.sum(present, axis, keepdims), 0)
        if total.shape and self.shrinks and not _core.is_differentiating():
            refuse("sum", "the values decide whether x has a mask")
        if total.shape:
            return Operand(total, Mask(mask, np.ma.MaskedArray(_empty(total))))
        if mask is not _NONE and not _core.is_differentiating():
            refuse("sum", "the mask decides whether the result is a number or np.ma.masked")
        return Operand(total, None if mask is _NONE else Mask(mask, None))

    def like(self, function: str, other: Any) -> "Mask":
        if other is not None and not isinstance(other, Mask):
            refuse(function, "its arguments have labels or masks of two libraries")
        both = [self] if other is None else [self, other]
        mask = _union([_read(x.mask) for x in both])
        return Mask(mask if mask is _NONE else lb.clone(mask), self.model, _shrinks(both))

    def updated(self, result: "Mask") -> "Mask":
        return result

    def terms(self, values: Any) -> Any:
        return _where(_read(self.mask), False, values)

    def wrap(self, values: Any) -> Any:
        mask = _core.known_array(self.mask)
        if self.model is None:
            return wrap(values, mask, None) if mask.any() else values[()]
        if self.shared is not None and not mask.any():
            mask = _core.known_array(self.shared)
        if self.shrinks and not mask.any():
            mask = _NONE
        result = wrap(values, _NONE, self.model)
        if mask is not _NONE:
            if mask.shape != values.shape:
                mask = np.broadcast_to(mask, values.shape).copy()
            result._mask = mask
        return result


def wrap(values: Any, mask: Any, like: Any) -> Any:
    """A masked array with a copy of the mask, and the class, fill value and hardness of `like`."""
    if mask is not _NONE:
        if np.ndim(values) == 0 and mask:
            return np.ma.masked
        mask = np.broadcast_to(mask, np.shape(values)).copy()
    result = np.ma.MaskedArray(values, mask)
    if like is None:
        return result
    result = like.__array_wrap__(result)
    if result.dtype == like.dtype:
        return result
    with np.errstate(all="ignore"):
        return result.view()  # which converts the fill value


def _by_lastbit(step: Step, operands: Sequence[Operand], model: Any) -> Operand:
    """As the single call."""
    masks = _masks(operands)
    result = step.function(*(x.values for x in operands))
    shrinks = _shrinks([x.labels for x in operands])
    if step.name == "where":
        mask = _union([masks[0], lb.where(operands[0].values, *masks[1:])])
        model = None if model is None else np.ma.MaskedArray(_empty(result))
        return _masked(result, mask, model, shrinks and not operands[0].shape)
    model = None if model is None else wrap(_empty(result), _NONE, model)
    return _masked(result, _union(masks), model, shrinks)


def _by_ufunc(step: Step, operands: Sequence[Operand], model: Any, ufunc: Any) -> Operand:
    """As `MaskedArray.__array_wrap__`, which also masks and fills what is outside the domain."""
    values, masks = [x.values for x in operands], _masks(operands)
    result = step.function(*values)
    is_unary = len(values) == 1 and getattr(ufunc, "nin", 1) == 1
    own = [_NONE if x.labels is None else x.labels.mask for x in operands]
    is_shared = own[0] is not _NONE and (is_unary or (len(own) == 2 and own[0] is own[1]))
    model = model.__array_wrap__(_empty(result))
    if (domain := _INTERNALS.ufunc_domain.get(ufunc)) is not None:
        outside = _union([domain(*values), *masks]) if is_unary else _is_tiny_divisor(*values)
        result = lb.where(outside, int(np.ravel(_INTERNALS.ufunc_fills[ufunc])[-1]), result)
        masks.append(outside)
    elif is_shared:
        return Operand(result, Mask(own[0], model, not is_unary, operands[0].labels.shared))
    mask = _union(masks)
    masked = _masked(result, False if is_unary and mask is _NONE else mask, model, not is_unary)
    masked.labels.shared = own[0] if is_shared else None
    return masked


def _by_operator(step: Step, operands: Sequence[Operand], model: Any) -> Operand:
    """As numpy.ma's own operators, which keep the left operand's values under the mask."""
    values, masks = [x.values for x in operands], _masks(operands)
    if _NUMBERS_ARE_ARRAYS:
        values = [np.array(x)[()] if isinstance(x, int | float) else x for x in values]
        if len(values) == 1:  # x ** 2 or x ** 0.5
            values = [lb.astype(values[0], "float64")]
    result, mask = step.function(*values), _union(masks)
    empty = _empty(result)
    if step.name in COMPARISONS:
        if step.name in ("equal", "not_equal"):
            result = _where(mask, step.function(*masks), result)
        model = model.__array_wrap__(empty).view()  # which converts the fill value
        return _masked(result, mask, model, shrinks=True)

    left = lb.astype(values[0], empty.dtype)
    if step.name == "div":
        mask = _union([mask, _is_invalid(result), _is_tiny_divisor(*values)])
        kept = lb.astype(lb.mul(mask, values[0]), empty.dtype)
        result = lb.add(lb.where(mask, 0, result), _fuse.stop_gradient(kept))
        return _masked(result, mask, model.__array_wrap__(empty))
    result = _where(mask, left, result)
    if step.source is not operator.pow:
        shrinks = _shrinks([x.labels for x in operands])
        return _masked(result, mask, model.__array_wrap__(empty), shrinks)
    model = model.__array_wrap__(empty) if _is_array(operands[0]) else np.ma.MaskedArray(empty)
    if "float" in empty.dtype.name:
        invalid = _is_invalid(result)
        fill = np.array(model.__array_wrap__(empty).fill_value).astype(empty.dtype)[()]
        result, mask = lb.where(invalid, fill, result), _union([mask, invalid])
    return _masked(result, mask, model, shrinks=True)


def _masked(values: Any, mask: Any, model: Any, shrinks: bool = False) -> Operand:
    if mask is not _NONE:
        mask = _core.broadcast(mask, values.shape)
        mask = mask if mask.dtype == bool else lb.astype(mask, "bool")
    return Operand(values, Mask(mask, model, shrinks))


def _is_array(x: Operand) -> bool:
    return x.labels is not None and x.labels.model is not None


def _is_numpy_scalar(x: Operand) -> bool:
    """On the left of an arithmetic operator, it calls the ufunc."""
    if x.labels is not None:
        return x.labels.model is None and not x.shape
    kind = _core.type_of(x.values) if isinstance(x.values, _core.Value) else type(x.values)
    return kind is not None and issubclass(kind, np.generic)


def _empty(values: Any) -> Any:
    numpy: Any = _adapters.find(np.ndarray)
    return np.empty(0, numpy.dtype(_core.dtype_of(values)))


def _read(mask: Any) -> Any:
    return _core.snapshot(mask) if type(mask) is np.ndarray else mask


def _masks(operands: Sequence[Operand]) -> list[Any]:
    return [_NONE if x.labels is None else _read(x.labels.mask) for x in operands]


def _shrinks(labels: Sequence[Mask | None]) -> bool:
    return all(x is None or x.mask is _NONE or x.shrinks for x in labels)


def _union(masks: Sequence[Any]) -> Any:
    present = [mask for mask in masks if mask is not _NONE]
    return functools.reduce(lb.logical_or, present) if present else _NONE


def _where(mask: Any, x: Any, y: Any) -> Any:
    return y if mask is _NONE else lb.where(mask, x, y)


def _is_invalid(values: Any) -> Any:
    return lb.logical_not(lb.isfinite(values))


def _is_tiny_divisor(x: Any, y: Any) -> Any:
    """|x| · 2⁻¹⁰²² ≥ |y|, without the slow subnormal product."""
    return lb.greater_equal(lb.abs(x), lb.mul(lb.abs(y), np.float64(2.0**1022)))
