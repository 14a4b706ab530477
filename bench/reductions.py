"""Times reductions and scans on one core, beside NumPy, PyTorch, torch.compile and jax.jit."""

import argparse
import itertools
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import lastbit as lb
import numpy as np
import scipy.special
import torch
from lastbit._options import new_file, positive
from lastbit.bench import tables
from lastbit.bench.case import REDUCTIONS
from lastbit.bench.results import OURS, Result, Run
from lastbit.bench.timing import Call, Candidate, race
from tqdm import tqdm
from workloads import hold_to_one_core

NAMES = lb._reductions.__all__
PEERS = ["NumPy", "PyTorch", "torch.compile", "jax.jit"]
LENGTHS = [3, 16, 100, 1000, 100_000]

Reduction = Callable[[Any, int], Any]

# Where PyTorch has another name or default, or lacks the function.
TORCH: dict[str, Reduction] = {
    "max": torch.amax,
    "min": torch.amin,
    "var": partial(torch.var, correction=0),
    "std": partial(torch.std, correction=0),
    "nanmax": lambda x, axis: torch.where(x.isnan(), -torch.inf, x).amax(axis),
    "nanmin": lambda x, axis: torch.where(x.isnan(), torch.inf, x).amin(axis),
}


def bind(name: str, library: str, x: Any, axis: int) -> Call:
    if library == OURS:
        return partial(getattr(lb, name), x, axis)
    if library == "NumPy":
        function = getattr(np, name, None) or getattr(scipy.special, name, np.logaddexp.accumulate)
        return partial(function, x, axis)
    if library == "jax.jit":
        import jax

        function = getattr(jax.numpy, name, None) or getattr(jax.nn, name, jax.lax.cumlogsumexp)
        jitted, array = jax.jit(lambda x: function(x, axis)), jax.numpy.array(x)
        return lambda: jitted(array).block_until_ready()
    function = TORCH.get(name) or getattr(torch, name)
    if library == "PyTorch":
        return partial(function, torch.from_numpy(x), axis)
    torch.compiler.reset()
    compiled = torch.compile(lambda x: function(x, axis), fullgraph=True, dynamic=False)
    return partial(compiled, torch.from_numpy(x))


def measure(name: str, dtype: str, size: int, length: int, axis: int, peers: list[str]) -> Result:
    shape = [max(size // length, 2)] * 2
    shape[axis] = length
    x = np.random.default_rng(0).standard_normal(shape)
    x = (1 + x / 1000 if "prod" in name else x).astype(dtype)  # so that products stay normal
    calls = {library: bind(name, library, x, axis) for library in [OURS, *peers]}
    for call in calls.values():
        call()  # which compiles
    seconds = race({library: Candidate(call) for library, call in calls.items()}, 0.2)
    details = f"{length:,} terms along axis {axis}"
    return Result(name, dtype, x.size, details, [REDUCTIONS.name], REDUCTIONS.least, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="default: all")
    add("--dtype", nargs="+", choices=["float32", "float64"], default=["float32"])
    add("--size", nargs="+", type=positive, default=[1 << 20], help="elements")
    add("--length", nargs="+", type=positive, default=LENGTHS, help="terms of a row")
    add("--axis", nargs="+", type=int, choices=[0, 1], default=[1, 0])
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--json", type=new_file, metavar="FILE", help="save the results")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"{min(unknown)} is none of {', '.join(NAMES)}")
    hold_to_one_core()
    os.environ["JAX_ENABLE_X64"] = str("float64" in options.dtype)
    choices = options.names or NAMES, options.dtype, options.size, options.length, options.axis
    run = Run.here(["python", *sys.argv])
    for name, dtype, size, length, axis in tqdm(
        list(itertools.product(*choices)), leave=False, disable=None
    ):
        run.results.append(measure(name, dtype, size, length, axis, options.peers))
        if options.json:
            run.save(options.json)
    print(run.machine, tables.cases(run.results), tables.summary(run.results), sep="\n\n")


if __name__ == "__main__":
    main()
