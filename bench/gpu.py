"""Times lastbit beside PyTorch and CuPy on a GPU, mostly in units of a copy of the same bytes.

python bench/gpu.py [--compile] [section ...] [--function NAME ...]
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import lastbit as lb
import torch
from device_time import device_seconds, host_seconds
from lastbit.bench.candidates import candidates
from lastbit.bench.functions import all_functions
from lastbit.bench.suites import distributions
from lastbit.bench.timing import Call
from torch import Tensor
from torch.nn import functional

SIDE = 1 << 13
SIZE = SIDE * SIDE
SIZES = [1000, 10_000, 100_000, 1_000_000, 10_000_000, SIZE]
LENGTHS = [100, 1000, 4096, 16_384, 50_257, 131_072]
DTYPES = [torch.bfloat16, torch.float32, torch.float64]


@dataclass
class Row:
    name: str
    moved: float  # elements read and written, per element
    ours: Call
    eager: Call | None


def uniform(dtype: torch.dtype, *shape: int, low: float = -3, high: float = 3) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=dtype).uniform_(low, high)


def functions(dtype: torch.dtype) -> Iterator[Row]:
    ranges = {
        "exp": (-10, 10),
        "log": (0.01, 100),
        "tanh": (-4, 4),
        "sigmoid": (-8, 8),
        "sin": (-10, 10),
        "erf": (-3, 3),
        "erfc": (-4, 9),
        "erfinv": (-0.99, 0.99),
        "lgamma": (0.1, 30),
        "digamma": (0.1, 30),
        "ndtri": (0.001, 0.99),
        "log_ndtr": (-20, 5),
    }
    for name, (low, high) in ranges.items():
        x = uniform(dtype, SIZE, low=low, high=high)
        peer = getattr(torch, name, None) or getattr(torch.special, name)
        is_missing = dtype.itemsize == 2 and name in ("ndtri", "log_ndtr")
        yield Row(name, 2, partial(getattr(lb, name), x), None if is_missing else partial(peer, x))
    x, y = uniform(dtype, SIZE, low=1.5, high=30), uniform(dtype, SIZE, low=0, high=1)
    yield Row("nextafter", 3, partial(lb.nextafter, x, y), partial(torch.nextafter, x, y))
    yield Row("mvlgamma, p = 3", 2, partial(lb.mvlgamma, x, 3), partial(torch.mvlgamma, x, 3))
    yield Row("bernoulli", 2, partial(lb.bernoulli, y), partial(torch.bernoulli, y))


def layouts(dtype: torch.dtype) -> Iterator[Row]:
    memory, out = uniform(dtype, 2 * SIZE), uniform(dtype, SIZE)
    square = memory[:SIZE].view(SIDE, SIDE)
    views = {
        "offset by one": memory[1 : SIZE + 1],
        "sliced rows": memory.view(SIDE, -1)[:, :SIDE],
        "sliced rows, ragged": square[:, 1:-1],
        "transposed": square.T,
        "transposed, odd sides": memory[: (SIDE - 1) ** 2].view(SIDE - 1, -1).T,
        "NCHW to NHWC": square.view(64, 256, 64, 64).permute(0, 2, 3, 1),
        "NCHW to NHWC, C = 3": memory[: 3 * 80 << 18].view(80, 3, 512, 512).permute(0, 2, 3, 1),
    }
    for name, x in views.items():
        y = out[: x.numel()].view(x.shape)
        moved = 2 * x.numel() / SIZE
        yield Row(name, moved, partial(lb.erf, x, out=y), partial(torch.erf, x, out=y))
    x = out[1:]
    yield Row("offset, in place", 2, partial(lb.neg_, x), x.neg_)
    short = memory[: SIZE // 3 * 3].view(-1, 3)
    for name, x, y in [
        ("broadcast row", square, out[:SIDE]),
        ("broadcast column", square, out[:SIDE, None]),
        ("broadcast row of 3", short, out[:3]),
    ]:
        yield Row(name, 2, partial(lb.add, x, y), partial(torch.add, x, y))
    for name, x, axis in [
        ("sum", square, None),
        ("sum of rows", square, 1),
        ("sum of columns", square, 0),
        ("sum of rows of 64", square.view(-1, 64), 1),
    ]:
        yield Row(name, 1, partial(lb.sum, x, axis), partial(torch.sum, x, axis))


def rows(dtype: torch.dtype) -> Iterator[Row]:
    """Twice as many elements, so that the longest rows are still many."""

    def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, 1e-5)

    def layer_norm(x: Tensor, weight: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, weight)

    memory = uniform(dtype, 2 * SIZE)
    for length in LENGTHS:
        x = memory[: 2 * SIZE // length * length].view(-1, length)
        read = x.numel() / SIZE
        for name in "sum", "logsumexp", "softmax", "cumsum":
            ours, peer = (partial(getattr(library, name), x, 1) for library in (lb, torch))
            moved = read if name in ("sum", "logsumexp") else 2 * read
            yield Row(f"{name}, {length:,}", moved, ours, peer)
        for norm in rms_norm, layer_norm:
            ours, peer = (partial(f, x, x[0].clone()) for f in (lb.fuse(norm, strict=True), norm))
            yield Row(f"{norm.__name__}, {length:,}", 2 * read, ours, peer)
    x = memory.view(SIDE, -1)
    for name in "softmax", "cumsum":
        ours, peer = (partial(getattr(library, name), x, 0) for library in (lb, torch))
        yield Row(f"{name} of columns", 4, ours, peer)


def in_copies(row: Row, copy: Call) -> str:
    calls = {"copy": copy, "ours": row.ours} | ({"peer": row.eager} if row.eager else {})
    unit, *times = device_seconds(calls).values()
    return " / ".join(f"{each / unit:.2f}" for each in times)


def print_table(rows: Callable[[torch.dtype], Iterator[Row]]) -> None:
    memory = torch.randint(256, (2, 32 * SIZE), dtype=torch.uint8, device="cuda")
    cells: dict[str, list[str]] = {}
    for dtype in DTYPES:
        for row in rows(dtype):
            source, target = memory[:, : int(row.moved * SIZE * dtype.itemsize / 2)]
            cells.setdefault(row.name, []).append(in_copies(row, partial(target.copy_, source)))
    print(f"\n{rows.__name__:24}", *(f"{dtype!s:22}" for dtype in DTYPES))
    for name, figures in cells.items():
        print(f"{name:24}", *(f"{cell:22}" for cell in figures), flush=True)


def print_sizes() -> None:
    import cupy
    import cupyx.scipy.special as special

    peers = {"add": cupy.add, "exp": cupy.exp, "erfinv": special.erfinv}
    peers |= {"lgamma": special.gammaln, "sum": cupy.sum}
    print("\nfloat32, µs on the GPU and (on the host)")
    print(f"{'':18}", *(f"{name:18}" for name in ("lastbit", "PyTorch", "lastbit on CuPy", "CuPy")))
    for (name, peer), size in itertools.product(peers.items(), SIZES):
        tensors = [uniform(torch.float32, size, low=0.01, high=0.99) for _ in range(2)]
        tensors = tensors[: 1 + (name == "add")]
        arrays = [cupy.from_dlpack(x) for x in tensors]
        calls: dict[str, Call] = {
            "lastbit": partial(getattr(lb, name), *tensors),
            "PyTorch": partial(getattr(torch, name), *tensors),
            "lastbit on CuPy": partial(getattr(lb, name), *arrays),
            "CuPy": partial(peer, *arrays),
        }
        device, host = device_seconds(calls, repeats=10), host_seconds(calls, 0.02)
        cells = (f"{device[k] * 1e6:.1f} ({host[k] * 1e6:.1f})" for k in calls)
        print(f"{name:6} {size:11,}", *(f"{cell:18}" for cell in cells), flush=True)


def print_distributions(names: Sequence[str]) -> None:
    size = SIZE // 8
    memory = torch.randint(256, (2, 16 * size), dtype=torch.uint8, device="cuda")
    print(f"\ndistribution functions of {size:,} elements, in copy times")
    for case in distributions(names):
        if case.dtype.endswith("16"):
            continue
        moved = 2 if case.scalars else 1 + len(all_functions()[case.function].typical)
        source, target = memory[:, : moved * size * getattr(torch, case.dtype).itemsize // 2]
        calls: dict[str, Call] = {"copy": partial(target.copy_, source)}
        for interface in "cupy", "torch-cuda":
            found = candidates(replace(case, size=size, interface=interface))
            calls |= {name: each.call for name, each in found.items()}
        seconds = device_seconds(calls, repeats=2)
        unit = seconds.pop("copy")
        cells = (f"{name} {time / unit:.2f}" for name, time in seconds.items())
        print(f"{case.function:14} {case.dtype} {case.details():18}", *cells, sep="  ", flush=True)


def print_huge() -> None:
    """Past 2^31 elements, indices take 64 bits."""
    side = 46_344
    x = uniform(torch.float32, side, side)
    y = torch.empty_like(x)
    print(f"\n{side**2:,} float32 elements")
    for row in [
        Row("erf", 2, partial(lb.erf, x, out=y), partial(torch.erf, x, out=y)),
        Row("transposed", 2, partial(lb.erf, x.T, out=y), partial(torch.erf, x.T, out=y)),
        Row("sum of rows", 1, partial(lb.sum, x, 1), partial(torch.sum, x, 1)),
    ]:
        rows = int(side * row.moved / 2)
        print(f"{row.name:24}", in_copies(row, partial(y[:rows].copy_, x[:rows])))


def print_host_times(with_compile: bool) -> None:
    x = uniform(torch.float32, 1024)
    ours, peer = lb.fuse(lambda x: x * lb.erf(x * 0.5)), lambda x: x * torch.erf(x * 0.5)
    calls: dict[str, Callable[..., object]] = {"erf": lb.erf, "erf, PyTorch": torch.erf}
    calls |= {"fused": ours, "fused, PyTorch": peer}
    if with_compile:
        calls["fused, torch.compile"] = torch.compile(peer)
    best = host_seconds({name: partial(call, x) for name, call in calls.items()}, 0.2)
    print("\nhost time per call")
    for name, seconds in best.items():
        print(f"{name:24} {seconds * 1e6:.1f} µs", flush=True)


FIRST_CALLS = """
import time, torch, lastbit as lb
x = torch.rand(1000, device="cuda")
chain = lb.fuse(lambda x: lb.sum(lb.erfinv(x) * lb.log(x)))
calls = [("erf", lb.erf, x), ("bfloat16 erf", lb.erf, x.bfloat16()), ("fused sum", chain, x)]
for name, call, x in calls:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call(x)
    torch.cuda.synchronize()
    print(f"{name:24} {(time.perf_counter() - start) * 1e3:.1f} ms")
"""


def print_first_calls() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in "cold", "from the disk cache":
            print(f"\nfirst calls, {state}", flush=True)
            environment = os.environ | {"LASTBIT_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_CALLS], env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help="functions, distributions, layouts, rows, sizes, huge, host, first",
    )
    parser.add_argument(
        "--function", nargs="+", default=[], help="the distribution functions to time"
    )
    parser.add_argument("--compile", action="store_true", help="torch.compile's host time too")
    options = parser.parse_args()
    sections: dict[str, Call] = {
        "functions": partial(print_table, functions),
        "distributions": partial(print_distributions, options.function),
        "layouts": partial(print_table, layouts),
        "rows": partial(print_table, rows),
        "sizes": print_sizes,
        "huge": print_huge,
        "host": partial(print_host_times, options.compile),
        "first": print_first_calls,
    }
    print(f"{torch.cuda.get_device_name()}, 2^26 elements, in copy times:", end=" ")
    print(f"lastbit / PyTorch {torch.__version__}")
    for name in options.sections or sections:
        sections[name]()


if __name__ == "__main__":
    main()
