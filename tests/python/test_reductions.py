"""Reductions and scans: their values, their bits and their gradients."""

import math
import warnings
from fractions import Fraction

import lastbit as lb
import numpy as np
import pytest
import scipy.special
from support import DTYPES, FLOATS, assert_same, is_float, random_values, require

OVER_AXES = ["sum", "prod", "mean", "max", "min", "any", "all", "count_nonzero", "logsumexp"]
OVER_AXES += ["var", "std", "nansum", "nanmean", "nanmax", "nanmin"]
ALONG = ["softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp"]
ALL = [*OVER_AXES, "argmax", "argmin", *ALONG]
PEERS = {name: getattr(np, name, None) or getattr(scipy.special, name, None) for name in ALL}
PEERS["logcumsumexp"] = np.logaddexp.accumulate


def layer_norm(x, axis):
    d = x - lb.mean(x, axis, True)
    return d * lb.rsqrt(lb.mean(d * d, axis, True) + 1e-5)


def cross_entropy(x, axis):
    return lb.logsumexp(x, axis) - lb.sum(lb.where(x > 2, x, 0), axis)


def asian_option(x, axis):
    return lb.relu(lb.mean(lb.exp(lb.cumsum(x * 0.01, axis)), axis) - 1)


FORMULAS = {f.__name__: lb.fuse(f, strict=True) for f in (layer_norm, cross_entropy, asian_option)}
FORMULAS["layer_norm_gradient"] = lb.grad(lambda x, axis: lb.sin(layer_norm(x, axis)))
FORMULAS["scan_gradient"] = lb.grad(lambda x, axis: lb.square(lb.cumsum(x, axis)))
FORMULAS["running_share"] = lb.fuse(lambda x, axis: lb.cumsum(lb.softmax(x, axis), axis))


