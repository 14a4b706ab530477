"""The functions that are timed: where their arguments lie, and what the peers call them."""

import importlib
import importlib.util
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

import lastbit as lb
from lastbit._functions import OPERATIONS

LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy", "torch": "PyTorch"}
LIBRARIES |= {"cupy": "CuPy", "cupyx.scipy": "cupyx"}

Interval = tuple[float, float]

# A path in the library, or a function of the library's module and then of the arguments.
Spelling = str | Callable[..., Any]


@dataclass(frozen=True)
class Function:
    name: str
    family: str  # special, distribution, elementary, exact, memory, random or other
    typical: Sequence[Interval]  # one per array
    peers: Mapping[str, Spelling]
    regions: Sequence[Sequence[Interval]] = ()
    numbers: tuple[float, ...] = ()  # the arguments after the arrays
    takes_out: bool = True

    @property
    def is_unary(self) -> bool:
        """Whether it is a transcendental function of one argument."""
        return self.family in ("special", "elementary") and len(self.typical) == 1

    @property
    def usual(self) -> Interval:
        """The whole usual range of its first argument, with the tails."""
        return _USUAL.get(self.name, self.typical[0])

    def ours(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(lb, self.name)
        return function

    def peer(self, library: str) -> Callable[..., Any]:
        module, spelling = importlib.import_module(library), self.peers[library]
        return (
            attrgetter(spelling)(module) if isinstance(spelling, str) else partial(spelling, module)
        )


@cache
def is_installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


def _erf_grad(m: Any, x: Any, dy: Any, out: Any = None) -> Any:
    y = m.exp(-x * x)
    y *= 2 / math.sqrt(math.pi)
    return m.multiply(y, dy, out=out)


def _log1mexp(m: Any, x: Any, out: Any = None) -> Any:
    return m.log(-m.expm1(x), out=out)


def _elu(m: Any, x: Any, alpha: Any, out: Any = None) -> Any:
    """PyTorch's own takes no tensor for alpha."""
    return m.add(alpha * m.expm1(x.clip(max=0)), x.clip(min=0), out=out)


def _copy(_: Any, x: Any, out: Any) -> Any:
    out[...] = x
    return out


def _log_of(name: str, m: Any, *args: Any, out: Any = None) -> Any:
    return np.log(getattr(m.special, name)(*args), out=out)


def _torch_gamma(name: str, m: Any, a: Any, x: Any, out: Any = None) -> Any:
    """PyTorch's functions take no number for a shape."""
    shape = x.new_full((), a) if isinstance(a, float) else a
    y = getattr(m.special, name.removeprefix("log_"))(shape, x, out=out)
    return y.log_() if name.startswith("log_") else y


def _with_counts(name: str, m: Any, k: Any, n: Any, p: Any, out: Any = None) -> Any:
    """SciPy warns at each element whose counts are floats, which takes most of its time."""
    k, n = (np.int64(x) if isinstance(x, float) else x.astype(int) for x in (k, n))
    return getattr(m.special, name)(k, n, p, out=out)


# Compositions where a peer has no such function, and spellings that take out=.
_BETTER: dict[str, dict[str, Spelling]] = {
    "erf_grad": {"numpy": _erf_grad, "torch": _erf_grad},
    "log1mexp": {"numpy": _log1mexp, "torch": _log1mexp},
    "rsqrt": {"numpy": lambda m, x, out=None: m.reciprocal(m.sqrt(x, out=out), out=out)},
    "trigamma": {
        "scipy": lambda m, x, out=None: m.special.zeta(2, x, out=out),
        "torch": lambda m, x, out=None: m.polygamma(1, x, out=out),
    },
    "polygamma": {"torch": lambda m, n, x, out=None: m.polygamma(2, x, out=out)},
    "log_iv": {"scipy": lambda m, v, x, out=None: np.add(np.log(m.special.ive(v, x)), x, out)},
    "log_kv": {"scipy": lambda m, v, x, out=None: np.subtract(np.log(m.special.kve(v, x)), x, out)},
    "gammainc": {"torch": partial(_torch_gamma, "gammainc")},
    "gammaincc": {"torch": partial(_torch_gamma, "gammaincc")},
    **{
        f"log_{name}": {
            "scipy": partial(_log_of, name),
            "torch": partial(_torch_gamma, f"log_{name}"),
        }
        for name in ("gammainc", "gammaincc")
    },
    "log_betainc": {"scipy": partial(_log_of, "betainc")},
    "log_betaincc": {
        "scipy": lambda m, a, b, x, out=None: _log_of("betainc", m, b, a, 1 - x, out=out)
    },
    **{
        name: {"scipy": partial(_with_counts, name)}
        for name in ("bdtr", "bdtrc", "nbdtr", "nbdtrc")
    },
    "log_poch": {
        "scipy": lambda m, x, n, out=None: np.subtract(
            m.special.gammaln(x + n), m.special.gammaln(x), out
        ),
        "torch": lambda m, x, n, out=None: m.sub(
            m.lgamma(x + n), m.lgamma(m.as_tensor(x)), out=out
        ),
    },
    "elu": {"numpy": _elu, "torch": _elu},
    "gelu_tanh": {"torch": lambda m, x, **out: m._C._nn.gelu(x, approximate="tanh", **out)},
    "silu": {"torch": "_C._nn.silu"},
    "log_sigmoid": {"torch": "_C._nn.log_sigmoid"},
}

_FAMILIES = {
    **dict.fromkeys(["erf", "erfinv", "gamma", "normal"], "special"),
    **dict.fromkeys(["bessel", "bessel_order", "entr", "exp1", "factorial"], "distribution"),
    **dict.fromkeys(["incomplete_beta", "incomplete_gamma", "log_beta"], "distribution"),
    **dict.fromkeys(["ndtri_exp", "sinc", "zeta"], "distribution"),
}


# Where these are wider than the range in which a function's accuracy is sampled most.
_TYPICAL: dict[str, Interval] = {"erfc": (-4, 9), "ndtr": (-8, 8), "log_ndtr": (-20, 6)}
_USUAL: dict[str, Interval] = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh"], (-80, 80)),
    **dict.fromkeys(["sigmoid", "log_sigmoid", "softplus", "silu", "tanh"], (-50, 50)),
    **dict.fromkeys(["sin", "cos", "tan", "atan", "asinh"], (-1000, 1000)),
    **dict.fromkeys(["ndtr", "gelu"], (-13, 13)),
    **dict.fromkeys(["lgamma", "digamma", "trigamma"], (0, 10_000)),
    "erf": (-6, 6),
    "erfc": (-6, 9),
    "erfcx": (-9, 30),
    "log_ndtr": (-40, 10),
    "log1mexp": (-50, 0),
}


