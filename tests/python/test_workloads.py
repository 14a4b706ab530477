"""The examples under examples/workloads, against their definitions in 60-digit arithmetic."""

import runpy
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import lastbit as lb
import mpmath as mp
import numpy as np
import pytest
from support import BFLOAT16, require

EXAMPLES = Path(__file__).parents[2] / "examples" / "workloads"


@cache
def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.fixture(autouse=True)
def sixty_digits():
    with mp.workdps(60):
        yield


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def exact(f, *arrays):
    """f at each element, as an array of mpf."""
    numbers = (np.asarray(x, float) for x in arrays)
    return np.vectorize(lambda *xs: f(*map(mp.mpf, xs)), [object])(*numbers)


def slope(f, place, order=1):
    return lambda *xs: mp.diff(lambda x: f(*xs[:place], x, *xs[place + 1 :]), xs[place], order)


def assert_close(actual, expected, units, scale=0):
    """Within `units` epsilons of the result, or of `scale`, the size of terms that cancel."""
    assert actual.shape == expected.shape
    epsilon = 2.0**-7 if actual.dtype == BFLOAT16 else float(np.finfo(actual.dtype).eps)
    error = abs(actual.astype(float) - expected).astype(float)
    limit = units * epsilon * np.maximum(abs(expected).astype(float), scale)
    assert (error <= limit).all(), f"{np.max(error / np.maximum(limit, 1e-300)):.2f} of the limit"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_runs_as_a_script(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


def test_truncated_normal(device, dtype):
    mean, std, low, high = 0.25, 0.5, -0.75, 1.0
    like = device.put(np.empty(100, dtype))
    samples = device.get(
        example("truncated_normal").truncated_normal(like, mean, std, low, high, 3)
    )
    # Going forward through the CDF gives back the uniform draws.
    cdf = partial(mp.ncdf, mu=mean, sigma=std)
    levels = exact(lambda x: (cdf(x) - cdf(low)) / (cdf(high) - cdf(low)), samples)
    assert_close(device.get(lb.uniform_like(like, seed=3)), levels, 2, scale=1)


def call_price(spot, strike, years, rate, volatility):
    forward, spread = spot * mp.exp(rate * years), volatility * mp.sqrt(years)
    d = mp.log(forward / strike) / spread
    payoff = forward * mp.ncdf(d + spread / 2) - strike * mp.ncdf(d - spread / 2)
    return mp.exp(-rate * years) * payoff


def put_price(spot, strike, years, rate, volatility):
    return call_price(spot, strike, years, rate, volatility) - spot + strike * mp.exp(-rate * years)


def test_black_scholes(device, dtype, rng):
    ranges = [(80, 120), (80, 120), (0.25, 2), (0.01, 0.08), (0.2, 0.6)]
    book = [rng.uniform(*each, 20).astype(dtype) for each in ranges]
    module, arrays = example("black_scholes"), [device.put(x) for x in book]
    call, put = map(device.get, module.prices(*arrays))
    assert_close(call, exact(call_price, *book), 2, scale=100)
    assert_close(put, exact(put_price, *book), 2, scale=100)
    delta, gamma, vega, theta, rho = map(device.get, module.greeks(*arrays))
    assert_close(delta, exact(slope(call_price, 0), *book), 16, scale=1)
    assert_close(gamma, exact(slope(call_price, 0, 2), *book), 32, scale=0.05)
    assert_close(vega, exact(slope(call_price, 4), *book), 16, scale=100)
    assert_close(-theta, exact(slope(call_price, 2), *book), 16, scale=100)
    assert_close(rho, exact(slope(call_price, 3), *book), 16, scale=100)


def copula(u, v, rho):
    a, b = (mp.sqrt(2) * mp.erfinv(2 * p - 1) for p in (u, v))
    return mp.log(mp.npdf(b, rho * a, mp.sqrt(1 - rho**2)) / mp.npdf(b))


def test_gaussian_copula(device, dtype, rng):
    u, v = rng.uniform(0, 1, (2, 6, 4)).astype(dtype)
    u[0], v[1] = 1e-12, 1 - 1e-6
    values = u, v, np.array([-0.9, -0.2, 0.5, 0.8], dtype)
    module, arrays = example("gaussian_copula"), [device.put(x) for x in values]
    assert_close(device.get(module.log_density(*arrays)), exact(copula, *values), 16, scale=4)
    terms = exact(slope(copula, 2), *values)
    assert_close(device.get(module.score(*arrays)), terms.sum(0), 16, abs(terms).sum(0))


def log_mass(count, mean, r):
    p = r / (r + mean)
    return mp.log(mp.binomial(count + r - 1, count) * p**r * (1 - p) ** count)


def test_negative_binomial(device, dtype, rng):
    mean, dispersion = rng.uniform(0.5, 8, (3, 9)), rng.uniform(0.2, 5, 9)
    values = [x.astype(dtype) for x in (rng.poisson(mean), mean, dispersion)]
    module, arrays = example("negative_binomial"), [device.put(x) for x in values]
    value, (by_mean, by_dispersion) = module.with_gradient(*arrays)
    for each in value, module.log_likelihood(*arrays):
        assert_close(device.get(each), exact(log_mass, *values).sum(1), 16)
    assert_close(device.get(by_mean), exact(slope(log_mass, 1), *values), 4, scale=2)
    assert_close(device.get(by_dispersion), exact(slope(log_mass, 2), *values).sum(0), 8, scale=6)


def test_log_expected_improvement(device, dtype):
    z = np.r_[-np.geomspace(1e6, 1, 60), -100.01, -100, -99.99, np.linspace(-1, 10, 23)]
    z = z.astype(dtype)
    improvement = exact(lambda z: mp.npdf(z) + z * mp.ncdf(z), z)
    value, gradient = example("log_expected_improvement").with_gradient(device.put(z))
    assert_close(device.get(value), np.vectorize(mp.log)(improvement), 8, scale=1)
    assert_close(device.get(gradient), exact(mp.ncdf, z) / improvement, 16)


def bfloat16_normals(rng, *shape):
    return rng.standard_normal(shape).astype(BFLOAT16)


def test_bias_gelu_dropout(device, rng):
    x, dy = bfloat16_normals(rng, 2, 6, 16)
    bias = bfloat16_normals(rng, 16)
    layer = partial(example("transformer_block").bias_gelu_dropout, seed=5)
    arrays = device.put(x), device.put(bias)
    mask = device.get(lb.bernoulli_like(arrays[0], 0.9, seed=5)).astype(float)
    assert 0.7 < mask.mean() < 1

    def gelu(x, bias):
        return (x + bias) * mp.ncdf(x + bias)

    assert_close(device.get(layer(*arrays)), exact(gelu, x, bias) * mask / 0.9, 0.51)
    dx, dbias = map(device.get, lb.vjp(layer, arrays, device.put(dy)))
    terms = exact(slope(gelu, 0), x, bias) * mask / 0.9 * dy.astype(float)
    assert_close(dx, terms, 0.51, scale=1e-3)
    assert_close(dbias, terms.sum(0), 0.51, scale=1e-2)


def test_swiglu(device, rng):
    x, dy = bfloat16_normals(rng, 4, 18), bfloat16_normals(rng, 4, 9)
    swiglu, halves = example("transformer_block").swiglu, np.split(x, 2, axis=1)

    def gated(gate, value):
        return value * gate / (1 + mp.exp(-gate))

    assert_close(device.get(swiglu(device.put(x))), exact(gated, *halves), 0.51)
    (dx,) = lb.vjp(swiglu, (device.put(x),), device.put(dy))
    expected = np.hstack([exact(slope(gated, k), *halves) * dy.astype(float) for k in (0, 1)])
    assert_close(device.get(dx), expected, 0.51, scale=1e-3)


def test_adam(device, dtype, rng):
    module, start = example("adam"), rng.standard_normal(40).astype(dtype)
    arrays = [device.put(x) for x in (start, 0 * start, 0 * start)]
    weight, mean, variance = exact(mp.mpf, start), 0, 0
    for step in range(1, 6):
        gradient, rate = rng.standard_normal(40).astype(dtype), module.cosine_rate(step, 10, 0.1)
        module.adam_step(*arrays, device.put(gradient), rate)
        gradient, beta1, beta2 = exact(mp.mpf, gradient), mp.mpf(0.9), mp.mpf(0.999)
        mean = beta1 * mean + (1 - beta1) * gradient
        variance = beta2 * variance + (1 - beta2) * gradient**2
        weight = weight - rate * mean / (variance**0.5 + 1e-8)
    assert_close(device.get(arrays[0]), weight, 4, scale=1)
    assert_close(device.get(arrays[1]), mean, 4, scale=0.2)
    assert_close(device.get(arrays[2]), variance, 4)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_optimiser(torch_device, is_frozen):
    torch, module = require("torch"), example("optimiser")
    torch.manual_seed(0)
    shapes = module.transformer_shapes(3, 8, 50)
    theirs = [
        torch.randn(shape, dtype=torch.float64, device=torch_device).requires_grad_()
        for shape in shapes
    ]
    state = [[k * x.detach() for x in theirs] for k in (1, 0, 0)]
    own, update = torch.optim.AdamW(theirs, 0.1), module.adamw_step
    for step in range(1, 4):
        for x in theirs:
            x.grad = torch.randn_like(x)
        own.step()
        arguments = (
            *state,
            [x.grad for x in theirs],
            theirs[0].new_tensor(module.factors_at(step, 0.1)),
        )
        update = update.freeze(*arguments) if is_frozen and step == 1 else update
        update(*arguments)
    torch.testing.assert_close(state[0], theirs, rtol=1e-12, atol=1e-14)


def test_interval_step(device, dtype, rng):
    a, b = np.sort(rng.standard_normal((2, 2, 200)), axis=1).astype(dtype)
    a[:, :20] *= np.finfo(dtype).smallest_normal  # products that underflow
    low, high = map(device.get, example("interval_step").multiply(*map(device.put, (*a, *b))))
    rational = np.vectorize(lambda x: Fraction(float(x)), [object])
    products = np.array([rational(x) * rational(y) for x in a for y in b])
    # Each bound holds, and is at most two floats away.
    for bound, sign in (low, 1), (-high, -1):
        least = (sign * products).min(0)
        assert (rational(bound) < least).all()
        assert (least < rational(np.nextafter(np.nextafter(bound, np.inf), np.inf))).all()


def test_matern(dtype):
    def kernel(distance, length, order):
        z = mp.sqrt(2 * order) * distance / length
        return 2 ** (1 - order) / mp.gamma(order) * z**order * mp.besselk(order, z) if z else 1

    arguments = np.array(
        [[0, 0.01, 0.7, 3, 9], [1, 2, 0.5, 1.5, 1], [1.3, 0.4, 1.5, 2.7, 6.1]], dtype
    )
    found = example("matern").with_derivatives(*arguments)
    for y, f in zip(found, [kernel, slope(kernel, 1), slope(kernel, 2)], strict=True):
        assert_close(y, exact(f, *arguments), 200, scale=0.01)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def test_p_values(device, dtype):
    def log_upper_f(f, dfn, dfd):
        return mp.log(mp.betainc(dfd / 2, dfn / 2, 0, dfd / (dfd + dfn * f), regularized=True))

    t, f, chi2 = np.array([[-1, 2, 9, -1e9], [1, 3, 80, 1e18], [0.1, 4, 90, 5000]], dtype)
    found = example("p_values").log_p_values(*map(device.put, (t, f, chi2)), 3, 50)
    expected = (
        exact(lambda t, *df: log_upper_f(t * t, *df), t, 1, 50),
        exact(log_upper_f, f, 3, 50),
        exact(lambda x: mp.log(upper_gamma(1.5, x / 2)), chi2),
    )
    for y, true in zip(found, expected, strict=True):
        assert_close(device.get(y), true, 32)


def test_survival(device, dtype, rng):
    def term(time, followed, shape):
        density = time ** (shape - 1) * mp.exp(-time) / mp.gamma(shape)
        return mp.log(density if time < followed else upper_gamma(shape, followed))

    values = [*rng.uniform(0.1, 6, (2, 4, 2)).astype(dtype), np.array([0.7, 3.2], dtype)]
    found = example("survival").with_derivatives(*map(device.put, values))
    for y, f in zip(found, [term, slope(term, 2), slope(term, 2, 2)], strict=True):
        terms = exact(f, *values)
        assert_close(device.get(y), terms.sum(0), 64, abs(terms).sum(0))


def test_t_copula(device, dtype, rng):
    def quantile(df, p):
        def miss(t):
            return t * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) * margin(0, df) + 0.5 - p

        return mp.findroot(miss, lb.stdtrit(float(df), float(p)))

    def margin(t, df):
        return (1 + t * t / df) ** (-(df + 1) / 2) / (mp.sqrt(df) * mp.beta(0.5, df / 2))

    def copula(u, v, rho, df):
        a, b, free = quantile(df, u), quantile(df, v), 1 - rho * rho
        joint = (1 + (a * a + b * b - 2 * rho * a * b) / (df * free)) ** (-df / 2 - 1)
        return mp.log(joint / (2 * mp.pi * mp.sqrt(free) * margin(a, df) * margin(b, df)))

    values = [
        *rng.uniform(0, 1, (2, 2, 2)).astype(dtype),
        *np.array([[-0.4, 0.7], [2.5, 9]], dtype),
    ]
    module, arrays = example("t_copula"), [device.put(x) for x in values]
    assert_close(device.get(module.log_density(*arrays)), exact(copula, *values), 16, scale=4)
    assert_close(device.get(module.score(*arrays)), exact(slope(copula, 3), *values), 16, scale=4)


