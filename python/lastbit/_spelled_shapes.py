"""NumPy's and PyTorch's ways to rearrange, pick and make elements, on stand-ins.

Each function has its library's signature. A call that would differ from the library's in meaning,
dtype, shared memory or errors is a TypeError or a ValueError here, and so is left to that library.
"""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lastbit import _core
from lastbit import _functions as lb
from lastbit._spelled_reductions import _is_float, _is_integer, _leave_to_autocast, _refuse

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
Shape = tuple[int, ...]

_ALL = slice(None)
# NumPy's functions keep the arrays of these in their own library.
_DISPATCHED = ("NumPy", "CuPy", "Dask")
# An index out of range is an error in these. CuPy wraps it, and JAX clamps it.
_CHECKED = ("NumPy", "PyTorch")

NUMPY: dict[str, Function] = {}
NUMPY_METHODS: dict[str, Function] = {}
TORCH: dict[str, Function] = {}  # functions and methods alike


def _spells(numpy: str = "", methods: str = "", torch: str = "") -> Callable[[F], F]:
    def register(function: F) -> F:
        for table, names in (NUMPY, numpy), (NUMPY_METHODS, methods), (TORCH, torch):
            table.update(dict.fromkeys(names.split(), function))
        return function

    return register


def library_of(x: Any) -> str:
    return _core.adapter_for(x).library


def _is_tensor(x: Any) -> bool:
    return library_of(x) == "PyTorch"


def _shape(x: Any) -> Shape:
    return _core.shape_of(x) if isinstance(x, _core.Value) else tuple(np.shape(x))


def _integers(values: Any) -> Shape:
    """One, or a sequence of them."""
    values = tuple(values) if isinstance(values, (tuple, list)) else (values,)
    if not all(map(_is_integer, values)):
        _refuse("on a shape or axes that are not integers")
    return tuple(map(int, values))


def _spread(given: Sequence[Any]) -> Shape:
    """Of `f(2, 3)` or `f((2, 3))`."""
    return _integers(given[0] if len(given) == 1 else given or None)


def _axes(axes: Any, rank: int) -> Shape:
    axes = _integers(axes)
    if not all(-rank <= k < rank for k in axes) or len({k % rank for k in axes}) < len(axes):
        raise ValueError(f"fuse: axes {axes} do not fit {rank} dimensions")
    return tuple(k % rank for k in axes)


def _axis(axis: Any, rank: int) -> int:
    return _axes((axis,), rank)[0]


def _require_alike(*arrays: Any, among: Sequence[str] = (*_DISPATCHED, "JAX", "PyTorch")) -> None:
    """Plain arrays of one library, as the types and byte orders of results depend on all."""
    for x in arrays:
        known, adapter = _core.root_array(x), _core.adapter_for(x)
        is_plain = adapter.direct or adapter.library != "NumPy" or isinstance(x, (list, tuple))
        is_native = getattr(getattr(known, "dtype", None), "isnative", True)
        if not (is_plain and is_native) or type(x) in (bool, int, float) or _core.has_labels(x):
            _refuse(f"that rearranges a {type(known).__name__}")
        if adapter.library != library_of(arrays[0]) or adapter.library not in among:
            _refuse(f"for this step on arrays of {adapter.library}")


# PyTorch's, which a dtype and a shape answer.
QUESTIONS: dict[str, Function] = {"is_floating_point": _is_float, "is_complex": lambda x: False}
QUESTIONS |= dict.fromkeys(["dim", "ndimension"], lambda x: len(x.shape))
QUESTIONS |= dict.fromkeys(["numel", "nelement"], lambda x: math.prod(x.shape))
TORCH |= QUESTIONS


# Views. At a break each is made again by its library, so it shares what the library's would.


@_spells(torch="permute")
def _permute(x: Any, *given: Any, dims: Any = None) -> Any:
    axes = _spread(given if dims is None else (*given, dims))
    remake = operator.methodcaller("permute" if _is_tensor(x) else "transpose", axes)
    return _core.permute(x, axes, remake)


