"""What a release stored opens and runs. The files in stored/ are never written again."""

import contextlib
import json
import lzma
import pickle
import pickletools
import random
import re
import zlib
from pathlib import Path

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest
import torch
from lastbit import _core
from lastbit.torch import _operator, _steps, _stored

RELEASED = Path(__file__).parent / "stored/0.1.0"
CASES = pickle.loads(lzma.decompress((RELEASED / "cases.pickle.xz").read_bytes()))
MANUAL = (Path(__file__).parents[2] / "docs/stored-programs.md").read_text()
EXAMPLE = re.search(r"```text\n(.*?)```", MANUAL, re.DOTALL)[1]


def array(dtype, shape, data):
    return np.frombuffer(data, dtype).reshape(shape).copy()


def tensor(dtype, shape, data):
    return torch.frombuffer(bytearray(data), dtype=getattr(torch, dtype)).reshape(shape)


def assert_as_then(got, expected, label="", exact=False):
    """A formula's last bits may change between releases."""
    if isinstance(got, torch.Tensor):
        data = got.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
        got = array(str(got.dtype).removeprefix("torch."), got.shape, data)
    got = np.asarray(got)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
    if exact or "float" not in got.dtype.name:
        assert got.tobytes() == expected.tobytes(), label
        return
    tolerance = float(ml_dtypes.finfo(got.dtype).eps) * (1 if got.itemsize == 2 else 64)
    np.testing.assert_allclose(
        got.astype(float), expected.astype(float), tolerance, tolerance, err_msg=label
    )


def sealed(body):
    return f"{body}end {zlib.adler32(body.encode()):#x}\n".encode()


def body_of(text):
    return text[: text.rindex("end 0x")]


@pytest.mark.parametrize("name", ["exported", "strict", "dynamic"])
def test_released_exports_run_and_differentiate(name):
    x, *expected = np.load(RELEASED / f"{name}.npz").values()
    module = torch.export.load(RELEASED / f"{name}.pt2").module()
    results = module(torch.from_numpy(x))
    for k, (got, then) in enumerate(zip(results, expected, strict=True)):
        assert_as_then(got, then, exact=k == 3)  # the draws
    if name == "dynamic":
        x = torch.linspace(-1, 1, 42).reshape(7, 6).requires_grad_()
        [slope] = torch.autograd.grad(module(x)[0].sum(), x)
        torch.testing.assert_close(slope, torch.autograd.grad((x.erf() * x).sum(), x)[0])


def test_released_pickles_of_functions():
    x = np.array([0.25, 0.5])
    today = [lb.erfinv, lb.erf_, lb.sum, lb.lgamma, lb.derivative(lb.erf), lb.grad(lb.xlogy, 1)]
    loaded = pickle.loads((RELEASED / "functions.pickle").read_bytes())
    for count, then, now in zip([1, 1, 1, 1, 1, 2], loaded, today, strict=True):
        assert_as_then(then(*[x.copy()] * count), np.asarray(now(*[x.copy()] * count)), exact=True)

    for name, function in pickle.loads(CASES["names"]).items():
        assert function is getattr(lb, name)
    for name, (data, inputs, expected) in CASES["functions"].items():
        results = pickle.loads(data)(*[array(*x) for x in inputs])
        results = results if isinstance(results, tuple) else (results,)
        for got, then in zip(results, expected, strict=True):
            assert_as_then(got, array(*then), name)


def test_released_recordings_of_every_operation_and_step():
    for name, (data, inputs, expected, facts) in CASES["recordings"].items():
        upgraded = pickle.loads(data)
        again = pickle.loads(pickle.dumps(upgraded))
        assert again.serialise() == upgraded.serialise(), name
        assert (again.weak_results, again.holds_fresh_seed, again.elementwise) == facts, name
        arrays = [array(*x) for x in inputs]
        for got, then in zip(again.run(arrays) + arrays, expected, strict=True):
            assert_as_then(got, array(*then), name, exact=name.startswith(("draws", "casts")))


