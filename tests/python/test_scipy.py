"""`lastbit.special`, and SciPy's own tests of its functions, read from the installed SciPy."""

import inspect
import itertools
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import lastbit as lb
import numpy as np
import pytest
import scipy.special
from lastbit import special

MODULES = """basic bdtr cdflib data digamma erfinv exponential_integrals gamma gammainc logit ndtr
    logsumexp ndtri_exp pdtr spfun_stats zeta"""

OVER_AXES = ["log_softmax", "logsumexp", "softmax"]

# SciPy's tests that lastbit fails on purpose, by a pattern of their names.
DIFFERENCES = {
    "betainc_domain_errors": "wants `errstate` to raise an error",
    r"factorial_scalar_corner_cases\[1\.1-": "wants the last bit of SciPy's own gamma",
    "erfcinv at midpoint": "erfcinv(1) is +0, and SciPy's is -0",
}


def test_every_shared_function_is_offered():
    shared = {name for name in lb.__all__ if name in scipy.special.__all__}
    assert set(special.__all__) == shared - {"bernoulli", "jvp"}  # which mean other things there
    assert not hasattr(special, "bernoulli")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(set(special.__all__) - {"multigammaln", *OVER_AXES}))
def test_values_at_the_edges_are_scipys(name):
    theirs = getattr(scipy.special, name)
    edges = [0.0, -0.0, 1, -1, 0.25, -2.5, 3, np.inf, np.nan] + [-np.inf] * (name != "gammaln")
    edges = edges[2:] if name == "stdtrit" else edges  # at p = 0, SciPy's sign is wrong
    arity = getattr(theirs, "nin", 1 + (name in ("polygamma", "zeta")))
    *leading, last = [2.0] * (arity - 1) + [np.array(edges)]
    np.testing.assert_allclose(
        getattr(special, name)(*leading, last), theirs(*leading, last), 1e-12, 1e-15
    )


@pytest.mark.parametrize("name", OVER_AXES)
def test_reductions_have_scipys_signatures_and_defaults(name, rng):
    ours, theirs = getattr(special, name), getattr(scipy.special, name)
    defaults = [
        [(p.name, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (ours, theirs)
    ]
    assert defaults[0] == defaults[1]
    x = rng.standard_normal((3, 4, 5))
    for args in (), (1,), ((0, -1),):
        for f in ours, lb.fuse(ours, strict=True):
            np.testing.assert_allclose(f(x, *args), theirs(x, *args), 1e-13, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("return_sign", [False, True])
def test_logsumexp_with_weights(return_sign, rng):
    values, weights = [-np.inf, -700, -30, 0, 1000, np.inf, np.nan], [-2, -1, 0, 1]
    pairs = np.array(list(itertools.product(values, values, weights, weights)))
    # SciPy has NaN where a term overflows, though it has no weight or it cancels.
    vanish = (pairs[:, 2:] == 0).any(1) | (pairs[:, 2:].sum(1) == 0)
    pairs = pairs[(pairs[:, :2] < 1000).all(1) | ~vanish]
    cases = [(pairs[:, :2], 1, pairs[:, 2:])]
    cases += [(np.ones((0, 2)), 0, np.ones(2))] * (not return_sign)  # SciPy's sign of nothing is -1
    cases += [(rng.random(4, "float32"), None, rng.random((3, 1), "float32"), True), (pairs, 1)]
    for args in cases:
        ours, theirs = (
            m.logsumexp(*args, return_sign=return_sign) for m in (special, scipy.special)
        )
        np.testing.assert_allclose(ours, theirs, 4 * np.finfo(args[0].dtype).eps, strict=True)
    assert special.logsumexp(np.array([np.inf, np.nan, 2]), b=np.array([0, 0, 1])) == 2

    a, b = np.array([1.0, 0, 1, 3]), np.array([1.0, 2, 3, 0])
    slopes = lb.grad(lambda a, b: special.logsumexp(a, b=b), (0, 1))(a, b)
    np.testing.assert_allclose(slopes, np.array([b, b**0]) * np.exp(a) / (b @ np.exp(a)))


def test_riemanns_zeta_is_refused():
    with pytest.raises(TypeError, match=r"zeta\(x, 1\)"):
        special.zeta(0.5)


def test_scipys_own_tests(tmp_path):
    report = tmp_path / "report.json"
    run = subprocess.run([sys.executable, __file__, report], capture_output=True, text=True)
    calls, passed, failed = json.loads(report.read_text())
    unexpected = [name for name in failed if not any(re.search(d, name) for d in DIFFERENCES)]
    assert not unexpected, run.stdout
    assert all(any(re.search(d, name) for name in failed) for d in DIFFERENCES)
    assert len(passed) > 200
    assert len(calls) > 0.9 * len(special.__all__)


class Substitute:
    """lastbit's function in the place of SciPy's, which keeps the calls that lastbit refuses."""

    def __init__(self, name, calls):
        self.name, self.calls, self.theirs = name, calls, getattr(scipy.special, name)

    def __getattr__(self, name):
        return getattr(self.theirs, name)

    def __hash__(self):
        return hash(self.theirs)  # for SciPy's tables of functions

    def __eq__(self, other):
        return other is self or other is self.theirs

    def __repr__(self):
        return self.name

    def __call__(self, *args, **options):
        try:
            y = getattr(special, self.name)(*args, **options)
        except TypeError:
            return self.theirs(*args, **options)
        self.calls[self.name] += 1
        return y if isinstance(y, tuple) else np.asarray(y)[()]


class Selection:
    """A plugin of pytest's that runs the tests that name one of the functions."""

    def __init__(self):
        self.outcomes = {"passed": [], "failed": [], "skipped": []}

    def pytest_collection_modifyitems(self, items):
        names = re.compile(rf"\b({'|'.join(special.__all__)})\b")
        items[:] = [
            item
            for item in items
            if names.search(item.name + inspect.getsource(item.function))
            and not any(mark.name in ("slow", "xslow") for mark in item.iter_markers())
        ]

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            self.outcomes[report.outcome].append(report.nodeid.rpartition("/")[2])


if __name__ == "__main__":
    calls, selection = Counter(), Selection()
    for name in special.__all__:
        substitute = Substitute(name, calls)
        for home in scipy.special, scipy.special._ufuncs:
            if getattr(home, name, None) is substitute.theirs:
                setattr(home, name, substitute)
    folder = Path(scipy.special.__file__).parent / "tests"
    files = [str(folder / f"test_{name}.py") for name in MODULES.split()]
    options = [
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        "-c",
        "/dev/null",
        "--disable-warnings",
    ]
    pytest.main([*files, *options, f"--rootdir={folder}"], plugins=[selection])
    passed, failed, _ = selection.outcomes.values()
    Path(sys.argv[1]).write_text(json.dumps([calls, passed, failed]))
