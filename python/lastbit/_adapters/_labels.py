"""Steps of a fused function on pandas, xarray and masked objects.

Their stand-ins are plain ones that carry Labels. A step is recorded if the Labels can tell, without
the values, what the unfused step would give. Otherwise it is a break: the library or the single
call does it on real objects.
"""

import enum
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lastbit import _adapters, _core, _fuse, _reductions, _spellings
from lastbit._adapters._base import DTYPES
from lastbit._adapters._labelled import Draw

COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
DIVISIONS = frozenset(["floor_divide", "remainder", "fmod"])
# Methods that mean in each library what they do on a plain stand-in.
_METHODS = frozenset(
    ["abs", "add", "astype", "clip", "copy", "div", "mul", "pow", "round", "sub", "where"]
)
_OPERATORS = (
    operator.__pow__,
    operator.__and__,
    operator.__or__,
    operator.__xor__,
    operator.invert,
    operator.__floordiv__,
    operator.__mod__,
    operator.__lshift__,
    operator.__rshift__,
)


class Spelling(enum.Enum):
    LASTBIT = enum.auto()
    OPERATOR = enum.auto()
    UFUNC = enum.auto()


class Operand(NamedTuple):
    values: Any  # a plain stand-in or array, or a number
    labels: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        is_number = isinstance(self.values, int | float | np.generic)
        return () if is_number else _core.shape_of(self.values)

    @property
    def dtype(self) -> str:
        is_number = isinstance(self.values, int | float | np.generic)
        return np.asarray(self.values).dtype.name if is_number else _core.dtype_of(self.values)


class Step(NamedTuple):
    name: str
    function: Callable[..., Any]  # records it on plain stand-ins
    spelling: Spelling
    source: Any  # see `record`

    def refuse(self, why: str) -> NoReturn:
        refuse(self.name, why)


class Labels:
    """What an object has besides its values."""

    kind: type  # of that object
    library = "NumPy"  # of its values

    def record(self, step: Step, operands: Sequence[Operand]) -> Operand:
        """An elementwise step, whose labelled operands all have Labels of this class."""
        raise NotImplementedError

    def sum(self, values: Any, axis: Any, keepdims: bool, dtype: Any) -> Operand:
        raise NotImplementedError

    def like(self, function: str, other: Any) -> "Labels":
        """Those of a draw or a gradient. `other`, the Labels of its p or tangent, must line up."""
        raise NotImplementedError

    def updated(self, result: Any) -> "Labels":
        """Those of x after `x += y`, given those of `x + y`."""
        raise NotImplementedError

    def terms(self, values: Any) -> Any:
        """The values as terms of the sum that a gradient is taken of."""
        return values

    def wrap(self, values: Any) -> Any:
        raise NotImplementedError


def refuse(function: str, why: str) -> NoReturn:
    """Makes the step a break."""
    raise TypeError(f"{function}: {why}")


def _must_record(arguments: Sequence[Any]) -> bool:
    """Whether a gradient is being taken, and the library could not do this step without a break."""
    return _core.is_differentiating() and any(
        isinstance(x, _core.Value) and _core.known_array(x) is None for x in arguments
    )


def _split(function: str, arguments: Sequence[Any]) -> tuple[Labels, list[Operand]]:
    for x in arguments:
        if _core.has_labels(x) and (array := _core.known_array(x)) is not None:
            adapter: Any = _adapters.find(type(array))
            if not adapter.is_exact(array) and not _must_record(arguments):
                kind = type(array).__name__
                refuse(function, f"a {kind} of this class or these dtypes is not fused")
    operands = [Operand(*_core.split(function, x)) for x in arguments]
    labels = [x.labels for x in operands if x.labels is not None]
    if len({type(x) for x in labels}) > 1:
        refuse(function, "its arguments have labels or masks of two libraries")
    if _core.current_adapter().library not in {x.library for x in labels}:
        refuse(function, "its arguments are not from the library of the steps around it")
    return labels[0], operands


def _spelling(name: str, source: Any, arguments: Sequence[Any]) -> Spelling:
    if source is None:
        return Spelling.LASTBIT
    if source is ... or source in _OPERATORS:
        return Spelling.OPERATOR
    if isinstance(getattr(source, "__self__", None), np.ufunc):
        return Spelling.UFUNC
    if not _must_record(arguments):
        refuse(name, "a library's own functions and methods have their own rules for labels")
    return Spelling.LASTBIT


