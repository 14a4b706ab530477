"""Writes the performance page and its chart from saved results."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from lastbit._options import new_file
from lastbit.bench import tables
from lastbit.bench.case import ROWS, SMALL, SPECIAL, UNARY
from lastbit.bench.plot import plot
from lastbit.bench.results import COPY, OURS, Result, Run
from lastbit.bench.suites import IN_CACHE

INTRODUCTION = """\
# Performance

A ratio is the fastest peer's time over lastbit's, so under 1× a peer wins.
[Getting speed](speed.md) has advice. `python -m lastbit bench` times your own machine, and
`make bench` writes this page."""

METHOD = f"""\
## Method

- The peers are NumPy, SciPy and PyTorch, at whatever accuracy they have; for fused work also
  numexpr, `torch.compile` and `jax.jit`. One that lacks a function gets its shortest formula, and
  PyTorch may go through float32 for 16 bits.
- Candidates take turns in one process, and each keeps its best batch. Calls use one thread and
  `out=` unless the case says otherwise. Fused work has fresh outputs, and warm compiled code.
- In cache means {IN_CACHE:,} elements, and past it 32 or 64 MiB an array. Under {SMALL:,} elements
  the peer is the caller's own library, and under autograd it goes through an `autograd.Function`.
- Arguments are uniform over a function's typical range. The `tails` suite takes its whole usual
  range, and `magnitudes` one binade at a time, subnormal ones too.
- `bench/cpp` times the C++ interface beside SLEEF and libmvec, which win on short arrays."""


def _kinds(results: Sequence[Result]) -> Iterator[list[str]]:
    for row in ROWS:
        if members := [r for r in results if row.name in r.rows]:
            worst = min(members, key=lambda r: r.ratio)
            case = ", ".join(filter(None, [worst.function, worst.dtype, worst.details]))
            yield [
                row.name,
                tables.times(geometric_mean(r.ratio for r in members)),
                f"{sum(r.ratio < 1 for r in members)} of {len(members):,}",
                f"{tables.times(worst.ratio)} {worst.rival}: {case}, {worst.size:,} elements",
            ]


def _on_gpu(run: Run) -> str:
    peers = ["PyTorch", "torch.compile"]
    rows = (
        [r.function, r.dtype, *(f"{r.seconds[k] / r.seconds[COPY]:.2f}" for k in (OURS, *peers))]
        for r in run.results
    )
    return tables.table(["Workload", "dtype", OURS, *peers], rows)


def _sections(runs: Sequence[Run], gpu: Run, chart: Path) -> Iterator[str]:
    results = [r for run in runs for r in run.results]
    charted = [r for r in results if {SPECIAL.name, UNARY.name} & set(r.rows) and not r.details]
    plot(chart, charted, runs[0].machine)
    yield INTRODUCTION
    yield "## CPU"
    yield f"![Functions of one argument, in cache, beside their fastest peer]({chart.name})"
    yield tables.table(["Work", "Geometric mean", "A peer wins", "Worst case"], _kinds(results))
    yield f"Measured on {runs[0].machine}, with:"
    yield "\n".join(["```sh", *(run.command.partition(" --json")[0] for run in runs), "```"])
    yield "## GPU"
    yield (
        f"The [workloads](../examples/workloads) on {gpu.results[0].size:,} elements, in the time"
        f" of a plain copy of the same bytes.\nMeasured on {gpu.machine}, with\n"
        f"`{gpu.command.partition(' --json')[0]}`. [GPUs](gpu.md) has single functions and rows."
    )
    yield _on_gpu(gpu)
    yield METHOD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", type=Path, nargs="+", help="from the --json of the CPU's benchmarks")
    add("--gpu", type=Path, default="bench/results/gpu.json", help="from bench/workloads.py")
    add("--page", type=new_file, default="docs/performance.md")
    options = parser.parse_args()
    runs, chart = list(map(Run.load, options.results)), options.page.with_suffix(".png")
    options.page.write_text("\n\n".join(_sections(runs, Run.load(options.gpu), chart)) + "\n")


if __name__ == "__main__":
    main()
