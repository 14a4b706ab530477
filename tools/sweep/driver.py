"""Runs every function on every device, in a pool of processes per device."""

import multiprocessing
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import lastbit as lb
from lastbit.accuracy.devices import GPU, arrays_on
from lastbit.accuracy.measure import FORMATS
from lastbit.accuracy.spec import all_specs
from tqdm import tqdm

from .exhaustive import EXACT, Sweep
from .results import Finding, Record, Results, joined
from .sampled import EveryValue, Samples, examine

NUMPY = "numpy"  # stands as a device for the exact functions
MOST_GPU_PROCESSES = 8


@dataclass(frozen=True)
class Job:
    function: str
    dtype: str
    inputs: Sweep | Samples | EveryValue

    @property
    def key(self) -> tuple[str, str, str]:
        return self.function, self.dtype, str(self.inputs)

    @property
    def kind(self) -> str:
        return "sweeps" if isinstance(self.inputs, Sweep) else "samples"


def jobs_of(function: str, step: int, count: int, seed: int) -> Iterator[Job]:
    """An eighth of the samples serves where a sweep or float32's samples cover the same code."""
    sweep = Job(function, "float32", Sweep(step, seed))
    if function in EXACT:
        yield sweep
        return
    many, few = Samples(count, seed), Samples(-(-count // 8), seed)
    inputs: Sequence[Samples | EveryValue] = few, few, many, many
    if len(all_specs()[function].typical) == 1:
        inputs = EveryValue(), EveryValue(), few, many
        yield sweep
    yield from map(partial(Job, function), FORMATS, inputs)


def run_part(job: Job, device: str, errors: bool, peers: bool, part: int) -> Finding:
    lb.set_num_threads(1)
    arrays = arrays_on(device)
    function = EXACT[job.function] if device == NUMPY else getattr(lb, job.function)
    if isinstance(job.inputs, Sweep):
        return job.inputs.run(part, function, arrays, all_specs()[job.function] if errors else None)
    spec = all_specs()[job.function]
    arguments = job.inputs.draw(part, spec, job.dtype)
    peers = peers and job.dtype in ("float32", "float64")
    return examine(function, spec, arguments, arrays, errors, peers)


@dataclass
class Driver:
    results: Results
    errors: Collection[str] = ("sweeps", "samples")
    peers: bool = True
    resume: bool = False

    def run(self, jobs: Sequence[Job], devices: Sequence[str]) -> list[str]:
        """Adds to the results, and returns what stopped a job."""
        if set(devices) - {GPU}:
            devices = [*devices, NUMPY]
        stopped: list[str] = []
        for device in devices:
            work = {job: self._measures(job, device, devices) for job in jobs}
            work = {
                job: errors for job, errors in work.items() if self._is_due(job, device, errors)
            }
            stopped += self._run_on(device, work) if work else []
        return stopped

    def _measures(self, job: Job, device: str, devices: Sequence[str]) -> bool:
        """One device measures errors: the GPU for a sweep, and a CPU for what MPFR must compute."""
        if job.function in EXACT or job.kind not in self.errors:
            return False
        if self.resume and any(r.found.worst for r in self.results.groups[job.key].values()):
            return False
        return device == max(devices, key=lambda each: (each == GPU) == (job.kind == "sweeps"))

    def _is_due(self, job: Job, device: str, errors: bool) -> bool:
        if device == NUMPY and job.function not in EXACT:
            return False
        return errors or not self.resume or device not in self.results.groups[job.key]

    def _run_on(self, device: str, work: dict[Job, bool]) -> Iterator[str]:
        pool = ProcessPoolExecutor(
            min(lb.get_num_threads(), MOST_GPU_PROCESSES)
            if device == GPU
            else lb.get_num_threads(),
            multiprocessing.get_context("spawn"),
            initializer=os.putenv,
            initargs=("LASTBIT_TARGET", device if device in lb.targets() else lb.target()),
        )
        try:
            # On the GPU a job stays in one process, which compiles its kernels once.
            pending = {
                job: pool.map(
                    partial(run_part, job, device, errors, self.peers),
                    job.inputs.parts,
                    chunksize=len(job.inputs.parts) if device == GPU else 1,
                )
                for job, errors in work.items()
            }
            total = sum(len(job.inputs.parts) for job in work)
            with tqdm(total=total, desc=device, unit="part", leave=False, disable=None) as bar:
                for job, parts in pending.items():
                    bar.set_postfix_str(f"{job.function} {job.dtype}", refresh=False)
                    try:
                        record = _collect(job, device, parts, bar)
                    except ArithmeticError as error:
                        yield f"{job.function} {job.dtype} ({job.inputs}) on {device}: {error}"
                        continue
                    self.results.add(record)
                    bar.write(str(record))
        finally:
            pool.shutdown(cancel_futures=True)


def _collect(job: Job, device: str, parts: Iterator[Finding], bar: tqdm) -> Record:
    done = []
    for part in parts:
        done.append(part)
        bar.update()
    found, wanted = joined(done), job.inputs.count
    if found.count < wanted or (found.count > wanted and not isinstance(job.inputs, Samples)):
        raise ArithmeticError(f"{found.count} inputs were visited, not {wanted}")
    return Record(*job.key, device, found)
