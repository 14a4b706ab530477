"""Dask arrays: lazy, and with the bits of the same call on whole NumPy arrays."""

import pickle

import lastbit as lb
import numpy as np
import pytest
from support import BFLOAT16, assert_same, require

da = require("dask.array")
dask = require("dask")

CHUNKINGS = [-1, (5, 7), ((1, 0, 11, 1), (18, 3))]


@lb.fuse
def truncated_normal(x, w):
    return lb.clamp(lb.erfinv(lb.uniform_like(x, seed=3, offset=7) * 2 - 1) * w, -2, 2)


@lb.fuse
def softmax(x, w):
    weights = lb.exp(x * w)
    return weights / lb.sum(weights, 1, keepdims=True)


@lb.fuse
def sliced(x, w):
    return (x[1:, ::-2] * w[::2]).T[None] * x[2, 4] + lb.exp(x)[:12, 0]


CASES = {
    "call": lambda x, w: lb.erf(x),
    "broadcast": lb.atan2,
    "numbers": lambda x, w: lb.clamp(lb.mvlgamma(lb.exp(x), 2), max=np.float32(3)),
    "cast": lambda x, w: lb.astype(x, BFLOAT16),
    "draws": lambda x, w: (lb.normal_like(x, seed=1), lb.bernoulli(lb.sigmoid(w), seed=2)),
    "fused draws": truncated_normal,
    "broadcast draws": lb.fuse(lambda x, w: x + lb.uniform_like(w, seed=5)),
    "sums": lambda x, w: (lb.sum(x), lb.sum(x, 0), lb.sum(x, -1, True), lb.sum(lb.less(x, w))),
    "16-bit sum": lb.fuse(lambda x, w: lb.sum(lb.astype(x, "float16") * 3)),
    "sum used again": softmax,
    "slices": sliced,
    "gradients": lambda x, w: lb.grad(softmax, (0, 1))(x, w) + lb.grad(sliced, (0, 1))(x, w),
    "reversed scan": lb.grad(lambda x, w: lb.square(lb.cumsum(x * w, 0)) * lb.max(x, 1, True)),
    "constant gradient": lb.grad(lambda x, w: lb.sum(x) * 2),
    "results of two shapes": lb.fuse(lambda x, w: (lb.exp(w), x.T)),
}


@pytest.fixture
def pair(rng):
    return rng.standard_normal((13, 21), "float32"), rng.standard_normal(21, "float32")


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def never_computes(*args, **kwargs):
    raise AssertionError("computed too early")


def check(case, x, w, chunks, **options):
    with dask.config.set(scheduler=never_computes):
        lazy = as_tuple(case(da.from_array(x, chunks), da.from_array(w, 4)))
    computed = dask.compute(*lazy, **options)
    for promise, result, expected in zip(lazy, computed, as_tuple(case(x, w)), strict=True):
        assert (promise.dtype, promise.shape) == (expected.dtype, expected.shape)
        assert_same(result, expected)


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=["whole", "tiles", "ragged"])
@pytest.mark.parametrize("name", CASES)
def test_lazy_and_independent_of_the_chunks(pair, name, chunks):
    check(CASES[name], *pair, chunks, scheduler="sync")


def test_chunks_are_kept_and_numpy_arrays_join(pair):
    x, w = pair
    lazy = da.from_array(x, (5, 7))
    for f in lb.add, truncated_normal, softmax, lb.fuse(lambda a, _: a * w):
        assert f(lazy, w).chunks == lazy.chunks
        assert_same(f(lazy, w).compute(), f(x, w))
    assert lb.exp(lazy).name == lb.exp(lazy).name != lb.exp2(lazy).name
    scale = lb.fuse(lambda a, k: a * k)
    assert scale(lazy, 2).name == scale(lazy, 2).name != scale(lazy, 3).name


def test_a_long_sum_has_several_levels_and_no_large_block(rng):
    x = rng.standard_normal(5001, "float32")
    sizes = []
    total = lb.sum(da.from_array(x, 100))
    with dask.callbacks.Callback(posttask=lambda key, block, *_: sizes.append(np.size(block))):
        assert_same(total.compute(scheduler="sync"), lb.sum(x))
    assert max(sizes) <= 128


