"""Times PyTorch's calls on one core or on a GPU, with lb.torch.override and without it."""

import argparse
import contextlib
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import lastbit as lb
import torch
from device_time import device_seconds, host_seconds
from lastbit._options import new_file, positive
from lastbit.bench import tables
from lastbit.bench.case import OVERRIDE
from lastbit.bench.results import OURS, Result, Run
from lastbit.bench.timing import Call, Candidate, race
from torch import Tensor, special
from torch.nn import functional
from tqdm import tqdm
from workloads import hold_to_one_core

TURNS = 4  # entering the override takes too long to do before each batch of calls

# Of x in (0, 1), in rows of up to 1,000, and w of a row's shape.
CALLS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "exp": lambda x, w: torch.exp(x),
    "log": lambda x, w: torch.log(x),
    "sin": lambda x, w: torch.sin(x),
    "sqrt": lambda x, w: torch.sqrt(x),
    "rsqrt": lambda x, w: torch.rsqrt(x),
    "tanh": lambda x, w: torch.tanh(x),
    "sigmoid": lambda x, w: torch.sigmoid(x),
    "erf": lambda x, w: torch.erf(x),
    "lgamma": lambda x, w: torch.lgamma(x),
    "ndtr": lambda x, w: special.ndtr(x),
    "gammainc": lambda x, w: special.gammainc(w, x),
    "x/3": lambda x, w: x / 3,
    "x**2": lambda x, w: x**2,
    "x**3": lambda x, w: x**3,
    "x**1.7": lambda x, w: x**1.7,
    "gelu": lambda x, w: functional.gelu(x),
    "gelu_tanh": lambda x, w: functional.gelu(x, approximate="tanh"),
    "silu": lambda x, w: functional.silu(x),
    "softplus": lambda x, w: functional.softplus(x),
    "sum": lambda x, w: x.sum(-1),
    "mean": lambda x, w: x.mean(),
    "cumsum": lambda x, w: x.cumsum(-1),
    "logsumexp": lambda x, w: x.logsumexp(-1),
    "softmax": lambda x, w: x.softmax(-1),
    "log_softmax": lambda x, w: x.log_softmax(-1),
    "layer_norm": lambda x, w: functional.layer_norm(x, w.shape, w, w),
    "rms_norm": lambda x, w: functional.rms_norm(x, w.shape, w),
}
CLOCKS: dict[str, Callable[[dict[str, Call]], dict[str, float]]] = {
    "cpu": lambda calls: race({name: Candidate(call) for name, call in calls.items()}, 0.01),
    "host": lambda calls: host_seconds(calls, 0.01),
    "gpu": device_seconds,
}


def measure(name: str, dtype: str, size: int, is_backward: bool, clock: str) -> Result:
    length = min(size, 1000)
    device = "cpu" if clock == "cpu" else "cuda"
    x = torch.rand(size // length, length, dtype=getattr(torch, dtype), device=device)
    x.requires_grad_(is_backward)
    w, function = torch.rand_like(x[0]) + 0.5, CALLS[name]
    cotangent = torch.ones_like(function(x, w))

    def call() -> Any:
        y = function(x, w)
        return torch.autograd.grad(y, x, cotangent) if is_backward else y

    seconds = dict.fromkeys([OURS, "PyTorch"], math.inf)
    for _, library in itertools.product(range(TURNS), seconds):
        with lb.torch.override() if library == OURS else contextlib.nullcontext():
            seconds[library] = min(seconds[library], CLOCKS[clock]({library: call})[library])
    details = "with its gradient" if is_backward else ""
    return Result(name, dtype, x.numel(), details, [OVERRIDE.name], OVERRIDE.least, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="default: all")
    add("--dtype", nargs="+", choices=["float32", "float64", "bfloat16"], default=["float32"])
    add("--size", nargs="+", type=positive, default=[8, 1000, 16_000, 1_000_000], help="elements")
    add("--backward", action="store_true", help="time each call with its gradient")
    add("--json", type=new_file, metavar="FILE", help="save the results")
    add("--clock", choices=CLOCKS, default="cpu", help="host: the time to queue a call on a GPU")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CALLS):
        parser.error(f"{min(unknown)} is none of {', '.join(CALLS)}")
    hold_to_one_core()
    run = Run.here(["python", *sys.argv])
    choices = list(itertools.product(options.names or CALLS, options.dtype, options.size))
    for name, dtype, size in tqdm(choices, leave=False, disable=None):
        run.results.append(measure(name, dtype, size, options.backward, options.clock))
    if options.json:
        run.save(options.json)
    print(run.machine, tables.cases(run.results), tables.summary(run.results), sep="\n\n")


if __name__ == "__main__":
    main()