def test_language_model_head(device, rng):
    torch, module = require("torch"), example("language_model_head")
    functional = torch.nn.functional
    x, (weight, bias) = bfloat16_normals(rng, 3, 96), bfloat16_normals(rng, 2, 96)
    logits = bfloat16_normals(rng, 3, module.CLASSES)
    labels = np.array([0, 777, module.CLASSES - 1])

    def turned(x, cos, sin):
        return (torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)).imag

    for ours, theirs, arrays in [
        (module.rms_norm, lambda x, w: functional.rms_norm(x, (96,), w, 1e-5), [x, weight]),
        (module.layer_norm, lambda x, *w: functional.layer_norm(x, (96,), *w), [x, weight, bias]),
        (lambda *a: module.rotary(*a)[1], turned, [x, weight[:48], bias[:48]]),
        (
            lambda x: module.cross_entropy(x, device.put(labels)),
            lambda x: functional.cross_entropy(x, torch.tensor(labels), reduction="none"),
            [logits],
        ),
    ]:
        leaves = [torch.tensor(a.astype(float), requires_grad=True) for a in arrays]
        y = theirs(*leaves)
        dy = bfloat16_normals(rng, *y.shape)
        expected = [y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(dy.astype(float)))]
        given = tuple(map(device.put, arrays))
        found = [ours(*given), *lb.vjp(ours, given, device.put(dy))]
        for a, b in zip(found, expected, strict=True):
            assert_close(device.get(a), b.numpy(), 0.51, scale=1e-3 * float(b.abs().mean()))


