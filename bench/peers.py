"""Each peer under lastbit's names, so that the examples' own text runs on all of them."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.special

Function = Callable[..., Any]
# (f, args) -> f's output, and a function from a cotangent to a gradient per argument
Pullback = Callable[[Function, Sequence[Any]], tuple[Any, Function]]


def _names(module: Any, special: Any, **own: Function) -> SimpleNamespace:
    plain = ["exp", "log", "log1p", "sqrt", "where", "minimum", "maximum", "nextafter", "sum"]
    plain += ["mean", "cumsum"]
    names = {name: getattr(module, name) for name in plain}
    names |= {
        name: getattr(special, name) for name in ("erfinv", "erfcx", "ndtr", "ndtri", "logsumexp")
    }
    names |= {"lgamma": special.gammaln, "clamp": module.clip}
    # One branch of the two that the whole domain needs; the examples stay on it.
    names["log1mexp"] = lambda x: module.log(-module.expm1(x))
    return SimpleNamespace(**names | own)


def _gradients(pullback: Pullback, ones_like: Function) -> dict[str, Function]:
    def value_and_grad(f: Function, argnums: int | tuple[int, ...] = 0) -> Function:
        places = argnums if isinstance(argnums, tuple) else (argnums,)

        def run(*args: Any) -> tuple[Any, Any]:
            def of_watched(*watched: Any) -> Any:
                chosen = {place: watched[k] for k, place in enumerate(places)}
                return f(*[chosen.get(k, x) for k, x in enumerate(args)])

            value, pull = pullback(of_watched, [args[k] for k in places])
            gradients = pull(ones_like(value))
            return value, gradients if isinstance(argnums, tuple) else gradients[0]

        return run

    def grad(f: Function, argnums: int | tuple[int, ...] = 0) -> Function:
        return lambda *args: value_and_grad(f, argnums)(*args)[1]

    def forward_and_backward(f: Function, args: Sequence[Any], dy: Any) -> tuple[Any, Any]:
        value, pull = pullback(f, args)
        return value, pull(dy)

    # No argument of a `derivative` in the examples is broadcast, so it equals `grad`.
    return {"derivative": grad} | {
        f.__name__: f for f in (grad, value_and_grad, forward_and_backward)
    }


def numpy_names() -> SimpleNamespace:
    rng = np.random.Generator(np.random.SFC64(0))

    def derivative(f: Function, k: int) -> Function:
        def difference(*args: Any) -> Any:
            step = args[k] * np.finfo(args[k].dtype).eps ** (1 / 3)
            above, below = (f(*args[:k], args[k] + h, *args[k + 1 :]) for h in (step, -step))
            return (above - below) / (2 * step)

        return difference

    return _names(
        np,
        scipy.special,
        uniform_like=lambda x, seed: rng.random(x.shape, x.dtype),
        log_kv=lambda v, x: np.log(scipy.special.kve(v, x)) - x,
        log_betainc=lambda *args: np.log(scipy.special.betainc(*args)),
        log_gammaincc=lambda *args: np.log(scipy.special.gammaincc(*args)),
        log_poch=lambda x, n: scipy.special.gammaln(x + n) - scipy.special.gammaln(x),
        stdtrit=scipy.special.stdtrit,
        take_along_axis=np.take_along_axis,
        derivative=derivative,
    )


def torch_names(compiled: bool) -> SimpleNamespace:
    import torch

    def by_autograd(f: Function, args: Sequence[Any]) -> tuple[Any, Function]:
        is_nested = any(x.requires_grad for x in args)
        leaves = [x if x.requires_grad else x.detach().requires_grad_() for x in args]
        value = f(*leaves)
        return value, partial(torch.autograd.grad, value, leaves, create_graph=is_nested)

    def by_transform(f: Function, args: Sequence[Any]) -> tuple[Any, Function]:
        """The compiler gets both passes as one graph."""
        value, pull, *_ = torch.func.vjp(f, *args)
        return value, pull

    return _names(
        torch,
        torch.special,
        gelu=torch.nn.functional.gelu,
        silu=torch.nn.functional.silu,
        rsqrt=torch.rsqrt,
        take_along_axis=torch.take_along_dim,
        normal_like=lambda x, seed: torch.randn_like(x),
        nextafter=lambda x, y: torch.nextafter(x, x.new_full((), y)),
        uniform_like=lambda x, seed: torch.rand_like(x),
        bernoulli_like=lambda x, p, seed: torch.empty_like(x).bernoulli_(p),
        **_gradients(by_transform if compiled else by_autograd, torch.ones_like),
    )


def jax_names() -> SimpleNamespace:
    import jax
    import jax.scipy.special
    from jax import random

    def pullback(f: Function, args: Sequence[Any]) -> tuple[Any, Function]:
        return jax.vjp(f, *args)

    return _names(
        jax.numpy,
        jax.scipy.special,
        gelu=partial(jax.nn.gelu, approximate=False),
        silu=jax.nn.silu,
        rsqrt=jax.lax.rsqrt,
        take_along_axis=jax.numpy.take_along_axis,
        normal_like=lambda x, seed: random.normal(random.key(seed), x.shape, x.dtype),
        log_betainc=lambda *args: jax.numpy.log(jax.scipy.special.betainc(*args)),
        log_gammaincc=lambda *args: jax.numpy.log(jax.scipy.special.gammaincc(*args)),
        uniform_like=lambda x, seed: random.uniform(random.key(seed), x.shape, x.dtype),
        bernoulli_like=lambda x, p, seed: random.uniform(random.key(seed), x.shape, "float32") < p,
        **_gradients(pullback, jax.numpy.ones_like),
    )