def reverse_axes(x: Any) -> Any:
    return _core.permute(x, range(len(_shape(x)))[::-1], operator.attrgetter("T"))


@_spells("transpose")
def _transpose(x: Any, /, axes: Any = None) -> Any:
    return reverse_axes(x) if axes is None else _permute(x, axes)


NUMPY_METHODS["transpose"] = lambda x, *axes: _transpose(
    x, axes[0] if len(axes) == 1 else axes or None
)
TORCH["t"] = lambda x: reverse_axes(x) if len(_shape(x)) <= 2 else _refuse("t of such a rank")


@_spells("swapaxes", "swapaxes")
def _swap_axes(x: Any, /, axis1: Any, axis2: Any) -> Any:
    order = list(range(len(_shape(x))))
    first, second = _axis(axis1, len(order)), _axis(axis2, len(order))
    order[first], order[second] = second, first
    return _permute(x, order)


@_spells(torch="transpose swapaxes swapdims")
def _swap_dims(x: Any, dim0: Any, dim1: Any) -> Any:
    return _swap_axes(x, dim0, dim1)


@_spells("matrix_transpose")
def transpose_matrices(x: Any, /) -> Any:
    return _swap_axes(x, -1, -2)


@_spells("moveaxis", torch="movedim moveaxis")
def _move_axes(x: Any, /, source: Any, destination: Any) -> Any:
    rank = len(_shape(x))
    moved = dict(zip(_axes(destination, rank), _axes(source, rank), strict=True))
    others = (k for k in range(rank) if k not in moved.values())
    return _permute(x, [moved[k] if k in moved else next(others) for k in range(rank)])


def _reshaped(x: Any, shape: Shape, may_copy: bool = True) -> Any:
    remake = operator.methodcaller("reshape", shape)
    if may_copy and not isinstance(x, _core.Value) and hasattr(x, "reshape"):
        return remake(x)
    return _core.reshape(x, shape, remake, may_copy)


@_spells("reshape")
def _reshape(x: Any, /, shape: Any, order: str = "C") -> Any:
    return _reshaped(x, _integers(shape)) if order == "C" else _refuse(f"reshape in order {order}")


@_spells(methods="reshape", torch="reshape")
def _reshape_method(x: Any, *given: Any, shape: Any = None, order: str = "C") -> Any:
    return _reshape(x, _spread(given if shape is None else (*given, shape)), order)


TORCH["view"] = lambda x, *shape: _reshaped(x, _spread(shape), False)
TORCH["view_as"] = lambda x, other: _reshaped(x, _shape(other), False)
TORCH["reshape_as"] = lambda x, other: _reshaped(x, _shape(other))


@_spells(torch="contiguous")
def _contiguous(x: Any) -> Any:
    remake = operator.methodcaller("contiguous") if _is_tensor(x) else _in_row_major_order
    return x if _core.adapter_for(x).is_immutable else _core.contiguous(x, remake)


def _in_row_major_order(array: Any) -> Any:
    return array if array.flags.c_contiguous else array.copy()


@_spells("ravel", "ravel", "ravel")
def _ravel(x: Any, /) -> Any:
    return _reshaped(_contiguous(x), (-1,))


NUMPY_METHODS["flatten"] = lambda x: lb.clone(_reshaped(x, (-1,)))


