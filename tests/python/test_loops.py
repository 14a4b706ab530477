"""Runs of cheap steps, which the CPU compiles to one loop, give the bits of the single calls."""

import itertools
import os
import subprocess
import sys

import lastbit as lb
import numpy as np
import pytest
from support import FLOATS, assert_same, random_values, special_values

WIDE = ["float32", "float64"]
ON_FLOATS = {
    1: "abs ceil floor round trunc sqrt neg sign frac reciprocal square relu positive nan_to_num"
    " isnan isinf isfinite signbit logical_not",
    2: "copysign add sub mul div minimum maximum fmin fmax clamp_min clamp_max equal not_equal"
    " leaky_relu isclose less less_equal greater greater_equal logical_and logical_or logical_xor",
    3: "fma clamp where",
}
OPERATIONS = [(name, arity) for arity, names in ON_FLOATS.items() for name in names.split()]


def step(name, *args):
    return lb.where(args[0] > 0, *args[1:]) if name == "where" else getattr(lb, name)(*args)


@pytest.mark.parametrize("dtype", WIDE)
def test_each_step_at_special_values(dtype):
    values = special_values(dtype)
    for name, arity in OPERATIONS:
        args = np.array(list(itertools.product(values, repeat=arity))).T.copy()

        def f(*args, name=name):
            y = step(name, *map(lb.neg, args))
            return y, lb.mul(y, args[0])

        for found, expected in zip(lb.fuse(f)(*args), f(*args), strict=True):
            assert_same(found, expected, name)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_half_is_widened_and_rounded(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    for factor in 1, 1.5, 1 + 2**-8, 1 + 2**-11, 2**-12, 300:
        expected = lb.astype(lb.mul(lb.astype(x, "float32"), factor), dtype)
        assert_same(lb.fuse(lambda x, k: x * k)(x, factor), expected)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", *WIDE])
def test_any_byte_but_zero_selects(dtype, rng):
    first, second = rng.integers(0, 256, (2, 999), np.uint8) * rng.integers(0, 2, (2, 999), "u1")
    x, y = rng.integers(-99, 99, (2, 999)).astype(dtype)
    f = lb.fuse(lambda a, b, x, y: (lb.where(a ^ b, x, y), a & ~b))
    chosen, mask = f(first.view(bool), second.view(bool), x, y)
    assert_same(chosen, np.where((first != 0) ^ (second != 0), x, y))
    assert_same(mask.view(np.uint8), ((first != 0) & (second == 0)).astype(np.uint8))


@pytest.mark.parametrize("dtype", WIDE)
def test_casts_between_bytes_and_bools(dtype, rng):
    def f(x, n):
        return lb.astype(x > 0, "uint8"), lb.astype(lb.astype(n, "bool"), dtype) * x

    args = rng.normal(size=99).astype(dtype), rng.choice(np.uint8([0, 1, 128, 255]), 99)
    for found, expected in zip(lb.fuse(f)(*args), f(*args), strict=True):
        assert_same(found, expected)


def random_program(seed, *values):
    """Any earlier value may be read again, so there are often more of them than registers."""
    rng, values = np.random.default_rng(seed), list(values)
    names = [(name, arity) for name, arity in OPERATIONS if name not in ("copysign", "signbit")]
    for _ in range(rng.integers(2, 150)):  # those two would show a NaN's sign
        name, arity = names[rng.integers(len(names))] if rng.random() < 0.95 else ("tanh", 1)
        args = [values[k] for k in rng.integers(len(values), size=arity)]
        if arity > 1 and rng.random() < 0.3:
            args[1] = float(rng.normal())
        values.append(lb.astype(step(name, *args), values[0].dtype))
    return [values[k] for k in rng.permutation(len(values))[: rng.integers(1, 30)]]


@pytest.mark.parametrize("dtype", WIDE)
def test_random_programs(dtype, rng):
    for seed in range(150):
        rows, columns = rng.integers(1, 4), rng.choice([5, 32, 70, 1100])
        shapes = [(rows, columns)] * 4 + [(rows, 1), (columns,), (1, 1)]
        args = [
            random_values(rng, dtype, shapes[k])
            for k in rng.integers(len(shapes), size=rng.integers(1, 20))
        ]
        results = lb.fuse(random_program, strict=True)(seed, *args), random_program(seed, *args)
        for found, expected in zip(*results, strict=True):
            assert_same(found, expected, f"seed {seed}")


@pytest.mark.parametrize("size", [3, 64, 100, 5000])
def test_several_outputs_on_their_own_inputs(size, rng):
    def update(x, y, z):
        total = x + y
        x *= z
        y -= x
        z[...] = total * y

    plain = rng.normal(size=(3, size + 1))
    fused = plain.copy()
    update(*plain[:, 1:])
    lb.fuse(update, strict=True)(*fused[:, 1:])
    assert_same(fused, plain)


def test_avx2():
    if lb.target() != "avx512" or "avx2" not in lb.targets():
        pytest.skip("there is no second target with loops")
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", __file__]
    subprocess.run(command, env=os.environ | {"LASTBIT_TARGET": "avx2"}, check=True)
