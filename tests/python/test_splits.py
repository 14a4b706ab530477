"""Along each dimension that `Splits` offers, the shards' results make up the whole's."""

import lastbit as lb
import numpy as np
import pytest
from lastbit import _core
from lastbit._adapters._splits import splits_of
from support import assert_same


def shard(x, own, dimension, part):
    return x[tuple(part if each == dimension else slice(None) for each in own)]


def count_splits(f, *arrays):
    """How many dimensions can be split. Each is tried, with empty and uneven shards."""
    recording, _ = _core.record(f, "f", arrays, {})
    splits, wholes = splits_of(recording.serialise(), adds_shares=True), recording.run(arrays)
    extents = {}
    for x, own in zip(arrays, splits.inputs, strict=True):
        extents |= {each: n for each, n in zip(own, x.shape, strict=True) if each}
    for dimension, extent in extents.items():
        shards = []
        may_be_empty = not any(dimension in summed for summed in splits.summed)
        for start, stop in [(0, 1), (1, extent)] + [(extent, extent)] * may_be_empty:
            part = splits.part("f", {dimension: stop - start}, {dimension: start})
            pairs = zip(arrays, splits.inputs, strict=True)
            shards.append(part.run([shard(*pair, dimension, slice(start, stop)) for pair in pairs]))
        for whole, own, summed, *ys in zip(
            wholes, splits.results, splits.summed, *shards, strict=True
        ):
            if dimension in summed:
                np.testing.assert_allclose(sum(ys), whole, 1e-12, 1e-12)
            else:
                assert_same(
                    np.concatenate(ys, own.index(dimension)) if dimension in own else ys[0], whole
                )
    return len(extents)


@pytest.mark.parametrize("name", lb._reductions.__all__)
def test_the_other_axes_of_a_reduction_and_its_gradient(name, rng):
    def f(x, w):
        return getattr(lb, name)(x * w + lb.uniform_like(x, seed=1), 1)

    x, w = rng.standard_normal((3, 5, 4)), rng.standard_normal((5, 4))
    assert count_splits(f, x, w) == 2 + (name in ("sum", "nansum"))
    if f(x, w).dtype == x.dtype:
        assert count_splits(lb.grad(lambda x, w: lb.sin(f(x, w)), (0, 1)), x, w) >= 2


@pytest.mark.parametrize(
    ("f", "count"),
    [
        (lambda x: x.T[None] * 2, 2),
        (lambda x: x + x.T, 0),
        (lambda x: x[::-1], 1),
        (lambda x: x[1:] - x[:-1], 1),
        (lambda x: x[0], 1),
        (lambda x: x[0] * x[:, 0], 0),
        (lambda x: x.sum(0) + 1, 1),
        (lambda x: ((total := x.sum()), x / total), 0),
        (lambda x: (x.sum(), x.max(1)), 1),
        (lb.grad(lambda x: lb.sin(x[:, ::2])), 1),
    ],
)
def test_slices_and_shared_sums_keep_axes_whole(f, count, rng):
    assert count_splits(f, rng.standard_normal((4, 4))) == count
