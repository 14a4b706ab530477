"""The functions that lastbit shares with `scipy.special`, under SciPy's names.

`from lastbit import special` can stand for `from scipy import special`, on real arguments. A
function is here if the list of operations gives it one of SciPy's names, as its own or as an alias.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from lastbit import _functions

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


def multigammaln(a: _Any, d: int) -> _Any:
    """`lastbit.mvlgamma`. Outside the domain it is NaN, where SciPy raises an error."""
    return _functions.mvlgamma(a, d)


def zeta(x: _Any, q: _Any = None, out: _Any = None) -> _Any:
    """Hurwitz's zeta function, `lastbit.zeta`."""
    if q is None:
        raise TypeError("zeta: q is needed; Riemann's function is zeta(x, 1), for x > 1 only")
    return _functions.zeta(x, q, out=out)


def __getattr__(name: str) -> _Callable[..., _Any]:
    raise AttributeError(f"lastbit.special has no {name}; its __all__ lists what it has")
