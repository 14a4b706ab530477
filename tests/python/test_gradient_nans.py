"""Only a selection hides a NaN: in both modes, at any order, and under each library's gradients."""

import itertools
import re

import lastbit as lb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NAN, INF = np.nan, np.inf
X = np.array([-1.0, 0, 1, 4])
ROWS = np.array([[-1.0, 0], [1, 4]])


def forward(f):
    return lambda x: lb.jvp(f, (x,), (1.0,))[1]


def reverse(f):
    return lambda x: lb.vjp(f, (x,), (1.0,))[0]


@pytest.mark.parametrize("mode", [forward, reverse, lb.derivative, lb.grad])
@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: lb.cos(lb.sqrt(x)), 0),
        (lambda x: lb.sqrt(x) ** 2, 0),
        (lambda x: lb.sqrt(x * x), 0),
        (lambda x: lb.sqrt(lb.abs(x)), 0),
        (lambda x: lb.cbrt(x * x * x), 0),
        (lambda x: lb.log(1 + lb.exp(x)), 89),
        (lambda x: 0 * lb.sqrt(x), -1),
        (lambda x: lb.where(x >= 0, lb.sqrt(x), 1) ** 2, 0),
        (lambda x: lb.clamp(lb.sqrt(x), 1, 2), -1),
        (lambda x: lb.clamp_min(lb.sqrt(x), 1), -1),
        (lambda x: lb.maximum(lb.sqrt(x), 1), -1),
    ],
)
def test_a_computed_zero_hides_nothing(mode, f, x, device):
    assert np.isnan(device.get(mode(f)(device.put(np.float32([x]))))).all()


def test_a_zero_tangent_hides_nothing_but_a_missing_one_does():
    def f(x, y):
        return lb.sqrt(x) + y

    assert_array_equal(lb.jvp(f, (X, X), (0 * X, 1.0))[1], [NAN, NAN, 1, 1])
    assert_array_equal(lb.jvp(f, (X, X), (None, 1.0))[1], [1, 1, 1, 1])


SELECTIONS = {
    "where": lambda x: lb.where(x > 0, lb.sqrt(x), 2),
    "where, with a shared step": lambda x: lb.where(x > 2, r := lb.sqrt(x), lb.where(x > 0, r, 2)),
    "two wheres": lambda x: lb.where(x > 2, r := lb.sqrt(x), 0) + lb.where(x == 1, r, 0),
    "where before the pole": lambda x: lb.sqrt(lb.where(x > 0, x, 0)),
    "relu": lambda x: lb.sqrt(lb.relu(x)),
    "maximum": lambda x: lb.maximum(lb.sqrt(lb.abs(x + 0) * (x > 0)), 0.5),
    "minimum": lambda x: lb.sqrt(-lb.minimum(0.5 - x, 0) + 0.5 * (x > 0)),
    "fmax": lambda x: lb.fmax(lb.sqrt(x), 0.5),
    "clamp": lambda x: lb.sqrt(lb.clamp(x - 0.5, 0, 9) + 0.5 * (x > 0)),
    "a deep nest": lambda x: lb.sqrt(nested(x, 20)),
}


def nested(x, depth):
    return lb.relu(x) if depth == 0 else lb.where(x < 10 + depth, nested(x, depth - 1), 0)


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_side_not_taken_adds_nothing_at_any_order(name, device):
    """Each is √x for x > 0, and constant elsewhere."""
    by_order = [[0, 0, 1 / 2, 1 / 4], [0, 0, -1 / 4, -1 / 32], [0, 0, 3 / 8, 3 / 256]]
    for order, expected in enumerate(by_order, 1):
        for modes in itertools.product((forward, reverse), repeat=order):
            f = SELECTIONS[name]
            for mode in modes:
                f = mode(f)
            assert_array_equal(device.get(f(device.put(X))), expected, str(modes))


# Each is the sum of √x over the second row.
THROUGH_ARRAYS = {
    "slice": lambda x: lb.sqrt(x)[1],
    "slice of a transpose": lambda x: lb.sqrt(x).T[:, 1],
    "two slices": lambda x: (r := lb.sqrt(x))[1, 0] + r[1, 1],
    "overlapping slices": lambda x: ((r := lb.sqrt(x))[1] + r[1, ::-1]) / 2,
    "slice, then where": lambda x: lb.where(x[::-1] > 0, lb.sqrt(x)[::-1], 0),
    "where, then slice": lambda x: lb.sqrt(lb.relu(x)[::-1]),
    "sum, then where": lambda x: lb.where(x[:, 0] > 0, lb.sum(lb.sqrt(x), 1), 0),
    "sum, then slice": lambda x: lb.sum(lb.sqrt(x), 1)[1],
    "where, then sum": lambda x: lb.sqrt(lb.sum(lb.relu(x)[..., None], 2)),
    "broadcast": lambda x: lb.where(x[..., None] * np.ones(2) > 0, lb.sqrt(x)[..., None], 0) / 2,
}


