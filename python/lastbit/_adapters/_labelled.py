"""What the adapters of pandas, xarray and masked arrays share."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from lastbit import _adapters, _fuse, _random, _reductions
from lastbit import _functions as lb
from lastbit._adapters._base import Adapter, Call, Task, targets


class Labelled(Adapter):
    """For objects that have labels or a mask beside their values."""

    has_labels = True

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        if not isinstance(task, Call):
            task, outs = _as_call(task, inputs, outs), [None]
        return [self.run(task, inputs, next(iter(targets(task, inputs, outs)), None))]

    def run(self, call: Call, inputs: list[Any], target: Any) -> Any:
        """The call's result. `target` is what it writes to, or None."""
        raise NotImplementedError

    def sum(self, x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
        """`lastbit.sum`, with the meaning of the library's own."""
        raise NotImplementedError

    def reduce(
        self, name: str, x: Any, axis: Any, keepdims: bool, dtype: Any, correction: float
    ) -> Any:
        """Likewise `prod`, `mean`, `max`, `min`, `var` or `std`."""
        raise NotImplementedError

    def stop_gradient(self, x: Any) -> Any:
        return self.call(_fuse.stop_gradient, ["x"], [x], None)

    def split(self, array: Any) -> tuple[Any, Any] | None:
        """For a fused function: a plain array and the Labels of _labels.py, or None for a break."""
        raise NotImplementedError

    def is_exact(self, array: Any) -> bool:
        """Whether `split` converts nothing. Only gradients, which cannot break, take others."""
        return self.takes_stand_in(array)

    def memory(self, array: Any) -> list[Any]:
        """The NumPy arrays that hold its values."""
        return []

    def saved(self, array: Any) -> Callable[[], object] | None:
        """A function that takes back later writes to the array."""
        raise NotImplementedError

    def draw(self, name: str, x: Any, p: Any, *options: Any) -> Any:
        return self.call(Draw(name, *options), ["x", "p"], [x, p], None)


@dataclasses.dataclass(frozen=True)
class Draw:
    """A function of the Random row, as one of x and p alone."""

    name: str
    seed: Any
    sequence: int
    offset: int
    dtype: Any
    strides: Sequence[int] | None = None

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, x: Any, p: Any) -> Any:
        options = (self.seed, self.sequence, self.offset, self.dtype, self.strides)
        return _random.record_draw(self.name, x, p, *options)

    def column(self, index: int, count: int) -> Self:
        """The draws of one of the `count` columns of a matrix."""
        return dataclasses.replace(self, offset=(self.offset + index) % 2**64, strides=(count,))


def _as_call(steps: Any, inputs: list[Any], outs: list[Any]) -> Call:
    """Dask runs recorded steps on each block, and its blocks may be masked."""
    if not steps.elementwise or len(steps.result_types) != 1 or targets(steps, inputs, outs):
        raise TypeError(f"{steps.name}: these steps cannot carry labels or a mask")

    def fused(*arrays: Any) -> Any:
        return steps.run(arrays)[0]

    return Call(fused, [f"array {k}" for k in range(len(inputs))])


def is_draw(call: Call) -> bool:
    return isinstance(call.function, Draw)


def is_copy(call: Call) -> bool:
    """Whether it moves values without looking at them."""
    return call.name in ("copy", "fill_", "zero_", "astype", "clone", "contiguous")


def first_read(call: Call) -> int:
    """The first argument whose values matter."""
    return int(call.name in ("fill_", "zero_"))


def run_into(call: Call, inputs: Sequence[Any], values: Any) -> None:
    """Runs a call that writes, with `values` in place of its target."""
    if call.written:
        call.run([values, *inputs[1:]])
    else:
        call.run(inputs, [values])


def _sum_of_present(x: Any, missing: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
    if missing is None and "float" in _adapters.dtype_name(x.dtype):
        missing = lb.isnan(x)
    return _fuse.sum(x if missing is None else lb.where(missing, False, x), axis, keepdims, dtype)


# Of a plain array. If `missing` is None, the NaNs are.
sum_of_present = _fuse.Fused(_sum_of_present, "sum")


def _reduce_present(
    name: str, x: Any, missing: Any, axis: Any, keepdims: bool, dtype: Any, correction: float
) -> Any:
    own = _adapters.dtype_name(x.dtype)
    if missing is None and "float" in own:
        name = {"mean": "nanmean", "max": "nanmax", "min": "nanmin"}.get(name, name)
    missing = lb.isnan(x) if missing is None else missing
    if name in ("mean", "var", "std"):
        return _moment(name, x, missing, axis, keepdims, dtype, correction)
    if not name.startswith("nan"):
        x = lb.where(missing, True if name == "prod" else _limits(own)[name == "min"], x)
    return _reductions.reduce(name, x, axis, keepdims, dtype)


def _limits(dtype: str) -> tuple[float, float]:
    if "int" in dtype:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == "bool" else (-math.inf, math.inf)


def _moment(
    name: str, x: Any, missing: Any, axis: Any, keepdims: bool, dtype: Any, correction: float
) -> Any:
    dtype = _reductions.reduce(name, x, axis, dtype=dtype).dtype
    wide = "float64" if _adapters.dtype_name(dtype) == "float64" else "float32"

    def total(terms: Any, keepdims: bool = True) -> Any:
        return _reductions.sum(lb.where(missing, False, terms), axis, keepdims, wide)

    count = _reductions.sum(lb.logical_not(missing), axis, True, wide)
    result = lb.div(total(x), count)
    if name != "mean":
        offsets = lb.sub(lb.astype(x, wide), _fuse.stop_gradient(result))
        offsets = lb.sub(offsets, lb.div(total(offsets), count))  # which mends the mean's rounding
        freedom = lb.sub(count, correction)
        is_defined = lb.greater(count, max(correction, 0))
        result = lb.where(is_defined, lb.div(total(lb.square(offsets)), freedom), math.nan)
    result = lb.sqrt(result) if name == "std" else result
    return _reductions.sum(result, axis, keepdims, dtype)  # of one term


def reduce_present(name: str, *arguments: Any) -> Any:
    """Likewise. Where too few are present, the result is NaN, or else is for the caller to mask."""
    return _fuse.Fused(_reduce_present, name)(name, *arguments)
