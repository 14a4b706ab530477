"""Paddle tensors and their autograd, on the CPU. The reference is lastbit on NumPy arrays."""

import lastbit as lb
import numpy as np
import pytest
from support import BFLOAT16, FLOATS, assert_same, require, special_values

paddle = require("paddle")


def put(array, tracked=False):
    array = np.asarray(array)
    bits = array.view("uint16") if array.dtype == BFLOAT16 else array  # as Paddle spells it
    return paddle.to_tensor(bits, place="cpu", stop_gradient=not tracked)


def get(tensor):
    assert isinstance(tensor, paddle.Tensor)
    return tensor.numpy().view(BFLOAT16) if tensor.dtype == paddle.bfloat16 else tensor.numpy()


@lb.fuse
def likelihood(x, w):
    return lb.sum(lb.lgamma(x * x + 1) * lb.tanh(w), axis=-1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_same_bits(dtype):
    x = special_values(dtype)
    assert_same(get(lb.erf(put(x))), lb.erf(x))
    assert_same(get(lb.erf(put(x, tracked=True))), lb.erf(x))
    assert_same(get(lb.less(put(x), 0.1)), lb.less(x, 0.1))


def test_views_are_read_and_written_where_they_lie(rng):
    x = rng.standard_normal((4, 6))
    t = put(x)
    result = lb.exp(t.T[1:])
    assert_same(get(result), lb.exp(x.T[1:]))
    assert result.strides == [1, 5]
    assert_same(get(result + 0), get(result))
    assert_same(get(lb.exp(t[::-1, ::2])), lb.exp(x[::-1, ::2]))
    assert_same(get(lb.sum(t)), lb.sum(x))
    assert lb.exp(t[:0]).shape == [0, 6]
    lb.erf_(t[:, 2:4])
    lb.erf_(x[:, 2:4])
    assert_same(get(t), x)


@pytest.mark.parametrize("name", lb._reductions.__all__)
def test_reductions_and_their_gradients(name, rng):
    f, x = getattr(lb, name), rng.standard_normal((3, 5))
    tensor = put(x, tracked=True)
    y = f(tensor, 1)
    assert_same(get(y), f(x, 1))
    assert y.stop_gradient == (y.dtype != paddle.float64)
    if not y.stop_gradient:
        y.sin().sum().backward()
        expected = lb.grad(lambda x: lb.sin(f(x, 1)))(x)
        np.testing.assert_allclose(get(tensor.grad), expected, 1e-12, 1e-14)


def test_its_own_reductions_keep_their_meaning(rng):
    def f(x):
        return x.mean(1, True) + x.var(0) + x.max() + x.cumsum()[:5]

    x = put(rng.standard_normal((3, 5)))
    assert_same(get(lb.fuse(f)(x)), get(f(x)))


def test_types():
    assert lb.sqrt(put([4, 9])).dtype == paddle.float32
    x = put(np.ones(2, "float32"))
    for other in 2.0, np.float64(2), put(np.float64(2)):
        assert lb.mul(x, other).dtype == paddle.float32
    assert lb.astype(x, paddle.bfloat16).dtype == paddle.bfloat16
    assert lb.fuse(lambda a: lb.astype(a > 0, a.dtype))(x).dtype == paddle.float32
    with pytest.raises(TypeError, match="Paddle has no uint16"):
        lb.astype(x, "uint16")


def test_backward_reaches_arguments_and_captured_tensors(rng):
    x, w = rng.standard_normal((3, 4)), rng.standard_normal(4)
    a, b = put(x, tracked=True), put(w, tracked=True)
    lb.fuse(lambda v: likelihood(v, b))(a).sum().backward()
    for tensor, expected in zip((a, b), lb.grad(likelihood, (0, 1))(x, w), strict=True):
        np.testing.assert_allclose(get(tensor.grad), expected, rtol=1e-14)


def test_higher_orders():
    x = put([0.5, 2.0], tracked=True)
    y = lb.sin(x)
    for _ in range(3):
        (y,) = paddle.grad(y.sum(), x, create_graph=True)
    assert_same(get(y), lb.neg(lb.cos(get(x))))


def test_a_gradient_penalty():
    slopes = []
    for f in lb.fuse(lambda a, b: lb.tanh(a * b)), lambda a, b: paddle.tanh(a * b):
        x, w = put([0.5, 2.0], tracked=True), put([0.3], tracked=True)
        y = f(x, w).sum()
        (slope,) = paddle.grad(y, x, create_graph=True)
        (y + (slope * slope).sum()).backward()
        slopes.append([*get(x.grad), *get(w.grad)])
    np.testing.assert_allclose(*slopes, rtol=1e-13)


def test_a_retained_graph_serves_paddle_grad_and_one_backward():
    x = put([0.5, 2.0], tracked=True)
    y = lb.exp(x).sum()
    for _ in range(2):
        assert_same(get(paddle.grad(y, x, retain_graph=True)[0]), lb.exp(get(x)))
    y.backward(retain_graph=True)
    with pytest.raises((RuntimeError, OSError), match="backward twice"):
        y.backward()


def test_unused_results_integers_and_repeated_arguments():
    x = put([1.0, -2.0], tracked=True)
    value, _, flag = lb.fuse(lambda a, n: (a * n, lb.exp(a), a > 0))(x, put([3, 4]))
    assert flag.stop_gradient
    (value + lb.mul(x, x) + lb.contiguous(x) + lb.clone(x)).sum().backward()
    assert get(x.grad).tolist() == [3 + 2 + 2, 4 - 4 + 2]
    with paddle.no_grad():
        assert lb.exp(x).stop_gradient


def test_backward_sees_the_draws_of_its_forward_pass():
    x = put(np.ones(200), tracked=True)
    y = lb.fuse(lambda a: a * lb.bernoulli_like(a, 0.5))(x)
    y.sum().backward()
    assert_same(get(x.grad), get(y))
    assert_same(get(lb.normal_like(x, seed=3)), lb.normal_like(np.ones(200), seed=3))


def test_a_layer_trains():
    layer = paddle.nn.Linear(1, 1)
    optimiser = paddle.optimizer.SGD(0.5, parameters=layer.parameters())
    x = put(np.linspace(-1, 1, 9, dtype="float32")[:, None])
    for _ in range(100):
        lb.square(lb.asinh(layer(x)) - lb.asinh(x / 2)).mean().backward()
        optimiser.step()
        optimiser.clear_grad()
    assert layer.weight.item() == pytest.approx(0.5, abs=1e-3)


def test_no_gradient_is_lost_or_wrong_in_silence():
    x = put([1.0, 2.0], tracked=True)
    for write in lambda: lb.exp_(x * 1), lambda: lb.exp(x, out=put([0.0, 0.0])):
        with pytest.raises(TypeError, match="would lose a gradient"):
            write()
    for f in lb.mul, paddle.multiply:
        factor = put([3.0, 4.0])
        y = f(x, factor)
        lb.zero_(factor)
        with pytest.raises((RuntimeError, OSError), match=r"in ?place"):
            y.sum().backward()


def test_refusals():
    x = put([1.0, 2.0])
    for tensor in x, put([1.0, 2.0], tracked=True):
        with pytest.raises(TypeError, match="from NumPy"):
            lb.add(tensor, np.ones(2))
    with pytest.raises(TypeError, match="erf: x is complex"):
        lb.erf(put([1j]))
    with pytest.raises(TypeError, match="erf: x is sparse"):
        lb.erf(x.to_sparse_coo(1))

    def model(a):
        return lb.erf(a)

    with pytest.raises(TypeError, match="static graph"):
        paddle.jit.to_static(model, full_graph=True)(x)


def test_a_result_depends_only_on_what_it_was_computed_from():
    def f(w, v, unused, shift, average):
        average.add_(0.5 * w.detach())
        return w * w + shift, v * average, shift * 2

    def run(f):
        w, v, unused = (put([k, 2.0], tracked=True) for k in (1.0, 3.0, 5.0))
        shift, average = put([1.0, 1.0]), put([2.0, 2.0])
        first, second, constant = f(w, v, unused, shift, average)
        shift.add_(shift)  # no gradient reads it
        first.sum().backward()
        seen = [constant.stop_gradient, average.stop_gradient, v.grad is None]
        second.sum().backward()
        return [*seen, unused.grad is None], [get(x).tolist() for x in (w.grad, v.grad, average)]

    assert run(lb.fuse(f)) == run(f) == ([True] * 4, [[2, 4], [2.5, 3], [2.5, 3]])


def test_a_result_gets_the_gradient_of_one_computed_from_it():
    y, z = lb.fuse(lambda x: (y := x + 1, y * y))(put([0.5, 2.0], tracked=True))
    assert get(paddle.grad(z.sum(), y)[0]).tolist() == [3, 6]
