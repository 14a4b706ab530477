"""Random views, joins, gathers and writes give the same values and gradients, plain and fused.

Values stay small whole numbers. LASTBIT_TEST_SCALE multiplies the number of functions.
"""

import contextlib
import math
import os
import random

import lastbit as lb
import numpy as np
import pytest
from support import require

SCALE = int(os.environ.get("LASTBIT_TEST_SCALE", "1"))

# `at` leads an index to the axis, along which a has `n` elements. 0 <= cut <= n.
VALUES = """
{a} + {b}
{a} * {b} % 5
{a} ** 2 % 5
xp.where({a} > 0, {a}, {b})
{a} - {a}.sum({axis}, keepdims=True)
{a}.sum({axis})
xp.cumsum({a}, {axis}) % 7
{a} + {a}.argmin({axis}, keepdims=True)
{a}.ravel()
{a}.reshape(2, -1)
{a}.reshape(-1, {n})
{a}.reshape({b}.shape)
{a}.swapaxes(0, {axis})
{a}[{at}{cut}:]
{a}[{at}::2]
{a}[{at}None]
{a}[{at}-1]
{a}[{at}xp.where({b}.reshape(-1)[:3] > 0, {cut} - 1, 0)]
xp.concatenate([{a}, {b}], {axis})
xp.concatenate([{a}, {a} * 2, {a} + 1], {axis}) + 1
xp.concatenate([-{a}[{at}{n} // 2:], {a}[{at}:{n} // 2]], {axis}) * 2 + {a}
xp.stack([{a}, {b}], {axis})
xp.roll({a}, {cut}, {axis}) + {a}
xp.flip({a}, ({axis},))
xp.broadcast_to({a}, (2, *{a}.shape)) * 1
xp.diff({a}, 1, {axis})
{a} @ {a}.reshape(-1)[: {a}.shape[-1]] % 7
xp.ones_like({a})
xp.tril({a})
"""
WRITES = """
{a} *= -1
{a} += {b} * 1
{a}[{at}{cut}:] += 1
{a}[{at}:{n} // 2] = {a}[{at}{n} - {n} // 2:] * 1
{a}[{a} > 1] = 0
"""


def arguments_of(seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    shape = draw.choices([1, 2, 3, 4, 16, 17, 32, 48], k=draw.randint(1, 3))
    return [rng.integers(-3, 4, shape).astype(float, order) for order in draw.choices("CCF", k=2)]


def source_of(seed, xp, arguments):
    """Each line is tried, and kept if its library takes it."""
    draw, names, lines = random.Random(seed), ["v0", "v1"], []
    values = dict(zip(names, arguments, strict=True), xp=xp)
    for _ in range(draw.randint(3, 12)):
        a, b = draw.choice(names + names[-3:]), draw.choice(names)
        shape = values[a].shape
        if not shape or not 0 < math.prod(shape) < 100_000:
            continue
        axis, writes = draw.randrange(len(shape)), draw.random() < 0.2
        line = draw.choice((WRITES if writes else VALUES).strip().splitlines()).format(
            a=a, b=b, axis=axis, at=":, " * axis, n=shape[axis], cut=draw.randint(0, shape[axis])
        )
        line = line if writes else f"v{len(names)} = {line}"
        with contextlib.suppress(ValueError, IndexError, RuntimeError):
            exec(line, values)
            lines.append(line)
            names += [] if writes else [f"v{len(names)}"]
    lines.append(f"return {', '.join(draw.choices(names, k=2))}, {names[-1]}, v0, v1")
    return "def f(v0, v1):\n" + "".join(f"    {line}\n" for line in lines)


def compare(seeds, xp, convert, run):
    compared = 0
    for seed in seeds:
        source, names = source_of(seed, xp, map(convert, arguments_of(seed))), {"xp": xp}
        exec(source, names)
        try:
            expected = run(names["f"], *map(convert, arguments_of(seed)))
        except RuntimeError:  # autograd refuses some writes
            continue
        try:
            found = run(lb.fuse(names["f"]), *map(convert, arguments_of(seed)))
            for x, y in zip(found, expected, strict=True):
                assert (type(x), x.dtype, x.shape) == (type(y), y.dtype, y.shape)
                assert (x == y).all()
        except Exception as error:
            if xp is np and "order of dimensions" in str(error):
                continue
            error.add_note(f"seed {seed}:\n{source}")
            raise
        compared += 1
    assert compared > len(seeds) * (0.95 if xp is np else 0.5)


def test_numpy():
    compare(range(500 * SCALE), np, np.asarray, lambda f, *arrays: f(*arrays))


@pytest.mark.parametrize("has_break", [False, True])
def test_a_write_that_depends_on_numpys_order_is_refused(has_break):
    def f(x, k, copies):
        picked = x[:, k]
        if has_break:
            np.median(picked)
        flat = picked.reshape(-1).copy() if copies else picked.reshape(-1)
        flat += 1
        return picked

    x, k = np.arange(12.0).reshape(3, 4), np.array([2, 0])
    with pytest.raises(TypeError, match="order of dimensions"):
        lb.fuse(f)(x, k, False)
    assert (lb.fuse(f)(x, k, True) == f(x, k, True)).all()


@pytest.mark.parametrize("tracks", [False, True])
def test_pytorch(torch_device, tracks):
    torch = require("torch")

    def run(f, *roots):
        results = f(*(x.requires_grad_(tracks) * 1 for x in roots))
        weights = (torch.arange(x.numel(), device=x.device).reshape(x.shape) % 3 for x in results)
        loss = sum((x * weight).sum() for x, weight in zip(results, weights, strict=True))
        return results + (torch.autograd.grad(loss, roots) if tracks else ())

    seeds = range((300 if torch_device == "cpu" else 10) * SCALE)
    compare(seeds, torch, lambda x: torch.from_numpy(x).to(torch_device), run)
