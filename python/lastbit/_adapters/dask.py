"""Dask: a call builds tasks, whose results have the bits of the same call on whole arrays."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from lastbit import _adapters, _core, _functions, _reductions
from lastbit._adapters._base import Adapter, Call, Task, check_kinds, refuse_writes

Chunks = tuple[tuple[int, ...], ...]
_NEW_AXIS = -1
_TOTALS_PER_TASK = 16  # a power of two
# Of each combiner.
_REDUCTIONS = {"add": "sum", "mul": "prod", "maximum": "max", "minimum": "min"}
_REDUCTIONS |= {"fmax": "nanmax", "fmin": "nanmin"}


class Arrays(Adapter):
    library = "Dask"
    is_immutable = True
    priority = 20
    accepts_numpy = True

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        if not isinstance(array, da.Array):
            raise TypeError(f"lastbit: for a Dask {type(array).__name__}, use its map_partitions")
        if math.isnan(array.size):
            raise ValueError("fuse: a Dask array's shape is unknown; call its compute_chunk_sizes")
        return super().describe(array)

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        refuse_writes(task, outs, "Dask arrays are lazy")
        inputs = [da.asanyarray(x) if _is_in_memory(x) else x for x in inputs]
        arrays = [x for x in inputs if isinstance(x, da.Array)]
        if isinstance(task, Call) and arrays:
            return [_call(task, inputs, arrays)]
        check_kinds(task, inputs, outs)
        assert not isinstance(task, Call)  # whose only array would be no da.Array
        stages, results = task.stages()
        has_rows = any(action in ("reduce", "scan") for action, *_ in stages)
        has_rows = has_rows or any(action in ("gather", "scatter") for action, *_ in stages)
        if has_rows and task.name != "sum" and any(_core.has_labels(x._meta) for x in arrays):
            raise TypeError(f"{task.name}: of masked Dask arrays, only a sum on its own is taken")
        for action, operands, dtype, shape, how, combiner in stages:
            given = [arrays[k] for k in operands]
            if action == "compute":
                arrays.append(_compute(how, given, _chunks(shape, given + inputs)))
            elif action == "reduce":
                arrays.append(_reduce(combiner, given[0], how[0]).reshape(shape))
            elif action == "scan":
                arrays.append(_scan(combiner, given[0], how[2]))
            elif action == "reshape":
                arrays.append(_reshape(given[0], shape))
            elif action in ("gather", "scatter"):
                arrays.append(_indexed(action, given[0], given[1], shape, how[2]))
            elif action == "view":
                arrays.append(_view(given[0], *how))
            else:
                zeros = da.zeros(shape, dtype=dtype, chunks=_chunks(shape, inputs))
                arrays.append(_embed(given[0], given[1].copy() if given[1:] else zeros, *how))
        return [arrays[k] for k in results]


ARRAYS = Arrays()


def adapter_for(kind: type) -> Adapter | None:
    return ARRAYS if hasattr(kind, "__dask_graph__") else None


def _is_in_memory(x: Any) -> bool:
    adapter = _adapters.find(type(x))
    return adapter is not None and adapter.library == "NumPy" and not isinstance(x, np.generic)


@dataclass(frozen=True)
class _Partial:
    """A function with its numbers, which takes blocks at `places`."""

    function: Callable[..., Any]
    arguments: dict[int, Any]
    places: list[int]

    def __call__(self, *blocks: Any) -> Any:
        given = self.arguments | dict(zip(self.places, blocks, strict=True))
        return self.function(*(given[k] for k in sorted(given)))


def _call(call: Call, inputs: list[Any], arrays: list[Any]) -> Any:
    """Needs no shapes, so it also works after boolean indexing."""
    places = [k for k, x in enumerate(inputs) if isinstance(x, da.Array)]
    numbers = {k: x for k, x in enumerate(inputs) if k not in places}
    check_kinds(call, [_sized(x) for x in inputs], [])
    function = _Partial(call.function, numbers, places)
    meta = function(*(meta_from_array(x, 1) for x in arrays))
    return da.core.elemwise(function, *arrays, dtype=meta.dtype)


def _sized(x: Any) -> Any:
    return da.empty(0, dtype=x.dtype) if isinstance(x, da.Array) else x


def _chunks(shape: Sequence[int], arrays: Sequence[Any]) -> Chunks:
    """On each axis, the chunks of the first array that cuts an axis of that extent there."""

    def along(axis: int) -> tuple[int, ...]:
        found = (x.chunks[axis] for x in arrays if x.ndim >= -axis and x.shape[axis] == shape[axis])
        return next((chunks for chunks in found if len(chunks) > 1), (shape[axis],))

    return tuple(along(axis) for axis in range(-len(shape), 0))


def _compute(steps: _core.Recording, operands: list[Any], chunks: Chunks) -> Any:
    ((dtype, shape),) = steps.result_types

    def aligned(x: Any) -> Any:
        axes = range(-x.ndim, 0)
        return x.rechunk(tuple(chunks[k] if x.shape[k] == shape[k] else (1,) for k in axes))

    bounds = [(0, *itertools.accumulate(sizes)) for sizes in chunks]
    grid = da.empty(shape, dtype=bool, chunks=chunks)  # it holds no memory
    like = max(map(meta_from_array, operands), key=_priority, default=np.empty(0))
    return da.map_blocks(
        _Block(steps, bounds),
        grid,
        *map(aligned, operands),
        chunks=chunks,
        meta=meta_from_array(like, len(shape), np.dtype(dtype)),
        token=steps.name,
    )


def _priority(array: Any) -> float:
    return float(getattr(array, "__array_priority__", 0))


@dataclass(frozen=True)
class _Block:
    """Runs elementwise steps on one block. Its corner tells the draws where they are."""

    steps: _core.Recording
    bounds: list[tuple[int, ...]]

    def __call__(self, grid: Any, *blocks: Any, block_id: Sequence[int]) -> Any:
        whole = [bounds[-1] for bounds in self.bounds]
        corner = [bounds[k] for bounds, k in zip(self.bounds, block_id, strict=True)]
        (result,) = self.steps.part(whole, grid.shape, corner).run(blocks)
        return result if blocks else np.asarray(result, self.steps.result_types[0][0])


def _in_subtrees(rows: Any) -> Any:
    """In the engine's tree an aligned run of 2^k terms is a subtree, so blocks are cut to that."""
    if rows.numblocks[-1] == 1:
        return rows
    return rows.rechunk({-1: 1 << (max(rows.chunks[-1]).bit_length() - 1)})