def test_a_retired_operation_keeps_its_values_and_derivative():
    lines = "v0 float64[4] = input\nv1 float64[4] = input\nv2 float64[4] = load v0\n"
    lines += "v3 float64[4] = load v1\nv4 float64[4] = apply product_or_zero v2 v3\nresult v4\n"
    recording = _core.Recording.deserialise(sealed(f"lastbit program 1\n{lines}"))
    x, y = np.array([0, 0, 2, np.nan]), np.array([np.inf, -3, 4, 0])
    assert recording.run([x, y])[0].tobytes() == np.array([0.0, 0, 8, 0]).tobytes()
    slope = lb.grad(lambda x, y: recording.replay([x, y])[0])(x, y)
    assert slope[1:3].tolist() == [-3, 4]


def test_released_texts_of_every_kind():
    for text, tensors, numbers, expected in CASES["texts"]:
        arguments = [tensor(*x) for x in tensors], [tensor(*x) for x in numbers]
        for version in text, _stored.encode(*_stored.decode(text)):
            for got, then in zip(_operator.RUN(version, *arguments), expected, strict=True):
                assert_as_then(got, array(*then), text)


def test_every_released_call_is_still_known():
    for home, names in CASES["calls"].items():
        entries = [[home, name, [], []] for name in names]
        tape = {"kind": "Tape", "name": "f", "entries": entries, "results": []}
        assert len(_stored.decode(json.dumps([tape, []]))[0].entries) == len(names)


def test_the_manuals_examples():
    x = np.arange(12, dtype=np.float32).reshape(4, 3) / 8
    [got] = _core.Recording.deserialise(EXAMPLE.encode()).run([x])
    assert_as_then(got, lb.sum(lb.erf(x[:, 1:]) * 2, axis=1), exact=True)
    text = re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1]
    assert_as_then(_operator.RUN(text, [torch.from_numpy(x)], [])[0], lb.pow(x, 2.5), exact=True)


def test_a_new_export_has_a_version_and_names_its_operations(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return lb.fuse(lambda v: lb.sum(lb.erfinv(v) * 2, 0))(x)

    x = torch.rand(2, 3)
    torch.export.save(torch.export.export(Model(), (x,), strict=False), tmp_path / "new.pt2")
    program = torch.export.load(tmp_path / "new.pt2")
    [text] = [node.args[0] for node in program.graph.nodes if node.target is _operator.RUN]
    assert json.loads(text)["version"] == 1
    assert "erfinv" in text
    assert torch.equal(program.module()(x), Model()(x))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("program 1", "program 2", "format version 2.*upgrade lastbit"),
        ("lastbit", "other", "no lastbit program"),
        ("erf", "owens_t9", "line 5: .*no operation owens_t9.*newer version"),
        ("= load", "= fetch", "unknown step fetch"),
        ("v4 float32", "v4 float8", "unknown dtype float8"),
        ("result", "return", "unknown statement"),
        ("erf v2", "erf v3", "v3 is not defined"),
        ("erf v2", "erf v1", "without a load"),
        ("erf v2", "erf v2 v2", "erf takes 1"),
        ("v4 float32", "v4 int32", "expected int32, not float32"),
        ("0x40000000", "0x140000000", "too many bits"),
        ("starts[0,1]", "starts[0,2]", "leaves the array"),
        ("starts[0,1]", "starts[-1,1]", "starts outside"),
        ("axes[0,1]", "axes[0,0]", "axis"),
        ("v6 float32[4]", "v6 float32[2]", "wrong shape"),
        ("v4 float32[]", "v4 float32[3]", "does not broadcast"),
        ("[4,3]", "[4,-3]", "shape|extent"),
        ("apply mul", "apply mvlgamma v3 v3\nv6 float32[] = apply mul", "must be a number"),
        ("result v6", "store v0 v6", "does not broadcast"),
    ],
)
def test_bad_programs_are_refused_by_cause(old, new, message):
    with pytest.raises(ValueError, match=f"^stored program: .*({message})"):
        _core.Recording.deserialise(sealed(body_of(EXAMPLE).replace(old, new)))


