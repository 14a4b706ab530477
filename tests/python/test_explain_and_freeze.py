"""`explain`, `freeze`, and the gradients' `has_aux`."""

import types

import lastbit as lb
import numpy as np
import pytest
from support import assert_same, require

TABLE = np.arange(3.0)


@lb.fuse(strict=True)
def centred(x, state):
    x *= 2
    middle = np.median(np.exp(x))
    state["last"] = x - middle
    if state["last"].max() < 0:
        x += 1
    return np.cumsum(x)


def test_explain_lists_passes_and_breaks_and_changes_nothing():
    x, state = np.arange(3.0), {"last": np.zeros(3)}
    lines = centred.explain(x, state).splitlines()
    first = centred.__wrapped__.__code__.co_firstlineno
    assert lines == [
        "centred: 3 passes, 2 breaks",
        "pass over shape (3,): mul, exp",
        f"break at {__file__}:{first + 3}: lastbit has no operation numpy.median",
        "    middle = np.median(np.exp(x))",
        "pass over shape (3,), with rows along axes (0,): sub, reduce maximum, less",
        f"break at {__file__}:{first + 5}: `if`, `and`, `or` and `not` need an array's values; "
        "use where, & and |",
        '    if state["last"].max() < 0:',
        "pass over shape (3,), with rows along axes (0,): add, scan add",
    ]
    assert x.tolist() == [0, 1, 2]
    assert not state["last"].any()


def test_explain_under_autograd_and_jit():
    torch, jax = require("torch"), require("jax")
    text = lb.fuse(lambda x: x.exp().median() * x).explain(torch.ones(3, requires_grad=True))
    assert text.startswith("<lambda>: 2 passes, 1 break\n")
    texts = []
    jax.jit(lambda x: texts.append(lb.fuse(lambda x: jax.numpy.sort(x * 2) + 1).explain(x)))(
        jax.numpy.ones(3)
    )
    assert texts[0].startswith("<lambda>: 1 pass, 1 break\npass of steps that JAX runs\n")
    assert f"break at {__file__}" in texts[0]


def test_explain_passes_an_exception_on():
    def f(x):
        x += 1
        raise KeyError

    x = np.zeros(2)
    with pytest.raises(KeyError):
        lb.fuse(f).explain(x)
    assert not x.any()


def test_a_frozen_function_runs_no_python_but_sees_new_values():
    calls = []

    @lb.fuse
    def f(state, rate, *, name):
        calls.append(name)
        state["x"] *= rate
        return {"sum": (state["x"] + TABLE).sum(), "same": state["x"], "name": name}

    frozen = f.freeze({"x": np.ones(3)}, np.array(0.5), name="a")
    for rate in 2.0, 3.0:
        x = np.ones(6)[::2]
        TABLE[0] = rate
        found = frozen({"x": x}, np.array(rate), name="a")
        assert found.pop("same") is x
        assert found == {"sum": 4 * rate + 3, "name": "a"}
        assert x.tolist() == [rate] * 3
    TABLE[0] = 0
    assert calls == ["a"]


def test_a_frozen_function_refuses_other_arguments():
    x, y, numbers = np.ones(3), np.ones(3), [1.0]
    frozen = lb.fuse(lambda x, y, k, z=0: x * k[0] + y).freeze(x, x, numbers)
    out = np.empty(3)
    assert frozen(y, y, [1.0], out=out) is out
    assert out.tolist() == [2] * 3
    numbers[0] = 2.0
    for cause, args in [
        ("frozen with 1.0, not 2.0", (x, x, numbers)),
        ("int is in the place of a float", (x, x, [1])),
        ("one array in two places", (x, y, [1.0])),
        ("other entries", (x, x, [1.0], 0)),
        ("float is in the place of an array", (1.0, 1.0, [1.0])),
        ("MaskedArray is in the place", (*[np.ma.array(x)] * 2, [1.0])),
        ("shape or dtype", (*[np.ones(4)] * 2, [1.0])),
    ]:
        with pytest.raises(ValueError, match=cause):
            frozen(*args)
    with pytest.raises(ValueError, match="other entries"):
        frozen(x, x, [1.0], z=1)
    with pytest.raises(TypeError, match="cannot be called in a fused one"):
        lb.fuse(lambda x: frozen(x, x, [1.0]))(x)


