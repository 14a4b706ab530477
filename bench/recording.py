"""Times what recording costs, in a small call and in long functions, on one core."""

import os
import resource
import runpy
import time
from collections.abc import Callable
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import lastbit as lb
import numpy as np
from lastbit.bench.timing import Candidate, race
from scipy import special
from workloads import EXAMPLES, hold_to_one_core

Function = Callable[..., Any]


def small_calls() -> None:
    """Black-Scholes. `plain` has NumPy's and SciPy's functions in the place of lastbit's."""
    own = runpy.run_path(str(EXAMPLES / "black_scholes.py"))["prices"]
    names = SimpleNamespace(sqrt=np.sqrt, log=np.log, exp=np.exp, ndtr=special.ndtr)
    plain = FunctionType(own.__wrapped__.__code__, {"lb": names})
    rng = np.random.default_rng(0)
    book = [typical * rng.uniform(0.8, 1.2, 50) for typical in (100, 100, 1, 0.03, 0.2)]
    forms = {
        "fused": own,
        "fused, with np.": lb.fuse(plain),
        "frozen": own.freeze(*book),
        "NumPy": plain,
    }
    seconds = race({name: Candidate(partial(f, *book)) for name, f in forms.items()}, 3)
    print("| Black-Scholes at 50 elements | µs |\n|---|--:|")
    for name, each in seconds.items():
        print(f"| {name} | {1e6 * each:.1f} |")


# Each has about `count` operations.


def chain(count: int, x: Any) -> Any:
    for _ in range(count // 4):
        x = lb.sin(x) * 0.5 + x * x
    return x


def means(count: int, x: Any) -> Any:
    for _ in range(count // 3):
        x = x - x.mean() * 0.5
    return x


def recurrence(count: int, x: Any) -> None:
    for k in range(1, count // 3):
        x[k] = x[k - 1] * 0.5 + 1


def updates(count: int, arrays: list[Any]) -> None:
    for x in arrays[: count // 3]:
        x += x * x * 0.5


def print_growth(f: Function, count: int, argument: Any) -> None:
    """In a child, whose peak of memory is its own."""
    if os.fork() != 0:
        os.wait()
        return
    peak = partial(resource.getrusage, resource.RUSAGE_SELF)
    before, times = peak().ru_maxrss, [time.process_time()]
    for _ in range(2):
        f(count, argument)
        times.append(time.process_time())
    first, second = 1e3 * np.diff(times)
    print(f" {first:.0f} | {second:.1f} | {(peak().ru_maxrss - before) / 1e3:.0f} |", flush=True)
    os._exit(0)


def long_functions() -> None:
    print("\n| Function | Operations | First call, ms | Second, ms | MB |\n|---|--:|--:|--:|--:|")
    for count in 2000, 20_000:
        x, rows = np.full(64, 0.1), [np.zeros(1 + k % 50) for k in range(count // 3)]
        for f, argument in [
            (lb.fuse(chain, strict=True), x),
            (lb.grad(chain, 1), x),
            (lb.fuse(means, strict=True), x),
            (lb.fuse(recurrence, strict=True), np.ones((count // 3, 4))),
            (lb.fuse(updates, strict=True), rows),
        ]:
            print(f"| {f.__name__} | {count:,} |", end="", flush=True)
            print_growth(f, count, argument)
    start = time.process_time()
    try:
        lb.grad(chain, 1)(10**9, x)
    except ValueError as error:
        print(f"\nAfter {1e3 * (time.process_time() - start):.0f} ms: {error}")


if __name__ == "__main__":
    hold_to_one_core()
    small_calls()
    long_functions()
