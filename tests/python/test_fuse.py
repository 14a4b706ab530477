"""Fused functions against the same Python code run call by call."""

import collections
import dataclasses
import inspect
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import lastbit as lb
import numpy as np
import pytest
from support import FLOATS, assert_same, random_values, run_script

SCALE = 2.0

STEPS = [
    *[(f, 1) for f in (lb.erf, lb.neg, lb.abs, lb.tanh, lb.floor, lb.square, lb.sqrt, lb.clone)],
    *[(f, 2) for f in (lb.add, lb.sub, lb.mul, lb.div, lb.maximum, lb.copysign)] * 2,
    (lb.fma, 3),
    (lb.clamp, 3),
    (lambda x, y, z: lb.where(lb.less(x, y), y, z), 3),
    (lambda x, y, z: lb.where(lb.less(x, y), lb.lgamma(y), lb.erfcx(lb.mul(x, z))), 3),
    (lambda x, y: lb.add(lb.greater(x, y), x), 2),
    (lambda x: lb.astype(x, "float32"), 1),
    (lambda x: lb.astype(x, "int16"), 1),
    (lambda x: lb.sum(x, -1, keepdims=True), 1),
]


def random_program(rng, inputs):
    steps = []
    for count in range(inputs, inputs + rng.integers(1, 30)):
        function, arity = STEPS[rng.integers(len(STEPS))]
        recent = [int(max(count - rng.geometric(0.25), rng.integers(inputs))) for _ in range(arity)]
        numbers = [float(rng.choice([0.0, -0.0, 1, 0.3, -2.5])) for _ in range(arity)]
        steps.append(
            (
                function,
                recent[:1]
                + [(r, n)[rng.random() < 0.2] for r, n in zip(recent[1:], numbers, strict=False)],
            )
        )
    results = [-1, *rng.integers(inputs, inputs + len(steps), rng.integers(3)).tolist()]

    def program(*values):
        values = list(values)
        for function, operands in steps:
            values.append(function(*[values[k] if type(k) is int else k for k in operands]))
        return tuple(values[k] for k in results)

    return program


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_have_the_same_bits(seed, device, rng):
    for case in range(6 if device.on_gpu else 150):
        rows, columns = rng.choice([1, 3, 40]), rng.choice([1, 5, 64, 700])
        shapes = [(rows, columns)] * 4 + [(columns,), (rows, 1), (1,)]
        inputs = []
        for _ in range(rng.integers(1, 5)):
            dtype = rng.choice(["float32", "float32", "float64", "int32"])
            x = random_values(rng, dtype, shapes[rng.integers(len(shapes))])
            inputs.append(
                device.put(x.T).T if x.ndim == 2 and rng.random() < 0.2 else device.put(x)
            )
        program = random_program(rng, len(inputs))
        for fused, single in zip(lb.fuse(program)(*inputs), program(*inputs), strict=True):
            assert_same(device.get(fused), device.get(single), case)


def adam(p, m, v, g):
    m *= 0.9
    m += 0.1 * g
    v *= 0.99
    v += 0.01 * g * g
    p -= 0.001 * m / (lb.sqrt(v * v) + 1e-8)
    return p


def reads_before_and_after(x, y, *_):
    before = x * 2
    view = x[1:]
    lb.erf_(x)
    return before, x * 2, view + y[1:]


def aliases_see_writes(x, y, *_):
    t = x + y
    same, twin = t, lb.clone(x)
    t *= 2
    x += 1
    return same, twin


def shifted(x, y, *_):
    x[1:] += x[:-1]
    y[::2] = x[::2] * 2
    y[0] = 7
    return x - y


def transposed(x, y, *_):
    x += x.T
    y[...] = y.T
    return x * y[2] + x[:, 1, None]


def swapped(x, y, *_):
    kept = lb.clone(x)
    lb.copy(y, out=x)
    lb.copy(kept, out=y)


def normalised(x, y, z, w):
    x /= lb.sum(lb.abs(x), 1, keepdims=True)
    lb.zero_(y)
    y += lb.sum(x, 0)
    return lb.add(y, z, out=w)


