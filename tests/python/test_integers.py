"""Powers and sums of integers have the dtype and the value that the arrays' own library gives."""

import itertools
import operator

import lastbit as lb
import numpy as np
import pytest
import torch
from support import INTEGERS, assert_same


def wrapped_powers(x, y):
    words = [pow(int(a), int(b), 2**64) for a, b in zip(x, y, strict=True)]
    return np.array(words, np.uint64).astype(x.dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_powers_are_exact_and_wrap(dtype, device, rng):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, 300, dtype, endpoint=True)
    y = rng.integers(0, limits.max, 300, dtype, endpoint=True)
    x[:100], y[:200] = rng.integers(-3, 4, 100).astype(dtype), rng.integers(0, 70, 200)
    x[:3], y[:3] = [0, limits.max, limits.max], [0, limits.max, 1]
    a, b = device.put(x), device.put(y)
    for f in lb.pow, lb.fuse(operator.pow):
        assert_same(device.get(f(a, b)), wrapped_powers(x, y))
        assert_same(device.get(f(a, 11)), wrapped_powers(x, [11] * 300))
        assert_same(device.get(f(3, b)), wrapped_powers(np.full_like(x, 3), y))
    assert_same(device.get(lb.pow_(a, b)), wrapped_powers(x, y))


def test_the_dtypes_of_numpys_powers():
    values = np.array([0, 1, 3, 5])
    for first, second in itertools.product([bool, *INTEGERS], repeat=2):
        x, y = values.astype(first), values[::-1].astype(second)
        assert_same(lb.pow(x, y), np.power(x, y))
        assert_same(lb.fuse(np.power)(x, y), np.power(x, y))
    x = values.astype(bool)
    for f in np.square, lambda x: np.power(x, 2), lambda x: x**True, lambda x: 2**x, np.round:
        assert_same(lb.fuse(f)(x).astype(int), f(x).astype(int))
    assert_same(lb.fuse(lambda x: np.square(x) + np.square(x))(x), np.square(x) + np.square(x))
    assert_same(lb.pow(values, 0.5), np.power(values, 0.5))


def test_the_powers_of_pytorch(torch_device):
    x = torch.arange(-3, 4, dtype=torch.int32, device=torch_device)
    for f in [
        lambda x: x[:, None] ** x,
        lambda x: 2**x,
        lambda x: torch.pow(x.to(torch.int8), 7),
        lambda x: (x > 0) ** 2,
        lambda x: torch.square(x > 0),
    ]:
        torch.testing.assert_close(lb.fuse(f)(x), f(x), rtol=0, atol=0)


def test_negative_powers_are_refused_and_write_nothing(library):
    x = library.put(np.array([1, 2]))
    for f in lb.pow, lb.pow_, lb.fuse(operator.ipow, strict=True):
        with pytest.raises(ValueError, match="negative integer powers"):
            f(x, -1)
    assert_same(library.get(x), np.array([1, 2]))


def test_numpys_negative_exponents_are_refused_in_any_layout():
    y = np.ones((3, 4, 5), np.int16)
    y[2, 1, 3] = -1
    for exponents in y, y.T, y[::-1, 1::2], np.broadcast_to(y[2, 1, 3], (2, 2)), y[2, 1, 3]:
        with pytest.raises(ValueError, match="negative integer powers"):
            lb.pow(np.array(2), exponents)
    assert_same(lb.pow(2, y[:, ::2]), 2 ** y[:, ::2])
    assert_same(lb.pow(2, y[:0]), 2 ** y[:0])


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
def test_sums(dtype, library):
    x = np.array([[-1, 1, 3], [-1, -2, 0]]).astype(dtype)
    for axis, wanted in itertools.product([None, 0], [None, "uint8", "int32", "bool"]):
        own = "int64" if library.is_torch else None
        expected = np.asarray(np.sum(x, axis, wanted or own))
        total = lambda x: lb.sum(x, axis, dtype=wanted)  # noqa: B023, E731
        for f in total, lb.fuse(total):
            assert_same(library.get(f(library.put(x))), expected)


def test_dask():
    da = pytest.importorskip("dask.array")
    x = da.from_array(np.array([2**63, 1, 3], np.uint64), 1)
    assert_same(np.asarray(lb.sum(x).compute()), np.asarray(x.sum().compute()))
    assert_same(lb.pow(x, 41).compute(), (x**41).compute())


@pytest.mark.parametrize("x64", [False, True])
def test_jax(x64):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(x64):
        for dtype in "bool", "int8", "uint32":
            x = jax.numpy.array(np.array([-1, 3, 0]).astype(dtype))
            for f, own in [
                (lb.sum, jax.numpy.sum),
                (lb.square, jax.numpy.square),
                (lambda x: lb.pow(x, x > 0), lambda x: x ** (x > 0)),
                (lambda x: lb.pow(x + 1, 21), lambda x: (x + 1) ** 21),
                (lb.fuse(lambda x: x.sum() < 3), lambda x: x.sum() < 3),
            ]:
                assert_same(np.asarray(f(x)), np.asarray(own(x)))


def test_paddle():
    paddle = pytest.importorskip("paddle")
    x = paddle.to_tensor([3, -2, 5], "int32")
    assert_same(lb.pow(x, x.abs()).numpy(), (x ** x.abs()).numpy())
    for y in x, x > 0, x.astype("uint8"):
        assert_same(lb.sum(y).numpy(), y.astype("int64").sum().numpy())
