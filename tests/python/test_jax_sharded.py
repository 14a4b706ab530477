"""JAX arrays on four host devices. Run as a script, since JAX counts its devices once."""

import os
import re
import subprocess
import sys

import jax
import lastbit as lb
import numpy as np
from jax.sharding import AxisType
from support import assert_same

X = np.random.default_rng(0).standard_normal((8, 6), "float32")
W = np.linspace(1, 2, 6, dtype="float32")


@lb.fuse
def dropout(x, w):
    return lb.erf(x * w) * lb.bernoulli_like(x, 0.5, seed=3, offset=2)


@lb.fuse
def layer(x, w):
    d = x - lb.mean(x, -1, True)
    y = d * lb.rsqrt(lb.var(x, -1, True)) * w
    return lb.logsumexp(y[..., 1:] + lb.cumsum(y)[..., :1], -1)


@lb.fuse
def every_reduction(x, w):
    return [lb.astype(getattr(lb, name)(x * w, 1), "float32") for name in lb._reductions.__all__]


def collectives(f, *arrays):
    text = jax.jit(f).lower(*arrays).compile().as_text()
    return set(re.findall(r"(all-\w+|all-to-all|collective-\w+|reduce-scatter)[\w-]*\(", text))


def check(f, x, w, moves=False):
    expected = jax.tree.leaves(f(X, W))
    for g in f, jax.jit(f):
        for y, values in zip(jax.tree.leaves(g(x, w)), expected, strict=True):
            assert_same(np.asarray(y), values)
            assert moves or y.addressable_shards[0].data.size < y.size
    assert bool(collectives(f, x, w)) == moves


def check_mesh(mesh):
    def put(x, *spec):
        return jax.device_put(x, jax.NamedSharding(mesh, jax.P(*spec)))

    rows, tiles, w = put(X, ("a", "b")), put(X, "b", "a"), put(W)
    for f in dropout, layer, every_reduction:
        check(f, rows, w)
    check(dropout, tiles, w)
    check(lb.fuse(lambda x, w: (x.T + 1, x[None] * w)), tiles, w)
    check(layer, tiles, w, moves=True)
    check(lb.fuse(lambda x, w: (lb.sum(x, 0), lb.softmax(x, 0), x[::-1])), rows, w, moves=True)
    check(lb.fuse(lambda x, w: x[:, :1] + x[:, :1].T), rows, w, moves=True)
    assert not collectives(jax.vmap(layer, (0, None)), rows, w)
    assert len(set(np.asarray(lb.uniform_like(tiles)).flat)) == X.size

    for f, x in (layer, rows), (dropout, tiles), (layer, tiles):
        slopes = jax.grad(lambda x, w, f=f: f(x, w).sum(), (0, 1))
        by_x, by_w = jax.jit(slopes)(x, w)
        expected = lb.grad(f, (0, 1))(X, W)
        np.testing.assert_allclose(by_x, expected[0], 1e-5, 1e-6)
        np.testing.assert_allclose(by_w, expected[1], 1e-5, 1e-6)
        assert x is not rows or collectives(slopes, x, w) == {"all-reduce"}

    by_shard = jax.shard_map(
        layer, mesh=mesh, in_specs=(rows.sharding.spec, jax.P()), out_specs=jax.P(("a", "b"))
    )
    check(lambda x, w: layer(x, w) if x is X else by_shard(x, w), rows, w)


def test_rows_stay_on_their_shards():
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    automatic = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
    check_mesh(automatic)
    by_rows = jax.NamedSharding(automatic, jax.P("a"))
    assert not collectives(jax.jit(layer, in_shardings=(by_rows, None)), X, W)
    explicit = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit,) * 2)
    with jax.set_mesh(explicit):
        check_mesh(explicit)
        assert_same(np.asarray(jax.jit(layer)(X, W)), layer(X, W))
