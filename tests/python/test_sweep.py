"""The accuracy tools themselves: they catch planted errors, and their commands work."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gmpy2
import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.command import accuracy
from lastbit.accuracy.devices import Arrays, gpu_arrays
from lastbit.accuracy.measure import Reference, Worst
from lastbit.accuracy.samples import samples
from lastbit.accuracy.spec import Spec, all_specs

from tools.sweep import exhaustive
from tools.sweep.command import sweep
from tools.sweep.exhaustive import Sweep
from tools.sweep.results import Finding, Record, Results, checksum

ROOT = Path(__file__).parents[2]
SPECS = all_specs()
SWEEP = Sweep(step=16411, seed=3)
INPUTS = np.uint32(SWEEP.first) + np.arange(SWEEP.count, dtype=np.uint32) * np.uint32(SWEEP.step)
INPUTS = INPUTS.view(np.float32)
LARGEST = sys.float_info.max


@pytest.mark.parametrize(
    ("dtype", "truth", "result", "error"),
    [
        ("float64", "1.5", 1.5 + 2**-51, 2),
        ("float64", "0x1.00000000000004p0", 1, 0.25),
        ("float64", "0x0.fffffffffffffep0", 1, 0.25),  # the ULP is the truth's, not the result's
        ("float64", "1", 1 - 2**-53, 1),  # a truth that is a float must be hit
        ("float64", "0x1.00000000000004p0", 1 - 2**-53, 1),
        ("float64", "0x3p-1076", 0, 0.75),
        ("float64", "0x1.fffffffffffffcp1023", math.inf, 0.25),
        ("float64", "0x1.fffffffffffffcp1023", LARGEST, 0.75),
        ("float64", "0x1p1024", LARGEST, math.inf),
        ("float64", "0x1p5000", math.inf, 0),
        ("float64", "0x1p-5000", -0.0, math.inf),
        ("float32", "0x1p-149", 0, 1),
        ("float32", "0x1p128", math.inf, 0),
        ("float32", "-0", 0, math.inf),
        ("float32", "1", math.nan, math.inf),
        ("float32", "nan", 1, math.inf),
        ("float32", "nan", math.nan, 0),
        ("float16", "0x1.001p0", 1, 0.25),
        ("bfloat16", "0x1.01p0", 1, 0.5),
    ],
)
def test_the_measure(dtype, truth, result, error):
    spec = Spec("constant", lambda _: gmpy2.mpfr(truth, 0, 16 if "x" in truth else 10), ())
    assert Reference(spec, [np.ones(1, dtype)]).errors(np.array([result]).astype(dtype)) == [error]


def test_the_faithful_neighbour_fails_in_16_bits_only():
    for dtype, passes in ("float16", False), ("float32", True):
        x = np.ones(1, dtype)
        nearest = np.array([math.e]).astype(dtype)
        other = np.nextafter(nearest, x * (3 if float(nearest[0]) < math.e else 2))
        assert (Reference(SPECS["exp"], [x]).worst(other).share < 1) == passes


def test_samples_are_the_same_on_every_machine():
    spec = Spec("any", gmpy2.exp, [(-3, 5), (0, 1)], [[(7, 9), (2, 3)]], [0.3])
    assert (
        checksum(*samples(spec, "float64", 1000), *samples(spec, "float32", 1000))
        == "976d6cdb566d6266"
    )


def test_the_full_sweep_has_every_pattern_once():
    full, ends = Sweep(), []
    for part in full.parts[0], full.parts[31], full.parts[-1]:
        blocks = [x[[0, -1]].view(np.uint32).tolist() for x, _ in full._blocks(part, Arrays())]
        assert [first for first, _ in blocks] == [part, *(last + 1 for _, last in blocks[:-1])]
        ends.append(blocks[-1][1] + 1)
    assert ends == [full.parts[1], full.parts[32], 2**32]


def planted(name, at, change):
    """The function, but with its float32 results at the inputs `at` changed."""

    def function(x, out=None):
        y = getattr(lb, name)(x, out=out)
        if x.dtype == np.float32:
            hit = np.isin(x.view(np.uint32), np.float32(at).view(np.uint32))
            y[hit] = change(y[hit])
        return y

    return function


def near(value):
    with np.errstate(invalid="ignore"):
        return INPUTS[np.nanargmin(abs(INPUTS.astype(float) - value))]


def moved(y):
    return (y.view(np.int32) + 2).view(np.float32)


@pytest.mark.parametrize(
    ("name", "at", "change"),
    [
        ("exp", INPUTS[0], moved),
        ("exp", near(-100), moved),
        ("exp", near(-1e30), np.negative),
        ("exp", near(100), lambda y: np.finfo(y.dtype).max),
        ("exp", near(3), lambda y: np.nan),
        ("exp", INPUTS[np.isnan(INPUTS)][-1], lambda y: 0),
        ("log", near(-3), lambda y: np.inf),
        ("tanh", near(-1e-42), moved),
        ("lgamma", near(-7.3), moved),
    ],
)
def test_a_sweep_finds_one_wrong_result(name, at, change):
    right = SWEEP.run(0, getattr(lb, name), Arrays(), SPECS[name])
    wrong = SWEEP.run(0, planted(name, at, change), Arrays(), SPECS[name])
    assert right.count == wrong.count == INPUTS.size
    assert right.worst.share < 1 <= wrong.worst.share
    np.testing.assert_equal(wrong.worst.arguments, [float(at)])
    assert wrong.checksum != right.checksum


def test_mpfr_judges_results_near_a_zero_of_lgamma(monkeypatch):
    monkeypatch.setattr(exhaustive, "SMALLEST_JUDGED", 0.01)
    found = SWEEP.run(0, planted("lgamma", near(2), moved), Arrays(), SPECS["lgamma"])
    assert found.worst.arguments == (near(2),)
    assert found.worst.error > 1


def test_a_wrong_float64_function_is_noticed():
    def function(x, out=None):
        return lb.exp(x, out=out) if x.dtype == np.float32 else lb.exp(x) * (1 + 2**-26)

    with pytest.raises(ArithmeticError, match="by the float64 function"):
        SWEEP.run(0, function, Arrays(), SPECS["exp"])


def test_checksums_see_signs_of_zero_but_not_of_nan():
    def swept(function):
        return SWEEP.run(0, function, Arrays(), None).checksum

    nans, underflows = INPUTS[np.isnan(INPUTS)], INPUTS[INPUTS < -200]
    assert swept(planted("exp", nans, np.negative)) == swept(lb.exp)
    assert swept(planted("exp", underflows[:2], np.negative)) != swept(lb.exp)
    assert checksum(np.array([0.0, np.nan])) == checksum(np.array([0.0, -np.nan]))
    assert checksum(np.array([0.0, np.nan])) != checksum(np.array([-0.0, np.nan]))


def test_a_sweep_finds_the_same_with_any_blocks_and_on_the_gpu(monkeypatch):
    expected = SWEEP.run(0, lb.lgamma, Arrays(), SPECS["lgamma"])
    monkeypatch.setattr(exhaustive, "CPU_BLOCK", 3 * exhaustive.ROW)
    for arrays in filter(None, (Arrays(), Arrays(pytest.importorskip("torch")), gpu_arrays())):
        assert SWEEP.run(0, lb.lgamma, arrays, SPECS["lgamma"]) == expected


GOOD = Finding(5, "a", "x", Worst(0.9, (1.0,), 2.0, 2.0, 1))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (replace(GOOD, checksum="b"), "checksums differ: avx2 a, cuda b"),
        (replace(GOOD, inputs_checksum="y"), "different inputs"),
        (replace(GOOD, worst=replace(GOOD.worst, error=1)), "not under 1 ULP"),
        (replace(GOOD, worst=replace(GOOD.worst, error=math.inf)), "inf ULP at 0x1.0"),
    ],
)
def test_results_of_separate_runs_are_checked_together(other, message, tmp_path, capsys):
    file, page = tmp_path / "results", tmp_path / "page"
    check = ["--devices", "--results", str(file), "--page", str(page)]
    for device, found in ("avx2", GOOD), ("cuda", other):
        Results(file).add(Record("exp", "float32", "some", device, found))
    assert sweep(check) == 1
    assert message in capsys.readouterr().out
    assert not page.exists()
    Results(file).add(Record("exp", "float32", "some", "cuda", GOOD))
    assert sweep(check) == 0
    assert "| `exp` | 0.900 | `0x1p+0` |" in page.read_text()


def test_the_sweep_command_runs_every_target_and_resumes(tmp_path):
    file = tmp_path / "results"
    options = f"arcsin sqrt --step 65537 --samples 500 --no-peers --results {file}".split()
    options += ["--dtypes", "float32", "float64", "--devices", *lb.targets()]
    subprocess.run([sys.executable, "-m", "tools.sweep", *options], check=True, cwd=ROOT)
    groups = Results(file).groups
    assert [key[0] for key in groups] == ["asin"] * 3 + ["sqrt"]
    for (function, *_), group in groups.items():
        assert list(group) == lb.targets() + ["numpy"] * (function == "sqrt")
        assert sum(bool(record.found.worst) for record in group.values()) == (function == "asin")
    before = file.read_text()
    assert sweep([*options, "--resume"]) == 0
    assert file.read_text() == before


def test_the_accuracy_command_draws_a_plot(tmp_path, capsys):
    picture = tmp_path / "out.png"
    options = ["erfinv", "--samples", "500", "--range", "-9e-1", "1", "--plot", str(picture)]
    assert accuracy(options) == 0
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert {"lastbit", "SciPy", "PyTorch"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("command", "line", "message"),
    [
        (accuracy, "erfnv", "try erfinv"),
        (accuracy, "erf --range 2 1", "LOW < HIGH"),
        (accuracy, "erf --plot missing/out.png", "in a folder that exists"),
        (sweep, "erf --step 0", "at least 1"),
        (sweep, "--devices", "nothing to check"),
    ],
)
def test_bad_command_lines(command, line, message, capsys):
    with pytest.raises(SystemExit):
        command(line.split())
    assert message in capsys.readouterr().err
