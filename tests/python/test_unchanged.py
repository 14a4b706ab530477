"""Other packages' functions, fused as they are."""

from pathlib import Path

import lastbit as lb
import numpy as np
import pytest
from support import require, run_script

BENCH = Path(__file__).parents[2] / "bench"
WITH_NO_BREAK = "logsumexp softmax log_softmax trapezoid cumulative_trapezoid"


def test_twenty_functions_agree():
    require("sklearn")
    printed = run_script(f"""
        import sys
        sys.path.insert(0, {str(BENCH)!r})
        import unchanged
        for case in unchanged.cases(1 << 12):
            print(case.name, case.error(), case.counts()[1], sep=";")
    """)
    rows = [line.split(";") for line in printed.splitlines()]
    assert len(rows) == 20
    for name, error, breaks in rows:
        assert float(error) < 16, name
        if name.startswith("transformers") or (
            name.startswith("scipy") and name.rpartition(".")[2] in WITH_NO_BREAK.split()
        ):
            assert breaks == "0", name


def test_scipys_array_api_mode():
    run_script(
        """
        import lastbit as lb, numpy as np, torch
        from scipy import cluster, fft, integrate, signal, special, stats

        x = np.random.default_rng(0).uniform(0.1, 0.9, (5, 8))
        holes = np.where(x > 0.8, np.nan, x)
        for_both = [
            lambda a: special.logsumexp(a, 0, b=a - 0.5, return_sign=True),
            lambda a: special.ndtr(a) + special.xlogy(a, a) + special.rel_entr(a, a * a),
            lambda a: stats.zmap(a, a * a),
            lambda a: stats.gmean(a) + stats.entropy(a) + stats.variation(a),
            lambda a: integrate.simpson(a),
            lambda a: fft.fft(a * 2).real,
            lambda a: cluster.vq.whiten(a),
        ]
        for_numpy = [
            lambda a: special.logsumexp(a, 0, b=x),
            lambda a: special.polygamma(1, a) + special.ellipk(a),
            lambda a: stats.skew(a + holes, nan_policy="omit"),
            lambda a: stats.zscore(a + holes, nan_policy="omit"),
            lambda a: stats.rankdata(a, axis=1) + signal.detrend(a),
        ]
        for functions, a in (for_both + for_numpy, x), (for_both, torch.tensor(x)):
            for k, f in enumerate(functions):
                found, expected = lb.fuse(f)(a), f(a)
                assert type(found) is type(expected), k
                np.testing.assert_allclose(found, expected, 1e-11, 1e-13, err_msg=str(k))
        softmax = lambda a: special.softmax(a, 1) * a
        a = torch.tensor(x, requires_grad=True)
        torch.testing.assert_close(lb.grad(softmax)(a), *torch.autograd.grad(softmax(a).sum(), a))
        """,
        SCIPY_ARRAY_API="1",
    )


def test_the_namespace_of_a_jax_stand_in_records():
    jax = require("jax")

    def f(x):
        xp = x.__array_namespace__()
        y = xp.concat([xp.exp(xp.asarray(x)), xp.where(x > 1, x, xp.zeros_like(x))])
        return xp.sum(xp.reshape(y, (2, -1)) * xp.max(x), axis=0)

    x = jax.numpy.array([0.5, 2.0])
    np.testing.assert_allclose(lb.fuse(f, strict=True)(x), f(x), 1e-6)
    np.testing.assert_allclose(lb.grad(f)(x), jax.grad(lambda x: f(x).sum())(x), 1e-6)
    with pytest.raises(TypeError, match=r"write lb.exp\(x\), or xp.exp"):
        lb.grad(jax.numpy.exp)(x)


def test_a_library_takes_a_stand_in_for_a_tensor():
    torch = require("torch")
    x = torch.tensor([0.5, 2.0], requires_grad=True)

    def f(x):
        return torch.distributions.Normal(x, 2.0, validate_args=True).log_prob(x * x).sum()

    torch.testing.assert_close(*(torch.autograd.grad(g(x), x) for g in (f, lb.fuse(f))))


def test_an_autograd_function_keeps_its_gradient_or_is_refused():
    torch = require("torch")
    from torch.utils.checkpoint import checkpoint

    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)

        @staticmethod
        def backward(ctx, slope):
            return -slope

    reverse = Reversed.apply
    for f in [
        lambda x: Reversed.apply(x * 3) + x,
        lambda x: reverse(lb.exp(x)) + x,
        lambda x: checkpoint(torch.sin, x * 2, use_reentrant=False),
        lambda x: torch.vmap(torch.sin)(torch.as_tensor(x * 2)),
    ]:
        x = torch.tensor([0.5, 2.0], requires_grad=True)
        torch.testing.assert_close(*(torch.autograd.grad(g(x).sum(), x) for g in (f, lb.fuse(f))))
    for f in lambda x: reverse(x), lambda x: reverse(x * 3):
        with pytest.raises(TypeError, match="would lose its gradient"):
            lb.fuse(f, strict=True)(x)