ROWS = """lastbit program 1
v0 float32[4,3] = input
v1 float32[4,3] = load v0
v2 float32[4,3] = scan add v1 axes[1] reversed
v3 float32[] = reduce maximum v2 axes[0,1]
v4 float32[3] = reduce mul v2 axes[0]
result v3
result v4
"""


def test_reductions_and_scans_in_the_text():
    x = np.arange(-3, 9, dtype=np.float32).reshape(4, 3)
    prefixes = x[:, ::-1].cumsum(1)[:, ::-1]
    recording = _core.Recording.deserialise(sealed(ROWS))
    assert recording.serialise() == sealed(ROWS)
    assert [y.tolist() for y in recording.run([x])] == [prefixes.max(), prefixes.prod(0).tolist()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("maximum", "median", "no combiner median.*newer version"),
        ("maximum", "sub", "sub does not combine float32"),
        ("float32", "float16", "add does not combine float16"),
        ("scan add", "scan maximum", "a scan is a sum or a product"),
        ("axes[1]", "axes[0,1]", "along one axis"),
        ("axes[1]", "axes[]", "along one axis"),
        ("axes[1]", "axes[2]", "axis"),
        ("maximum", "mul", "a product is over one axis"),
        ("axes[0]\n", "axes[1]\n", "wrong shape"),
        ("v2 float32[4,3]", "v2 float32[4]", "shape"),
        ("add v1", "add v0", "without a load"),
        ("reversed", "backwards", "line 4"),
    ],
)
def test_bad_reductions_and_scans_are_refused_by_cause(old, new, message):
    with pytest.raises(ValueError, match=f"^stored program: .*({message})"):
        _core.Recording.deserialise(sealed(ROWS.replace(old, new)))


@pytest.mark.parametrize("name", lb._reductions.__all__)
def test_each_reduction_and_its_gradient_can_be_stored(name):
    f = getattr(lb, name)
    assert pickle.loads(pickle.dumps(f)) is f
    is_exact = name in ("any", "all", "count_nonzero", "argmax", "argmin")
    functions = [f] if is_exact else [f, lb.grad(lambda x, axis: lb.sin(f(x, axis)))]
    x = np.linspace(-1, 2, 15).reshape(5, 3)
    for function in functions:
        recording, _ = _core.record(function, name, (x, 0), {})
        [got] = pickle.loads(pickle.dumps(recording)).run([x])
        assert_as_then(got, function(x, 0), exact=True)


def test_damaged_reductions_never_crash():
    words = re.split(r"([ \n,\[\]])", ROWS)
    others = ["-1", "0", "1", "2", "4", "v1", "v3", "int64", "uint8", "bool", "fmax", "sum", "scan"]
    outcomes = [
        run_if_accepted(sealed("".join([*words[:k], word, *words[k + 1 :]])))
        for k in range(0, len(words), 2)
        for word in others
    ]
    assert 0 < np.mean(outcomes) < 0.5


def test_any_cut_or_changed_byte_is_refused():
    good = EXAMPLE.encode()
    for k in range(len(good)):
        for bad in good[:k], good[:k] + bytes([good[k] ^ 1]) + good[k + 1 :]:
            with pytest.raises(ValueError, match=r"^stored program"):
                _core.Recording.deserialise(bad)


def run_if_accepted(data):
    """Whether it was. What the reader lets through must then run."""
    try:
        recording = _core.Recording.deserialise(data)
    except ValueError:
        return False
    if all(np.prod(shape, dtype=float) < 1e4 for shape in shapes_in(recording)):
        with contextlib.suppress(ValueError):  # such as an output that overlaps itself
            recording.run([np.ones(shape, dtype) for dtype, shape in recording.input_types])
    return True


