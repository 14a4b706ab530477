"""The labels of a pandas object, and what the steps of a fused function make of them."""

import copy
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.array_utils import normalize_axis_tuple

from lastbit import _core, _reductions
from lastbit import _functions as lb
from lastbit._adapters._labelled import sum_of_present
from lastbit._adapters._labels import COMPARISONS, Labels, Operand, Spelling, Step, refuse

_NAMES = {"index": 0, "rows": 0, "columns": 1}
# pandas has an operator for each of these, beside which a NumPy scalar counts as a Python number.
OPERATORS = {"add", "sub", "mul", "div", "pow", "floor_divide", "remainder", *COMPARISONS}


def axes_of(axis: Any, ndim: int, name: str = "sum") -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    given = axis if isinstance(axis, tuple | list) else (axis,)
    numbers = _reductions.axes_of(
        [_NAMES.get(k, k) if isinstance(k, str) else k for k in given], name
    )
    return tuple(sorted(normalize_axis_tuple(numbers, ndim, name)))


def line_up(axes: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether the labels are equal. A Series lines up with the columns of a DataFrame."""
    pairs = zip(reversed(axes), reversed(others), strict=False)
    return len(others) <= len(axes) and all(a is b or a.equals(b) for a, b in pairs)


def fits(shape: Sequence[int], whole: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in pairs)


@dataclasses.dataclass(eq=False, slots=True)
class Axes(Labels):
    kind: type[Any]
    axes: list[Any]  # none for an Index, which meets others by position
    name: Hashable
    attrs: dict[Any, Any]

    @staticmethod
    def of(x: Any) -> "Axes":
        if isinstance(x, pd.Index):
            return Axes(pd.Index, [], x.name, {})
        attrs = copy.deepcopy(x.attrs) if x.attrs else {}
        if x.ndim == 1:
            return Axes(pd.Series, [x.index], x.name, attrs)
        return Axes(pd.DataFrame, x.axes, None, attrs)

    def record(self, step: Step, operands: Sequence[Operand]) -> Operand:
        labelled = [x for x in operands if x.labels is not None]
        labelled.sort(key=lambda x: -len(x.labels.axes))
        labels: list[Axes] = [x.labels for x in labelled]
        first = labels[0]
        for other in labels:
            if other.axes is not first.axes and not line_up(first.axes, other.axes):
                step.refuse("its arguments have different labels; align them first")
        if step.spelling is Spelling.UFUNC and len(labels) > 1:
            is_usual = all(x.kind is first.kind and not x.attrs for x in labels)
            if not is_usual and not _core.is_differentiating():
                step.refuse("pandas' ufuncs have their own rules for these arguments")
        if not _core.is_differentiating():
            _check_integers(step, operands)

        values = [x.values for x in operands]
        is_frame_ufunc = step.spelling is Spelling.UFUNC and first.kind is pd.DataFrame
        if is_frame_ufunc and step.name not in OPERATORS:  # which makes arrays of its numbers
            values = [np.array(x)[()] if type(x) in (int, float) else x for x in values]
        for k, x in enumerate(operands):
            if x.labels is not None or type(x.values) in (bool, int, float):
                continue
            if not fits(x.shape, labelled[0].shape):
                step.refuse("an array does not broadcast to the shape of the labels")
            if not x.shape and step.name in OPERATORS:
                values[k] = _weak(step, x.values, labelled[0].values)
        result = step.function(*values)

        is_by_block = (
            step.name in ("neg", "abs", "bitwise_invert") and step.spelling is Spelling.OPERATOR
        )
        if is_by_block or (is_frame_ufunc and step.source.__self__.nin == 1):
            axes = [axis.view() for axis in first.axes]  # other steps share them, names and all
            return Operand(result, dataclasses.replace(first, axes=axes))
        if step.name == "where":  # a condition has no say in the name and attrs
            labels = [x.labels for x in operands[1:] if x.labels is not None][:1] or labels
        if all(x is first for x in labels):
            return Operand(result, first)
        names = {x.name for x in labels}
        attrs = next((x.attrs for x in reversed(labels) if x.attrs), {})
        name = names.pop() if len(names) == 1 else None
        return Operand(result, Axes(first.kind, first.axes, name, attrs))

    def sum(self, values: Any, axis: Any, keepdims: bool, dtype: Any) -> Operand:
        axes = axes_of(axis, values.ndim)
        total = sum_of_present(values, None, axes, keepdims, dtype)
        if keepdims or len(self.axes) != 2 or len(axes) != 1:
            return Operand(total)
        return Operand(total, Axes(pd.Series, [self.axes[1 - axes[0]]], None, self.attrs))

    def like(self, function: str, other: Any) -> "Axes":
        if other is None:
            return self
        if not isinstance(other, Axes) or not line_up(self.axes, other.axes):
            refuse(function, "its arguments have different labels; align them first")
        return self

    def updated(self, result: "Axes") -> "Axes":
        return self

    def wrap(self, values: Any) -> Any:
        if self.kind is pd.Index:
            return pd.Index(values, name=self.name, copy=False)
        if self.kind is pd.Series:
            result = pd.Series(values, self.axes[0], name=self.name, copy=False)
        else:
            result = pd.DataFrame(values, *self.axes, copy=False)
        if self.attrs:
            result.attrs = copy.deepcopy(self.attrs)
        return result


def _check_integers(step: Step, operands: Sequence[Operand]) -> None:
    """Refuses the steps on integers and bools in which pandas differs from NumPy."""
    dtypes = [x.dtype for x in operands]
    if step.name in ("floor_divide", "remainder") and not any("float" in x for x in dtypes):
        divisor = operands[1].values
        if type(divisor) is not int or divisor == 0 or "bool" in dtypes:
            step.refuse("pandas makes floats of integers that are divided by 0")
    if step.name.startswith("bitwise") and step.spelling is not Spelling.LASTBIT:
        if step.name.endswith("shift") and step.spelling is Spelling.OPERATOR:
            step.refuse("pandas has no shift operators")
        if len({x == "bool" for x in dtypes}) > 1:
            step.refuse("pandas has its own rules for bools with integers")


def _weak(step: Step, scalar: Any, array: Any) -> Any:
    """What promotes with the array as the Python number of that scalar would."""
    if isinstance(scalar, np.generic):
        return scalar.item()
    dtype, own = (np.dtype(_core.dtype_of(x)) for x in (array, scalar))
    if np.result_type(dtype, own) == np.result_type(dtype, own.type(0).item()):
        return scalar
    if dtype not in (np.float32, np.float64):
        step.refuse("pandas would take this scalar for a Python number")
    return lb.astype(scalar, dtype)
