"""Arrays with a given distribution and layout, in memory that NumPy and PyTorch share."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from .functions import Interval

Array = np.typing.NDArray[Any]
Source = Callable[..., Array]  # a row-major array of the shape given

FLOATS = ["float16", "bfloat16", "float32", "float64"]
DISTRIBUTIONS = ["typical", "tails", "NaN", "subnormal"]
PERIOD = 1 << 16  # values repeat after this many, which is past a branch predictor's memory
RARE = 0.05  # the share of NaNs or subnormals


def aligned(shape: Sequence[int], dtype: Any) -> Array:
    """On a cache line, so that no timing depends on the allocator's luck."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    array: Array = memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
    return array


@lru_cache(64)
def _period(boxes: tuple[Interval, ...], distribution: str, dtype: str, place: int) -> Array:
    rng = np.random.default_rng(place)
    low, high = np.array(boxes, float)[np.random.default_rng(0).integers(len(boxes), size=PERIOD)].T
    level = rng.random(PERIOD)
    values: Array = low * (1 - level) + high * level
    rare = rng.random(PERIOD) < RARE
    if distribution == "NaN":
        values[rare] = np.nan
    elif distribution == "subnormal":
        tiny = float(ml_dtypes.finfo(dtype).smallest_normal)  # type: ignore[no-untyped-call]
        values[rare] = np.copysign(tiny * level, values)[rare]
    return values.astype(dtype)


def source(boxes: Sequence[Interval], distribution: str, dtype: str, place: int) -> Source:
    """Uniform values from the intervals, for the argument at `place`."""
    period = _period(tuple(boxes), distribution, dtype, place)

    def filled(*shape: int) -> Array:
        array = aligned(shape, dtype)
        for start in range(0, array.size, PERIOD):
            part = array.reshape(-1)[start : start + PERIOD]
            part[...] = period[: part.size]
        return array

    return filled


def _sides(size: int) -> tuple[int, int]:
    rows = math.isqrt(size)
    return rows, size // rows


def _sliced_rows(new: Source, size: int) -> Array:
    rows, columns = _sides(size)
    return new(rows, columns + 5)[:, 2:-3]


def _short_rows(length: int, new: Source, size: int) -> Array:
    return new(max(1, size // length), length + 1)[:, :length]


def _permuted(new: Source, size: int) -> Array:
    """NCHW to NHWC."""
    side = math.isqrt(math.isqrt(size))
    return new(size // side**3, side, side, side).transpose(0, 2, 3, 1)


def _broadcast(axis: int, new: Source, size: int, length: int = 0) -> Array:
    shape = (max(1, size // length), length) if length else _sides(size)
    line = new(shape[axis])
    return as_strided(line, shape, [line.itemsize * (k == axis) for k in range(2)])


# Each gives about `size` elements.
LAYOUTS: dict[str, Callable[[Source, int], Array]] = {
    "contiguous": lambda new, size: new(size),
    "offset": lambda new, size: new(size + 1)[1:],
    "stepped": lambda new, size: new(2 * size)[::2],
    "reversed": lambda new, size: new(size)[::-1],
    "sliced rows": _sliced_rows,
    **{f"rows of {length}": partial(_short_rows, length) for length in range(2, 8)},
    "transposed": lambda new, size: new(*_sides(size)).T,
    "permuted": _permuted,
    "broadcast row": partial(_broadcast, 1),
    "broadcast column": partial(_broadcast, 0),
    "broadcast row of 3": partial(_broadcast, 1, length=3),
}


def as_tensor(array: Array) -> Any:
    import torch

    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
