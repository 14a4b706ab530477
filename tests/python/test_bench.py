"""The benchmark compares like with like, and judges by the right target. Nothing here is timed."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from lastbit.bench import case as rows
from lastbit.bench import gpu, tables
from lastbit.bench.arrays import LAYOUTS
from lastbit.bench.candidates import candidates, operands
from lastbit.bench.case import Case, rows_of
from lastbit.bench.command import bench
from lastbit.bench.functions import all_functions
from lastbit.bench.results import OURS, USUAL, Result, Run
from lastbit.bench.suites import draw, magnitudes

pytestmark = pytest.mark.usefixtures("set_threads")


@pytest.mark.parametrize("name", all_functions())
def test_peers_compute_the_same_function(name):
    function = all_functions()[name]
    case = Case(name, "float64", 1 << 13, output="out=" if function.takes_out else "fresh")
    results = {k: np.asarray(each.call()).copy() for k, each in candidates(case).items()}
    ours = results.pop(OURS)
    assert len(results) == len(function.peers) > 0
    for theirs in results.values():
        if function.family == "random":
            np.testing.assert_allclose(
                [theirs.mean(), theirs.std()], [ours.mean(), ours.std()], atol=0.1
            )
        else:
            np.testing.assert_allclose(theirs, ours, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", ["gammainc", "chdtr", "pdtr", "stdtr", "fdtr", "bdtr", "nbdtr"])
@pytest.mark.parametrize("scalars", [False, True])
def test_variates_follow_their_distribution(name, scalars):
    case = Case(name, "float64", 1 << 13, distribution="variates", scalars=scalars)
    for each in candidates(case).values():
        quartiles = np.quantile(np.asarray(each.call()), [0.25, 0.5, 0.75])
        np.testing.assert_allclose(quartiles, [0.25, 0.5, 0.75], atol=0.03)


def test_scalar_parameters_reach_every_candidate():
    case = Case("zeta", "float64", 1 << 13, scalars=True)
    (s, q), _ = operands(case)
    for each in candidates(case).values():
        np.testing.assert_allclose(each.call(), scipy.special.zeta(s[0], q), rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_have_about_the_size_asked_for(layout):
    (x, y), out = operands(Case("add", "float32", 10_007, layout))
    assert x.shape == y.shape == out.shape
    assert 9_000 < y.size <= 10_007
    assert y.flags.c_contiguous == (layout in ("contiguous", "offset"))
    assert operands(Case("add", "float32", 1, layout))[1].size >= 1


def test_a_call_in_place_starts_from_the_same_values():
    ours = candidates(Case("exp", "float32", 100, output="in place"))[OURS]
    ours.prepare()
    first = ours.call().copy()
    ours.prepare()
    np.testing.assert_array_equal(ours.call(), first)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (Case("erf", "float32", 1 << 14), [rows.SPECIAL]),
        (Case("exp", "float32", 1 << 14), [rows.UNARY]),
        (Case("exp", "float32", 1 << 14, distribution="magnitude", span=(1, 2)), [rows.MAGNITUDE]),
        (Case("erf", "float32", 1 << 14, avx2=True), [rows.AVX2]),
        (Case("erf", "bfloat16", 1 << 14), [rows.HALVES]),
        (Case("erf", "float32", 1 << 24), [rows.PAST_CACHE]),
        (Case("erf", "float32", 8), [rows.EIGHT]),
        (Case("kv", "float64", 1 << 14, scalars=True), [rows.DISTRIBUTION]),
        (Case("add", "float32", 1 << 14, other="float16"), [rows.LAYOUT]),
        (Case("copy", "float32", 1 << 14, other="float16"), [rows.EXACT]),
    ],
)
def test_targets(case, expected):
    assert rows_of(case) == expected


def test_a_draw_follows_from_its_seed():
    assert draw(50, 1, [], []) == draw(50, 1, [], []) != draw(50, 2, [], [])


def test_a_draw_reaches_the_tails_and_the_ends_of_the_exponents():
    cases = [case for case in draw(600, 1, ["erfc"], ["float32"], ["numpy"]) if case.span]
    ranges = [case.span for case in cases if case.distribution == "range"]
    assert min(low for low, _ in ranges) < -5
    assert max(low for low, _ in ranges) > 6
    sizes = [abs(case.span[0]) for case in cases if case.distribution == "magnitude"]
    assert min(sizes) < 1e-20
    assert max(sizes) > 1e20


def test_magnitudes_are_one_binade_inside_the_domain():
    cases = list(magnitudes(["logit"]))
    for case in cases:
        (x,), _ = operands(case)
        assert 0 < case.span[0] <= x.min() < x.max() <= 2 * case.span[0] <= 1
    assert any(case.span[1] < np.finfo(case.dtype).smallest_normal for case in cases)


@pytest.mark.parametrize(("peer", "ratio"), [(1, 0.5), (20, 2)])
def test_a_magnitude_has_the_easier_of_its_two_targets(peer, ratio):
    assert Result("sin", "float32", 8, "", [], 1, {OURS: 10, "A": peer, USUAL: 5}).ratio == ratio


@pytest.mark.parametrize("interface", ["cupy", "torch-cuda"])
def test_a_gpu_is_drawn_only_where_it_can_run(interface, monkeypatch):
    for is_there in False, True:
        monkeypatch.setattr(gpu, "can_run", lambda _, answer=is_there: answer)
        cases = [case for case in draw(100, 1, [], []) if case.interface == interface]
        assert bool(cases) == is_there
        assert all(rows_of(case) == [rows.GPU] for case in cases)


@pytest.mark.parametrize("interface", ["cupy", "torch-cuda"])
@pytest.mark.parametrize("layout", ["offset", "sliced rows", "permuted", "broadcast column"])
def test_gpu_candidates_compute_on_the_same_values(interface, layout):
    if not gpu.can_run(interface):
        pytest.skip(f"{interface} has no GPU")
    case = Case("hypot", "float32", 5000, layout, interface=interface)
    found = candidates(case)
    assert len(found) > 1
    for each in found.values():
        np.testing.assert_allclose(each.call().tolist(), np.hypot(*operands(case)[0]), rtol=1e-6)


def test_summary_of_saved_results(tmp_path):
    results = [
        Result("erf", "float32", 8, "", [rows.SPECIAL.name], 2, {OURS: 1, "A": ratio, "B": 99})
        for ratio in (2, 8)
    ]
    Run("command", "machine", results).save(tmp_path / "run.json")
    line = tables.summary(Run.load(tmp_path / "run.json").results).splitlines()[-1]
    cells = [cell.strip() for cell in line.split("|")[3:-1]]
    assert cells == ["4.00×", "2.00× erf, float32", "0 of 2", "missed"]


def test_an_unknown_function_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit):
        bench(["-f", "erfinf"])
    assert "try erfinv" in capsys.readouterr().err


@pytest.mark.parametrize("library", ["NumPy", "numexpr", "PyTorch"])
def test_peers_compute_the_same_workloads(library, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    workloads = importlib.import_module("workloads")
    for each in workloads.WORKLOADS:
        if each.is_random or not workloads.can_run(each, library, each.dtype):
            continue
        calls = [workloads.bind(each, name, 256, "float64", "cpu") for name in (OURS, library)]
        with np.errstate(all="ignore"):
            ours, theirs = ([flat(call()) for _ in range(2)][1] for call in calls)
        # PyTorch's gradient is NaN where that of a branch not taken is.
        known = np.isfinite(theirs) | (each.name != "log improvement, gradient")
        assert known.mean() > 0.5, each.name
        tolerances = each.tolerance, each.tolerance / 100
        np.testing.assert_allclose(theirs[known], ours[known], *tolerances, err_msg=each.name)


def test_peers_compute_the_same_reductions(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    reductions = importlib.import_module("reductions")
    x = np.random.default_rng(0).standard_normal((4, 5))
    for name in reductions.NAMES:
        ours, *theirs = (reductions.bind(name, k, x, 0)() for k in (OURS, "NumPy", "PyTorch"))
        for y in theirs:
            np.testing.assert_allclose(flat(y), flat(ours), 1e-12, err_msg=name)


def flat(result):
    if isinstance(result, tuple):
        return np.concatenate([flat(each) for each in result])
    return np.array(result.tolist()).ravel()


def test_the_command_runs_without_mpfr():
    run = "import runpy, sys; sys.modules.update(gmpy2=None, flint=None);"
    run += "runpy.run_module('lastbit', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", run, "bench", "-f", "erfnv"], capture_output=True)
    assert b"erfinv" in done.stderr
