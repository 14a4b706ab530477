"""The cdf and icdf of torch.distributions under the override."""

import lastbit as lb
import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit
from torch import distributions as d
from torch.autograd import gradcheck, gradgradcheck

# The parameters, the same law in SciPy, and some values.
CONTINUOUS = {
    d.Normal: ((1.0, 2.0), stats.norm(1, 2), [-60.0, 0.3, 4.0]),
    d.Gamma: ((2.5, 3.0), stats.gamma(2.5, scale=1 / 3), [1e-30, 0.3, 2.0]),
    d.Chi2: ((3.5,), stats.chi2(3.5), [1e-30, 0.3, 9.0]),
    d.Beta: ((2.5, 0.7), stats.beta(2.5, 0.7), [1e-30, 0.3, 0.9]),
    d.StudentT: ((3.5, 1.0, 2.0), stats.t(3.5, 1, 2), [-1e9, 0.3, 4.0]),
    d.FisherSnedecor: ((3.5, 6.0), stats.f(3.5, 6), [1e-30, 0.3, 4.0]),
}
DISCRETE = {
    d.Poisson: ((70.0,), stats.poisson(70), [0.0, 60.0, 90.0]),
    (lambda p: d.Binomial(90, p)): ((0.7,), stats.binom(90, 0.7), [0.0, 60.0, 90.0]),
    d.NegativeBinomial: ((30.5, 0.7), stats.nbinom(30.5, 0.3), [0.0, 60.0, 90.0]),
    (lambda x: d.Binomial(90, logits=x)): ((0.8,), stats.binom(90, expit(0.8)), [0.0, 60.0, 90.0]),
    (lambda n, x: d.NegativeBinomial(n, logits=x)): (
        (30.5, -0.8),
        stats.nbinom(30.5, expit(0.8)),
        [0.0, 6.0, 20.0],
    ),
}
LAWS = CONTINUOUS | DISCRETE


def doubles(values, device="cpu", **options):
    return torch.tensor(values, dtype=torch.float64, device=device, **options)


@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.__name__)
def test_values_and_derivatives(law, torch_device):
    numbers, reference, points = LAWS[law]
    parameters = [doubles(x, torch_device, requires_grad=True) for x in numbers]
    x = doubles(points, torch_device)
    with lb.torch.override():
        p = law(*parameters).cdf(x).detach()
        np.testing.assert_allclose(p.cpu(), reference.cdf(points), rtol=1e-12)
        checked = [lambda *own: law(*own).cdf(x[1:])]
        if law in CONTINUOUS:
            quantiles = law(*parameters).icdf(p).detach()
            np.testing.assert_allclose(quantiles.cpu(), points, rtol=1e-12)
            checked.append(lambda *own: law(*own).icdf(p[1:]))
            assert gradcheck(law(*parameters).cdf, x[1:].requires_grad_())
        for function in checked:
            assert gradcheck(function, parameters, check_forward_ad=True)
            assert gradgradcheck(function, parameters)


def test_logits_keep_a_chance_that_rounds_to_one():
    logit, k = torch.tensor(30.0), torch.tensor(4.0)
    binomial = d.Binomial(5, logits=logit)
    assert binomial.probs == 1
    with lb.torch.override():
        found = [binomial.cdf(k), d.NegativeBinomial(1.0, logits=logit).cdf(k)]
    np.testing.assert_allclose(found, 5 * expit(-30), rtol=1e-6)


def test_no_parameter_moves_the_edges_of_the_support():
    a = torch.tensor(0.5, requires_grad=True)
    line, ray = torch.tensor([-torch.inf, torch.inf]), torch.tensor([0, torch.inf])
    with lb.torch.override():
        for p in d.Normal(a, a).cdf(line), d.StudentT(a, a, a).cdf(line), d.Gamma(a, a).cdf(ray):
            assert (p.tolist(), torch.autograd.grad(p.sum(), a)[0]) == ([0, 1], 0)


def test_beyond_the_support():
    one, x = torch.tensor(1.0), torch.tensor([-1.5, 1e30])
    unchecked = {"validate_args": False}
    laws = [kind(one, one, **unchecked) for kind in (d.Gamma, d.Beta, d.FisherSnedecor)]
    laws += [kind(3, one / 2, **unchecked) for kind in (d.Binomial, d.NegativeBinomial)]
    with lb.torch.override():
        for law in [*laws, d.Poisson(one, **unchecked)]:
            assert law.cdf(x).tolist() == [0, 1]
        assert d.Poisson(one, **unchecked).cdf(one * 1.5) == d.Poisson(one).cdf(one)
        with pytest.raises(ValueError, match="support"):
            d.Beta(one, one, validate_args=True).cdf(x)


def test_leaving_restores_everything():
    kinds = [kind for kind in vars(d).values() if isinstance(kind, type)]
    before = [dict(vars(kind)) for kind in kinds]
    with lb.torch.override():
        assert d.LogNormal(0.0, 1.0).cdf(torch.tensor(1e-4)) > 0
    assert [dict(vars(kind)) for kind in kinds] == before
    with pytest.raises(NotImplementedError):
        d.Beta(1.0, 1.0).cdf(torch.tensor(0.5))
