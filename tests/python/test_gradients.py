"""The forms and rules of gradients. Each function's own derivative has an accuracy test."""

import inspect

import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.spec import all_specs
from numpy.testing import assert_allclose
from support import FLOATS, assert_same

ROWS = np.array([[1.0, 2, 3], [4, 5, 6]])
WEIGHTS = np.float32([2, 3, 4])


def product(x, w, k=1):
    return x * x * w * k


def test_derivative_is_per_element(device):
    by_x, by_w, by_k = lb.derivative(product, (0, 1, 2))(device.put(ROWS), device.put(WEIGHTS), 0.5)
    assert_same(device.get(by_x), ROWS * WEIGHTS)
    assert_same(device.get(by_w), ROWS**2 / 2)
    assert_same(device.get(by_k), ROWS**2 * WEIGHTS)


def test_grad_has_the_arguments_shape_and_dtype(device):
    x, w = device.put(ROWS), device.put(WEIGHTS)
    value, (by_w, by_k) = lb.value_and_grad(product, (1, -1))(x, w, 2)
    assert_same(device.get(value), product(ROWS, WEIGHTS, 2))
    assert_same(device.get(by_w), np.float32(2 * (ROWS**2).sum(0)))
    assert float(by_k) == product(ROWS, WEIGHTS).sum()
    assert_same(device.get(lb.grad(product)(x, w=w, k=3)), 6 * ROWS * WEIGHTS)


def test_vjp_and_jvp(device):
    def f(x, w, n):
        return x * w * n, lb.sum(x * x, 1)

    args = (device.put(ROWS), device.put(WEIGHTS), 2)
    ones = device.put(np.ones((2, 3)))
    out = device.put(np.zeros((2, 3)))
    by_x, by_w, by_n = lb.vjp(f, args, (ones, device.put([1.0, 10])), out=(out, None, None))
    assert (by_x is out, by_n) == (True, None)
    assert_same(device.get(by_x), 2 * WEIGHTS + 2 * ROWS * [[1], [10]])
    assert_same(device.get(by_w), np.float32(2 * ROWS.sum(0)))

    outputs, tangents = lb.jvp(f, args, (ones, None, None))
    assert_same(device.get(outputs[1]), (ROWS**2).sum(1))
    assert_same(device.get(tangents[0]), np.ones((2, 3)) * 2 * WEIGHTS)
    assert_same(device.get(tangents[1]), 2 * ROWS.sum(1))
    assert_same(device.get(lb.jvp(lb.erf, args[:1], (None,))[1]), np.zeros((2, 3)))


def test_sums_slices_and_transposes(rng):
    def f(x, y):
        z = x[:, :2] * lb.tanh(x[:, 2:]) + x.T[::-2].T * y[0]
        return z / lb.sum(z * z, 1, keepdims=True) + lb.sum(y)

    args = rng.uniform(1, 2, (3, 4)), rng.uniform(1, 2, 2)
    steps = [rng.standard_normal(x.shape) for x in args]
    cotangent = rng.standard_normal((3, 2))
    above, below = (
        f(*[x + h * s for x, s in zip(args, steps, strict=True)]) for h in (1e-6, -1e-6)
    )
    tangent = lb.jvp(f, args, steps)[1]
    assert_allclose(tangent, (above - below) / 2e-6, 1e-7, 1e-8)
    gradients = lb.vjp(f, args, cotangent)
    assert_allclose(sum(map(np.vdot, gradients, steps)), np.vdot(cotangent, tangent), 1e-13)


def differentiable_functions():
    for name in sorted({getattr(lb, name).__name__ for name in lb._functions.__all__}):
        if f"{name}_" in lb.__all__ and not name.startswith("bitwise"):
            yield name


