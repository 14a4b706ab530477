"""The functions that lastbit shares with `scipy.special`, under SciPy's names.

`from lastbit import special` can stand for `from scipy import special`, on real arguments. A
function is here if the list of operations gives it one of SciPy's names, as its own or as an alias.
"""

from collections.abc import Callable as _Callable
from math import inf as _INF
from math import nan as _NAN
from typing import Any as _Any

from lastbit import _functions, _fuse, _reductions

# SciPy's elementwise functions. Its `bernoulli` and `jvp` mean other things than lastbit's.
_SCIPY = """
    agm bdtr bdtrc bdtri bdtrik bdtrin bei beip ber berp besselpoly beta betainc betaincc
    betainccinv betaincinv betaln binom boxcox boxcox1p btdtria btdtrib cbrt chdtr chdtrc chdtri
    chdtriv chndtr chndtridf chndtrinc chndtrix cosdg cosm1 cotdg dawsn digamma ellipe ellipeinc
    ellipk ellipkinc ellipkm1 elliprc elliprd elliprf elliprg elliprj entr erf erfc erfcinv erfcx
    erfi erfinv exp1 exp10 exp2 expi expit expm1 expn exprel fdtr fdtrc fdtri fdtridfd gamma
    gammainc gammaincc gammainccinv gammaincinv gammaln gammasgn gdtr gdtrc gdtria gdtrib gdtrix
    huber hyp0f1 hyp1f1 hyp2f1 hyperu i0 i0e i1 i1e inv_boxcox inv_boxcox1p iv ive j0 j1 jn jv jve
    k0 k0e k1 k1e kei keip ker kerp kl_div kn kolmogi kolmogorov kv kve log1p log_expit log_ndtr
    loggamma logit modstruve multigammaln nbdtr nbdtrc nbdtri nbdtrik nbdtrin ncfdtr ncfdtri nctdtr
    nctdtrit ndtr ndtri ndtri_exp owens_t pdtr pdtrc pdtri pdtrik poch polygamma powm1 pseudo_huber
    psi rel_entr rgamma round sinc sindg smirnov smirnovi softplus spence stdtr stdtridf stdtrit
    struve tandg tklmbda voigt_profile wright_bessel wrightomega xlog1py xlogy y0 y1 yn yv yve zeta
    zetac
"""
_OURS = {n for name, (_, aliases) in _functions.OPERATIONS.items() for n in (name, *aliases)}

__all__ = sorted(_OURS.intersection(_SCIPY.split()))
globals().update({name: getattr(_functions, name) for name in __all__})
__all__ += ["log_softmax", "logsumexp", "softmax"]


def multigammaln(a: _Any, d: int) -> _Any:
    """`lastbit.mvlgamma`. Outside the domain it is NaN, where SciPy raises an error."""
    return _functions.mvlgamma(a, d)


def zeta(x: _Any, q: _Any = None, out: _Any = None) -> _Any:
    """Hurwitz's zeta function, `lastbit.zeta`."""
    if q is None:
        raise TypeError("zeta: q is needed; Riemann's function is zeta(x, 1), for x > 1 only")
    return _functions.zeta(x, q, out=out)


def softmax(x: _Any, axis: _Any = None) -> _Any:
    """`lastbit.softmax`, over any axes, and by default over all."""
    return _reductions.reduce("softmax", x, axis)


def log_softmax(x: _Any, axis: _Any = None) -> _Any:
    """`lastbit.log_softmax`, over any axes, and by default over all."""
    return _reductions.reduce("log_softmax", x, axis)


def logsumexp(
    a: _Any, axis: _Any = None, b: _Any = None, keepdims: bool = False, return_sign: bool = False
) -> _Any:
    """log Σ b · exp(a). With `return_sign`, that of the sum's magnitude, and its sign."""
    if b is None and not return_sign:
        return _reductions.logsumexp(a, axis, keepdims)
    return _weighted(a, 1 if b is None else b, axis, keepdims, return_sign)


def _weighted_logsumexp(a: _Any, b: _Any, axis: _Any, keepdims: bool, return_sign: bool) -> _Any:
    """The terms of the greatest a are added apart, or they would round the small ones away."""
    f, total = _functions, _reductions.sum
    counted = _fuse.stop_gradient(f.where(f.equal(b, 0), -_INF, a))
    largest = (total if 0 in counted.shape else _reductions.max)(counted, axis, True)
    shift = f.where(f.isfinite(largest), largest, 0)
    powers = f.exp(f.sub(a, shift))
    terms = f.mul(b, f.where(f.logical_or(f.isfinite(powers), f.not_equal(b, 0)), powers, 0))
    is_large = f.equal(counted, largest)
    large, rest = (total(f.where(is_large, *pair), axis, True) for pair in ((terms, 0), (0, terms)))
    whole, ratio = f.add(large, rest), f.div(rest, large)
    apart = f.add(f.log(f.abs(large)), f.log1p(ratio))
    result = f.add(f.where(f.less(f.abs(ratio), 0.5), apart, f.log(f.abs(whole))), shift)
    results = [result, f.sign(whole)] if return_sign else [f.where(f.less(whole, 0), _NAN, result)]
    results = [total(y, axis, keepdims) for y in results]  # of one term each
    return tuple(results) if return_sign else results[0]


_weighted = _fuse.Fused(_weighted_logsumexp, "logsumexp")


def __getattr__(name: str) -> _Callable[..., _Any]:
    raise AttributeError(f"lastbit.special has no {name}; its __all__ lists what it has")