def _transcendental() -> Iterator[Function]:
    """From the file that `python -m tools.ranges` writes."""
    for line in Path(__file__).with_name("ranges.jsonl").read_text().splitlines():
        facts = json.loads(line)
        name, numbers = facts["name"], tuple(facts["numbers"])
        typical = [_TYPICAL[name]] if name in _TYPICAL else list(map(tuple, facts["typical"]))
        family = "elementary" if len(typical) + len(numbers) == 1 else "other"
        family = _FAMILIES.get(OPERATIONS[name][0], family)
        peers = facts["peers"] | _BETTER.get(name, {})
        regions = [list(map(tuple, boxes)) for boxes in facts["regions"]]
        yield Function(name, family, typical, peers, regions, numbers)


def _exact() -> list[Function]:
    def function(name: str, arity: int, **peers: Spelling) -> Function:
        return Function(name, "exact", [(-10, 10)] * arity, {"numpy": name, "torch": name} | peers)

    def fma(m: Any, x: Any, y: Any, z: Any, out: Any = None) -> Any:
        return m.add(x * y, z, out=out)

    unary = ["abs", "sign", "ceil", "floor", "trunc", "reciprocal", "square"]
    binary = ["add", "minimum", "maximum", "fmin", "fmax", "copysign", "nextafter"]
    return [
        *(function(name, 1) for name in unary),
        *(function(name, 2) for name in binary),
        replace(function("sqrt", 1), typical=[(0, 100)]),
        function("neg", 1, numpy="negative"),
        function("round", 1, numpy="rint"),
        function("frac", 1, numpy=lambda m, x, out=None: m.subtract(x, m.trunc(x), out=out)),
        function(
            "relu",
            1,
            numpy=lambda m, x, out=None: m.maximum(x, 0, out=out),
            torch=lambda m, x, out=None: m.relu(x) if out is None else m.clamp_min(x, 0, out=out),
        ),
        *(function(name, 2) for name in ("floor_divide", "remainder", "fmod")),
        function("sub", 2, numpy="subtract"),
        function("mul", 2, numpy="multiply"),
        function("div", 2, numpy="divide"),
        function(
            "fma", 3, numpy=fma, torch=lambda m, x, y, z, out=None: m.addcmul(z, x, y, out=out)
        ),
        replace(function("clamp", 1, numpy="_core.umath.clip"), numbers=(-5.0, 5.0)),
        replace(function("clamp_min", 1, numpy="maximum"), numbers=(-5.0,)),
        replace(function("clamp_max", 1, numpy="minimum"), numbers=(5.0,)),
    ]


def _memory() -> list[Function]:
    """A cast is a copy to an `out` of another dtype."""
    clone = {"numpy": "ndarray.copy", "torch": "clone"}
    return [
        Function("copy", "memory", [(-100, 100)], {"numpy": _copy, "torch": _copy}),
        Function("clone", "memory", [(-100, 100)], clone, takes_out=False),
    ]


def _random() -> list[Function]:
    rng = np.random.Generator(np.random.SFC64(0))  # NumPy's fastest
    peers: dict[str, dict[str, Spelling]] = {
        "uniform_like": {"numpy": lambda _, x: rng.random(x.shape, x.dtype), "torch": "rand_like"},
        "normal_like": {
            "numpy": lambda _, x: rng.standard_normal(x.shape, x.dtype),
            "torch": "randn_like",
        },
        "bernoulli": {
            "numpy": lambda _, p: (rng.random(p.shape, p.dtype) < p).astype(p.dtype),
            "torch": "bernoulli",
        },
        "bernoulli_like": {
            "numpy": lambda _, x, p: (rng.random(x.shape, np.float32) < p).astype(x.dtype),
            "torch": lambda m, x, p: m.empty_like(x).bernoulli_(p),
        },
    }
    return [
        Function(name, "random", [(0, 1)], each, (), (0.3,) * (name == "bernoulli_like"), False)
        for name, each in peers.items()
    ]


@cache
def all_functions() -> dict[str, Function]:
    return {each.name: each for each in (*_transcendental(), *_exact(), *_memory(), *_random())}