@pytest.mark.parametrize("name", list(differentiable_functions()))
def test_partials_match_finite_differences(name, rng):
    function = getattr(lb, name)
    parameters = [p for p in inspect.signature(function).parameters if p != "out"]
    args = [rng.uniform(-3, 3, 200) for p in parameters]
    args[0][:50] = rng.uniform(0, 1, 50)
    if name in all_specs() and len(args) == 3:
        args = [rng.uniform(*box, 200) for box in all_specs()[name].typical]
    whole = all_specs()[name].whole if name in all_specs() else {}
    args = [2 if k in whole else x for k, x in enumerate(args)]
    for k in (k for k in range(len(args)) if k not in whole):

        def difference(h, k=k):
            above, below = (function(*args[:k], args[k] + s, *args[k + 1 :]) for s in (h, -h))
            return (above - below) / (2 * h)

        with np.errstate(invalid="ignore"):
            expected = difference(1e-6)
            smooth = np.isclose(expected, difference(1e-4), 1e-4, 1e-9)
        assert smooth.sum() > 10
        assert_allclose(lb.derivative(function, k)(*args)[smooth], expected[smooth], 1e-6, 1e-8)


def test_derivatives_nest():
    x = np.array([0.5, 2.0])
    cube = lb.fuse(lambda a: a * a * a)
    assert_same(lb.derivative(lb.derivative(cube))(x), 6 * x)
    assert_same(lb.grad(lb.grad(lb.grad(cube)))(x), np.full(2, 6.0))
    assert_same(lb.fuse(lambda a: a - cube(a) / lb.derivative(cube)(a))(x), x - x**3 / (3 * x**2))
    # The inner derivative is by b alone, though b is a.
    assert_same(lb.derivative(lambda a: a * lb.derivative(lambda b: a + b)(a))(x), np.ones(2))


def test_numbers_and_constants():
    assert (type(lb.derivative(lb.square)(3.0)), lb.grad(lb.square)(3)) == (float, 6)
    assert type(lb.grad(lb.square)(np.float32(3))) is np.float32
    assert_same(lb.grad(lambda x: 1.0)(WEIGHTS), 0 * WEIGHTS)
    assert_same(lb.grad(lambda x: x * lb.stop_gradient(x))(WEIGHTS), WEIGHTS)
    assert_same(lb.stop_gradient(WEIGHTS), WEIGHTS)
    assert_same(lb.grad(product)(WEIGHTS, WEIGHTS), 2 * WEIGHTS**2)
    assert_same(lb.grad(lambda x: x * WEIGHTS)(WEIGHTS), WEIGHTS)
    assert not np.shares_memory(lb.vjp(lambda x: x, (ROWS,), ROWS)[0], ROWS)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_kinks_and_branches_not_taken(dtype, device):
    x = device.put(np.array([-1, 0, 1, 4], dtype))
    for f, expected in [
        (lb.abs, [-1, 0, 1, 1]),
        (lb.relu, [0, 0, 1, 1]),
        (lambda a: lb.hypot(a, 0), [-1, 0, 1, 1]),
        (lambda a: lb.maximum(a, 0), [0, 0.5, 1, 1]),
        (lambda a: lb.minimum(1, a), [1, 1, 0.5, 0]),
        (lambda a: lb.clamp(a, 0, 1), [0, 1, 1, 0]),
        (lambda a: lb.where(a > 0, lb.sqrt(a), a), [1, 1, 0.5, 0.25]),
        (lambda a: lb.clamp(lb.sqrt(lb.abs(a)), 0.5), [-0.5, 0, 0.5, 0.25]),
    ]:
        for transform in lb.derivative, lb.grad:
            slope = device.get(transform(f)(x))
            assert (slope.dtype, slope.tolist()) == (dtype, expected)


def test_derivatives_come_from_inputs():
    assert_allclose(lb.derivative(lb.tanh)(np.float32([10])), 1 / np.cosh(10) ** 2, 1e-6)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        ((TypeError, ValueError), "sum", lambda: lb.derivative(lb.sum)(ROWS)),
        (TypeError, "i0e", lambda: lb.grad(lb.derivative(lb.derivative(lb.i0e)))(ROWS)),
        (TypeError, "int64", lambda: lb.grad(lb.erf)(np.arange(3))),
        (TypeError, "one array", lambda: lb.grad(lambda x: (x, x))(ROWS)),
        (ValueError, "argnums", lambda: lb.grad(lb.erf, 1)(ROWS)),
        (ValueError, "cotangent", lambda: lb.vjp(lb.erf, (ROWS,), (ROWS, ROWS))),
        (ValueError, "cotangent", lambda: lb.vjp(lb.erf, (ROWS,), ROWS.T)),
        (ValueError, "tangent", lambda: lb.jvp(lb.erf, (ROWS,), (ROWS.T,))),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()
