"""Seeded inputs that go where errors hide. No libm draws them, so all machines get the same."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .spec import SHAPE_RANGE, Spec

Array = NDArray[Any]


def samples(spec: Spec, dtype: DTypeLike, count: int, seed: int = 0) -> list[Array]:
    """An array per argument: every mix of the special values, then `count` random tuples."""
    rng = np.random.default_rng(seed)
    arity = len(spec.typical)
    boxes = [spec.typical, *spec.regions]
    share = -(-count // 8)
    special = special_values(dtype)
    if spec.shapes and arity > 2:  # 0, the least and greatest, inf, 1/2, 1, NaN, -0 and -1
        special = special[[0, 1, 4, 5, 7, 8, 11, 12, 20]]

    def uniform(size: int, box: Any) -> list[Array]:
        return [_rounded(rng.uniform(low, high, size), dtype) for low, high in box]

    def beside(first: Array) -> list[Array]:
        return [first, *uniform(first.size, spec.typical[1:])]

    with np.errstate(all="ignore"):
        typical = uniform(share, spec.typical)
        shrunk = [
            _rounded(a * near_exp2(-64 * rng.random((3, share)).prod(axis=0)), dtype)
            for a in typical
        ]
        mixed = [
            np.where(rng.random(share) < 0.5, a, _any_bits(rng, dtype, share)) for a in typical
        ]
        points = _rounded(rng.choice([0.0, 1.0, -1.0, *spec.points], share), dtype)
        groups = [
            [grid.ravel() for grid in np.meshgrid(*[special] * arity)],
            [_any_bits(rng, dtype, share) for _ in range(arity)],
            shrunk,
            mixed,
            beside(_nudged(rng, points)),
            beside(
                _nudged(
                    rng, _piece_edges(rng, np.where(rng.random(share) < 0.5, shrunk[0], typical[0]))
                )
            ),
            *(uniform(-(-3 * share // len(boxes)), box) for box in boxes),
            beside(_rounded(np.array(spec.points, np.float64), dtype)),
        ]
        if spec.draw:
            groups.append([_rounded(a, dtype) for a in spec.draw(rng, count)])
        arguments = [np.concatenate(columns) for columns in zip(*groups, strict=True)]
        for position in spec.shapes:
            a = arguments[position].astype(np.float64)
            held = _rounded(np.copysign(abs(a).clip(*SHAPE_RANGE), a), dtype)
            arguments[position] = np.where((a != 0) & np.isfinite(a), held, arguments[position])
        for position, (least, greatest) in spec.whole.items():
            a = np.rint(arguments[position])
            drawn = rng.integers(least, greatest, a.size, endpoint=True).astype(dtype)
            arguments[position] = np.where((a >= least) & (a <= greatest), a, drawn)
    return arguments


def every_value(dtype: DTypeLike) -> Array:
    """All 65,536 patterns of a 16-bit dtype."""
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def special_values(dtype: DTypeLike) -> Array:
    inf = np.array([np.inf]).astype(dtype)
    word = np.dtype(f"u{inf.itemsize}")
    top = int(inf.view(word)[0])
    smallest_normal = top & -top
    edges = np.array([0, 1, smallest_normal - 1, smallest_normal, top - 1, top, top + 1], word)
    positive = np.concatenate([edges.view(dtype), np.array([0.5, 1, 2, 3, np.nan]).astype(dtype)])
    sign = word.type(1 << (8 * word.itemsize - 1))
    return np.concatenate([positive, (positive.view(word) ^ sign).view(dtype)])


def _rounded(values: Array, dtype: DTypeLike) -> Array:
    """The same on every machine: versions of ml_dtypes differ in how they round a float64."""
    is_bfloat16 = np.dtype(dtype).name == "bfloat16"
    return (values.astype(np.float32) if is_bfloat16 else values).astype(dtype)


def _any_bits(rng: np.random.Generator, dtype: DTypeLike, size: int) -> Array:
    return np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype)


def near_exp2(x: Array) -> Array:
    """2^x at whole numbers, and linear between them."""
    whole = np.floor(x)
    power: Array = np.ldexp(1 + (x - whole), whole.astype(np.int32))
    return power


def _piece_edges(rng: np.random.Generator, x: Array) -> Array:
    """x cut to a few significant bits: tables are indexed by those."""
    fraction, exponent = np.frexp(x.astype(np.float64))
    kept = rng.integers(1, 9, x.size)
    edges: Array = np.ldexp(np.round(np.ldexp(fraction, kept)), exponent - kept).astype(x.dtype)
    return edges


def _nudged(rng: np.random.Generator, x: Array) -> Array:
    """x moved either way by a number of ULP that is spread over all scales, from 0 up."""
    steps = near_exp2(rng.uniform(-1, 5.75 * x.itemsize, x.size)) * rng.choice([-1, 1], x.size)
    word = f"i{x.itemsize}"
    moved: Array = (x.view(word) + np.where(x == 0, abs(steps), steps).astype(word)).view(x.dtype)
    return moved
