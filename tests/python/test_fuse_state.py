"""Containers, captured arrays, views and errors: a fused function acts on them as a plain one."""

import collections
import dataclasses
import signal
import threading

import lastbit as lb
import numpy as np
import pytest
from support import require, run_script

LARGE = 100_000  # too many elements for a captured array to be copied


@dataclasses.dataclass
class State:
    mean: object
    count: int = 0


def test_an_optimiser_updates_lists_and_dicts(library):
    @lb.fuse(strict=True)
    def step(parameters, gradients, state):
        for k, (p, g) in enumerate(zip(parameters, gradients, strict=True)):
            p -= state["m"][k]
            state["m"][k] *= 0.5
            state["v"][k] = state["v"][k] + g * g
        state["step"] += 1

    def arrays(value):
        return [library.put(np.full(n, value)) for n in (2, 3)]

    parameters, state = arrays(1.0), {"m": arrays(4.0), "v": arrays(1.0), "step": 0}
    kept = state["v"]
    step(parameters, arrays(3.0), state)
    assert state["v"] is kept
    assert state["step"] == 1
    for group, value in (parameters, -3), (state["m"], 2), (kept, 10):
        assert [type(x) for x in group] == [type(parameters[0])] * 2
        assert [library.get(x).tolist() for x in group] == [[value] * 2, [value] * 3]


def test_containers_keep_their_types_and_identities():
    @lb.fuse(strict=True)
    def update(state, table, twice):
        state.mean, state.count = state.mean + 1, state.count + 1
        table["new"].append(state.mean * 2)
        assert twice[0] is twice[1]
        return state, table

    state, table = State(np.zeros(2)), collections.defaultdict(list, old=[np.ones(1)])
    shared = [np.ones(1)]
    results = update(state, table, (shared, shared))
    assert results[0] is state
    assert results[1] is table
    assert (state.mean.tolist(), state.count) == ([1, 1], 1)
    assert table["new"][0].tolist() == [2, 2]


def test_deep_and_circular_nests():
    deep = np.ones(1)
    for _ in range(200_000):
        deep = [deep]
    with pytest.raises(ValueError, match="64"):
        lb.fuse(lambda x: 0)(deep)
    circle = [np.ones(1)]
    circle.append(circle)
    assert lb.fuse(lambda x: x[1][1][0] + 1)(circle).tolist() == [2]


def test_a_stored_stand_in_becomes_an_array(library):
    class Model:
        @lb.fuse
        def __call__(self, x):
            self.last = x + 1
            history.append(x * 2)
            later.append(lambda: self.last + x)
            return x

    model, history, later = Model(), collections.deque(), []
    x = library.put(np.ones(2))
    assert model(x) is x
    for stored, value in (model.last, 2), (history[0], 2), (later[0](), 3):
        assert type(stored) is type(x)
        assert library.get(stored).tolist() == [value] * 2


def test_a_stand_in_in_another_thread_is_refused():
    errors = []

    def use(y):
        try:
            y + 1
        except TypeError as error:
            errors.append(str(error))

    @lb.fuse
    def f(x):
        thread = threading.Thread(target=use, args=(x * 2,))
        thread.start()
        thread.join()

    f(np.ones(2))
    assert "escaped" in errors[0]


@pytest.mark.parametrize("size", [3, LARGE])
def test_writes_to_captured_arrays(size, library):
    total = library.put(np.zeros(size))

    @lb.fuse
    def accumulate(x):
        nonlocal total
        before = x + total
        total -= x * 2
        return before, total * 1

    kept = total
    before, after = accumulate(library.put(np.ones(size)))
    assert total is kept
    assert [set(library.get(x).tolist()) for x in (before, after, total)] == [{1}, {-2}, {-2}]


@pytest.mark.parametrize("size", [3, LARGE])
def test_a_captured_array_that_changes_after_it_was_read(size, library):
    weights = library.put(np.ones(size))

    @lb.fuse
    def f(x):
        first = x * weights
        weights[...] = 5
        return first + x * weights

    x = library.put(np.ones(size))
    if size == LARGE and library.name != "cupy":
        with pytest.raises(TypeError, match="changes a captured array"):
            f(x)
        weights[...] = 0  # it is writable again
    else:
        assert set(library.get(f(x)).tolist()) == {6}


@pytest.mark.parametrize("objects", [3, 1000, 30_000])
def test_an_argument_that_changes_through_a_distant_name(objects):
    parts = [State(None) for _ in range(objects)]

    def by_index(x):
        y = x * 2
        parts[-1].mean[...] = 5
        return y + x

    def by_function(x):
        y = x * 2
        np.copyto(parts[-1].mean, 5)
        return y + x

    def by_keyword(x):
        y = x * 2
        np.add(2, 3, out=parts[-1].mean)
        return y + x

    for f in by_index, by_function, by_keyword:
        parts[-1].mean = np.ones(2)
        assert lb.fuse(f)(parts[-1].mean).tolist() == [7, 7]


def test_a_write_reaches_an_argument_that_overlaps_a_captured_array(library):
    whole = library.put(np.zeros(4))
    head = whole[:2]

    @lb.fuse
    def f(middle, tail):
        tail += 1
        return middle + head

    assert library.get(f(whole[1:3], whole[2:])).tolist() == [0, 1]


