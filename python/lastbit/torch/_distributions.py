"""The `cdf` and `icdf` that torch.distributions has under the override."""

import contextlib
from collections.abc import Callable
from typing import Any

from torch import distributions

from lastbit import _functions as lb
from lastbit.torch import _private

Method = Callable[[Any, Any], Any]


def _of_counts(tail: Method) -> Method:
    return lambda d, k: lb.where(k < 0, 0, tail(d, lb.floor(lb.clamp_min(k, 0))))


# Chi2 is a Gamma. Beyond the support, which only validation refuses, a cdf is 0 or 1.
_CDFS: dict[type, Method] = {
    distributions.Normal: lambda d, x: lb.ndtr((x - d.loc) / d.scale),
    distributions.Gamma: lambda d, x: lb.gammainc(d.concentration, lb.clamp_min(d.rate * x, 0)),
    distributions.Beta: lambda d, x: lb.betainc(
        d.concentration1, d.concentration0, lb.clamp(x, 0, 1)
    ),
    distributions.StudentT: lambda d, x: lb.stdtr(d.df, (x - d.loc) / d.scale),
    distributions.FisherSnedecor: lambda d, x: lb.fdtr(d.df1, d.df2, lb.clamp_min(x, 0)),
    distributions.Poisson: _of_counts(lambda d, k: lb.pdtr(k, d.rate)),
    distributions.Binomial: _of_counts(
        lambda d, k: lb.bdtr(lb.minimum(k, d.total_count), d.total_count, d.probs)
    ),
    # PyTorch counts successes, and its number of failures may be any real number.
    distributions.NegativeBinomial: _of_counts(
        lambda d, k: lb.betaincc(k + 1, d.total_count, d.probs)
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
