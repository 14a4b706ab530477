"""The `cdf` and `icdf` that torch.distributions has under the override."""

import contextlib
from collections.abc import Callable
from typing import Any

from torch import distributions

from lastbit import _functions as lb
from lastbit._fuse import fuse
from lastbit.torch import _private

Method = Callable[[Any, Any], Any]


def _of_counts(tail: Method) -> Method:
    return lambda d, k: lb.where(k < 0, 0, tail(d, lb.floor(lb.clamp_min(k, 0))))


def _held(parameter: Any, is_edge: Any) -> Any:
    """At an edge of the support the cdf does not depend on it, but the chain rule gives 0 · ∞."""
    return lb.where(is_edge, parameter.detach(), parameter)


def _standardised(d: Any, x: Any) -> Any:
    return (x - d.loc) / _held(d.scale, lb.isinf(x))


def _of_trials(by_successes: Callable[..., Any], by_failures: Callable[..., Any]) -> Method:
    """Of k, the total count, and the chance of a success or of a failure."""

    @fuse
    def from_logits(k: Any, count: Any, logits: Any) -> Any:
        """The smaller chance, since the other may round to 1."""
        rare_failures = by_failures(k, count, lb.sigmoid(-logits))
        return lb.where(logits > 0, rare_failures, by_successes(k, count, lb.sigmoid(logits)))

    def tail(d: Any, k: Any) -> Any:
        # The parameter that was given comes first. The other is computed on demand.
        if next(name for name in vars(d) if name in ("probs", "logits")) == "logits":
            return from_logits(k, d.total_count, d.logits)
        return by_successes(k, d.total_count, d.probs)

    return _of_counts(tail)


# Chi2 is a Gamma. Beyond the support, which only validation refuses, a cdf is 0 or 1.
_CDFS: dict[type, Method] = {
    distributions.Normal: lambda d, x: lb.ndtr(_standardised(d, x)),
    distributions.Gamma: lambda d, x: lb.gammainc(
        d.concentration, lb.clamp_min(_held(d.rate, (x == 0) | lb.isinf(x)) * x, 0)
    ),
    distributions.Beta: lambda d, x: lb.betainc(
        d.concentration1, d.concentration0, lb.clamp(x, 0, 1)
    ),
    distributions.StudentT: lambda d, x: lb.stdtr(d.df, _standardised(d, x)),
    distributions.FisherSnedecor: lambda d, x: lb.fdtr(d.df1, d.df2, lb.clamp_min(x, 0)),
    distributions.Poisson: _of_counts(lambda d, k: lb.pdtr(k, d.rate)),
    distributions.Binomial: _of_trials(
        lambda k, n, p: lb.bdtr(lb.minimum(k, n), n, p),
        lambda k, n, q: lb.where(k >= n, 1, lb.bdtrc(n - k - 1, n, q)),
    ),
    # PyTorch counts successes, and its number of failures may be any real number.
    distributions.NegativeBinomial: _of_trials(
        lambda k, n, p: lb.betaincc(k + 1, n, p), lambda k, n, q: lb.betainc(n, k + 1, q)
    ),
}
_ICDFS: dict[type, Method] = {
    distributions.Normal: lambda d, p: d.loc + d.scale * lb.ndtri(p),
    distributions.Gamma: lambda d, p: lb.gammaincinv(d.concentration, p) / d.rate,
    distributions.Beta: lambda d, p: lb.betaincinv(d.concentration1, d.concentration0, p),
    distributions.StudentT: lambda d, p: d.loc + d.scale * lb.stdtrit(d.df, p),
    distributions.FisherSnedecor: lambda d, p: lb.fdtri(d.df1, d.df2, p),
}


def _method(name: str, formula: Method) -> Method:
    def method(self: Any, value: Any) -> Any:
        if name == "cdf":
            _private.validate_sample(self, value)
        return formula(self, value)

    method.__name__ = name
    return method


def extend(undo: contextlib.ExitStack) -> None:
    for name, formulas in (("cdf", _CDFS), ("icdf", _ICDFS)):
        for kind, formula in formulas.items():
            if name in vars(kind):
                undo.callback(setattr, kind, name, vars(kind)[name])
            else:
                undo.callback(delattr, kind, name)
            setattr(kind, name, _method(name, formula))
