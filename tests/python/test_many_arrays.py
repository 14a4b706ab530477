"""A call within the limits has derivatives and batches, whose recordings are far past them."""

import re

import lastbit as lb
import numpy as np
import pytest
import torch
from lastbit import _core
from numpy.testing import assert_allclose

MOST = 64


def ring(*xs):
    """As many results as arguments, so that a backward pass takes twice as many arrays."""
    return tuple(x * x * y for x, y in zip(xs, xs[1:] + xs[:1], strict=True))


def values(rng):
    return rng.uniform(0.5, 1, (MOST, 3))


@pytest.mark.parametrize("count", [64, 1024])
def test_the_engine_runs_a_recording_of_many_arrays(count, device, rng):
    def f(*xs):
        return sum(xs[::2]), *[x * 2 for x in xs[1:]]

    rows = rng.integers(0, 99, (count, 37)).astype(np.float32)
    xs = tuple(map(device.put, rows))
    recording, _ = _core.record(f, "f", xs, {})
    recording = _core.Recording.deserialise(recording.serialise())
    expected = np.array(f(*rows))
    assert np.array_equal([device.get(y) for y in recording.run(xs)], expected)
    # Each result goes over the input of another.
    recording.run(xs, xs[::-1])
    assert np.array_equal([device.get(x) for x in xs[::-1]], expected)
    with pytest.raises(ValueError, match=rf"out\[{count - 1}\] overlaps out\[0\]"):
        recording.run(xs, (*xs[:-1], xs[0]))


def test_the_engine_sums_many_arrays_of_many_shapes(device):
    xs = tuple(device.put(np.ones((2, 1 + k % 3))) for k in range(1024))
    recording, _ = _core.record(lambda *xs: [lb.sum(x) for x in xs], "f", xs, {})
    assert [device.get(y) for y in recording.run(xs)] == [2 + 2 * (k % 3) for k in range(1024)]


def test_one_formula_of_many_arrays_and_its_gradient(device, rng):
    def f(*xs):
        total = sum(xs)
        xs[0][...] = 0  # the parts of the formula must all have read it by then
        return total, *[total * x for x in xs[1:500]]

    rows = rng.integers(0, 9, (1024, 37)).astype(np.float64)
    xs = tuple(map(device.put, rows))
    results = _core.record(f, "f", xs, {})[0].run(xs)
    assert np.array_equal([device.get(y) for y in results], f(*rows))
    slopes = lb.grad(lambda *xs: lb.square(sum(xs)), list(range(1024))).__wrapped__
    results = _core.record(slopes, "f", xs, {})[0].run(xs)
    assert np.array_equal([device.get(y) for y in results], [2 * rows.sum(0)] * 1024)


def test_no_kernel_has_more_operands_than_compile_quickly():
    xs = tuple(np.ones((1024, 8)))
    recording, _ = _core.record(lambda *xs: [sum(xs), *map(lb.neg, xs[:900])], "f", xs, {})
    counts = [kernel.count("= Operand<") for kernel in recording.cuda_source(xs).split("// Pass")]
    assert max(counts) <= 192
    assert len(counts) < 40


def momentum(weights, means, rate):
    for mean in means:
        mean *= 0.5
    for weight, mean in zip(weights, means, strict=True):
        mean += weight
        weight -= rate * mean


def test_arrays_of_many_shapes_share_a_kernel_and_few_launches():
    weights, means = ([np.ones((3, 4 * (1 + k % 40)), "f4") for k in range(150)] for _ in range(2))
    passes = lb.fuse(momentum).program(weights, means, 0.1).split("// Pass")[1:]
    assert len(passes) == 150
    assert len({text.partition("\n")[2] for text in passes}) == 1
    source = lb.fuse(momentum).cuda_source(weights, means, 0.1)
    assert source.count("// Pass") == 1
    assert int(re.search(r"In (\d+) launches", source)[1]) <= 12


