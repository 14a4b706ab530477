"""One pandas column at a time: its dtype, and where it has NA."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lastbit._adapters._base import DTYPES, Call
from lastbit._adapters._labelled import first_read, is_copy, run_into


class Storage(enum.IntEnum):
    """A result has the greatest of its operands'."""

    NUMPY = 0
    NULLABLE = 1
    ARROW = 2


class Column(NamedTuple):
    values: Any  # a plain array, which is 0 at NA; or another argument of the call
    missing: Any = np.False_
    storage: Storage = Storage.NUMPY

    def column(self, index: int) -> "Column":
        """Of matrices, either of which may have one column that stands for all."""
        values, missing = (x[:, index % x.shape[1]] for x in (self.values, self.missing))
        return Column(values, missing, self.storage)


def _storage(dtype: Any) -> Storage:
    if isinstance(dtype, pd.ArrowDtype):
        return Storage.ARROW
    return Storage.NULLABLE if getattr(dtype, "na_value", None) is pd.NA else Storage.NUMPY


def numpy_dtype(dtype: Any) -> Any:
    """That of the values, or the dtype itself if they have none."""
    if isinstance(dtype, pd.SparseDtype):
        return dtype.subtype
    return getattr(dtype, "numpy_dtype", dtype) if _storage(dtype) else dtype


@functools.lru_cache(256)
def is_supported(dtype: Any) -> bool:
    plain = numpy_dtype(dtype)
    return isinstance(plain, np.dtype) and plain.name in DTYPES


def read(x: Any) -> Column:
    """Of a Series or an Index."""
    if x.dtype == object:  # bools, into which alignment has put gaps
        x = x.astype("boolean")
    if storage := _storage(x.dtype):
        values = x.array.to_numpy(numpy_dtype(x.dtype), na_value=False)
        return Column(values, np.asarray(x.array.isna()), storage)
    return Column(np.asarray(x.array))


def dtype_for(values: Any, storage: Storage) -> Any:
    dtype = values.dtype
    if storage == Storage.NUMPY:
        return dtype
    if storage == Storage.ARROW and dtype.name != "bfloat16":
        return pd.api.types.pandas_dtype(f"{dtype.name}[pyarrow]")
    return pd.array(np.empty(0, np.float32 if "float16" in dtype.name else dtype)).dtype


def build(name: str, values: Any, missing: Any, dtype: Any) -> Any:
    """An array of this dtype, which may keep `values`."""
    has_missing = missing.any()
    if has_missing and not _storage(dtype):
        if "float" not in values.dtype.name:
            raise ValueError(f"{name}: the result has NA, which {dtype} cannot hold")
        np.copyto(values, np.nan, where=missing, casting="unsafe")
    if isinstance(dtype, np.dtype):
        return values
    array = pd.array(values.astype(numpy_dtype(dtype), copy=False), dtype, copy=False)
    if has_missing and _storage(dtype):
        array[np.broadcast_to(missing, values.shape)] = pd.NA
    return array


def with_zero_divisors(call: Call, inputs: Sequence[Any], values: Any) -> Any:
    """Where NumPy's integers over 0 give 0, pandas gives what floats do, in a float result."""
    if call.name not in ("floor_divide", "remainder") or values.dtype.kind not in "iu":
        return values
    is_zero = np.equal(inputs[1], 0)
    if not is_zero.any():
        return values
    return np.where(is_zero, call.run([np.asarray(inputs[0], np.float64), 0])[0], values)


def compute(call: Call, operands: Sequence[Column], target: Any) -> Any:
    """A new array for one column. If the call writes, it has the dtype of the Series `target`."""
    inputs = [x.values for x in operands]
    dtype = None
    if call.name == "astype" and pd.api.types.is_extension_array_dtype(inputs[1]):
        dtype = pd.api.types.pandas_dtype(inputs[1])
        inputs[1] = numpy_dtype(dtype)
    if target is None:
        (values,) = call.run(inputs)
        if not any(x.storage for x in operands):
            values = with_zero_divisors(call, inputs, values)
    else:
        dtype = target.dtype
        values = inputs[0].copy() if call.written else np.empty(len(target), numpy_dtype(dtype))
        run_into(call, inputs, values)

    sources = operands[first_read(call) : 1 if call.name == "astype" else None]
    if dtype is None:
        stored = [] if call.name == "astype" else sources[call.name == "where" :]
        dtype = dtype_for(values, max((x.storage for x in stored), default=Storage.NUMPY))
    name = call.name.removesuffix("_")
    missing = _missing(
        name.replace("bitwise", "logical") if values.dtype == bool else name, sources
    )
    if is_copy(call) and sources and _storage(dtype) and values.dtype.kind != "f":
        missing = missing | pd.isna(sources[0].values)  # NaN becomes NA, and not 0
    return build(call.name, values, missing, dtype)


def _missing(name: str, operands: Sequence[Column]) -> Any:
    """Where the result is NA. Elsewhere the 0 that stands for NA has given the right value."""
    if name == "where":
        condition, x, y = operands
        return np.where(condition.values, x.missing, y.missing)
    missing = functools.reduce(np.logical_or, (x.missing for x in operands), np.False_)
    deciding = _DECIDING.get(name)
    if deciding is None or (name == "pow" and any(x.storage == Storage.ARROW for x in operands)):
        return missing
    for x, decides in zip(operands, deciding, strict=True):
        missing = missing & ~(decides(np.asarray(x.values)) & ~x.missing)
    return missing


# For each operand, the values with which the result does not depend on the other one.
_DECIDING: dict[str, Sequence[Callable[[Any], Any]]] = {
    "logical_and": (lambda x: x == 0,) * 2,
    "logical_or": (lambda x: x != 0,) * 2,
    "pow": (lambda x: x == 1, lambda y: y == 0),
}
