"""What the adapters of pandas, xarray and masked arrays share."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

from lastbit import _adapters, _fuse, _random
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