@pytest.mark.parametrize("aliasing", ["separate", "twice", "views"])
@pytest.mark.parametrize(
    "f",
    [adam, reads_before_and_after, aliases_see_writes, shifted, transposed, swapped, normalised],
)
def test_in_place_steps_act_as_they_do_unfused(f, aliasing, device, rng):
    values = random_values(rng, "float32", (4, 50, 50))

    def outcome(function, place):
        memory = place(values)
        arguments = list(memory)
        if aliasing != "separate":
            arguments[1] = arguments[0] if aliasing == "twice" else memory[0].T
        results = function(*arguments)
        results = results if isinstance(results, tuple) else () if results is None else (results,)
        return [memory, *results]

    for fused, single in zip(outcome(lb.fuse(f), device.put), outcome(f, np.copy), strict=True):
        assert_same(device.get(fused), single)


def random_updates(rng):
    views = [lambda x: x, lambda x: x, lambda x: x.T, lambda x: x[::-1], lambda x: x[:, ::-1]]
    updates = [
        lambda x, y, t: lb.add_(x, y) - t,
        lambda x, y, t: (lb.copy(t * 0.5, out=x), y + t)[1],
        lambda x, y, t: lb.sub(y[1], y[:, 2, None], out=x) * t,
        lambda x, y, t: y * lb.sum(t, 0, keepdims=True) / 99,
        lambda x, y, t: (lb.copy(y[:-1], out=x[1:]), lb.fill_(y[0], 2), t)[2],
    ]
    steps = rng.integers(0, [len(updates), len(views), len(views), 3, 3], (rng.integers(1, 9), 5))

    def program(*arrays):
        t = arrays[0] * arrays[1]
        for update, first, second, i, j in steps:
            t = updates[update](views[first](arrays[i]), views[second](arrays[j]), t)
        return t

    return program


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_updates_of_overlapping_views(rng):
    for case in range(400):
        program, size = random_updates(rng), rng.choice([4, 40, 130])
        fused = random_values(rng, "float32", (3, size, size))
        single, picks = fused.copy(), rng.integers(0, 3, 3)
        result = lb.fuse(program)(*[fused[k] for k in picks])
        assert_same(result, program(*[single[k] for k in picks]), case)
        assert_same(fused, single, case)


def test_operators(device):
    def f(x, y):
        functions = [operator.add, operator.sub, operator.mul, operator.truediv]
        functions += [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]
        results = [g(a, b) for g in functions for a, b in ((x, y), (x, 2), (2, y))]
        p, q = x > 1, y > 1
        return *results, -x, +x, abs(x), x**2, y**0.5, p & q, p | q, p ^ q, ~p, True & p

    x, y = np.float32([-1, 2, 3, 4]), np.float32([4, 2, 1, 9])
    for fused, expected in zip(lb.fuse(f)(device.put(x), device.put(y)), f(x, y), strict=True):
        assert_same(device.get(fused), expected)


def test_powers():
    x, n = np.float32([0.3, 1.7]), np.int16([-3, 2, 200])
    assert_same(lb.fuse(lambda a: a**1.3)(x), lb.pow(x, 1.3))
    assert_same(lb.fuse(lambda a: 2**a)(x), lb.pow(2, x))
    for exponent in range(7):
        assert_same(lb.fuse(operator.pow)(n, exponent), n**exponent)


def test_slices_are_numpys(rng):
    x = random_values(rng, "float64", (4, 5, 6))
    entries = [0, -1, 2, None, slice(None), slice(1, None), slice(-100, 100, 2), slice(3, 1)]
    entries += [slice(None, None, -1), slice(4, 0, -3), slice(-2, None)]
    for _ in range(200):
        index = [entries[k] for k in rng.integers(len(entries), size=rng.integers(4))]
        if rng.random() < 0.3:
            index.insert(rng.integers(len(index) + 1), ...)
        assert_same(lb.fuse(lambda a, i: a[i].T * 2)(x, tuple(index)), x[tuple(index)].T * 2, index)
    with pytest.raises((IndexError, ValueError), match="4"):
        lb.fuse(lambda a: a[4])(x)


def test_stand_ins_know_their_type(library):
    x = library.put(np.zeros((2, 3), np.float16))
    seen = lb.fuse(lambda a: (a.shape, a.ndim, len(a), (a * 2).dtype, a.T.shape, a.device))(x)
    assert seen == ((2, 3), 2, 2, x.dtype, (3, 2), x.device)


@lb.fuse
def scaled(x, *, shift=0):
    """Scales."""
    return x * SCALE + shift if SCALE > 0 else -x


class Model:
    def __init__(self):
        self.weight = np.array([1.0, 2.0])

    @lb.fuse
    def forward(self, x):
        return scaled(x * self.weight, shift=self.weight)