def _reduce(combiner: str, x: Any, kept_shape: Sequence[int]) -> Any:
    reduced = [k for k in range(x.ndim) if kept_shape[k] != x.shape[k]]
    if not reduced:
        return x
    kept = [k for k in range(x.ndim) if k not in reduced]
    rows = x.transpose(kept + reduced).reshape([x.shape[k] for k in kept] + [-1])
    total = functools.partial(_total, _REDUCTIONS[combiner])
    return da.reduction(
        _in_subtrees(rows),
        total,
        total,
        axis=len(kept),
        dtype=x.dtype,
        split_every=_TOTALS_PER_TASK,
        name=_REDUCTIONS[combiner],
    )


def _total(name: str, block: Any, axis: Any, keepdims: bool) -> Any:
    """Dask finds the result's type from a block with no terms, which has no maximum."""
    return _reductions.reduce(name if block.shape[-1] else "sum", block, axis, keepdims)


def _scan(combiner: str, x: Any, directions: Sequence[int]) -> Any:
    ((axis, step),) = [(k, step) for k, step in enumerate(directions) if step]
    rows = _in_subtrees(da.moveaxis(x, axis, -1)[..., ::step])
    return da.moveaxis(_prefixes(combiner, rows)[..., ::step], -1, axis).rechunk(x.chunks)


def _prefixes(combiner: str, rows: Any) -> Any:
    """Sklansky's scan: the total of the left subtree joins each prefix of the right one."""
    if rows.numblocks[-1] == 1:
        scan = getattr(_reductions, f"cum{_REDUCTIONS[combiner]}")
        return rows.map_blocks(scan, meta=meta_from_array(rows))
    half = 1 << ((rows.shape[-1] - 1).bit_length() - 1)
    left, right = _prefixes(combiner, rows[..., :half]), _prefixes(combiner, rows[..., half:])
    return da.concatenate([left, getattr(_functions, combiner)(left[..., -1:], right)], -1)


def _reshape(x: Any, shape: Sequence[int]) -> Any:
    """Dask only merges or splits axes, and not both at once."""
    return x.reshape(-1).reshape(shape) if x.size else da.empty(shape, dtype=x.dtype)


def _indexed(action: str, x: Any, positions: Any, shape: Sequence[int], steps: Any) -> Any:
    """Each block has the whole of the axis, so a scatter adds in the engine's order."""
    ((axis, step),) = [(k, step) for k, step in enumerate(steps) if step]
    chunks = [*_chunks(shape, [x, positions])]
    chunks[axis] = (shape[axis],)

    def aligned(y: Any) -> Any:
        whole = [k == axis or extent != shape[k] for k, extent in enumerate(y.shape)]
        return y.rechunk(
            tuple(-1 if flag else own for flag, own in zip(whole, chunks, strict=True))
        )

    step_on_block = functools.partial(_index_block, action, axis, shape[axis], step < 0)
    blocks = aligned(x), aligned(positions)
    return da.map_blocks(
        step_on_block, *blocks, chunks=tuple(chunks), meta=meta_from_array(x), token=action
    )


def _index_block(action: str, axis: int, extent: int, wraps: bool, x: Any, positions: Any) -> Any:
    if action == "gather":
        return _core.call_fused(_core.take, "take", (x, positions, axis, True, wraps), {}, None)
    total = np.zeros_like(x, shape=(*x.shape[:axis], extent, *x.shape[axis + 1 :]))
    index = list(np.indices(x.shape, sparse=True))
    index[axis] = positions
    np.add.at(total, tuple(index), x)
    return total


def _index(shape: Any, sources: Any, steps: Any, starts: Any) -> tuple[Any, ...]:
    """The basic index that gives a window's elements, with their axes in the whole's order."""
    index = list(starts)
    for extent, source, step in zip(shape, sources, steps, strict=True):
        if source != _NEW_AXIS:
            stop = starts[source] + extent * step
            index[source] = (
                slice(starts[source], stop if stop >= 0 else None, step) if extent else slice(0)
            )
    return tuple(index)


def _view(x: Any, shape: Any, sources: Any, steps: Any, starts: Any) -> Any:
    old = [source for source in sources if source != _NEW_AXIS]
    part = x[_index(shape, sources, steps, starts)].transpose([sorted(old).index(k) for k in old])
    return part[tuple(None if source == _NEW_AXIS else slice(None) for source in sources)]


def _embed(x: Any, whole: Any, shape: Any, sources: Any, steps: Any, starts: Any) -> Any:
    old = [source for source in sources if source != _NEW_AXIS]
    part = x[tuple(0 if source == _NEW_AXIS else slice(None) for source in sources)]
    whole[_index(shape, sources, steps, starts)] = part.transpose(
        [old.index(k) for k in sorted(old)]
    )
    return whole