def test_mixture(device, dtype, rng):
    x = np.r_[rng.normal(0, 2, 59), 50].astype(dtype)[:, None]  # no density reaches the last
    parameters = np.array([[0.25, 0.5, 0.25], [-2, 0, 1], [1, 0.5, 2]], dtype)
    joint = exact(lambda x, w, m, v: w * mp.npdf(x, m, mp.sqrt(v)), x, *parameters)
    shares = joint / joint.sum(1, keepdims=True)
    mean = (shares * x.astype(float)).sum(0) / shares.sum(0)
    variance = (shares * (x.astype(float) - mean) ** 2).sum(0) / shares.sum(0)
    likelihood = sum(map(mp.log, joint.sum(1))) / 60
    found = example("mixture").em_step(*map(device.put, (x, *parameters)))
    for y, expected in zip(found, [shares.sum(0) / 60, mean, variance, likelihood], strict=True):
        assert_close(np.ravel(device.get(y)), np.ravel(expected), 8, scale=0.1)


def test_asian_option(device, dtype):
    spot, grid = device.put(np.full(30, 102, dtype)), device.put(np.empty((30, 12), dtype))
    draws = exact(mp.mpf, device.get(lb.normal_like(grid, seed=4)))
    returns = draws * 0.2 / mp.sqrt(12) + (0.03 - 0.2**2 / 2) / 12
    growth = np.vectorize(mp.exp)(returns.cumsum(1)).sum(1) / 12
    pays = 102 * growth > 100
    assert 5 < pays.sum() < 25
    found = example("asian_option").price_and_delta(spot, grid, 4)
    for y, terms, scale in zip(found, [102 * growth - 100, growth], [100, 1], strict=True):
        expected = terms[pays].sum() / 30 * mp.exp(-0.03)
        assert_close(np.ravel(device.get(y)), np.ravel(expected), 4, scale)