def test_nothing_goes_stale(monkeypatch):
    model, x = Model(), np.ones(2)
    assert model.forward(x).tolist() == [3, 6]
    model.weight[0] = 10
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert model.forward(x=x).tolist() == [40, 8]
    monkeypatch.setitem(globals(), "SCALE", -1.0)
    assert Model.forward(model, x).tolist() == [-10, -2]


def test_a_fused_function_is_like_a_function():
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Scales.")
    assert str(inspect.signature(scaled)) == "(x, *, shift=0)"
    assert pickle.loads(pickle.dumps(scaled)) is scaled
    x = np.ones(2)
    for f in Model().forward, lb.fuse(adam), lb.grad(scaled):
        arguments = [x.copy() for _ in range(4 if f.__name__ == "adam" else 1)]
        expected = f(*map(np.copy, arguments))
        assert_same(pickle.loads(pickle.dumps(f))(*arguments), expected)


def test_results_keep_their_structure():
    Pair = collections.namedtuple("Pair", ["low", "high"])
    x = np.ones(2)
    result = lb.fuse(lambda a: {"pair": Pair(a - 1, a + 1), "rest": [a, None, 3]})(x)
    assert (result["pair"].low.tolist(), result["pair"].high.tolist()) == ([0, 0], [2, 2])
    assert result["rest"][0] is x
    assert result["rest"][1:] == [None, 3]
    assert scaled(1.5) == 3


def test_a_dataclass_of_results():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Bounds:
        low: object
        rest: object

    f, out = lb.fuse(lambda a: Bounds(a - 1, [Bounds(a + 1, "high")])), np.zeros(2)
    result = f(np.ones(2))
    assert (result.low.tolist(), result.rest[0].low.tolist()) == ([0, 0], [2, 2])
    assert result.rest[0].rest == "high"
    assert f(np.full(2, 5.0), out=Bounds(out, [Bounds(None, None)])).low is out
    assert out.tolist() == [4, 4]


def test_pickling_leaves_a_function_of_the_main_module_as_it_was():
    script = """
    import pickle, cloudpickle, lastbit as lb

    @lb.fuse
    def f(x, k=2, *, shift=1):
        return x * k + shift

    for module in pickle, cloudpickle, pickle:
        data = module.dumps(f)
        vars(f).pop("_findable")  # as in another process
        print(pickle.loads(data)(3.0), f.__qualname__, f.__wrapped__.__qualname__)
    """
    assert run_script(script) == "7.0 f f\n" * 3


@pytest.mark.parametrize(
    "make",
    [
        lambda x, a: x.sum(),
        lambda x, a: lb.sum(x),
        lambda x, a: x[1],
        lambda x, a: a * 2,
        lambda x, a: lb.abs(x[1]).astype("float32"),
        lambda x, a: a,
        lambda x, a: a.copy(),
        lambda x, a: lb.abs(a),
        lambda x, a: x[1, ...],
        lambda x, a: x.sum(keepdims=True),
    ],
)
@pytest.mark.parametrize("update", [operator.iadd, operator.ipow])
def test_in_place_operators_change_arrays_but_not_numpy_scalars(make, update):
    def f(x, a):
        before = make(x, a)
        after = update(before, 2)
        return lb.sum(before), lb.sum(after)

    fused, plain = (g(np.array([1.0, 3]), np.array(5.0)) for g in (lb.fuse(f), f))
    assert_same(np.array(fused), np.array(plain))


@pytest.mark.parametrize("nested", [False, True])
def test_out(nested, device):
    rotate = lb.fuse(lambda x, y: (y, x - y))
    call = (lb.fuse if nested else lambda f: f)(lambda x, y: rotate(x, y, out=(x, y)))
    x, y = device.put(np.float32([5, 7])), device.put(np.float32([1, 2]))
    first, second = call(x, y)
    assert (first is x, second is y) == (True, True)
    assert (device.get(x).tolist(), device.get(y).tolist()) == ([1, 2], [4, 5])
    wide = device.put(np.zeros((3, 2)))
    assert rotate(x, y, out=(None, wide))[1] is wide
    assert device.get(wide).tolist() == [[-3, -3]] * 3


