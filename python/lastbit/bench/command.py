"""The `bench` command of `python -m lastbit`."""

import argparse
import difflib
from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

import lastbit as lb
from lastbit._options import new_file, positive

from . import gpu, memory, tables
from .arrays import FLOATS
from .case import Case
from .functions import all_functions
from .measure import measure_all
from .results import Run
from .suites import IN_CACHE, INTERFACES, SUITES, draw

_ALL = [name for name in SUITES if name != "short"] + ["memory"]


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m lastbit bench", description=bench.__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"short (the default), {', '.join(_ALL)} or all")
    add("-f", "--function", nargs="+", default=[], metavar="NAME", help="only these")
    add("--dtype", nargs="+", default=[], choices=FLOATS, help="only these")
    add("--interface", nargs="+", default=[], choices=list(INTERFACES), help="only these")
    add("--size", nargs="+", type=positive, default=[], help="in place of the suite's own")
    add("--avx2", action="store_true", help="hold both sides to AVX2")
    add("--draw", type=positive, metavar="N", help="time N cases drawn at random")
    add("--seed", type=int, default=0, help="of the draw")
    add("--ms", type=positive, default=15, help="milliseconds for each case (default: 15)")
    add("--rows", type=positive, default=40, help="list more than the 40 worst cases")
    add("--json", type=new_file, metavar="FILE", help="save the results")
    add("--plot", type=new_file, metavar="FILE", nargs="?", const="bench.png", help="draw them")
    options = parser.parse_args(argv)
    for names, known in (
        (options.suites, [*SUITES, "memory", "all"]),
        (options.function, all_functions()),
    ):
        for name in set(names).difference(known):
            near = difflib.get_close_matches(name, known) or known
            parser.error(f"{name} is unknown; try {', '.join(near)}")
    if options.plot and options.plot.suffix not in (".png", ".svg", ".pdf"):
        parser.error("--plot needs a .png, .svg or .pdf file")
    if options.avx2 and "avx2" not in lb.targets():
        parser.error("this CPU has no AVX2")
    for name in gpu.LIBRARY_OF.keys() & options.interface:
        if not (options.draw and gpu.can_run(name)):
            parser.error(f"--interface {name} needs --draw, a GPU and {gpu.LIBRARY_OF[name]}")
    default = [] if options.draw else ["short"]
    options.suites = _ALL if "all" in options.suites else options.suites or default
    return options


def _cases(options: argparse.Namespace) -> list[Case]:
    suites = [SUITES[name] for name in options.suites if name != "memory"]
    cases = [case for suite in suites for case in suite(options.function)]
    cases += draw(
        options.draw or 0, options.seed, options.function, options.dtype, options.interface
    )
    chosen = (
        replace(case, size=size, avx2=case.avx2 or options.avx2)
        for case in cases
        for size in options.size or [case.size]
        if not options.dtype or case.dtype in options.dtype
        if not options.interface or case.interface in options.interface
    )
    return list(dict.fromkeys(chosen))


def bench(argv: Sequence[str]) -> int:
    """Times lastbit beside NumPy, SciPy and PyTorch, where they are installed."""
    options = _parse(argv)
    run, cases = Run.here(["python", "-m", "lastbit", "bench", *argv]), _cases(options)
    if any(case.on_gpu for case in cases):
        run.machine = f"{gpu.name()}, {run.machine}"
    print(run.machine)
    found = measure_all(cases, options.ms / 1000)
    run.results = list(
        filter(None, tqdm(found, total=len(cases), unit="case", leave=False, disable=None))
    )
    if "memory" in options.suites:
        run.memory = memory.bytes_per_thread()
    if options.json:
        run.save(options.json)

    if run.results and options.suites == ["short"] and not (options.size or options.draw):
        print(f"\nOne thread, {IN_CACHE:,} elements: time per element, and speed beside the peer.")
        print(f"\n{tables.by_dtype(run.results)}")
    elif run.results:
        ranked = sorted(run.results, key=lambda result: result.ratio / result.target)
        print(f"\nFurthest under their targets first:\n\n{tables.cases(ranked[: options.rows])}")
        print(f"\n{tables.summary(run.results)}")
    if run.memory:
        print(f"\n{tables.memory(run.memory)}")
    if lonely := len(cases) - len(run.results):
        print(f"\nNo installed peer can run {lonely} of the {len(cases)} cases.")
    if not (run.results or run.memory):
        print("Nothing was timed.")
        return 1
    if options.plot and run.results:
        from .plot import plot  # matplotlib is slow to import

        plot(options.plot, run.results, run.machine)
        print(f"\nThe chart is in {options.plot}.")
    return 0
