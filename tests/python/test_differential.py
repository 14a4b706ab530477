"""Random functions give the same results and side effects, plain and fused.

LASTBIT_TEST_SCALE multiplies the number of functions.
"""

import itertools
import os
import re

import lastbit as lb
import numpy as np
import pytest
from programs import World, source_of
from support import require

SCALE = int(os.environ.get("LASTBIT_TEST_SCALE", "1"))


def first_column(x):
    """Wide arrays repeat it."""
    return x.tolist() if x.ndim < 2 else (x[:, 0].tolist(), bool((x == x[:, :1]).all()))


def summary(leaves, shares_memory):
    """Each leaf's type and values, and which arrays are views of one another."""
    arrays = [(path, x) for path, x in leaves if hasattr(x, "shape")]
    facts = [(path, type(x), str(x.dtype), x.shape, first_column(x)) for path, x in arrays]
    facts += [(path, x) for path, x in leaves if not hasattr(x, "shape")]
    if shares_memory is not None:
        pairs = itertools.combinations(arrays, 2)
        facts += [(p, "shares with", q) for (p, x), (q, y) in pairs if shares_memory(x, y)]
    return facts


def compare(seeds, make, xp, shares_memory, wrap=lambda f: f, may_refuse=False, **features):
    for seed in seeds:
        source = source_of(seed, **features)
        plain, fused = (World(source, seed, make, xp, lb) for _ in range(2))
        fused.function = wrap(lb.fuse(fused.function))
        for turn in range(3):
            expected = summary(plain.call(turn), shares_memory)
            try:
                assert summary(fused.call(turn), shares_memory) == expected
            except Exception as error:
                if may_refuse and "changes a captured array" in str(error):
                    assert all(x.flags.writeable for x in fused.buffers)
                    break
                error.add_note(f"seed {seed}, call {turn}:\n{source}")
                raise


def same_storage(x, y):
    return x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()


@pytest.mark.parametrize("dtype", ["f8", ">f8"])
def test_numpy(dtype):
    compare(range(400 * SCALE), lambda x: np.array(x, dtype), np, np.may_share_memory)


def test_numpy_arrays_too_large_to_copy():
    def make(values):
        return np.repeat(np.array(values)[:, None], 2100, 1)

    compare(range(150 * SCALE), make, np, np.may_share_memory, may_refuse=True)


def test_pytorch(torch_device):
    torch = require("torch")
    seeds = range((300 if torch_device == "cpu" else 15) * SCALE)
    compare(seeds, lambda x: torch.tensor(x, device=torch_device).double(), torch, same_storage)


def test_pytorch_autograd():
    torch = require("torch")

    def run(source, seed, wrap):
        roots = []

        def make(values):
            roots.append(torch.tensor(values, dtype=torch.float64, requires_grad=len(roots) < 4))
            return roots[-1] * 1

        world = World(source, seed, make, torch, lb)
        world.function = wrap(world.function)
        leaves = world.call(1)
        tensors = [x for _, x in leaves if isinstance(x, torch.Tensor)]
        loss = sum((k % 5 * x).sum() for k, x in enumerate(tensors))
        tracked = {k: x for k, x in enumerate(tensors) if x.requires_grad}
        gradients = [x.tolist() for x in torch.autograd.grad(loss, [*roots[:4], *tracked.values()])]
        by_results = dict(zip(tracked, gradients[4:], strict=True))
        return (summary(leaves, same_storage), gradients[:4]), by_results

    compared = 0
    for seed in range(300 * SCALE):
        # At a bound of clamp, lastbit passes the gradient and PyTorch may not.
        source = source_of(seed).replace("xp.clip", "lb.clamp")
        try:
            expected, tracked = run(source, seed, lambda f: f)
        except RuntimeError as error:
            if not re.search("in-?place operation", str(error)):  # PyTorch refuses the plain one
                raise
            continue
        try:
            found, own = run(source, seed, lb.fuse)
            assert found == expected
            # PyTorch also tracks a tensor after it has been overwritten.
            assert own == {k: tracked[k] for k in own}
        except Exception as error:
            error.add_note(f"seed {seed}:\n{source}")
            raise
        compared += 1
    assert compared > 100 * SCALE


def test_pytorch_compiled():
    torch = require("torch")

    def compiled(f):
        torch.compiler.reset()
        return torch.compile(lambda *args: f(*args), backend="eager")

    compare(range(12 * SCALE), lambda x: torch.tensor(x).double(), torch, same_storage, compiled)


def test_jax():
    jnp = require("jax.numpy")
    compare(range(20 * SCALE), jnp.array, jnp, None, writes=False)


def test_jax_jit_and_grad():
    jax = require("jax")

    def loss(buffers, source, seed, wrap):
        given = iter(buffers)
        world = World(
            source, seed, lambda values: next(given) + jax.numpy.array(values), jax.numpy, lb
        )
        world.function = wrap(world.function)
        arrays = [x for _, x in world.call(1) if hasattr(x, "shape")]
        return sum((k % 5 * x).sum() for k, x in enumerate(arrays))

    run = jax.jit(jax.value_and_grad(loss), static_argnums=(1, 2, 3))
    for seed in range(10 * SCALE):
        source = source_of(seed, writes=False, branches=False)
        plain, fused = (
            jax.tree.map(lambda x: x.tolist(), run(jax.numpy.zeros((7, 8)), source, seed, wrap))
            for wrap in (lambda f: f, lb.fuse)
        )
        assert fused == plain, source