def shapes_in(recording):
    return map(json.loads, re.findall(r"(\[[\d,]*\]) =", recording.serialise().decode()))


def test_damage_that_no_checksum_sees_never_crashes():
    names = ["windows vjp jvp", "slices apart", "stores", "draws float16", "batched", "sums int8"]
    rng = random.Random(1)
    outcomes = []
    for name in names:
        pickled = CASES["recordings"][name][0]
        binary = max(filter(lambda x: isinstance(x, bytes), strings_in(pickled)), key=len)
        words = re.split(r"([ \n,\[\]])", body_of(pickle.loads(pickled).serialise().decode()))
        for _ in range(300):
            damaged = bytearray(binary)
            damaged[rng.randrange(len(binary))] = rng.choice([0, 1, 2, 3, 7, 11, 255])
            outcomes.append(run_if_accepted(bytes(damaged)))
            k = 2 * rng.randrange(len(words) // 2)
            alike = [word for word in [*words, "-1", "9"] if word[:1] == words[k][:1]]
            word = rng.choice(["-1", "0", "1", "2", "3"] if words[k].isdigit() else alike)
            outcomes.append(run_if_accepted(sealed("".join([*words[:k], word, *words[k + 1 :]]))))
        assert not any(run_if_accepted(binary[:k]) for k in range(0, len(binary), 7))
    assert 0.1 < np.mean(outcomes) < 0.9


def strings_in(pickled):
    return [argument for _, argument, _ in pickletools.genops(pickled)]


CALL = {"kind": "call", "function": "erf", "out": False}


def calls(*entries):
    return {"kind": "calls", "name": "f", "calls": entries, "results": []}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2.*upgrade lastbit"),
        ({"version": None}, "unknown text"),
        ({"inputs": [["matrix", None]]}, "unknown input"),
        ({"steps": {"kind": "loop"}}, "unknown steps"),
        ({"steps": CALL | {"function": "function"}}, "no call lastbit.function"),
        ({"steps": {"kind": "vjp", "of": CALL, "inputs": [0], "results": [0]}}, "positions"),
        ({"steps": calls(["os.system", [], {}])}, "no call os.system"),
        ({"steps": calls(["lastbit.erf", [["entry", 0]], {}])}, "positions"),
        ({"steps": calls(["lastbit.erf", [["dtype", "load"]], {}])}, "unknown argument"),
        ({"steps": {"kind": "program", "name": "f", "elementwise": False, "text": ""}}, "no last"),
    ],
)
def test_bad_texts_are_refused_by_cause(change, message):
    text = json.dumps({"version": 1, "steps": CALL, "inputs": [["tensor", None]]} | change)
    with pytest.raises(ValueError, match=f"^stored program: .*{message}"):
        _operator.RUN(text, [torch.ones(2)], [])


@pytest.mark.parametrize(
    "text", ["", "{", "3", "[]", "[1, 2]", "[" * 5000, '[{"kind":1},[]]'], ids=len
)
def test_texts_that_are_no_programs(text):
    with pytest.raises(ValueError, match=r"^stored program: damaged"):
        _stored.decode(text)


def test_each_kind_of_steps_is_stored_with_all_its_fields():
    """A new kind or field needs a place in _stored.py and in the manual."""

    def kinds(base):
        return [base, *(kind for below in base.__subclasses__() for kind in kinds(below))]

    assert {kind.__name__: getattr(kind, "__match_args__", ()) for kind in kinds(_steps.Steps)} == {
        "Steps": (),
        "Single": ("name", "has_out"),
        "Recorded": ("name", "recording"),
        "Tape": ("name", "entries", "results"),
        "Derived": ("inner",),
        "Into": ("inner", "places"),
        "Pure": ("inner",),
        "Vjp": ("inner", "wanted", "given"),
        "Jvp": ("inner", "wanted", "given"),
    }