@pytest.mark.parametrize("name", THROUGH_ARRAYS)
def test_selections_reach_through_slices_sums_and_broadcasts(name):
    def f(x):
        return lb.sum(THROUGH_ARRAYS[name](x))

    assert_array_equal(lb.grad(f)(ROWS), [[0, 0], [1 / 2, 1 / 4]])
    assert_array_equal(forward(f)(ROWS), 3 / 4)
    for mode in forward, reverse:
        assert_array_equal(mode(lb.grad(f))(ROWS), [[0, 0], [-1 / 4, -1 / 32]])
    assert_array_equal(lb.grad(forward(f))(ROWS), [[0, 0], [-1 / 4, -1 / 32]])
    assert_array_equal(forward(forward(f))(ROWS), -9 / 32)


def test_a_sum_or_slice_keeps_the_nan_of_an_element_that_counts():
    assert_array_equal(lb.grad(lambda x: lb.sqrt(x)[1:] ** 2)(X), [0, NAN, 1, 1])
    assert_array_equal(lb.grad(lambda x: lb.sum(lb.sqrt(x[1:2])) ** 2)(X), [0, NAN, 0, 0])
    squares = lb.grad(lambda x, w: lb.where(w > 0, lb.sqrt(x) ** 2, 0))
    assert_array_equal(squares(np.zeros((2, 1)), ROWS), [[0], [NAN]])


def random_formula(rng, x, values, depth, poison):
    """Each branch is NaN, with a NaN slope, wherever it is not taken, if `poison` is 1."""
    if depth == 0 or rng.random() < 0.1:
        return values[rng.integers(len(values))]
    a, b = (random_formula(rng, x, values, depth - 1, poison) for _ in range(2))
    level = rng.integers(-2, 3) / 3
    match rng.integers(7):
        case 0:
            y = a + b
        case 1:
            y = lb.tanh(a * b)
        case 2:
            y = lb.maximum(a, b * 0.7) + lb.relu(a - level)
        case 3:
            y = (a + x)[::-1] - lb.sum(b + x, 1, keepdims=True) / 4
        case _:
            taken = x > level
            first, second = (lb.where(c, 4, 4 - 9 * poison) for c in (taken, ~taken))
            y = lb.where(taken, a * lb.sqrt(first + x), b * lb.sqrt(second + x))
    values.append(y)
    return y


def test_what_a_discarded_branch_holds_changes_no_derivative(rng):
    x, step = rng.uniform(-1, 1, (2, 3, 4))
    for seed in range(40):

        def f(x, poison, seed=seed):
            return lb.sum(random_formula(np.random.default_rng(seed), x, [x], 3, poison))

        for g in f, lambda x, poison: lb.sum(lb.grad(f)(x, poison) * step):
            expected = (g(x + 1e-6 * step, 0.0) - g(x - 1e-6 * step, 0.0)) / 2e-6
            assert_allclose(np.vdot(lb.grad(g)(x, 1.0), step), expected, 1e-5, 1e-6)
            assert_allclose(lb.jvp(g, (x, 1.0), (step, None))[1], expected, 1e-5, 1e-6)


def lastbit_vjp(f, x, cotangent):
    return lb.vjp(f, (x,), (cotangent,))[0]


def torch_vjp(f, x, cotangent):
    torch = pytest.importorskip("torch")
    x = torch.tensor(x, requires_grad=True)
    return torch.autograd.grad(f(x), x, torch.tensor(cotangent))[0].numpy()


def jax_vjp(f, x, cotangent):
    jax = pytest.importorskip("jax")
    return np.asarray(jax.vjp(f, jax.numpy.asarray(x))[1](cotangent)[0])


def paddle_vjp(f, x, cotangent):
    paddle = pytest.importorskip("paddle")
    x = paddle.to_tensor(x, stop_gradient=False)
    return paddle.grad(f(x), x, paddle.to_tensor(cotangent))[0].numpy()


LIBRARIES = pytest.mark.parametrize("vjp", [lastbit_vjp, torch_vjp, jax_vjp, paddle_vjp])


