"""Copies of byte-swapped NumPy arrays in the machine's order, which overlap as the arrays do."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Array = NDArray[Any]
_MOST_WORK = 10_000  # in proving that two arrays share no byte


def native_copy(array: Array) -> Array:
    """A copy of one array, which is compact unless the array overlaps itself."""
    if not array.flags.forc and _may_overlap_itself(array):
        return _in_one_buffer([array])[0]
    copy = array.astype(array.dtype.newbyteorder("="))
    copy.flags.writeable = array.flags.writeable
    return copy


def shared_copies(function: str, arrays: list[Array], written: set[int]) -> dict[int, Array]:
    """Copies of the arrays that must see each other's writes, if any of those is byte-swapped.

    `written` and the keys are the arrays' ids.
    """
    copies: dict[int, Array] = {}
    for run in _runs_of_addresses(arrays):
        if all(x.dtype.isnative for x in run):
            continue
        for group in _sharing(run, written):
            if len(group) == 1 or all(x.dtype.isnative for x in group):
                continue
            if not _swap_alike(group):
                dtypes = ", ".join(sorted({x.dtype.str for x in group}))
                raise ValueError(
                    f"{function}: an array that is written shares bytes with another, but not its "
                    f"byte order or the bounds of its elements ({dtypes}); copy one of them"
                )
            copies.update(zip(map(id, group), _in_one_buffer(group), strict=True))
    return copies


def _may_overlap_itself(array: Array) -> bool:
    """Not if each stride clears everything that the smaller ones span."""
    spanned = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < spanned:
            return array.size != 0
        spanned += stride * (extent - 1)
    return False


def _runs_of_addresses(arrays: list[Array]) -> list[list[Array]]:
    """Arrays of different runs lie in separate ranges of memory."""
    runs: list[list[Array]] = []
    reach = 0
    for array in sorted((x for x in arrays if x.size), key=byte_bounds):
        start, end = byte_bounds(array)
        if start >= reach:
            runs.append([])
        runs[-1].append(array)
        reach = max(reach, end)
    return runs


def _sharing(arrays: list[Array], written: set[int]) -> Iterator[list[Array]]:
    """Groups that are joined by shared bytes with a written array. Fields of records share none."""
    group_of = {id(x): [x] for x in arrays}
    for a, b in itertools.product([x for x in arrays if id(x) in written], arrays):
        joined, other = group_of[id(a)], group_of[id(b)]
        if joined is not other and np.may_share_memory(a, b, max_work=_MOST_WORK):  # type: ignore[arg-type]
            joined += other
            group_of.update((id(x), joined) for x in other)
    yield from {id(group): group for group in group_of.values()}.values()


def _laid_out_like(arrays: list[Array]) -> list[Array]:
    """Native arrays in one new buffer, with the same strides and distances. Gaps stay untouched."""
    starts, ends = zip(*map(byte_bounds, arrays), strict=True)
    first = min(starts)
    buffer = np.empty(max(ends) - first, np.uint8)
    return [
        np.ndarray(x.shape, x.dtype.newbyteorder("="), buffer, x.ctypes.data - first, x.strides)
        for x in arrays
    ]


def _in_one_buffer(arrays: list[Array]) -> list[Array]:
    copies = _laid_out_like(arrays)
    for copy, array in zip(copies, arrays, strict=True):
        distinct: Any = (*(slice(None if stride else 1) for stride in array.strides), ...)
        copy[distinct] = array[distinct]
        copy.flags.writeable = array.flags.writeable
    return copies


def _swap_alike(arrays: list[Array]) -> bool:
    """Whether swapping moves each shared byte the same distance, whichever array it is seen in.

    Each array marks its bytes with their distances, and no mark may then have changed.
    """
    marked = []
    for marks, array in zip(_laid_out_like(arrays), arrays, strict=True):
        size = array.itemsize
        distances = np.arange(size - 1, -size, -2, dtype=np.int8) * (not array.dtype.isnative)
        mark = distances.view(f"u{size}")[0]
        marks.view(mark.dtype)[...] = mark
        marked.append((marks.view(mark.dtype), mark))
    return all((marks == mark).all() for marks, mark in marked)
