"""Strides, broadcasting and overlap, against the same call on separate contiguous copies."""

import lastbit as lb
import numpy as np
import pytest
from support import DTYPES, FLOATS, assert_same, random_values

CALLS = [(lb.erf, 1), (lb.neg, 1), (lb.sub, 2), (lb.nextafter, 2), (lb.fma, 3), (lb.copy, 1)]


def random_shape(rng):
    sizes = [0, 1, 1, 2, 3, 3, 5, 8, 17, 33, 70, 300, 2100]
    while True:
        shape = tuple(rng.choice(sizes, rng.integers(0, 5)).tolist())
        if np.prod([max(n, 1) for n in shape]) < 30_000:
            return shape


def scattered(rng, place, dtype, shape):
    """A view with random order, steps and offsets, the whole array, and how to view that."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 2] + ([] if place.is_torch else [-1, -2]), len(shape)).tolist()
    margins = rng.integers(0, 2, len(shape)).tolist()
    spans = [shape[k] * abs(step) for k, step in zip(order, steps, strict=True)]
    whole = place.put(random_values(rng, dtype, np.add(spans, margins).astype(int)))

    def view(array, permute):
        array = array[(*(slice(margin, None) for margin in margins), ...)]
        array = array[(*(slice(None, None, step) for step in steps), ...)]
        return permute(array, np.argsort(order).tolist())

    return view(whole, place.permute), whole, view


def broadcast_source(rng, shape):
    kept = shape[rng.integers(0, len(shape) + 1) :] if rng.random() < 0.2 else shape
    return tuple(1 if rng.random() < 0.15 else n for n in kept)


def plainly(function, arrays, shape):
    flat = [np.broadcast_to(x, shape).flatten() for x in arrays]
    return function(*flat).reshape(shape)


@pytest.mark.parametrize("seed", range(4))
def test_any_layout(seed, device, rng):
    for case in range(25 if device.on_gpu else 150):
        function, arity = CALLS[rng.integers(len(CALLS))]
        shape = random_shape(rng)
        dtypes = rng.choice(FLOATS, arity) if rng.random() < 0.3 else [rng.choice(FLOATS)] * arity
        shapes = [broadcast_source(rng, shape) for _ in range(arity)]
        if device.is_torch and () in shapes:  # 0-d tensors promote in their own way
            dtypes = [dtypes[0]] * arity
        inputs = [scattered(rng, device, d, s)[0] for d, s in zip(dtypes, shapes, strict=True)]
        values = [device.get(x) for x in inputs]
        expected = plainly(function, values, np.broadcast_shapes(*shapes))
        assert_same(device.get(function(*inputs)), expected, case)

        out, whole, view = scattered(rng, device, expected.dtype, shape)
        expected_whole = device.get(whole)
        view(expected_whole, np.transpose)[...] = expected
        function(*inputs, out=out)
        assert_same(device.get(whole), expected_whole, case)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_copies_in_any_layout(dtype, device, rng):
    for _ in range(4 if device.on_gpu else 25):
        x = scattered(rng, device, dtype, random_shape(rng))[0]
        for function in lb.clone, lb.contiguous:
            assert_same(device.get(function(x)), device.get(x))
        assert_same(device.get(lb.less(x, 1)), device.get(x) < 1)


def test_the_result_has_the_arguments_order(library, rng):
    for _ in range(20):
        x = scattered(rng, library, "float32", (2, 3, 4, 5))[0]
        order = np.argsort(np.abs(library.strides(x))).tolist()
        for result in lb.neg(x), lb.add(x[0, 0, 0], x), lb.fuse(lambda a: a * a + 1)(x):
            assert np.argsort(library.strides(result)).tolist() == order


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_length_and_misalignment(dtype, rng):
    values = random_values(rng, dtype, 140)
    expected = lb.erf(values)
    for n in range(140):
        memory = np.zeros((2, (n + 4) * dtype.itemsize), np.uint8)
        x, out = (
            row[k : k + n * dtype.itemsize].view(dtype)
            for row, k in zip(memory, (n % 8, 3), strict=True)
        )
        x[:] = values[:n]
        assert_same(lb.erf(x, out=out), expected[:n])
        assert not memory[1, 3 + n * dtype.itemsize :].any()


@pytest.mark.parametrize("width", [33, 64, 95, 1024, 1055])
def test_rows_that_end_inside_a_group_are_updated_once(width, rng):
    for start in range(0, 17, 3):
        whole = rng.random((3, width + 20), np.float32)
        column, expected = whole[:, :1].copy(), whole.copy()
        expected[:, start : start + width] += column
        lb.add_(whole[:, start : start + width], column)
        assert_same(whole, expected)


def test_fields_of_packed_records():
    records = np.zeros(100, [("flag", "u1"), ("a", "f8"), ("b", "f4")])
    records["a"] = np.arange(100)
    lb.sqrt(records["a"], out=records["b"])
    assert_same(records["b"], np.sqrt(np.arange(100.0)).astype("f4"))
    assert not records["flag"].any()


def window(rng, size, length, backwards):
    step = int(rng.integers(1, 3))
    start = int(rng.integers(0, size - (length - 1) * step))
    forward = slice(start, start + (length - 1) * step + 1, step)
    return lambda x: x[forward][::-1] if backwards else x[forward]


@pytest.mark.parametrize("size", [12, 90, 6000])
def test_overlap_gives_what_copies_would(size, device, rng):
    for _ in range(60):
        values = random_values(rng, "float32", size)
        length = int(rng.integers(1, size // 2))
        flips = rng.random(3) < (0 if device.is_torch else 0.3)
        x, y, out = (window(rng, size, length, flip) for flip in flips)
        memory = device.put(values)
        lb.sub(x(memory), y(memory), out=out(memory))
        out(values)[:] = x(values) - y(values)
        assert_same(device.get(memory), values)


@pytest.mark.parametrize("n", [3, 200])
def test_overlap_in_two_dimensions(n, device, rng):
    values = random_values(rng, "float64", (n, n))
    for part in (lambda a: a.T, lambda a: a[0], lambda a: a[:, 1:2], lambda a: a[1, 1, ...]):
        x = device.put(values)
        assert_same(device.get(lb.sub_(x, part(x))), values - part(values))


def test_overlap_is_judged_by_address():
    memory = bytearray(np.arange(4000, dtype=np.float32).tobytes())
    narrow, wide = np.frombuffer(memory, np.float32)[:2000], np.frombuffer(memory, np.float64)
    assert_same(lb.copy(narrow, out=wide), np.arange(2000.0))


def test_64_dimensions():
    x = np.arange(8.0).reshape((2, 2, 2) + (1,) * 61)
    assert_same(lb.add(x, x.T), x + x.T)


def test_addresses_past_32_bits():
    x = np.zeros((3, 2**31 + 8), np.uint8)[:, :5]  # untouched pages cost nothing
    lb.add_(x, np.uint8([[1], [2], [3]]))
    assert lb.clone(x).tolist() == [[1] * 5, [2] * 5, [3] * 5]


def test_threads_change_nothing(set_threads, rng):
    x = random_values(rng, "float32", (701, 403))
    set_threads(1)
    expected = lb.erf(x)
    set_threads(3)
    assert_same(lb.erf(x), expected)
    assert_same(lb.erf(x.T, out=np.empty((403, 701), "f4")), expected.T)
    assert_same(lb.erf(x[::2, ::-3]), expected[::2, ::-3])