def test_a_refused_call_writes_nothing():
    def f(x):
        x += 1
        return x * 2, x * 3

    x, out = np.ones(4), np.ones(4)
    for error, message, outs in [
        (ValueError, "overlap", (out, out[::-1])),
        (ValueError, "1 entries for 2", out),
        (ValueError, "shape", (out, np.ones(3))),
        (ValueError, "read-only", (out, np.broadcast_to(np.ones(4), 4))),
        (TypeError, "int64", (out, np.ones(4, np.int64))),
    ]:
        with pytest.raises(error, match=message):
            lb.fuse(f)(x, out=outs)
        assert x.tolist() == out.tolist() == [1] * 4


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_16_bit_values_stay_in_float32(dtype, device, rng):
    values = random_values(rng, dtype, 500)
    x, wide = device.put(values), values.astype("float32")
    assert_same(
        device.get(lb.fuse(lambda a: a * a - a / 3)(x)), (wide * wide - wide / 3).astype(dtype)
    )
    stored = (wide / 3).astype(dtype)
    cast, compared = lb.fuse(lambda a, b: ((a / 3).astype("float32"), a / 3 == b))(
        x, device.put(stored)
    )
    assert_same(device.get(cast), stored.astype("float32"))
    assert device.get(compared).all()


def test_an_exception_ends_the_recording():
    with pytest.raises(ZeroDivisionError):
        lb.fuse(lambda x: x * (1 / 0))(np.ones(2))
    assert type(lb.neg(np.ones(2))) is np.ndarray


def test_threads_record_separately():
    with ThreadPoolExecutor(4) as pool:

        @lb.fuse
        def f(x, k):
            y = x + k
            if k < 0:  # another thread computes while this one records
                assert pool.submit(lb.neg, np.ones(1)).result().tolist() == [-1]
            return y * 2

        assert f(np.ones(1), -1).tolist() == [0]
        results = pool.map(lambda k: f(np.ones(50_000), k), range(40))
        assert all((result == 2 + 2 * k).all() for k, result in enumerate(results))


def test_limits():
    def chain(x, steps):
        for _ in range(steps):
            x = x + 1
        return x

    assert lb.fuse(chain, strict=True)(np.zeros(2), 100_000).tolist() == [100_000] * 2
    with pytest.raises(ValueError, match=r"100,?000"):
        lb.fuse(chain, strict=True)(np.zeros(2), 10**9)
    assert lb.fuse(chain)(np.zeros(2), 150_001).tolist() == [150_001] * 2
    assert lb.grad(lambda x: chain(x * x, 99_000))(3.0) == 6

    def total(*arrays):
        return sum(arrays)

    assert lb.fuse(total, strict=True)(*np.ones((10_000, 2))).tolist() == [10_000] * 2
    with pytest.raises(ValueError, match=r"at most \d+ arrays"):
        lb.fuse(total, strict=True)(*np.ones((10_001, 2)))
    assert lb.fuse(total)(*np.ones((10_500, 2))).tolist() == [10_500] * 2
    assert sum(lb.fuse(lambda x: [x * k for k in range(10_500)])(np.ones(1))) == 10_500 * 10_499 / 2


def test_views_nest_to_any_depth():
    def shrink(x):
        for _ in range(4500):
            x = x[1:]
        return x * 2

    assert lb.fuse(shrink)(np.arange(4502.0)).tolist() == [9000, 9002]


def test_printing():
    f = lb.fuse(lambda x, k: (lb.tanh(x), lb.erf(x) * k + lb.erf(x))[1])
    x = np.ones(4, np.float32)
    assert (f.program(x, 2.5).count("erf"), f.program(x, 2.5).count("tanh")) == (1, 0)
    assert f.program(x, 2.5) == f.program(x * 3, 7.25)
    assert "__global__" in f.cuda_source(x, 2.5)


def test_an_element_of_a_numpy_array_is_a_copy():
    def shuffle(x):
        x[0], x[1] = x[1], x[0]
        total = x[0]
        total += x[1]
        x[2] += total
        first, view = x[0], x[0, ...]
        x *= 2
        return lb.add(first, total), lb.add(view, total)

    plain, fused = np.array([1.0, 2, 4]), np.array([1.0, 2, 4])
    assert lb.fuse(shuffle)(fused) == shuffle(plain) == (5, 7)
    assert_same(fused, plain)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_function_on_ever_other_arrays(rng):
    """Its passes are kept between calls, so each call changes something that shapes them."""
    layouts = [lambda x: x, lambda x: x, lambda x: x.T, lambda x: x[::-1]]
    for case in range(30):
        program = random_updates(rng)
        for _ in range(40):
            size = rng.choice([4, 5])
            fused = random_values(rng, rng.choice(["float32", "float64"]), (3, size + 1, size))
            single, picks = fused.copy(), rng.integers(0, [3, 2, 4], (3, 3))
            views = [
                [layouts[how](memory[k, start:][:size]) for k, start, how in picks]
                for memory in (fused, single)
            ]
            assert_same(lb.fuse(program)(*views[0]), program(*views[1]), case)
            assert_same(fused, single, case)


