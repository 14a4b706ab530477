"""The lists of cases, and the seeded draw."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np

import lastbit as lb

from . import gpu, spans
from .arrays import DISTRIBUTIONS, FLOATS, LAYOUTS
from .case import FAR, SMALL, Case
from .functions import Function, all_functions, is_installed
from .variates import VARIATES

IN_CACHE = 1 << 14
# With their weights in a draw.
INTERFACES = {"numpy": 5, "torch": 3, "autograd": 1, "jax": 1, "cupy": 2, "torch-cuda": 2}
LEAST_ON_GPU = 1000  # elements
WIDE = ["float32", "float64"]

Names = Sequence[str]  # the functions asked for; if none, a suite has its own choice


def _among(names: Names, *families: str) -> list[str]:
    return [n for n in names or all_functions() if all_functions()[n].family in families]


def _case(name: str, dtype: str, size: int, layout: str = "contiguous") -> Case:
    output = "out=" if all_functions()[name].takes_out else "fresh"
    return Case(name, dtype, size, layout, output=output)


def _far(dtype: str) -> int:
    return FAR // np.dtype(dtype).itemsize


def _in_cache(names: Names) -> Iterator[Case]:
    return (_case(name, dtype, IN_CACHE) for name, dtype in product(names, FLOATS))


def short(names: Names) -> Iterator[Case]:
    special = ["erf", "erfinv", "ndtri", "log_ndtr", "lgamma", "digamma"]
    return _in_cache(names or [*special, "exp", "log", "sin", "tanh", "sigmoid", "nextafter"])


def functions(names: Names) -> Iterator[Case]:
    return _in_cache(_among(names, "special", "elementary", "other"))


def _unary(names: Names) -> list[Function]:
    return [all_functions()[n] for n in names or all_functions() if all_functions()[n].is_unary]


def tails(names: Names) -> Iterator[Case]:
    for function, dtype in product(_unary(names), WIDE):
        yield Case(function.name, dtype, IN_CACHE, distribution="range", span=function.usual)


def magnitudes(names: Names) -> Iterator[Case]:
    for function, dtype in product(_unary(names), WIDE):
        every = spans.exponents(dtype)
        for exponent in sorted({every[8], *every[:: len(every) // 8][1:], 3, 4, 6, 9, 21}):
            for span in spans.binades(function, exponent):
                yield Case(function.name, dtype, IN_CACHE, distribution="magnitude", span=span)


def exact(names: Names) -> Iterator[Case]:
    return _in_cache(_among(names, "exact", "memory"))


def distributions(names: Names) -> Iterator[Case]:
    """With parameters that vary by element, and with scalar ones."""
    for case in _in_cache(_among(names, "distribution")):
        yield case
        if case.function in VARIATES and case.dtype in WIDE:
            yield from (replace(case, distribution="variates", scalars=s) for s in (False, True))
        elif len(all_functions()[case.function].typical) > 1:
            yield replace(case, scalars=True)


def draws(names: Names) -> Iterator[Case]:
    return _in_cache(_among(names, "random"))


def casts(names: Names) -> Iterator[Case]:
    if not names or "copy" in names:
        for dtype, other in permutations([*FLOATS, "int8", "int32", "int64", "bool"], 2):
            yield Case("copy", dtype, IN_CACHE, other=other)


def small(names: Names) -> Iterator[Case]:
    for name, dtype in product(names or all_functions(), FLOATS):
        for interface in ["numpy"] + ["torch"] * is_installed("torch"):
            output = "out=" if name == "copy" else "fresh"
            yield Case(name, dtype, 8, output=output, interface=interface)
        yield _case(name, dtype, 512)


def large(names: Names) -> Iterator[Case]:
    for name, dtype in product(names or all_functions(), FLOATS):
        is_cheap = all_functions()[name].family in ("exact", "memory")
        yield _case(name, dtype, _far(dtype) // (1 if is_cheap else 2))
    for name in names or ["add", "exp", "erf"]:
        if name != "copy":
            yield Case(name, "float32", _far("float32"), output="fresh")


def layouts(names: Names) -> Iterator[Case]:
    chosen = names or ["copy", "add", "exp", "erf"]
    for name, dtype, size in product(chosen, WIDE, [IN_CACHE, 1 << 21]):
        yield from (_case(name, dtype, size, each) for each in LAYOUTS if each != "contiguous")
        if len(all_functions()[name].typical) > 1:
            for other in FLOATS[: FLOATS.index(dtype)]:
                yield replace(_case(name, dtype, size), other=other)


def avx2(names: Names) -> Iterator[Case]:
    if "avx2" in lb.targets():
        for name, dtype in product(names or _among(names, "special"), WIDE):
            yield replace(_case(name, dtype, IN_CACHE), avx2=True)


def threads(names: Names) -> Iterator[Case]:
    for name, power in product(names or ["add", "exp", "erfinv", "lgamma"], range(8, 24, 2)):
        yield replace(_case(name, "float32", 1 << power), threads=2, scaling=True)


SUITES: dict[str, Callable[[Names], Iterator[Case]]] = {
    "short": short,
    "functions": functions,
    "tails": tails,
    "magnitudes": magnitudes,
    "exact": exact,
    "casts": casts,
    "distributions": distributions,
    "random": draws,
    "small": small,
    "large": large,
    "layouts": layouts,
    "avx2": avx2,
    "threads": threads,
}


def draw(count: int, seed: int, names: Names, dtypes: Names, interfaces: Names = ()) -> list[Case]:
    """The interfaces on a GPU are drawn only where they can run."""
    rng = random.Random(seed)
    usable = [k for k in interfaces or INTERFACES if k not in gpu.LIBRARY_OF or gpu.can_run(k)]
    choices = names or sorted(all_functions()), dtypes or FLOATS, usable
    return [_drawn(rng, *choices) for _ in range(count if usable else 0)]


def _drawn(rng: random.Random, names: Names, dtypes: Names, interfaces: Names) -> Case:
    function, dtype = all_functions()[rng.choice(names)], rng.choice(dtypes)
    level = rng.random()
    layout = rng.choice(["contiguous", rng.choice(list(LAYOUTS))])
    output = rng.choice(["fresh", "fresh", "out=", "out=", "in place"])
    interface = rng.choices(interfaces, [INTERFACES[each] for each in interfaces])[0]
    least = LEAST_ON_GPU if interface in gpu.LIBRARY_OF else 1
    size = round(least * math.exp(level * math.log(_far(dtype) / least)))
    is_random = function.family == "random"
    distribution = rng.choices(DISTRIBUTIONS, [3, 1, 1, 1])[0]
    threads = rng.choice([1, 1, 2])

    # Move what cannot be to the nearest case that can.
    if interface in ("autograd", "jax") and (is_random or function.name == "copy"):
        interface = "numpy"
    library = "torch" if interface == "autograd" else interface
    if interface in gpu.LIBRARY_OF:
        threads = 1
        layout = "stepped" if (interface, layout) == ("torch-cuda", "reversed") else layout
        dtype = "float16" if (interface, dtype) == ("cupy", "bfloat16") else dtype
    elif not is_installed(library) or (library == "torch" and layout == "reversed"):
        interface = "numpy"
    if interface == "jax":  # it has no strides, and uses every core
        layout, threads = "contiguous", lb.get_num_threads()
    if function.name == "copy" or (output == "in place" and "broadcast" in layout):
        output = "out="
    if interface in ("autograd", "jax") or not function.takes_out:
        output = "fresh"
    if is_random or function.name == "mvlgamma":  # whose peers refuse a value outside its domain
        distribution = "typical"
    case = Case(function.name, dtype, size, layout, "", distribution, output, threads, interface)
    return _with_drawn_span(rng, case) if function.is_unary and distribution == "typical" else case


def _with_drawn_span(rng: random.Random, case: Case) -> Case:
    """A magnitude's target would excuse a small call's fixed cost, so those get a range."""
    function = all_functions()[case.function]
    if case.size >= SMALL and rng.random() < 1 / 3:
        span = spans.drawn_binade(rng, function, case.dtype)
        return replace(case, distribution="magnitude", span=span)
    return replace(case, distribution="range", span=spans.drawn_range(rng, function))
