"""A result depends on its inputs alone: not on the device, its position or its neighbours."""

import os
import subprocess
import sys

import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.devices import Arrays, gpu_arrays
from lastbit.accuracy.samples import every_value, samples
from lastbit.accuracy.spec import all_specs
from support import FLOATS, assert_same

SPECS = all_specs()
# Their other derivatives reach every operation of slopes.toml.
WITH_SLOPES = {"asinh", "erf_grad", "erfcx", "gelu", "hypot", "logaddexp", "logit", "pow", "rsqrt"}


def results(name, arrays, dtypes=FLOATS):
    """Of the function in each dtype, and of its derivative in float32 and float64."""
    spec, function = SPECS[name], getattr(lb, name)
    for dtype in dtypes:
        exhaustive = dtype.itemsize == 2 and len(spec.typical) == 1
        arguments = (
            [every_value(dtype)] if exhaustive else samples(spec, dtype, spec.affordable(20_000))
        )
        yield f"{name} {dtype}", arrays.evaluate(function, spec, arguments)
        if dtype.itemsize > 2:
            yield f"{name}' {dtype}", arrays.evaluate(lb.derivative(function), spec, arguments)
        if dtype.itemsize > 2 and name in WITH_SLOPES:
            by_last = lb.derivative(function, -1)
            for k in range(len(arguments)):
                second = lb.derivative(by_last, k)
                yield f"{name}'' {k} {dtype}", arrays.evaluate(second, spec, arguments)


def all_results():
    return {key: y for name in SPECS for key, y in results(name, Arrays())}


def test_every_cpu_target(tmp_path):
    expected, file = all_results(), tmp_path / "results.npz"
    for target in set(lb.targets()) - {lb.target()}:
        command = [sys.executable, __file__, target, file]
        subprocess.run(command, env=os.environ | {"LASTBIT_TARGET": target}, check=True)
        with np.load(file) as found:
            for key, y in expected.items():
                assert_same(found[key].view(y.dtype), y, f"{key} on {target}")


@pytest.mark.parametrize("name", SPECS)
def test_the_gpu(name):
    gpu = gpu_arrays() or pytest.skip("no GPU")
    found = dict(results(name, gpu, FLOATS[2:]))
    for key, y in results(name, Arrays(), FLOATS[2:]):
        assert_same(found[key], y, key)


@pytest.mark.parametrize("name", ["erfinv", "lgamma", "log_ndtr", "silu"])
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_stages_at_the_ends_of_strips(name, dtype, rng):
    function = getattr(lb, name)
    x = rng.permutation(samples(SPECS[name], dtype, 600)[0])[:600]
    expected = function(x)
    for n in [*range(40), *range(120, 136), *range(250, 264), 599]:
        part = x[:n].copy()
        assert_same(function(part, out=part), expected[:n], n)
        assert_same(function(np.broadcast_to(x[n], n)), np.full(n, expected[n]), n)


@pytest.mark.parametrize("name", SPECS)
def test_position_and_neighbours(name, rng):
    spec = SPECS[name]

    def function(arguments):
        return Arrays().evaluate(getattr(lb, name), spec, list(arguments))

    for dtype in FLOATS[2:]:
        arguments = np.array(samples(spec, dtype, 4000))
        expected = function(arguments)
        # Whole vectors of one kind of input, then mixed ones.
        for order in np.argsort(arguments[0]), rng.permutation(expected.size):
            assert_same(function(arguments[:, order]), expected[order], dtype)
        # Each alone among ordinary values, which must not change either.
        ordinary = np.array([rng.uniform(*box, 67) for box in spec.typical]).astype(dtype)
        spaced, wanted = (
            np.tile(ordinary, expected.size),
            np.tile(function(ordinary), expected.size),
        )
        spaced[:, ::67], wanted[::67] = arguments, expected
        assert_same(function(spaced), wanted, dtype)
        for length in (1, 2, 3, 7, 15, 17, 33, 63, 65):
            chosen = rng.integers(expected.size, size=length)
            assert_same(function(arguments[:, chosen]), expected[chosen], dtype)


if __name__ == "__main__":
    assert lb.target() == sys.argv[1]
    np.savez(sys.argv[2], **{key: y.view(f"u{y.itemsize}") for key, y in all_results().items()})
