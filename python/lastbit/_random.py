"""Random arrays. docs/random.md defines the draws."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lastbit import _adapters, _core

_SCALARS = (int, np.generic)

draw = _core.single_draw


def uniform_like(
    x: Any, *, seed: Any = None, sequence: int = 0, offset: int = 0, dtype: Any = None
) -> Any:
    """Uniform draws strictly inside (0, 1), in an array like x.

    Element i in row-major order depends only on `seed`, `sequence` and `offset + i`.
    """
    return draw("uniform_like", x, 0, seed, sequence, offset, dtype)


def normal_like(
    x: Any, *, seed: Any = None, sequence: int = 0, offset: int = 0, dtype: Any = None
) -> Any:
    """Standard normal draws, in an array like x.

    Element i in row-major order depends only on `seed`, `sequence` and `offset + i`.
    """
    return draw("normal_like", x, 0, seed, sequence, offset, dtype)


def bernoulli(
    p: Any, *, seed: Any = None, sequence: int = 0, offset: int = 0, dtype: Any = None
) -> Any:
    """For each element of the array p, 1 with that probability and otherwise 0.

    An element outside [0, 1] gives NaN, or 0 in an integer or bool dtype. Element i in row-major
    order depends only on its p, `seed`, `sequence` and `offset + i`.
    """
    return draw("bernoulli", p, p, seed, sequence, offset, dtype)


def bernoulli_like(
    x: Any, p: Any, *, seed: Any = None, sequence: int = 0, offset: int = 0, dtype: Any = None
) -> Any:
    """`bernoulli` in an array like x. p broadcasts to x, or is a number in [0, 1]."""
    return draw("bernoulli_like", x, p, seed, sequence, offset, dtype)


def bernoulli_(x: Any, p: Any, *, seed: Any = None, sequence: int = 0, offset: int = 0) -> Any:
    """`bernoulli_like` in place: overwrites and returns x."""
    return draw("bernoulli_", x, p, seed, sequence, offset, None)


def record_draw(
    name: str,
    x: Any,
    p: Any,
    seed: Any,
    sequence: int,
    offset: int,
    dtype: Any,
    strides: Sequence[int] | None = None,
) -> Any:
    """The function of that name as a fused one, which `draw` turns to unless all is plain.

    If x is a shard, `strides` are the whole array's, in elements.
    """
    if seed is not None and (isinstance(seed, _SCALARS) or not hasattr(seed, "shape")):
        seed = _word(name, "seed", seed)
    sequence, offset = _word(name, "sequence", sequence), _word(name, "offset", offset)
    if adapter := _adapters.labelled(x) or _adapters.labelled(p):
        return adapter.draw(name, x, p, seed, sequence, offset, dtype)
    step = partial(_record, name, seed, sequence, offset, dtype, strides)
    arrays = (x if name == "bernoulli_" else _plain(x), _plain(p))
    return _core.call_fused(step, name, arrays, {}, None)


def _record(
    name: str, seed: Any, sequence: int, offset: int, dtype: Any, strides: Any, x: Any, p: Any
) -> Any:
    is_fresh = seed is None
    if is_fresh:
        _core.dtype_of(x)  # which brings in its library
        seed = _core.current_adapter().fresh_seed(_core.current_inputs())
    values = _core.draw(name, x, p, seed, is_fresh, sequence, offset, dtype, strides)
    return _core.assign(name, x, values) if name == "bernoulli_" else values


def _plain(x: Any) -> Any:
    """A NumPy scalar counts as a number, and draws have no gradient to track."""
    if isinstance(x, np.generic):
        return x.item()
    is_tracked = not isinstance(x, _core.Value) and getattr(x, "requires_grad", False)
    return x.detach() if is_tracked else x


def _word(name: str, argument: str, value: Any) -> int:
    try:
        word = operator.index(value)
    except TypeError:
        kind = type(value).__name__
        raise TypeError(f"{name}: {argument} must be an integer, not {kind}") from None
    if not 0 <= word < 2**64:
        raise ValueError(f"{name}: {argument} is {word}, which is outside [0, 2**64)")
    return word
