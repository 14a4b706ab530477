"""Writes the performance page and its chart from saved results."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from lastbit.bench import tables
from lastbit.bench.case import FUSED, SMALL
from lastbit.bench.command import new_file
from lastbit.bench.plot import plot
from lastbit.bench.results import Result, Run
from lastbit.bench.suites import IN_CACHE

METHOD = f"""\
## Method

- A ratio is the fastest peer's time over lastbit's, at whatever accuracy the peer has. The
  peers are NumPy, SciPy and PyTorch; for workloads also numexpr, `torch.compile` and `jax.jit`.
- Candidates take turns in one process, and each keeps its best batch. A case under its target
  is raced once more against the winner, and both keep their best.
- A peer that takes over 0.1 s a call, and twice the fastest, is timed once.
- Calls use one thread and `out=` unless the case says otherwise. A peer that has no `out=`
  allocates. One that lacks a function gets its shortest formula, and PyTorch may go through
  float32 for 16 bits.
- Arguments are uniform over each function's typical range. For functions of one argument, the
  `tails` suite takes the whole usual range and `magnitudes` one binade at a time, subnormal ones
  too; a random case draws its range or its binade. A binade meets its target if it is ahead of
  the peer, or takes at most five times the typical range's time.
- Past the cache means over 4 MiB an
  array; the `large` suite uses 32 MiB, and 64 MiB for exact functions. From 2²⁰ elements, peers
  over twice the best in cache sit out.
- Under {SMALL:,} elements the peer is the caller's own library, where it has the function.
  Under autograd that peer goes through an `autograd.Function`, as any extension must.
- Every library runs the text of [examples/workloads](../examples/workloads), with fresh outputs
  and compiled code warmed. numexpr leaves the functions that it lacks to SciPy."""


def _heading(title: str, run: Run) -> str:
    return f"## {title}\n\n`{run.command}` on {run.machine}."


def _losses(results: Sequence[Result]) -> str:
    lost = sorted((r for r in results if r.ratio < 1), key=lambda r: r.ratio)
    title = f"A peer wins {len(lost)} of these {len(results):,} cases"
    if not lost:
        return f"No peer wins any of these {len(results):,} cases."
    return f"<details><summary>{title}</summary>\n\n{tables.cases(lost)}\n\n</details>"


def _in_cache(run: Run) -> list[Result]:
    return [r for r in run.results if r.size == IN_CACHE and r.details in ("", "fresh")]


def _sections(options: argparse.Namespace, chart: Path) -> Iterator[str]:
    suites = Run.load(options.suites)
    plot(chart, _in_cache(suites), suites.machine)
    yield "# Performance"
    yield "`python -m lastbit bench` times your own machine, and `make bench` writes this page."
    yield _heading("CPU", suites)
    yield tables.summary(suites.results)
    yield _losses(suites.results)
    yield f"![Each function's speed beside its fastest peer]({chart.name})"
    yield f"Time per element at {IN_CACHE:,} elements, and the ratio to the fastest peer:"
    yield tables.by_dtype(_in_cache(suites))
    if suites.memory:
        yield tables.memory(suites.memory)
    for run in map(Run.load, options.workloads):
        on_cpu = FUSED.name in run.results[0].rows
        yield _heading("Workloads" if on_cpu else "Workloads on a GPU, in copy times", run)
        yield tables.workloads(run.results)
    for title, file in (
        ("Fused formulas", options.chains),
        ("Reductions and scans", options.reductions),
        ("Cases drawn at random", options.draw),
    ):
        if file:
            run = Run.load(file)
            yield from (_heading(title, run), tables.summary(run.results), _losses(run.results))
    if options.cpp:
        yield "## C++, beside SLEEF and libmvec"
        yield f"`lastbit_bench`, built with `-DLASTBIT_BENCH=ON`. {options.cpp.read_text().strip()}"
    yield METHOD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", type=Path, help="from `python -m lastbit bench all --json`")
    add("--workloads", type=Path, nargs="+", default=[], help="from bench/workloads.py, per device")
    add("--chains", type=Path, help="from bench/chains.py")
    add("--reductions", type=Path, help="from bench/reductions.py")
    add("--draw", type=Path, help="from `python -m lastbit bench --draw`")
    add("--cpp", type=Path, help="what lastbit_bench printed")
    add("--page", type=new_file, default="docs/performance.md")
    options = parser.parse_args()
    options.page.write_text(
        "\n\n".join(_sections(options, options.page.with_suffix(".png"))) + "\n"
    )


if __name__ == "__main__":
    main()
