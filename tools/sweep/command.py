"""The sweep's command line."""

import argparse
from collections.abc import Sequence

import lastbit as lb
from lastbit._options import natural, new_file, positive
from lastbit.accuracy.command import known_name
from lastbit.accuracy.devices import GPU, all_devices, gpu_arrays
from lastbit.accuracy.measure import FORMATS
from lastbit.accuracy.spec import all_specs

from .driver import Driver, jobs_of
from .exhaustive import EXACT, PATTERNS, ROW
from .page import page
from .results import Results


def sweep(argv: Sequence[str]) -> int:
    """Checks error bounds and equal bits on each CPU target and the GPU: over all float32 and
    16-bit inputs of one-argument functions, and over samples of the rest."""
    parser = argparse.ArgumentParser("python -m tools.sweep", description=sweep.__doc__)
    add = parser.add_argument
    kinds = ["sweeps", "samples"]
    add("functions", nargs="*", help="default: all")
    add("--step", type=positive, default=1, help="sweep one float32 in STEP; best if odd")
    add("--samples", type=positive, default=1_000_000, help="per dtype; default: a million")
    add("--seed", type=natural, default=0)
    add("--dtypes", nargs="+", choices=list(FORMATS), default=list(FORMATS))
    add("--only", choices=kinds, help="float32 sweeps, or what is compared with MPFR throughout")
    add("--devices", nargs="*", choices=[GPU, *lb.targets()], help="default: all that are here")
    add("--errors", nargs="*", choices=kinds, default=kinds, help="the rest get only checksums")
    add("--peers", action=argparse.BooleanOptionalAction, default=True, help="measure them too")
    add("--results", type=new_file, metavar="FILE", help="append to this file, and check all of it")
    add("--resume", action="store_true", help="skip what that file has")
    add("--page", type=new_file, metavar="FILE", help="write the accuracy page, if all passes")
    options = parser.parse_args(argv)
    known = [*all_specs(), *EXACT]
    functions = dict.fromkeys(
        known_name(parser, name, known) for name in options.functions or known
    )
    devices = all_devices() if options.devices is None else options.devices
    if GPU in devices and not gpu_arrays():
        parser.error("neither PyTorch nor CuPy finds a GPU")
    if options.step > PATTERNS // ROW:
        parser.error(f"--step can be at most {PATTERNS // ROW}")
    if options.resume and not options.results:
        parser.error("--resume needs --results")

    jobs = [
        job
        for function in functions
        for job in jobs_of(function, options.step, options.samples, options.seed)
        if job.dtype in options.dtypes and options.only in (None, job.kind)
    ]
    results = Results(options.results)
    failures = Driver(results, options.errors, options.peers, options.resume).run(jobs, devices)
    failures += results.failures()
    for failure in failures:
        print(f"FAILED {failure}")
    groups = {key: group for key, group in results.groups.items() if group}
    if not groups and not failures:
        parser.error("there is nothing to check")
    measured = sum(any(r.found.worst for r in group.values()) for group in groups.values())
    compared = sum(len(group) > 1 for group in groups.values())
    print(
        f"{len(groups)} sets of inputs: {measured} with errors measured, "
        f"{compared} with checksums compared, {len(failures)} failures"
    )
    if options.page and not failures:
        options.page.write_text(page(results), encoding="utf-8")
    return int(bool(failures))
