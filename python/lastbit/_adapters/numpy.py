"""NumPy. The native module reads plain arrays and scalars itself; the rest is unwrapped here."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lastbit import _adapters
from lastbit._adapters._base import DTYPES, Adapter, Call, Task, named, targets
from lastbit._adapters._byte_order import native_copy, shared_copies
from lastbit._adapters.masked import MASKED

_SCALAR_TYPES = DTYPES | {"longlong", "ulonglong"}  # `dtype.name` takes microseconds


class Plain(Adapter):
    priority = 0
    direct = True

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        written = targets(task, inputs, outs)
        for name, x in named(task, inputs, outs):
            if not _is_converted(x):
                continue
            kind = type(x).__name__
            if _has_own_arithmetic(x):
                raise TypeError(f"{task.name}: {name} is a {kind}; pass np.asarray of it")
            if not isinstance(x, np.ndarray) and any(x is target for target in written):
                raise TypeError(f"{task.name}: {name} must be an array to write to, not {kind}")
        plain = _unwrap(task, [*inputs, *outs], written)
        results = self.run_unwrapped(task, inputs, outs, lambda x: plain.get(id(x), x))
        subclassed = [x for x in inputs if isinstance(x, np.ndarray) and type(x) is not np.ndarray]
        if not subclassed:
            return results
        if (
            isinstance(task, Call)
            and task.name == "contiguous"
            and subclassed[0].flags.c_contiguous
        ):
            return inputs
        like = max(subclassed, key=lambda x: x.__array_priority__)
        return [
            like.__array_wrap__(result, None, False) if out is None and result.ndim else result
            for result, out in zip(results, outs, strict=True)
        ]

    def store(self, target: Any, values: Any) -> None:
        if not np.may_share_memory(array := np.asarray(target), values):
            array[...] = values


class Converted(Plain):
    """Subclasses, and whatever else `np.asarray` takes."""

    priority = 1
    direct = False

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        return super().describe(np.asarray(array))

    def takes_stand_in(self, array: Any) -> bool:
        if isinstance(array, np.ndarray) and _adapters.dtype_name(array.dtype) not in DTYPES:
            return False
        kind: type = type(array)
        return not _has_own_operators(kind)


PLAIN, CONVERTED = Plain(), Converted()


def adapter_for(kind: type) -> Adapter | None:
    if kind is np.ndarray or issubclass(kind, np.number | np.bool):
        return PLAIN
    if issubclass(kind, np.generic):
        return PLAIN if kind.__name__ == "bfloat16" else None
    if issubclass(kind, np.ma.MaskedArray):
        return MASKED
    return CONVERTED if issubclass(kind, np.ndarray) else None


def _is_converted(x: Any) -> bool:
    return _adapters.find(type(x)) is CONVERTED


@functools.lru_cache(256)
def _has_own_operators(kind: type) -> bool:
    """Such as np.matrix, whose * is the matrix product."""
    return any(
        getattr(kind, name, None) not in (getattr(np.ndarray, name), getattr(object, name, None))
        for name in ("__add__", "__mul__", "__pow__", "__eq__", "__array_ufunc__")
    )


def _has_own_arithmetic(x: Any) -> bool:
    """Such as an array with units, which unwrapping would lose."""
    plain = np.ndarray.__array_ufunc__
    return getattr(type(x), "__array_ufunc__", plain) is not plain


def _unwrap(task: Task, arguments: list[Any], written: list[Any]) -> dict[int, Any]:
    """A plain array in the machine's byte order for each argument that is an array, by its id."""
    arrays = {}
    has_swapped = False
    for x in arguments:
        if x is not None and (isinstance(x, np.ndarray) or _is_converted(x)):
            array = arrays[id(x)] = np.asarray(x)
            has_swapped = has_swapped or not array.dtype.isnative
    if not has_swapped:
        return arrays
    numeric = {id(x): x for x in arrays.values() if x.dtype.type.__name__ in _SCALAR_TYPES}
    copies = {}
    # Otherwise all reads come before the one write, and separate copies do.
    if not isinstance(task, Call) and (task.written or len(written) > 1):
        changed = {id(arrays[id(x)]) for x in written if id(x) in arrays}
        copies = shared_copies(task.name, list(numeric.values()), changed)
    for key, x in numeric.items():
        if key not in copies and not x.dtype.isnative:
            copies[key] = native_copy(x)
    return {key: copies.get(id(x), x) for key, x in arrays.items()}