@_spells(torch="flatten")
def _flatten(x: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    shape = _shape(x) or (1,)
    first, last = _axis(start_dim, len(shape)), _axis(end_dim, len(shape))
    if first > last:
        _refuse("flatten from a later dimension to an earlier one")
    return _reshaped(x, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@_spells(torch="unflatten")
def _unflatten(x: Any, dim: Any, sizes: Any) -> Any:
    shape = _shape(x)
    axis = _axis(dim, len(shape))
    return _reshaped(x, (*shape[:axis], *_integers(sizes or None), *shape[axis + 1 :]))


def _along(x: Any, axis: int, entry: Any) -> Any:
    return _core.slice(x, (*[_ALL] * axis, entry, ...))


def _without(x: Any, axes: Sequence[int]) -> Any:
    return _core.slice(x, (*(0 if k in axes else _ALL for k in range(len(_shape(x)))), ...))


@_spells("squeeze", "squeeze")
def _squeeze(x: Any, /, axis: Any = None) -> Any:
    ones = [k for k, extent in enumerate(_shape(x)) if extent == 1]
    axes = ones if axis is None else _axes(axis, len(_shape(x)))
    if isinstance(axis, list) or not set(axes) <= set(ones):
        _refuse("squeeze of an axis whose extent is not 1")
    return _without(x, axes) if axes else x


@_spells(torch="squeeze")
def _squeeze_dims(x: Any, dim: Any = None) -> Any:
    shape = _shape(x)
    axes = range(len(shape)) if dim is None else _axes(dim, len(shape))
    return _without(x, [k for k in axes if shape[k] == 1])


@_spells("expand_dims")
def _expand_dims(x: Any, /, axis: Any) -> Any:
    rank = len(_shape(x)) + len(_integers(axis))
    axes = _axes(axis, rank)
    return _core.slice(x, (*(None if k in axes else _ALL for k in range(rank)), ...))


TORCH["unsqueeze"] = lambda x, dim: _expand_dims(x, (dim,))
NUMPY["atleast_1d"] = lambda x: x if _shape(x) else _expand_dims(x, 0)


@_spells("broadcast_to")
def _broadcast_to(x: Any, /, shape: Any) -> Any:
    extents = _integers(shape)
    return _core.expand(x, extents, partial(np.broadcast_to, shape=extents))


@_spells(torch="expand broadcast_to")
def _expand(x: Any, *given: Any, size: Any = None) -> Any:
    sizes, own = _spread(given if size is None else (*given, size)), _shape(x)
    shape = [own[k] if n == -1 and -k <= len(own) else n for k, n in enumerate(sizes, -len(sizes))]
    remake = operator.methodcaller("expand", shape)
    return _core.expand(x, shape, remake) if isinstance(x, _core.Value) else remake(x)


TORCH["expand_as"] = lambda x, other: _expand(x, _shape(other))


@_spells(torch="broadcast_tensors")
def _broadcast_tensors(*tensors: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*map(_shape, tensors))
    return tuple(x if _shape(x) == shape else _expand(x, shape) for x in tensors)


@_spells("broadcast_arrays")
def _broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    """Its views of smaller arrays are writable, with a warning."""
    _require_alike(*arrays)
    if any(_shape(x) != _shape(arrays[0]) or not isinstance(x, _core.Value) for x in arrays):
        _refuse("broadcast_arrays of different shapes")
    return arrays if _shape(arrays[0]) else _refuse("broadcast_arrays of scalars")


def _cut(x: Any, axis: int, places: Sequence[int]) -> list[Any]:
    return [_along(x, axis, slice(*pair)) for pair in itertools.pairwise([0, *places, None])]


@_spells("array_split")
def _array_split(x: Any, /, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    axis, places = _axis(axis, len(_shape(x))), _integers(indices_or_sections)
    if _is_integer(indices_or_sections):
        (count,) = places
        each, more = divmod(_shape(x)[axis], count if count > 0 else _refuse("split into no part"))
        places = tuple(k * each + min(k, more) for k in range(1, count))
    return _cut(x, axis, places)


@_spells("split")
def _split(x: Any, /, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    parts = _array_split(x, indices_or_sections, axis)
    if _is_integer(indices_or_sections) and _shape(parts[0]) != _shape(parts[-1]):
        _refuse("split into unequal sections")
    return parts


TORCH["tensor_split"] = lambda x, sections, dim=0: tuple(_array_split(x, sections, dim))


@_spells(torch="split split_with_sizes")
def _split_sizes(x: Any, split_size: Any, dim: Any = 0) -> tuple[Any, ...]:
    axis, sizes = _axis(dim, len(_shape(x))), _integers(split_size)
    extent = _shape(x)[axis]
    if _is_integer(split_size) and split_size > 0:
        return tuple(_cut(x, axis, range(split_size, extent, split_size)))
    if _is_integer(split_size) or sum(sizes) != extent or min(sizes, default=-1) < 0:
        _refuse("split by sizes that do not add up")
    return tuple(_cut(x, axis, list(itertools.accumulate(sizes[:-1]))))


@_spells(torch="chunk")
def _chunk(x: Any, chunks: Any, dim: Any = 0) -> tuple[Any, ...]:
    if not _is_integer(chunks) or chunks < 1:
        _refuse("chunk into no part")
    return _split_sizes(x, -(-_shape(x)[_axis(dim, len(_shape(x)))] // chunks), dim)


@_spells(torch="unbind")
def _unbind(x: Any, dim: Any = 0) -> tuple[Any, ...]:
    axis = _axis(dim, len(_shape(x)))
    return tuple(_along(x, axis, k) for k in range(_shape(x)[axis]))


@_spells("unstack")
def _unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return _unbind(x, axis) if len(_shape(x)) > 1 else _refuse("unstack into scalars")


TORCH["select"] = lambda x, dim, index: _along(x, _axis(dim, len(_shape(x))), *_integers((index,)))


@_spells(torch="narrow")
def _narrow(x: Any, dim: Any, start: Any, length: Any) -> Any:
    axis, (start, length) = _axis(dim, len(_shape(x))), _integers((start, length))
    if not 0 <= start <= start + length <= _shape(x)[axis]:
        _refuse("narrow to that range")
    return _along(x, axis, slice(start, start + length))


@_spells("flip")
def _flip(x: Any, /, axis: Any = None) -> Any:
    rank = len(_shape(x)) or _refuse("flip of a 0-d array")
    axes = range(rank) if axis is None else _axes(axis, rank)
    return _core.slice(x, tuple(slice(None, None, -1 if k in axes else 1) for k in range(rank)))


@_spells(torch="flip")
def _flipped_copy(x: Any, *given: Any, dims: Any = None) -> Any:
    return lb.clone(_flip(x, _spread(given if dims is None else (*given, dims))))


# New arrays.


def _joined(arrays: Any, axis: Any, stacks: bool) -> Any:
    if not isinstance(arrays, (tuple, list)):
        _refuse("that joins the rows of one array")
    _require_alike(*arrays)
    if arrays and _is_tensor(arrays[0]):
        _leave_to_autocast("cat", arrays[0])
    return _core.join(arrays, _integers((axis,))[0], stacks)


@_spells("concatenate")
def _concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    return _joined(arrays, axis, False)


@_spells("stack")
def _stack(arrays: Any, axis: Any = 0) -> Any:
    return _joined(arrays, axis, True)


@_spells(torch="cat concat concatenate")
def _cat(tensors: Any, dim: Any = 0, *, axis: Any = 0) -> Any:
    return _joined(tensors, dim or axis, False)


TORCH["stack"] = lambda tensors, dim=0: _joined(tensors, dim, True)


def _stack_along(axis: int, stacks_vectors: bool, arrays: Any) -> Any:
    if not isinstance(arrays, (tuple, list)) or any(len(_shape(x)) != 1 for x in arrays):
        return _joined(arrays, axis, False)
    return _joined(arrays, axis if stacks_vectors else 0, stacks_vectors)


for _name, _form in {"hstack": (1, False), "vstack": (0, True), "column_stack": (1, True)}.items():
    NUMPY[_name] = TORCH[_name] = partial(_stack_along, *_form)


@_spells("roll")
def _roll(x: Any, /, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return lb.clone(_reshaped(_roll(_reshaped(x, (-1,)), shift, 0), _shape(x)))
    axes = _axes(axis, len(_shape(x))) or _refuse("roll along no axis")
    for count, k in zip(_integers(shift), axes, strict=True):
        x = _joined(_cut(x, k, [-count % max(_shape(x)[k], 1)])[::-1], k, False)
    return x


TORCH["roll"] = lambda x, shifts, dims=None: _roll(x, shifts, dims)


@_spells("diff")
def _diff(x: Any, /, n: Any = 1, axis: Any = -1) -> Any:
    axis = _axis(axis, len(_shape(x)))
    if not _is_integer(n) or n < 1 or _core.dtype_of(x) == "bool":
        _refuse("diff of bools, or of that order")
    for _ in range(n):
        x = _along(x, axis, slice(1, None)) - _along(x, axis, slice(-1))
    return x


TORCH["diff"] = lambda x, n=1, dim=-1: _diff(x, n, dim)


def _taken(x: Any, indices: Any, axis: Any, is_along: bool = False, wraps: bool = True) -> Any:
    _require_alike(x, indices, among=_CHECKED)
    if _core.dtype_of(indices) not in (("int32", "int64") if _is_tensor(x) else _INDEX_DTYPES):
        _refuse(f"for indexing by {_core.dtype_of(indices)}; to choose by a mask, use where")
    return _core.take(x, indices, _integers((axis,))[0], is_along, wraps)


_INDEX_DTYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")


@_spells("take", "take")
def _take(x: Any, /, indices: Any, axis: Any = None) -> Any:
    if axis is None and len(_shape(x)) != 1:
        x = _reshaped(x, (-1,))
    return _taken(x, indices, 0 if axis is None else axis)


NUMPY["take_along_axis"] = lambda x, /, indices, axis=-1: _taken(x, indices, axis, True)
TORCH["take"] = lambda x, index: _take(x, index)


@_spells(torch="gather")
def _gather(x: Any, dim: Any, index: Any) -> Any:
    """On the other axes, it takes as much of x as the index has."""
    axis, shape = _axis(dim, len(_shape(x))), _shape(x)
    wanted = [shape[k] if k == axis else n for k, n in enumerate(_shape(index))]
    if any(n > extent for n, extent in zip(wanted, shape, strict=True)):
        _refuse("gather by an index that is larger than x")
    part = x if tuple(wanted) == shape else _core.slice(x, tuple(map(slice, wanted)))
    return _taken(part, index, axis, True, False)


TORCH["take_along_dim"] = lambda x, indices, dim: _taken(x, indices, dim, True)


@_spells(torch="index_select")
def _index_select(x: Any, dim: Any, index: Any) -> Any:
    if len(_shape(index)) != 1:
        _refuse("index_select by an index that is no vector")
    return _taken(x, index, dim, False, False)


@_spells(torch="embedding")
def _embedding(indices: Any, weight: Any, **options: Any) -> Any:
    """As torch.nn.functional passes it on."""
    chosen = {key for key, value in options.items() if value is not None and value is not False}
    if chosen != {"norm_type"} or len(_shape(weight)) != 2:
        _refuse("embedding with these options")
    return _taken(weight, indices, 0, False, False)


def _is_index_array(entry: Any) -> bool:
    return not (entry is None or entry is ... or isinstance(entry, (slice, int, np.generic)))


def subscript(x: Any, index: Any) -> Any:
    entries = index if isinstance(index, tuple) else (index,)
    return pick(x, index) if any(map(_is_index_array, entries)) else _core.subscript(x, entries)


@_spells(torch="__getitem__")
def pick(x: Any, index: Any) -> Any:
    """x[index], with arrays of integers. Those and any integers must stand side by side."""
    entries = index if isinstance(index, tuple) else (index,)
    places = [k for k, entry in enumerate(entries) if _is_index_array(entry)]
    arrays = [entries[k] for k in places]
    if (
        not arrays
        or _core.has_labels(x)
        or not all(hasattr(a, "dtype") or type(a) is list for a in arrays)
    ):
        _refuse("for this index")
    picked = [k for k, entry in enumerate(entries) if k in places or _is_integer(entry)]
    if picked[-1] - picked[0] >= len(picked) or not all(map(_shape, arrays)):
        _refuse("that indexes by a 0-d array, or by arrays that stand apart")
    basic = tuple(_ALL if k in places else entry for k, entry in enumerate(entries))
    part = x if len(basic) == 1 else _core.slice(x, basic)
    shape, first = _shape(part), picked[0]
    if any(entry is ... for entry in entries[:first]):
        first = len(shape) - len(places) - len(entries[picked[-1] + 1 :])
    if len(arrays) == 1:
        return _taken(part, arrays[0], first)
    extents = shape[first : first + len(arrays)]
    merged = _reshaped(part, (*shape[:first], math.prod(extents), *shape[first + len(arrays) :]))
    return _taken(merged, _flat_positions(x, arrays, extents), first, wraps=False)


def _flat_positions(x: Any, arrays: list[Any], extents: Shape) -> Any:
    """In row-major order. Where an index is out of range, so is the position."""
    _require_alike(x, *arrays, among=_CHECKED)
    flat, fits = 0, True
    for indices, extent in zip(arrays, extents, strict=True):
        if _core.dtype_of(indices) not in ("int32", "int64"):
            _refuse("that indexes by several arrays of these dtypes")
        k = lb.astype(indices, "int64")
        k = lb.where(k < 0, k + extent, k)
        flat, fits = k + flat * extent, lb.logical_and(lb.logical_and(k >= 0, k < extent), fits)
    return lb.where(fits, flat, math.prod(extents))


def _filled(like: Any, shape: Shape, value: Any, dtype: Any = None) -> Any:
    _require_alike(like)
    dtype = _core.dtype_of(like) if dtype is None else dtype
    is_real = "float" in str(dtype) or dtype is float
    if not (_is_integer(value) or type(value) is bool or (isinstance(value, float) and is_real)):
        if not isinstance(value, float) or not value.is_integer():
            _refuse("that fills an array of this dtype with that value")
        value = int(value)
    return _core.full(like, shape, value, dtype)


def _is_row_major(x: Any) -> bool:
    """As far as is known. A fill is, but its library's would have x's order of dimensions."""
    array = _core.known_array(x)
    if array is None or _core.adapter_for(x).is_immutable or not _core.can_break():
        return True
    steps = array.stride() if _is_tensor(x) else array.strides
    moving = [abs(step) for step, extent in zip(steps, array.shape, strict=True) if extent > 1]
    return moving == sorted(moving, reverse=True)


@_spells("full_like")
def _full_like(x: Any, /, fill_value: Any, dtype: Any = None) -> Any:
    if not _is_row_major(x) or not (_shape(x) or _is_tensor(x)):
        _refuse("that fills a transposed or 0-d array")
    return _filled(x, _shape(x), fill_value, dtype)


def _check_options(x: Any, device: Any = None, requires_grad: Any = False, **others: Any) -> None:
    preserves = others.pop("memory_format", None) in (None, sys.modules["torch"].preserve_format)
    if others or requires_grad or not preserves or device not in (None, x.device):
        _refuse("that makes a tensor with these options")


@_spells(torch="full_like")
def _torch_full_like(x: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Any:
    _check_options(x, **options)
    return _full_like(x, fill_value, dtype)


@_spells(torch="new_full")
def _new_full(x: Any, size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Any:
    _check_options(x, **options)
    return _filled(x, _integers(size), fill_value, dtype)


def _define_fills(name: str, value: int) -> None:
    NUMPY[f"{name}_like"] = lambda x, /, dtype=None: _full_like(x, value, dtype)
    TORCH[f"{name}_like"] = lambda x, **options: _torch_full_like(x, value, **options)
    TORCH[f"new_{name}"] = lambda x, *size, **options: _new_full(x, _spread(size), value, **options)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_fills(_name, _value)


@_spells(torch="masked_fill")
def _masked_fill(x: Any, mask: Any, value: Any) -> Any:
    _require_alike(x, mask)
    if _core.dtype_of(mask) != "bool":
        _refuse("masked_fill by a mask that is not bool")
    if isinstance(value, _core.Value) and not _shape(value):
        return lb.where(mask, lb.astype(value, _core.dtype_of(x)), x)
    return lb.where(mask, _filled(x, _shape(x), value), x)


@_spells(torch="masked_fill_")
def _masked_fill_in_place(x: Any, mask: Any, value: Any) -> Any:
    return _core.assign("masked_fill_", x, _masked_fill(x, mask, value))


def fills_by_mask(x: Any, index: Any, value: Any) -> bool:
    """Records x[mask] = number, if it is that."""
    if not isinstance(index, _core.Value) or not isinstance(value, (int, float)):
        return False
    shape, own = _shape(x), _shape(index)
    if not own or own != shape[: len(own)] or _core.adapter_for(x).is_immutable:
        return False
    mask = index if own == shape else _core.slice(index, (..., *[None] * (len(shape) - len(own))))
    _masked_fill_in_place(x, mask, value)
    return True


@_spells("matmul", torch="matmul __matmul__")
def matmul(x: Any, y: Any, /) -> Any:
    """With a vector on one side. Its terms are added in `sum`'s order."""
    if min(len(_shape(x)), len(_shape(y))) != 1:
        _refuse("@ (matmul) of two matrices")
    _require_alike(x, y)
    dtypes = {_core.dtype_of(x), _core.dtype_of(y)}
    if "bool" in dtypes or (_is_tensor(x) and (len(dtypes) > 1 or not _is_float(x))):
        _refuse("@ (matmul) of these dtypes")
    if _is_tensor(x) and any(map(sys.modules["torch"].is_autocast_enabled, ("cpu", "cuda"))):
        _refuse("@ (matmul) under autocast")
    return _core.matmul(x, y)


def _product_of_ranks(ranks: Shape, x: Any, y: Any, /) -> Any:
    fits = (len(_shape(x)), len(_shape(y))) == ranks
    return matmul(x, y) if fits else _refuse("for a product of arrays of these ranks")


NUMPY["dot"] = NUMPY_METHODS["dot"] = matmul
NUMPY["inner"] = TORCH["dot"] = TORCH["inner"] = partial(_product_of_ranks, (1, 1))
TORCH["mv"] = partial(_product_of_ranks, (2, 1))


@_spells("outer", torch="outer")
def _outer(x: Any, y: Any, /) -> Any:
    _require_alike(x, y)
    if len(_shape(x)) != 1 or len(_shape(y)) != 1:
        _refuse("outer but of vectors")
    return lb.mul(_along(x, 1, None), y)


def numpy_function(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    for x in _core.leaves_of(args):
        if isinstance(x, _core.Value) and (library_of(x) not in _DISPATCHED or _core.has_labels(x)):
            _refuse(f"numpy.{name} on arrays of {library_of(x)}, or with labels")
    return NUMPY[name](*args, **kwargs)


@functools.cache
def torch_name(function: Any) -> str | None:
    """If it is PyTorch's, and in the table."""
    module = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    name = getattr(function, "__name__", "")
    return name if module.partition(".")[0] == "torch" and name in TORCH else None


def torch_function(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    for x in _core.leaves_of(args):
        if isinstance(x, _core.Value) and not _is_tensor(x):
            _refuse(f"torch.{name} on arrays of {library_of(x)}")
    return TORCH[name](*args, **kwargs)


def method_of(name: str, x: Any) -> Function | None:
    if name not in TORCH and name not in NUMPY_METHODS:
        return None
    library = library_of(x)
    if library == "PyTorch":
        return TORCH.get(name)
    return NUMPY_METHODS.get(name) if library in (*_DISPATCHED, "JAX") else None