@pytest.mark.parametrize("name", lb._reductions.__all__)
def test_reductions_and_scans_whatever_the_chunks(pair, name):
    x, w = pair
    x[3, 4] = np.nan if "nan" in name or "arg" in name else 0
    f = getattr(lb, name)
    axes = [0, 1] + [None] * ("cum" not in name and "softmax" not in name)
    for chunks, axis in zip(CHUNKINGS[:0:-1] * 2, axes, strict=False):
        check(lambda x, w, axis=axis: f(x, axis), x, w, chunks, scheduler="sync")
    check(lambda x, w: f(lb.astype(lb.mul(w, 3), "int8"), 0), x, w, -1, scheduler="sync")


def test_its_own_reductions_keep_their_meaning(pair):
    def f(x):
        return [x.mean(0), x.var(1, ddof=1), x.max(0, True), np.cumsum(x, 1), x.argmin(), x.all(0)]

    x = da.from_array(pair[0], (5, 7))
    for ours, theirs in zip(lb.fuse(f)(x), f(x), strict=True):
        np.testing.assert_allclose(ours.compute(), theirs.compute(), 1e-5, 1e-5, strict=True)


def test_a_long_scan_has_no_large_block(rng):
    x = rng.standard_normal(2001, "float32")
    sizes = []
    prefixes = lb.cumsum(da.from_array(x, 100))
    assert prefixes.chunks == da.from_array(x, 100).chunks
    with dask.callbacks.Callback(posttask=lambda key, block, *_: sizes.append(np.size(block))):
        prefixes = prefixes.persist(scheduler="sync")
    assert max(sizes) <= 128
    assert_same(prefixes.compute(), lb.cumsum(x))


def test_odd_shapes_masks_and_labels(pair):
    x, _ = pair
    lazy = da.from_array(x, 5)
    assert_same(lb.sqrt(lazy[lazy > 0]).compute(), lb.sqrt(x[x > 0]))
    assert_same(lb.sum(lazy[:0], 0).compute(), lb.sum(x[:0], 0))
    assert_same(lb.max(lazy[:0], 1).compute(), lb.max(x[:0], 1))
    assert_same(lb.exp(lb.sum(lazy)).compute(), lb.exp(lb.sum(x)))
    for f in lb.exp, lb.fuse(lambda a: a * 2):
        assert_same(f(da.ma.masked_less(lazy, 0)).compute().mask, x < 0)
        labelled = f(require("xarray").DataArray(lazy, dims=["a", "b"]))
        assert isinstance(labelled.data, da.Array)
        assert_same(labelled.values, f(x))


def test_a_draw_with_no_seed_is_fixed_when_it_is_called():
    x = da.zeros(100, chunks=10)
    draws = lb.uniform_like(x)
    assert len(set(draws.compute())) == 100
    assert_same(draws.compute(), draws.compute())
    assert (draws != lb.uniform_like(x)).all().compute()


def test_refusals_come_at_once():
    x = da.ones(4, chunks=2)
    for write in lb.exp_, lambda a: lb.exp(a, out=np.ones(4)), lambda a: lb.bernoulli_(a, 0.5):
        with pytest.raises(TypeError, match="Dask arrays are lazy"):
            write(x)
    with pytest.raises(TypeError, match="erf: x is complex128"):
        lb.erf(x * 1j)
    with pytest.raises(ValueError, match="broadcast"):
        lb.add(x, x[:3])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        lb.sum(x[x > 0])
    masked = da.ma.masked_less(x.cumsum(0), 2)
    assert lb.sum(masked).compute() == 9
    with pytest.raises(TypeError, match="mean: of masked Dask arrays"):
        lb.mean(masked)
    with pytest.raises(TypeError, match="Dask Delayed"):
        lb.erf(dask.delayed(1.0))


def test_functions_pickle(pair):
    for f in lb.atan2, softmax, lb.grad(softmax):
        assert_same(pickle.loads(pickle.dumps(f))(*pair), f(*pair))


def test_two_workers_give_the_bits_of_one_process(pair):
    distributed = require("distributed")
    x, w = pair
    local = lb.fuse(lambda a: lb.erf(a) * w)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        for name in "broadcast", "draws", "fused draws", "sums", "sum used again":
            check(CASES[name], x, w, (5, 7), scheduler=client)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        for worker in client.nthreads():
            for f in lb.erf, local, lb.derivative(local):
                assert_same(client.submit(f, x, workers=worker, pure=False).result(), f(x))


def test_an_in_place_operator_makes_a_new_array(pair):
    def f(x, y):
        before = after = x + y
        after *= 2
        return after - before

    lazy = [da.from_array(x) for x in pair]
    assert_same(lb.fuse(f)(*lazy).compute(), f(*lazy).compute())