def test_what_cannot_be_frozen():
    x = np.ones(3)
    for error, cause, f, argument in [
        (TypeError, "median", np.median, x),
        (ValueError, "would repeat", lb.uniform_like, x),
        (TypeError, "changes a container", lambda state: state.append(state[0] + 1), [x]),
        (TypeError, "labels or a mask", lb.exp, np.ma.array(x)),
    ]:
        with pytest.raises(error, match=cause):
            lb.fuse(f).freeze(argument)
    noise = lb.fuse(lambda x, seed: lb.uniform_like(x, seed=seed)).freeze(x, np.array(0))
    assert_same(noise(x, np.array(5)), lb.uniform_like(x, seed=5))


def test_frozen_calls_share_no_array():
    def total(x):
        found = np.zeros(3)
        found += x
        return found

    def keep(x, holder):
        holder.value = holder.value + x

    x, holder = np.ones(3), types.SimpleNamespace(value=np.ones(3))
    with pytest.raises(TypeError, match="no argument"):
        lb.fuse(total).freeze(x)
    with pytest.raises(TypeError, match="stores an array"):
        lb.fuse(keep).freeze(x, holder)
    assert type(holder.value) is np.ndarray
    frozen = lb.fuse(lambda x: (x + 1, np.zeros(2))).freeze(x)
    frozen(x)[1][:] = 5
    assert frozen(x)[1].tolist() == [0, 0]


def test_frozen_scalars():
    x, rate = np.ones(3), np.array(2.0)
    f = lb.fuse(lambda x, rate, shift: (x.sum() * rate + shift, lb.exp(rate), x.sum()))
    frozen = f.freeze(x, rate, 0.0)
    assert list(map(type, frozen(x, rate, 0.0))) == list(map(type, f(x, rate, 0.0)))
    with pytest.raises(ValueError, match=r"not -0\.0"):
        frozen(x, rate, -0.0)
    assert np.isnan(f.freeze(x, rate, float("nan"))(x, rate, float("nan"))[0])


def test_frozen_functions_under_autograd_and_jit():
    torch, jax = require("torch"), require("jax")
    cube, x = lb.fuse(lambda x: (x * x * x).sum()), torch.tensor([2.0], requires_grad=True)
    assert torch.autograd.grad(cube.freeze(x)(x), x)[0] == 12
    y = jax.numpy.array([2.0])
    assert jax.jit(jax.grad(cube.freeze(y)))(y) == 12
    assert lb.grad(cube).freeze(np.ones(1))(np.array([2.0])) == 12


def test_has_aux():
    def f(params, x):
        y = params["w"] * x
        return y * y, {"y": y, "note": "text"}

    def plain(tree):
        return lb._core.with_leaves(
            tree, [np.asarray(x).tolist() for x in lb._core.leaves_of(tree)]
        )

    args, aux = ({"w": np.array([3.0])}, np.array([2.0])), {"y": [6], "note": "text"}
    assert plain(lb.grad(f, has_aux=True)(*args)) == ({"w": [24]}, aux)
    assert plain(lb.derivative(f, 1, has_aux=True)(*args)) == ([36], aux)
    assert plain(lb.value_and_grad(f, (0, 1), has_aux=True)(*args)) == (
        ([36], aux),
        ({"w": [24]}, [36]),
    )
    assert plain(lb.vjp(f, args, np.ones(1), has_aux=True)) == (({"w": [24]}, [36]), aux)
    assert plain(lb.jvp(f, args, (None, np.ones(1)), has_aux=True)) == ([36], [36], aux)
    with pytest.raises(TypeError, match="must return a pair"):
        lb.grad(lb.exp, has_aux=True)(np.ones(2))
