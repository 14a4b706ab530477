"""A sum adds neighbours in pairs, in the row-major order of its axes, whatever the layout.

One of more than 2^14 terms first takes as few of its last axes as have 128.
"""

import lastbit as lb
import numpy as np
import pytest
from support import DTYPES, FLOATS, assert_same, is_float, random_values


def tree_sum(x, axes):
    terms, left = x.astype("float32") if x.itemsize == 2 else x, sorted(axes)
    while left:
        counts = np.cumprod([x.shape[k] for k in reversed(left)])
        taken = 1 + np.searchsorted(counts, 128) if counts[-1] > 2**14 else len(left)
        left, inner = left[:-taken], left[-taken:]
        terms = one_tree(terms, inner)
    return terms.astype(x.dtype)


def one_tree(x, axes):
    kept = [k for k in range(x.ndim) if k not in axes]
    terms = x.transpose(kept + axes).reshape([x.shape[k] for k in kept] + [-1])
    while (count := terms.shape[-1]) > 1:
        pairs = terms[..., : count - 1 : 2] + terms[..., 1::2]
        terms = np.concatenate([pairs, terms[..., count - count % 2 :]], -1)
    return terms[..., 0]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_tree_follows_from_shape_and_axes(dtype, device, rng, set_threads):
    shapes = [(1,), (7,), (4097,), (300_001,), (3, 70_001), (70_001, 3), (513, 600), (5, 1, 33, 9)]
    for shape in [*shapes, (40, 50, 130)]:
        values = random_values(rng, dtype, shape)
        for _ in range(1 if device.on_gpu else 2 * len(shape)):
            axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
            order = rng.permutation(len(shape))
            x = device.permute(device.put(values.transpose(order)), np.argsort(order).tolist())
            set_threads(int(rng.integers(1, 4)))
            assert_same(device.get(lb.sum(x, axes)), tree_sum(values, axes), (shape, axes, order))


def test_reversed_and_broadcast_terms(rng):
    x = random_values(rng, "float32", (37, 300))
    repeated = [(x[0], 300), (x[:, :1], 9), (x[:, :1], 5000), (x[0, 0], 300)]
    for view in x[::-1, ::-2], *(np.broadcast_to(part, (37, width)) for part, width in repeated):
        for axes in [0], [1], [0, 1]:
            assert_same(lb.sum(view, axes), tree_sum(view, axes))


def test_terms_are_read_before_the_same_pass_overwrites_them(device):
    @lb.fuse
    def total_then_clear(x):
        total = lb.sum(x)
        lb.zero_(x)
        return total

    x = device.put(np.ones(4096))
    assert device.get(total_then_clear(x)) == 4096
    assert not device.get(x).any()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(dtype, device):
    x = device.put(np.ones((2, 256), dtype))
    integer = "uint64" if dtype.kind == "u" and not device.is_torch else "int64"
    assert_same(device.get(lb.sum(x, -1)), np.full(2, 256, dtype if is_float(dtype) else integer))
    assert_same(device.get(lb.sum(x, keepdims=True, dtype="float64")), [[512.0]])


def test_edges(device):
    assert_same(device.get(lb.sum(device.put(np.ones((0, 3))), 0)), np.zeros(3))
    assert_same(device.get(lb.sum(device.put(np.ones((0, 3))), 1)), np.zeros(0))
    assert_same(device.get(lb.sum(device.put(2.5))), 2.5)
    assert_same(device.get(lb.sum(device.put(np.ones(3)), ())), np.ones(3))
    assert_same(device.get(lb.sum(device.put([2**62 + 1, 2]))), 2**62 + 3)
    assert lb.sum([1.5, 2]) == 3.5
    for axes in 2, (0, -2):
        with pytest.raises(ValueError, match="sum: ax"):
            lb.sum(np.ones((2, 3)), axes)


def test_a_sum_joins_its_pass_and_feeds_the_next(device, rng):
    values = random_values(rng, "float32", (30, 500))

    @lb.fuse
    def f(x):
        y = x * x
        total = lb.sum(y, 1, keepdims=True)
        return y / total, lb.sum(y, 0), lb.sum(total)

    squares = values * values
    totals = tree_sum(squares, [1])
    expected = squares / totals[:, None], tree_sum(squares, [0]), tree_sum(totals, [0])
    for result, wanted in zip(f(device.put(values)), expected, strict=True):
        assert_same(device.get(result), wanted)


def test_axes_may_be_arrays_and_a_dtype_is_not_taken_for_keepdims():
    x = np.ones((2, 3))
    assert lb.sum(x, np.array(0)).tolist() == [2, 2, 2]
    assert lb.sum(x, np.array([0, 1])) == 6
    with pytest.raises(TypeError, match="sum: axis"):
        lb.sum(x, 1.0)
    with pytest.raises(TypeError, match="sum: keepdims"):
        lb.sum(x, 0, np.float32)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_single_sum_is_the_fused_one(dtype, device, rng):
    fused = lb.fuse(lb.sum)
    for shape, axis in [((), None), ((0, 3), 0), ((4, 1, 37), (0, 1)), ((5, 3), ())]:
        x = device.put(rng.uniform(0, 9, shape).astype(dtype))
        for result, keepdims in [
            (None, False),
            ("bfloat16", True),
            ("int8", False),
            ("bool", True),
        ]:
            given = (x, axis, keepdims, result)
            assert_same(device.get(lb.sum(*given)), device.get(fused(*given)), given[1:])