def test_many_arrays_that_overlap_or_are_reduced(device, rng):
    def clipped(weights, means, rate):
        momentum(weights, means, rate * np.maximum(-1, -sum((x * x).sum() for x in means)))
        return [x + y for x, y in zip(weights, means, strict=True)]

    def run(f, put, get):
        memory = put(start)
        views = [memory[a : a + n] for a, n in zip(starts, [*sizes, *sizes], strict=True)]
        return [get(x).tolist() for x in [*f(views[:40], views[40:], 0.5), memory]]

    for room in 10**5, 3000, 300:
        start, starts = rng.integers(-3, 4, room + 9).astype("f8"), rng.integers(0, room, 80)
        sizes = rng.integers(1, 9, 40)
        fused = lb.fuse(clipped, strict=True)
        assert run(fused, device.put, device.get) == run(clipped, np.array, np.array)


def test_a_long_function_is_cut_for_the_gpus_compiler(device):
    def chain(x):
        for _ in range(5000):
            x = x * -1 + 1
        return x

    for f, expected in (lb.fuse(chain, strict=True), 3), (lb.grad(chain), 1):
        passes = f.cuda_source(np.ones(4)).split("// Pass")[1:]
        assert max(text.count("const auto v") for text in passes) < 3000
        assert len({text.partition("\n")[2] for text in passes}) < 8
        assert device.get(f(device.put([3.0]))) == expected


def test_the_gradient_of_many_slices():
    def f(x):
        return sum(x[k : k + 1] * k for k in [*range(300), *range(300)])

    assert lb.grad(f)(np.ones(300)).tolist() == list(range(0, 600, 2))


def test_three_orders_in_pytorch(torch_device, rng):
    def orders(f, xs):
        ys = f(*xs)
        for _ in range(3):
            ys = torch.autograd.grad(ys, xs, [x.cos() for x in xs], create_graph=True)
        return torch.stack(ys)

    xs = [torch.tensor(x, device=torch_device, requires_grad=True) for x in values(rng)]
    torch.testing.assert_close(orders(lb.fuse(ring), xs), orders(ring, xs))


def test_pytorchs_transforms(torch_device, rng):
    def transformed(f, xs):
        def slopes(*xs):
            return torch.func.vjp(f, *xs)[1](xs)

        return torch.func.vmap(lambda *xs: torch.func.jvp(slopes, xs, xs)[1])(*xs)

    xs = tuple(torch.tensor(values(rng), device=torch_device))
    torch.testing.assert_close(transformed(lb.fuse(ring), xs), transformed(ring, xs))


def test_two_orders_of_the_longest_function(rng):
    def f(x, y):
        for _ in range(2000):
            x = lb.pow(x, y)
        return x

    x, y = (torch.tensor([v], dtype=torch.float16, requires_grad=True) for v in (0.5, 1))
    [slope] = torch.autograd.grad(lb.fuse(f)(x, y), x, create_graph=True)
    [mixed] = torch.autograd.grad(slope, y)
    assert slope.item() == pytest.approx(1, 1e-3)
    assert mixed.item() == pytest.approx(2000 * (1 + np.log(0.5)), 1e-2)


def test_jax(rng):
    jax = pytest.importorskip("jax")

    def transformed(f, xs):
        def slopes(*xs):
            return jax.vjp(f, *xs)[1](xs)

        return jax.vmap(lambda *xs: jax.jvp(lambda *xs: jax.vjp(slopes, *xs)[1](xs), xs, xs)[1])(
            *xs
        )

    xs = tuple(map(jax.numpy.asarray, values(rng)))
    assert_allclose(transformed(lb.fuse(ring), xs), transformed(ring, xs), 1e-5)


def test_paddle(rng):
    paddle = pytest.importorskip("paddle")

    def slopes(f):
        xs = [paddle.to_tensor(x, stop_gradient=False) for x in rows]
        return [slope.numpy() for slope in paddle.grad(list(f(*xs)), xs)]

    rows = values(rng)
    assert_allclose(slopes(lb.fuse(ring)), slopes(ring), 1e-14)