def test_a_repeated_call_is_checked_and_sees_new_numbers():
    f = lb.fuse(lambda x, start, k: lb.add_(x[start:][:2], k) + lb.uniform_like(x[:2], seed=k))
    x = np.zeros(3)
    for start, k in (0, 1), (0, 2), (1, 2), (0, 0):
        expected = x[start:][:2] + k + lb.uniform_like(x[:2], seed=k)
        assert_same(f(x, start, k), expected)
    assert x.tolist() == [3, 5, 2]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(x, 0, 1)


def drawn_weights(x, w):
    return lb.normal_like(x, seed=1) * lb.softplus(w) + lb.exp(x[..., :1])


def updated_weights(x, w):
    x *= lb.exp(w)
    return lb.sum(x, 0), lb.erf(w)


def decayed_weights(x, w):
    y = x * lb.exp(w)
    w *= 0.5
    return y


LARGE_BROADCASTS = [
    lambda x, w: x * lb.lgamma(w) + lb.exp(w),
    lambda x, w: x / lb.sum(x * lb.erf(w), 0, keepdims=True),
    lambda x, w: lb.sum(x * lb.erf(w), -1),
    lambda x, w: lb.sum(x * lb.erf(w)),
    lambda x, w: lb.sum(x * lb.erf(w), 0) * w,
    lambda x, w: x * lb.erf(w) + lb.erf(w)[::-1],
    lambda x, w: lb.add(x[:, ::-1], lb.erf(w), out=x),
    drawn_weights,
    updated_weights,
    decayed_weights,
]


@pytest.mark.parametrize("shape", [(3, 150_001), (2, 3, 70_001), (2, 301, 500), (140_000, 1, 2)])
def test_work_on_a_large_broadcast_operand(shape, rng):
    x, w = random_values(rng, "float32", shape), random_values(rng, "float32", shape[1:])
    if shape[1] == 1:
        w = x[..., :1] / 2
    for case, f in enumerate(LARGE_BROADCASTS):
        fused, single = (x.copy(), w.copy(order="F")), (x.copy(), w.copy())
        outcomes = [(lb.fuse(f)(*fused), *fused), (f(*single), *single)]
        flat = [[*(r if type(r) is tuple else [r]), *rest] for r, *rest in outcomes]
        for actual, expected in zip(*flat, strict=True):
            assert_same(actual, expected, case)
    f, expanded = lb.fuse(LARGE_BROADCASTS[0]), np.broadcast_to(w, shape)
    assert f.program(x, w).count("Pass") == f.program(x, expanded).count("Pass") == 2
    assert_same(f(x, expanded), f(x, w))


@pytest.mark.parametrize("size", [20_011, 1_100_003])
def test_long_rows_of_cheap_steps(size, rng):
    def f(x, y, column):
        x += y * (column * 2 + 1)
        return lb.less(x, y), lb.astype(x, "float64") - y, lb.astype(y, "float16")

    x, y = random_values(rng, "float32", (2, 2, size))
    column, twin = np.float32([[0.5], [3]]), x.copy()
    for fused, single in zip(lb.fuse(f)(x, y, column), f(twin, y, column), strict=True):
        assert_same(fused, single)
    assert_same(x, twin)


def test_steps_with_equal_numbers_merge_while_they_are_equal(rng):
    def f(x, a, b, c):
        return lb.erf(x * a), lb.erf(x * b) + lb.copysign(x, c), lb.copysign(x, a)

    fused, x = lb.fuse(f), random_values(rng, "float32", 50)
    assert fused.program(x, 2, 2, 3).count("erf") == 1
    assert fused.cuda_source(x, 2, 2, 3) == fused.cuda_source(x, 2, 5, 3)
    for numbers in (2, 2, 2), (3, 3, 3), (3, 2, 3), (0.0, 0.0, -0.0), (1, 1, 1):
        assert_same(fused(x, *numbers), f(x, *numbers))