def _record(name: str, function: Any, source: Any, arguments: Sequence[Any]) -> Any:
    step = Step(name, function, _spelling(name, source, arguments), source)
    labels, operands = _split(name, arguments)
    if source is np.where:  # which knows of no labels
        return function(*(x.values for x in operands))
    return _core.with_labels(*labels.record(step, operands))


_operation = functools.cache(lambda name: _core.function(name, ""))


def record(name: str, source: Any, arguments: Sequence[Any]) -> Any:
    """An operation with a labelled argument.

    `source` is the library's function that it was spelled as, `...` for a native operator, or None
    for lastbit's function.
    """
    if name == "astype":
        x, dtype = arguments
        if _adapters.dtype_name(dtype) not in DTYPES or str(dtype)[0].isupper():
            refuse(name, f"{dtype} is a dtype of the library's own")
        return _record(name, lambda values: _operation(name)(values, dtype), source, [x])
    return _record(name, _operation(name), source, arguments)


def _record_sum(x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
    labels, (operand,) = _split("sum", [x])
    return _core.with_labels(*labels.sum(operand.values, axis, keepdims, dtype))


def library_sum(x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
    _spelling("sum", np.sum, [x])
    return _record_sum(x, axis, keepdims, dtype)


def _record_like(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    _, (x, *others) = _split(name, arguments)
    if x.labels is None:
        refuse(name, "p has labels or a mask, but x has none")
    labels = x.labels.like(name, others[0].labels if others else None)
    return _core.with_labels(function(x.values, *(other.values for other in others)), labels)


def as_terms(function: str, values: Sequence[Any], factors: Sequence[Any] | None) -> list[Any]:
    """Plain stand-ins for the values. One that meets a factor must have its labels."""
    operands = [Operand(*_core.split(function, x)) for x in values]
    for x, factor in zip(operands, factors or (), strict=False):
        if x.labels is not None:
            x.labels.like(function, _core.split(function, factor)[1])
    return [x.values if x.labels is None else x.labels.terms(x.values) for x in operands]


def _or_break(record: Any, function: Any, *args: Any) -> Any:
    try:
        return record(*args)
    except TypeError as error:
        why = str(error)
    return _core.hand_over(why, function, args)


class Recorder:
    """Takes the place of the object's adapter inside a fused function."""

    @staticmethod
    def sum(x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
        return _or_break(_record_sum, _fuse.sum, x, axis, keepdims, dtype)

    @staticmethod
    def reduce(name: str, x: Any, axis: Any, keepdims: bool, dtype: Any, correction: float) -> Any:
        why = f"{name}: x has labels or a mask, with which only sum is fused"
        arguments = (name, x, axis, keepdims, dtype, None, correction)
        return _core.hand_over(why, _reductions.reduce, arguments)

    @staticmethod
    def stop_gradient(x: Any) -> Any:
        record = functools.partial(_record_like, "stop_gradient", _fuse.stop_gradient)
        return _or_break(record, _fuse.stop_gradient, x)

    @staticmethod
    def draw(name: str, x: Any, p: Any, *options: Any) -> Any:
        draw = Draw(name, *options)
        if name.endswith("_"):
            return _core.hand_over(f"{name}: x has labels or a mask", draw, (x, p), x)
        return _or_break(functools.partial(_record_like, name, draw), draw, x, p)

    @staticmethod
    def method(name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Methods are left to the library, but for a few while a gradient allows no break."""
        if _must_record([x, *args, *kwargs.values()]):
            if name == "sum" and len(args) < 2 and kwargs.keys() <= {"axis", "dim", "keepdims"}:
                by_column = 0 if hasattr(_core.type_of(x), "columns") else None
                axis = args[0] if args else kwargs.get("dim", kwargs.get("axis", by_column))
                return _record_sum(x, axis, kwargs.get("keepdims", False), None)
            if name in _METHODS and kwargs.keys() <= {"min", "max"}:
                return _spellings.method(name, x, *args, **kwargs)
        refuse("fuse", f"lastbit does not record .{name} on labels or a mask")
