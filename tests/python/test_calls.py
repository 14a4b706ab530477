"""The forms of a call, for every public function."""

import inspect
import pickle
import subprocess
import sys
import threading

import lastbit as lb
import numpy as np
import pytest
from support import assert_same, special_values

MEMORY = {"copy", "astype", "clone", "contiguous", "fill_", "zero_"}
FUNCTIONS = {f.__name__: f for f in (getattr(lb, name) for name in lb._functions.__all__)}
OPERATIONS = sorted(name for name in FUNCTIONS.keys() - MEMORY if not name.endswith("_"))


def arguments_for(name, rng, place):
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    names = [p for p in parameters if p not in ("out", "equal_nan")]
    if name.startswith("bitwise"):
        return {p: place.put(rng.integers(0, 9, (3, 7))) for p in names}
    return {p: 2 if p == "p" else place.put(rng.uniform(0.6, 0.9, (3, 7))) for p in names}


@pytest.mark.parametrize("name", OPERATIONS)
def test_all_forms_agree(name, device, rng):
    function = FUNCTIONS[name]
    arguments = arguments_for(name, rng, device)
    expected = device.get(function(*arguments.values()))
    assert expected.shape == (3, 7)
    assert_same(device.get(function(**arguments)), expected)
    assert_same(device.get(lb.fuse(function)(**arguments)), expected)

    out = device.put(np.zeros_like(expected))
    assert function(*arguments.values(), out=out) is out
    assert_same(device.get(out), expected)

    if expected.dtype != bool and name != "where":
        first = next(iter(arguments.values()))
        assert FUNCTIONS[f"{name}_"](**arguments) is first
        assert_same(device.get(first), expected)


def test_functions_pickle_and_are_documented():
    for name, function in FUNCTIONS.items():
        assert pickle.loads(pickle.dumps(function)) is function
        assert name in lb.__all__
        assert name in MEMORY or "Error: " in function.__doc__
    assert str(inspect.signature(lb.clamp)) == "(x, min=None, max=None, *, out=None)"
    assert str(inspect.signature(lb.add_)) == "(x, y)"
    assert lb.clip is lb.clamp
    assert not hasattr(lb, "chain")


@pytest.mark.parametrize("limits", [{}, {"min": -1}, {"max": 1}, {"min": None, "max": 1}])
def test_clamp_limits_are_optional(limits, library):
    values = np.float32([-2, 0, 2])
    expected = np.clip(values, limits.get("min"), limits.get("max"))
    x = library.put(values)
    assert lb.clamp(x, **limits) is not x
    assert_same(library.get(lb.clamp(x, **limits)), expected)
    assert lb.clamp_(x, **limits) is x
    assert_same(library.get(x), expected)


def test_results_belong_to_the_callers_library(library):
    x = library.put(np.float32([[1, 4], [9, 16]]))
    y = lb.sqrt(x.T)
    assert (type(y), y.dtype, y.device) == (type(x), x.dtype, x.device)
    assert library.strides(y) == (1, 2)
    assert library.get(y).tolist() == [[1, 3], [2, 4]]


def test_memory_functions(library):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    x = library.put(values)
    assert lb.contiguous(x) is x
    assert library.strides(lb.contiguous(x.T)) == (2, 1)
    assert_same(library.get(lb.contiguous(x.T)), values.T)
    assert library.strides(lb.clone(x.T)) == (1, 3)
    for dtype in ("int8", library.dtype("int8")):
        assert_same(library.get(lb.astype(x.T, dtype)), values.T.astype("int8"))
    out = library.put(np.zeros((2, 2, 3), np.int16))
    assert lb.copy(x, out=out) is out
    assert_same(library.get(out), np.int16([values, values]))
    twin = lb.clone(x)
    assert lb.fill_(x, 2.5) is x
    lb.zero_(x[:, 1])
    assert library.get(x).tolist() == [[2.5, 0, 2.5]] * 2
    assert_same(library.get(twin), values)


def test_numbers_alone_give_a_number():
    for result, expected in [
        (lb.sqrt(4), 2.0),
        (lb.add(0.1, 0.2), 0.1 + 0.2),
        (lb.less(1, 2.5), True),
        (lb.sqrt(2**200), 2.0**100),
        (lb.neg(10**400), -np.inf),
    ]:
        assert (type(result), result) == (type(expected), expected)


def test_run_time(set_threads):
    set_threads(3)
    assert lb.get_num_threads() == 3
    with pytest.raises(ValueError, match="set_num_threads"):
        set_threads(0)
    assert lb.targets()[-1] == "scalar"
    assert lb.target() in lb.info()


def test_no_other_library_is_imported():
    code = (
        "import sys, lastbit as lb; lb.erf([0.5]); lb.grad(lb.erf)(0.5);"
        "print({'torch', 'jax', 'cupy', 'pandas', 'scipy', 'ml_dtypes'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_long_call_releases_the_gil():
    x = np.zeros(1 << 20)
    ran_meanwhile = threading.Event()
    gate = threading.Lock()
    gate.acquire()
    other = threading.Thread(target=lambda: gate.acquire() and ran_meanwhile.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so only a release lets the other thread run
    try:
        other.start()
        gate.release()
        released = any(lb.erf_(x) is x and ran_meanwhile.is_set() for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert released


def test_calls_keep_no_references():
    x, out = np.ones(4), np.ones(4)
    fused = lb.fuse(lambda a: (a * x, a))
    before = sys.getrefcount(x), sys.getrefcount(out), sys.getrefcount(x.dtype)
    for _ in range(50):
        lb.add(x, np.float64(1))
        lb.add(x, [1], out=out)
        fused(x, out=(out, None))
    assert (sys.getrefcount(x), sys.getrefcount(out), sys.getrefcount(x.dtype)) == before


@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_a_scalar_gives_the_bits_of_an_array(kind):
    values = np.append(special_values(kind), np.array([0.3, -2.5, 7, 40], kind))
    for name, (family, _) in lb._functions.OPERATIONS.items():
        if len(inspect.signature(getattr(lb, name)).parameters) == 2 and family != "bitwise":
            found = [getattr(lb, name)(kind(x)) for x in values]
            assert {type(y) for y in found} in ({kind}, {bool}, {np.bool}), name
            assert_same(np.array(found), getattr(lb, name)(values), name)