@LIBRARIES
@pytest.mark.parametrize(
    ("f", "cotangent", "expected"),
    [
        (lb.sqrt, [0, 0, 0, 2], [0, NAN, 0, 0.5]),
        (lb.sqrt, [1, 1, 1, 2], [NAN, INF, 0.5, 0.5]),
        (lb.log, [0, 0, 0, 2], [0, NAN, 0, 0.5]),
        (lb.fuse(lambda x: lb.exp(lb.sqrt(x))), [0, 0, 0, 0], [0, NAN, 0, 0]),
        (lb.fuse(lambda x: lb.cos(lb.sqrt(x))), [0, 0, 0, 0], [0, NAN, 0, 0]),
        (lb.fuse(lambda x: x * lb.log(x)), [0, 0, 3, 0], [0, 0, 3, 0]),
        (lb.fuse(lambda x: lb.sin(x) / x), [0, 0, 0, 0], [0, 0, 0, 0]),
        (lambda x: lb.div(lb.add(x, 5), 0.0), [0, 0, 0, 1], [NAN, NAN, NAN, INF]),
        (lb.fuse(lambda x: 0 * lb.sqrt(x)), [1, 1, 1, 1], [NAN, NAN, 0, 0]),
        (lb.fuse(lambda x: lb.sqrt(x)[::-1]), [2, 0, 0, 0], [0, NAN, 0, 0.5]),
        (lb.fuse(lambda x: lb.sum(lb.sqrt(x)[:, None], 1) / 2), [0, 0, 4, 0], [0, NAN, 1, 0]),
        (lb.fuse(lambda x: lb.sum(lb.sqrt(x)[:, None], 1) ** 2), [0, 0, 4, 0], [0, NAN, 4, 0]),
    ],
)
def test_a_zero_cotangent_hides_only_an_element_that_is_nan(vjp, f, cotangent, expected):
    assert_array_equal(vjp(f, np.float32(X), np.float32(cotangent)), expected)


@LIBRARIES
@pytest.mark.parametrize(
    "f",
    [
        lambda x, c: lb.sqrt(x) + lb.asin(c),
        lambda x, c: (lb.log(1 - c) - lb.sqrt(x)) / -1,
        lambda x, c: (lb.sqrt(x[::-1]) + lb.asin(c))[::-1],
        lambda x, c: lb.sum((lb.sqrt(x) + lb.asin(c))[:, None], 1),
    ],
)
def test_an_input_that_is_not_kept_makes_no_nan_to_hide(vjp, f):
    fused = lb.fuse(f)
    found = vjp(
        lambda x: fused(x, lb.sign(lb.stop_gradient(x)) * 0), np.float32(X), np.float32(X > 1)
    )
    assert_array_equal(found, [0, NAN, 0, 0.25])


@LIBRARIES
def test_inputs_that_are_not_kept_do_not_cancel(vjp):
    fused = lb.fuse(lambda x, c: (x - c) / 0.0)
    found = vjp(lambda x: fused(x, lb.stop_gradient(x) + 1), np.float32(X), np.float32(X > 1))
    assert_array_equal(found, [NAN, NAN, NAN, INF])


@LIBRARIES
def test_an_unused_result_adds_nothing(vjp):
    both = lb.fuse(lambda x: (lb.sqrt(x), x * 3))
    assert_array_equal(vjp(lambda x: both(x)[1], np.float32(X), np.float32(X)), 3 * X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("f", [lb.sqrt, lb.log])
def test_a_zero_cotangent_on_each_device(f, dtype, device):
    x, cotangent = (device.put(np.array(a, dtype)) for a in (X, [0, 0, 0, 2]))
    assert_array_equal(device.get(lastbit_vjp(f, x, cotangent)), [0, NAN, 0, 0.5])


def test_each_result_hides_its_own_nans():
    def both(x):
        root = lb.sqrt(x)
        return root * 2, lb.where(x > 0, root, x)

    cotangents = np.array([0.0, 1, 1, 0]), np.array([5.0, 0, 2, 0])
    assert_array_equal(lb.vjp(both, (X,), cotangents)[0], [5, INF, 2, 0])


def test_second_derivatives_behind_the_where_of_a_library():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    x, expected = np.float32([-1, 1, 4]), np.diag([0, -1 / 4, -1 / 32])
    found = torch.autograd.functional.hessian(
        lambda x: torch.where(x > 0, lb.sqrt(x), 0).sum(), torch.tensor(x)
    )
    assert_array_equal(found, expected)
    for outer in jax.jacfwd, jax.jacrev:
        hessian = outer(jax.grad(lambda x: jax.numpy.where(x > 0, lb.sqrt(x), 0).sum()))
        assert_array_equal(jax.jit(hessian)(x), expected)


def test_a_discarded_branch_is_skipped_in_the_gradient_too():
    def f(x):
        return lb.where(x > 0, lb.lgamma(x * lb.erfc(x)), x)

    for mode in lb.derivative, lb.grad:
        lines = mode(f).cuda_source(X).splitlines()
        steps = [line for line in lines if re.search(r"(digamma|erfc|erf_grad)\(", line)]
        assert len(steps) == 3
        assert all("zero_unless" in line for line in steps)


def test_a_cotangent_costs_no_forward_pass_where_it_is_not_zero():
    def backward(f):
        return lb.fuse(lambda x, dy: lb.vjp(f, (x,), (dy,)))

    assert "= erf(" not in backward(lb.erf).program(X, -X)
    lines = backward(lb.log).cuda_source(X, -X).splitlines()
    assert ["zero_unless" in line for line in lines if " log(" in line] == [True]
    assert "Pass 2" not in backward(lambda x: lb.sum(lb.log(x)) / 4).program(X, np.array(2.0))
