"""Times fused formulas on one core, beside NumPy, numexpr, PyTorch, torch.compile and jax.jit."""

import argparse
import itertools
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import lastbit as lb
import numpy as np
import torch
from lastbit._options import new_file, positive
from lastbit.bench import tables
from lastbit.bench.case import ARITHMETIC, CHAINS
from lastbit.bench.results import OURS, Result, Run
from lastbit.bench.timing import Call, Candidate, race
from numexpr_peer import numexpr_compile, numexpr_names
from peers import jax_names, numpy_names, torch_names
from tqdm import tqdm
from workloads import hold_to_one_core

PEERS = ["NumPy", "numexpr", "PyTorch", "torch.compile", "jax.jit"]
SIZES = [50, 2000, 100_000, 5_000_000]

# Each takes a library's names, and up to four arrays.
Formula = Callable[..., Any]
PLAIN: dict[str, Formula] = {
    "a b + c": lambda xp, a, b, c: a * b + c,
    "interpolation": lambda xp, a, b, c, d: (a * (1 - c) + b * c) * (1 - d) + a * b * d,
    "quintic": lambda xp, a: ((((0.3 * a - 1.5) * a + 2.5) * a - 0.7) * a + 4.5) * a - 1.25,
    "powers": lambda xp, a, b: a**2 + 3 * a * b**3 - b**4,
    "distance": lambda xp, a, b, c, d: xp.sqrt((a - b) ** 2 + (c - d) ** 2),
    "ratio": lambda xp, a, b, c: (a - b) / (a + b) * c + 0.5,
    "hinge": lambda xp, a, b: xp.where(a > b, (a - b) * (a - b), xp.maximum(a * b, b) - 0.5),
}
TRANSCENDENTAL: dict[str, Formula] = {
    "Gaussian": lambda xp, a, b, c: xp.exp(-0.5 * ((a - b) / c) ** 2) / c,
    "log-loss": lambda xp, a, b: -(b * xp.log(a) + (1 - b) * xp.log1p(-a)),
    "probit": lambda xp, a, b, c: xp.log(xp.ndtr(a * b - c)),
    "log-beta": lambda xp, a, b: xp.lgamma(a) + xp.lgamma(b) - xp.lgamma(a + b),
}
FORMULAS = PLAIN | TRANSCENDENTAL


def bind(formula: Formula, library: str, arrays: list[Any]) -> Call:
    match library:
        case "NumPy":
            return partial(formula, numpy_names(), *arrays)
        case "numexpr":
            compiled = numexpr_compile(partial(formula, numexpr_names()), arrays[0].dtype)
            return partial(compiled, *arrays)
        case "jax.jit":
            import jax

            jitted, own = jax.jit(partial(formula, jax_names())), list(map(jax.numpy.array, arrays))
            return lambda: jitted(*own).block_until_ready()
        case "PyTorch" | "torch.compile":
            function: Formula = partial(formula, torch_names(compiled=library != "PyTorch"))
            if library != "PyTorch":
                torch.compiler.reset()
                function = torch.compile(function, fullgraph=True, dynamic=False)
            return partial(function, *map(torch.from_numpy, arrays))
    return partial(lb.fuse(lambda *args: formula(lb, *args), strict=True), *arrays)


def measure(name: str, dtype: str, size: int, peers: list[str]) -> Result:
    formula, rng = FORMULAS[name], np.random.default_rng(0)
    count = formula.__code__.co_argcount - 1
    arrays = [rng.uniform(0.05, 0.95, size).astype(dtype) for _ in range(count)]
    calls = {library: bind(formula, library, arrays) for library in [OURS, *peers]}
    found = {library: np.asarray(call()) for library, call in calls.items()}  # which compiles
    for library, values in found.items():
        np.testing.assert_allclose(values, found[OURS], 1e-4, 1e-5, err_msg=library)
    seconds = race({library: Candidate(call) for library, call in calls.items()}, 0.2)
    row = ARITHMETIC if name in PLAIN else CHAINS
    return Result(name, dtype, size, "", [row.name], row.least, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"default: all of {', '.join(FORMULAS)}")
    add("--dtype", nargs="+", choices=["float32", "float64"], default=["float32"])
    add("--size", nargs="+", type=positive, default=SIZES, help="elements")
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--json", type=new_file, metavar="FILE", help="save the results")
    options = parser.parse_args()
    if unknown := set(options.names) - set(FORMULAS):
        parser.error(f"{min(unknown)} is none of {', '.join(FORMULAS)}")
    hold_to_one_core()
    os.environ["JAX_ENABLE_X64"] = str("float64" in options.dtype)
    jobs = list(itertools.product(options.names or FORMULAS, options.dtype, options.size))
    run = Run.here(["python", *sys.argv])
    for name, dtype, size in tqdm(jobs, leave=False, disable=None):
        run.results.append(measure(name, dtype, size, options.peers))
        if options.json:
            run.save(options.json)
    print(run.machine, tables.cases(run.results), tables.summary(run.results), sep="\n\n")


if __name__ == "__main__":
    main()
