"""One call to time, and the speed targets that apply to it."""

from dataclasses import dataclass, fields

import numpy as np

from .functions import Interval, all_functions
from .gpu import LIBRARY_OF

SMALL = 4096  # elements; below this a call's fixed cost counts
FAR = 64 << 20  # bytes in one array; twice a large last-level cache
CACHED = 4 << 20  # bytes in one array; past this, memory sets the pace


@dataclass(frozen=True)
class Case:
    function: str
    dtype: str
    size: int
    layout: str = "contiguous"  # of the last array; the others, and `out`, are row-major
    other: str = ""  # the dtype of the last array or, for a copy, of `out`
    distribution: str = "typical"
    output: str = "out="  # or "fresh", or "in place"
    threads: int = 1
    interface: str = "numpy"  # or "torch", "autograd" or "jax"; on a GPU "cupy" or "torch-cuda"
    scalars: bool = False  # the arguments before the last are Python numbers
    avx2: bool = False  # both sides are held to it
    scaling: bool = False  # the rival is lastbit on one thread
    span: Interval | None = None  # of the only argument, for a "range" or a "magnitude"

    @property
    def on_gpu(self) -> bool:
        return self.interface in LIBRARY_OF

    def details(self) -> str:
        """What differs from the defaults."""
        words = {
            "other": f"{'to' if self.function == 'copy' else 'with'} {self.other}",
            "threads": f"{self.threads} threads",
            "scalars": "scalar parameters",
            "avx2": "AVX2",
            "scaling": "",
            "span": "{:.3g} to {:.3g}".format(*self.span) if self.span else "",
        }
        changed = (f.name for f in fields(self)[3:] if getattr(self, f.name) != f.default)
        return ", ".join(filter(None, (words.get(name, getattr(self, name)) for name in changed)))


@dataclass(frozen=True)
class Row:
    """Targets for the rival's time over lastbit's."""

    name: str
    least: float
    mean: float | None = None  # geometric


SPECIAL = Row("Special functions, float32 and float64", 2, 6)
DISTRIBUTION = Row("Distribution functions", 5, 12)
UNARY = Row("Elementary and logistic functions, float32 and float64", 1, 1.6)
HALVES = Row("One-argument transcendentals, 16-bit", 1, 8)
MAGNITUDE = Row("Inputs of one magnitude, beside the peer or 5 times the usual time", 1)
AVX2 = Row("Special functions, both sides on AVX2", 1, 3)
NEXTAFTER = Row("nextafter", 2)
FOURFOLD = Row("bernoulli, normal_like, mvlgamma", 4)
OTHER = Row("Other functions", 0.8)
LAYOUT = Row("Layouts and mixed dtypes", 1, 2)
EXACT = Row("Exact functions, casts and copies", 0.95)
PAST_CACHE = Row("Past the cache", 0.95)
EIGHT = Row("Up to 8 elements, beside the caller's library", 1)
SHORT = Row(f"Under {SMALL:,} elements, beside the caller's library", 1)
FUSED = Row("Fused workloads", 1, 2)
ARITHMETIC = Row("Chains of arithmetic and small powers", 0.95, 1.5)
CHAINS = Row("Chains with a transcendental function", 1, 4)
REDUCTIONS = Row("Reductions and scans", 0.95, 2)
OVERRIDE = Row("Under the override, beside plain PyTorch", 0.9, 1.2)
SCALING = Row("Two threads beside one, compute-bound", 1.8)
THREADS = Row("Two threads beside one, otherwise", 1)
GPU = Row("On a GPU, beside the caller's library", 0.95)

ROWS = [SPECIAL, DISTRIBUTION, UNARY, HALVES, AVX2, NEXTAFTER, FOURFOLD, OTHER, LAYOUT, EXACT]
ROWS += [PAST_CACHE, EIGHT, SHORT, FUSED, ARITHMETIC, CHAINS, REDUCTIONS, OVERRIDE]
ROWS += [SCALING, THREADS, GPU, MAGNITUDE]


def rows_of(case: Case) -> list[Row]:
    family = all_functions()[case.function].family
    nbytes = case.size * np.dtype(case.dtype).itemsize
    if case.on_gpu:
        return [GPU]
    if case.distribution == "magnitude":
        return [MAGNITUDE]
    if case.scaling:
        return [SCALING if family == "special" and nbytes >= 1 << 20 else THREADS]
    if case.size < SMALL:
        return [EIGHT if case.size <= 8 else SHORT]
    if case.layout not in ("contiguous", "offset") or (case.other and family != "memory"):
        return [LAYOUT]
    if nbytes > CACHED:
        return [PAST_CACHE]
    if case.function == "nextafter":
        return [NEXTAFTER]
    if case.function in ("bernoulli", "bernoulli_like", "normal_like", "mvlgamma"):
        return [FOURFOLD]
    if family == "distribution" and not case.dtype.endswith("16"):
        return [DISTRIBUTION]
    if family in ("exact", "memory"):
        return [EXACT]
    return _transcendental_rows(case) or [OTHER]


def _transcendental_rows(case: Case) -> list[Row]:
    function = all_functions()[case.function]
    is_special = function.family == "special"
    if case.dtype.endswith("16"):
        return [HALVES] * function.is_unary
    if case.avx2:
        return [AVX2] * is_special
    return [SPECIAL] if is_special else [UNARY] * function.is_unary