def test_a_captured_array_stays_writable():
    weights = np.ones(LARGE)
    product, half = lb.fuse(lambda x: (x * weights, weights[::2]))(np.ones(LARGE))
    assert (product == 1).all()
    assert weights.flags.writeable
    assert half.flags.writeable


def test_a_returned_slice_is_a_view(library):
    x = library.put(np.zeros(4))
    head, whole, part = lb.fuse(lambda x: (x[:2], y := x + 1, y[2:]))(x)
    head += 7
    part += 1
    assert library.get(x).tolist() == [7, 7, 0, 0]
    assert library.get(whole).tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_keeps_earlier_writes_and_an_interrupt_undoes_them(error, library):
    @lb.fuse
    def f(state):
        state["x"] += 1
        float(state["x"][0])
        state["y"] = state["x"] * 2
        raise error

    state = {"x": library.put(np.zeros(1))}
    with pytest.raises(error):
        f(state)
    values = {key: library.get(x).item() for key, x in state.items()}
    assert values == ({"x": 1, "y": 2} if error is KeyError else {"x": 0})


def test_a_refusal_cannot_be_swallowed():
    @lb.fuse(strict=True)
    def f(arrays):
        arrays[0] += 1
        try:
            return np.sort(arrays[0])
        except TypeError:
            return None

    arrays = [np.zeros(2)]
    with pytest.raises(TypeError, match="sort"):
        f(arrays)
    assert arrays[0].tolist() == [0, 0]


def test_a_signal_during_recording_leaves_the_arrays_as_they_were():
    @lb.fuse
    def f(x, y):
        x += 1
        signal.raise_signal(signal.SIGUSR1)
        y += 1

    x, y = np.zeros(2), np.zeros(2)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        f(x, y)
    signal.signal(signal.SIGUSR1, before)
    assert not x.any()
    assert not y.any()


def test_errstate_is_honoured_or_refused():
    def f(x):
        with np.errstate(divide="raise"):
            return 1 / (x - 1)

    assert lb.fuse(f)(np.full(2, 3.0)).tolist() == [0.5, 0.5]
    with pytest.raises(FloatingPointError):
        lb.fuse(f)(np.ones(2))
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        lb.fuse(lambda x: np.sqrt(x - 2))(np.ones(2))
    with pytest.raises(TypeError, match="errstate"):
        lb.fuse(f, strict=True)(np.ones(2))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "int32", "float32"])
def test_numpys_spellings_keep_their_result_types(dtype):
    for f in np.sqrt, lambda x: np.hypot(x, 2), np.round, lambda x: +(x * 1)[0, ...]:
        x = np.array([1, 0], dtype)
        found, expected = lb.fuse(f)(x), f(x)
        assert (type(found), found.dtype) == (type(expected), expected.dtype)


def test_pytorchs_plus_and_shapes():
    torch = require("torch")

    @lb.fuse(strict=True)
    def f(x):
        y = +x
        y += (x * 2).shape.numel()

    x = torch.zeros(2)
    f(x)
    assert x.tolist() == [2, 2]


def test_type_tests_take_the_plain_branch():
    torch = require("torch")

    @lb.fuse
    def f(x):
        return x + (1 if isinstance(x, np.ndarray) else 2 if isinstance(x, torch.Tensor) else 3)

    assert f(np.zeros(1)).item() == 1
    assert f(torch.zeros(1)).item() == 2


def test_scipy_in_its_array_api_mode():
    script = """
        import lastbit as lb, numpy as np, scipy.special
        x = np.linspace(0, 1, 9)
        print((lb.fuse(lambda x: scipy.special.erf(x) * 2, strict=True)(x) == lb.erf(x) * 2).all())
    """
    assert run_script(script, SCIPY_ARRAY_API="1") == "True\n"


def test_gradients_of_nests(library):
    def loss(parameters, x):
        w, (b,) = parameters["w"], parameters["rest"].mean
        return lb.sum(w * w * x + b)

    def nest(w, b):
        return {"w": library.put(w), "rest": State([library.put(b)]), "name": None}

    parameters, x = nest([1.0, 2.0], [0.0]), library.put([3.0, 4.0])
    for gradient in lb.grad(loss)(parameters, x), lb.vjp(loss, (parameters, x), 1.0)[0]:
        assert library.get(gradient["w"]).tolist() == [6, 16]
        assert library.get(gradient["rest"].mean[0]).tolist() == [2]
        assert (gradient["name"], gradient["rest"].count) == (None, None)
    directions = nest([1.0, 0.0], [1.0])
    directions["rest"].count = None
    assert lb.jvp(loss, (parameters, x), (directions, None))[1] == 8


def test_a_gradient_refuses_a_step_that_lastbit_lacks():
    with pytest.raises(TypeError, match="sort"):
        lb.grad(lambda x: np.sort(x * 2))(np.ones(2))


def test_paddle_with_captured_tensors_and_its_own_functions():
    paddle = require("paddle")
    total = paddle.zeros([2])

    @lb.fuse
    def f(x):
        lb.sub_(total, x * 2)
        return total - x

    assert f(paddle.ones([2])).tolist() == [-3, -3]
    assert total.tolist() == [-2, -2]
    doubled = lb.fuse(lambda state: paddle.flip(state["x"] * 2, 0))
    assert doubled({"x": paddle.to_tensor([1.0, 2.0])}).tolist() == [4, 2]
