"""Joining arrays and picking from them, with one meaning for every array library."""

from collections.abc import Sequence
from typing import Any

from lastbit import _core

__all__ = ["concat", "stack", "take", "take_along_axis"]


def concat(arrays: Sequence[Any], axis: int = 0) -> Any:
    """The arrays one after the other along an axis, in their common dtype."""
    return _core.call_fused(_core.join, "concat", (tuple(arrays), axis, False), {}, None)


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Arrays of one shape along a new axis, in their common dtype."""
    return _core.call_fused(_core.join, "stack", (tuple(arrays), axis, True), {}, None)


def take(x: Any, indices: Any, axis: int = 0) -> Any:
    """The entries of x at those positions along an axis, whose place the indices' axes take.

    A negative index counts from the end. One out of range is an IndexError on the CPU, and gives
    NaN or 0 on a GPU.
    """
    return _core.call_fused(_core.take, "take", (x, indices, axis, False, True), {}, None)


def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    """As `take`, with positions for each row. The indices have x's rank; other axes broadcast."""
    return _core.call_fused(_core.take, "take_along_axis", (x, indices, axis, True, True), {}, None)