@pytest.mark.parametrize("name", ALL)
def test_values_agree_with_numpy_and_scipy(name, rng):
    for shape in (5,), (3, 300), (300, 3), (4, 1, 5, 70):
        x = 1 + rng.standard_normal(shape) / 8
        x[rng.random(shape) < 0.002] = np.nan if "nan" in name or "arg" in name else 0
        choices = [*range(-1, len(shape))] + [None] * (name not in ALONG)
        for axis in choices + [(0, -1)] * (name in OVER_AXES and len(shape) > 1):
            for options in [{}] + [{"keepdims": True}] * (name not in ALONG):
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    expected = PEERS[name](x, axis=axis, **options)
                found = getattr(lb, name)(x, axis, **options)
                np.testing.assert_allclose(found, expected, 1e-12, 1e-14, strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(dtype, rng):
    x = random_values(rng, dtype, (3, 70))
    exact = ["max", "min", "nanmax", "nanmin", "any", "all", "count_nonzero", "argmax", "argmin"]
    for name in exact + ["prod", "cumsum", "cumprod", "nansum"] * (not is_float(dtype)):
        assert_same(getattr(lb, name)(x, 1), PEERS[name](x, axis=1), name)
    for name in "mean", "var", "std", "nanmean", "logsumexp", *ALONG[:2], "logcumsumexp":
        found = getattr(lb, name)(x, 1)
        assert found.dtype == (dtype if is_float(dtype) else np.float64)
        expected = PEERS[name](x.astype(float), axis=1)
        np.testing.assert_allclose(found.astype(float), expected, 0.01, 1e-4, err_msg=name)
    if not is_float(dtype) and dtype != np.bool:
        limits = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
        assert (lb.max(limits[1:].repeat(3)), lb.min(limits[:1].repeat(3))) == tuple(limits[::-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_and_prefixes_keep_their_bound(dtype, rng):
    x = (rng.random(5000) * 10.0 ** rng.integers(-3, 3, 5000)).astype(dtype)
    unit = Fraction(float(np.finfo(dtype).eps)) / 2
    total = Fraction(0)
    prefixes = lb.cumsum(x)
    for n, (term, found) in enumerate(zip(x.tolist(), prefixes.tolist(), strict=True), 1):
        total += Fraction(term)
        assert abs(Fraction(found) - total) <= Fraction(math.log2(n) + 8) * unit * total
    assert all(prefixes[n - 1] == lb.sum(x[:n]) for n in (1, 3, 129, 1000, 4097, 5000))
    assert abs(Fraction(float(lb.mean(x))) - total / 5000) <= 20 * unit * total / 5000


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_mean_costs_the_variance_no_digits(dtype, rng):
    eps = float(np.finfo(dtype).eps)
    for spread in 2, 1000:
        x = (1 + eps * rng.integers(0, spread, 3001)).astype(dtype)
        terms = list(map(Fraction, x.tolist()))
        mean = sum(terms) / len(terms)
        exact = sum((term - mean) ** 2 for term in terms) / (len(terms) - 1)
        assert abs(Fraction(float(lb.var(x, correction=1))) / exact - 1) < 10 * eps
    assert lb.var(np.full(77, 0.1, dtype)) == 0


def test_softmax_and_its_logarithm_keep_their_bounds(rng):
    x = (rng.standard_normal((20, 5000)) * 10).astype("float32")
    e = np.exp((x - x.max(1, keepdims=True)).astype(np.longdouble))
    exact = e / e.sum(1, keepdims=True)
    assert (
        abs(lb.softmax(x) - exact) < (math.log2(5000) + 8) * np.spacing(exact.astype("f"))
    ).all()
    for dtype in "float32", "float64":
        confident = lb.log_softmax(np.array([0, -30], dtype))
        assert confident[0] == pytest.approx(-math.exp(-30), rel=1e-6, abs=0)
        assert lb.logsumexp(np.array([0, -30], dtype)) == -confident[0]


def test_special_values(device):
    def of(function, *values, **options):
        return device.get(function(device.put(np.array(values, float)), **options)).tolist()

    inf, nan = np.inf, np.nan
    assert math.isnan(of(lb.max, 1, nan, 3))
    assert math.isnan(of(lb.min, 1, nan, 3))
    assert math.isnan(of(lb.nanmax, nan, nan))
    assert math.isnan(of(lb.logsumexp, 1, nan))
    assert math.isnan(of(lb.mean))
    assert (of(lb.nanmax, nan, -inf), of(lb.nanmean, nan, 1, 2)) == (-inf, 1.5)
    assert np.signbit([of(lb.max, -0.0, 0, -0.0), of(lb.min, 0, -0.0, 0)]).tolist() == [0, 1]
    assert (of(lb.argmax, 1, 3, 3), of(lb.argmin, 0, -0.0), of(lb.argmin, 0, nan, nan)) == (1, 0, 1)
    assert [of(lb.logsumexp, *x) for x in [(), (-inf, -inf), (inf, 1)]] == [-inf, -inf, inf]
    assert of(lb.logsumexp, 1e308, -1e308) == 1e308
    assert of(lb.softmax, -inf, 0) == [0, 1]
    assert (of(lb.any), of(lb.all), of(lb.prod), of(lb.cumsum)) == (False, True, 1, [])
    assert of(lb.grad(lb.logsumexp), -inf, -inf) == [0, 0]
    assert of(lb.grad(lb.max), 2, 1, 2) == [0.5, 0, 0.5]
    assert of(lb.grad(lb.prod), 2, 0, 3) == [0, 6, 0]
    assert of(lb.grad(lb.prod), 0, 0, 3) == [0, 0, 0]
    assert of(lb.grad(lambda x: lb.max(lb.sqrt(x))), 0, 4) == [0, 0.25]
    assert of(lb.grad(lambda x: lb.cumsum(lb.sqrt(x))[0]), 4, 0) == [0.25, 0]


def test_refusals_write_nothing():
    out = np.ones(3)
    for call, error, cause in [
        (lambda: lb.max(np.ones((3, 0)), 1, out=out), ValueError, "max: .* no value"),
        (lambda: lb.argmin(np.ones(0)), ValueError, "argmin: .* no value"),
        (lambda: lb.mean(np.ones((3, 2)), 2, out=out), ValueError, "mean: ax"),
        (lambda: lb.var(np.ones((3, 2)), (1, -1), out=out), ValueError, "var: ax"),
        (lambda: lb.softmax(np.zeros(3), 1, out=out), ValueError, "softmax: ax"),
        (lambda: lb.cumsum(np.zeros(3), None, out=out), TypeError, "cumsum: axis"),
        (lambda: lb.mean(np.zeros((3, 2)), 1, dtype=int, out=out), TypeError, "mean: dtype"),
        (lambda: lb.derivative(lb.cumsum)(out), TypeError, "use grad"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert (out == 1).all()


@pytest.mark.parametrize("name", [*ALL, *FORMULAS])
def test_a_rows_bits_depend_on_that_row_alone(name, rng, set_threads):
    f = FORMULAS.get(name) or getattr(lb, name)
    for rows, terms in (70, 3), (37, 100), (35, 1001), (9, 5000), (2, 300_001):
        if terms > 5000 and name == "logcumsumexp":
            continue
        x = random_values(rng, "float32", (rows, terms))
        x = 1 + x / 1000 if "prod" in name else x
        set_threads(1)
        expected = np.stack([f(row, 0) for row in x[: 1 + rows // 8]])
        set_threads(3)
        assert_same(f(x, 1)[: len(expected)], expected, terms)
        assert_same(f(x.T.copy(), 0).T[: len(expected)], expected, terms)
        assert_same(f(x[:, ::-1].copy()[None, :, ::-1], 2)[0, : len(expected)], expected, terms)


GPU_CASES = [((1001, 3), 1), ((67, 100), 1), ((33, 1001), 1), ((17, 8192), 1), ((16, 50257), 1)]
GPU_CASES += [((16, 131072), 1), ((1_000_003,), 0), ((21, 100), 0), ((5, 3001, 70), 1)]


@pytest.mark.parametrize(
    "name", ["max", "prod", "all", "var", "argmax", "nanmin", "logsumexp", *ALONG[:4], *FORMULAS]
)
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_a_gpu_gives_the_same_bits(name, dtype, gpu, rng):
    f = FORMULAS.get(name) or getattr(lb, name)
    for shape, axis in GPU_CASES if dtype == np.float32 else GPU_CASES[rng.integers(3) :: 3]:
        x = random_values(rng, dtype, shape)
        x = (1 + x / 1000).astype(dtype) if "prod" in name else x
        assert_same(gpu.get(f(gpu.put(x), axis)), f(x, axis), (shape, axis))


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_long_rows_with_shared_weights_on_a_gpu(dtype, gpu, rng):
    f = lb.fuse(lambda x, w: lb.cumsum(x * w - lb.mean(x * w, -1, True)) + w)
    for terms in 2048, 5003, 20_000, 70_001:
        x, w = random_values(rng, dtype, (17, terms)), random_values(rng, dtype, (terms + 1,))
        for start in 0, 1:
            found = f(gpu.put(x), gpu.put(w)[start : start + terms])
            assert_same(gpu.get(found), f(x, w[start : start + terms]), terms)


def test_a_scan_carries_through_several_digits_on_a_gpu(gpu, rng):
    x = random_values(rng, "float64", (2, 5_000_001))
    assert_same(gpu.get(lb.cumsum(gpu.put(x))), lb.cumsum(x))


def test_masked_and_subnormal_terms_of_a_softmax(device):
    for dtype, least in ("float32", -110), ("float64", -750):
        x = np.concatenate([[0, -np.inf, -1e30], np.linspace(least, least + 50, 4093)])
        x = x.astype(dtype)  # the total rounds to 1
        assert_same(device.get(lb.softmax(device.put(x))), lb.exp(x))


def test_the_other_combiners_and_draws_on_a_gpu(gpu, rng):
    @lb.fuse
    def f(x, counts):
        noisy = lb.softmax(x + lb.normal_like(x, seed=3))
        x -= lb.max(noisy, -1, True)
        return (
            lb.cumsum(counts, dtype="int64"),
            counts == lb.max(counts, -1, True),
            lb.logcumsumexp(noisy),
        )

    x, counts = random_values(rng, "float32", (40, 700)), random_values(rng, "uint8", (40, 700))
    on_gpu = gpu.put(x)
    for found, expected in zip(
        [*f(on_gpu, gpu.put(counts)), on_gpu], [*f(x, counts), x], strict=True
    ):
        assert_same(gpu.get(found), expected)


@pytest.mark.parametrize(
    "name", [name for name in ALL if name[:3] not in ("any", "all", "cou", "arg")]
)
def test_derivatives_of_two_orders_agree_with_pytorchs(name, rng):
    torch = require("torch")
    theirs = {"max": torch.amax, "min": torch.amin, "nanmax": torch.amax, "nanmin": torch.amin}
    theirs["logcumsumexp"] = lambda x, axis: x.exp().cumsum(axis).log()  # its own gives NaN here
    theirs["var"] = lambda x, axis: torch.var(x, axis, correction=0)
    theirs["std"] = lambda x, axis: torch.std(x, axis, correction=0)
    for shape, axis in ((2, 7), 1), ((6, 2), 0):
        x = torch.tensor(rng.standard_normal(shape))
        x[1, 1] = 0

        def loss(f, x, axis=axis):
            y = f(x * x + x, axis)
            return y * y * y

        ours, peer = getattr(lb, name), theirs.get(name) or getattr(torch, name)
        v = torch.tensor(rng.standard_normal(shape))
        expected = torch.autograd.functional.vjp(lambda x, f=peer: loss(f, x).sum(), x)[1]
        curvature = torch.autograd.functional.hvp(lambda x, f=peer: loss(f, x).sum(), x, v)[1]
        gradient = lb.grad(lambda x, f=ours: loss(f, x))
        torch.testing.assert_close(gradient(x), expected)
        slope = lb.jvp(lambda x, f=ours: lb.sum(loss(f, x)), (x,), (v,))[1]
        torch.testing.assert_close(slope, (expected * v).sum())
        torch.testing.assert_close(lb.jvp(gradient, (x,), (v,))[1], curvature)
        torch.testing.assert_close(lb.vjp(gradient, (x,), v)[0], curvature)
        x.requires_grad_()
        torch.testing.assert_close(torch.autograd.grad(loss(ours, x).sum(), x)[0], expected)


@pytest.mark.parametrize(
    "name", ["softmax", "log_softmax", "logsumexp", "var", "argmax", *FORMULAS]
)
def test_a_formula_is_one_pass_on_both_devices(name):
    f = FORMULAS.get(name) or lb.fuse(getattr(lb, name))
    x = np.ones((64, 3000), "float32")
    passes = 2 if name == "scan_gradient" else 1  # its second scan runs backwards
    assert f.program(x, 1).count("// Pass") == passes
    assert f.cuda_source(x, 1).count("// Pass") == passes


def test_work_and_memory_are_linear_in_the_steps(rng):
    def sinkhorn(x, steps):
        for _ in range(steps):
            x = x / x.sum(1, keepdims=True)
            x = x / x.sum(0, keepdims=True)
        return x

    x = rng.random((30, 40))
    assert lb.fuse(sinkhorn).program(x, 100).count("div(") < 5 * 200
    np.testing.assert_allclose(lb.fuse(sinkhorn)(x, 100), sinkhorn(x, 100), 1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_positions_in_dense_rows(name, dtype, rng, set_threads):
    """The CPU has a loop of its own for these, which the fused form does not take."""
    ours, numpys = getattr(lb, name), getattr(np, name)
    info = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    odd = [info.min, info.max, 0] + [np.nan, np.inf, -np.inf, -0.0] * ("float" in dtype)
    set_threads(3)
    for terms in 64, 65, 128, 129, 1025, 300_001:
        x = rng.integers(0, 100, (3, 1 if terms > 2000 else 20, terms)).astype(dtype)
        x[0, 0] = np.sort(x[0, 0])
        for value in odd:
            y = x.copy()
            y[1, 0] = value
            y[2, :, rng.integers(terms, size=2)] = value
            for view, axis in (y, 2), (y[::-1, ::2], -1), (y.T, 0), (y, None), (y[2, 0, 1:], 0):
                for keepdims in False, True:
                    expected = numpys(view, axis, keepdims=keepdims)
                    assert_same(ours(view, axis, keepdims=keepdims), expected)
            assert_same(lb.fuse(ours)(y, 2), numpys(y, 2))
