"""Times examples/workloads beside eager NumPy and PyTorch, numexpr, torch.compile and jax.jit.

On the CPU everything is held to one core. On a GPU times are in copies of the same bytes.
"""

import argparse
import importlib.util
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import lastbit as lb
import numpy as np
import torch
from device_time import device_seconds, host_seconds
from lastbit._options import new_file, positive
from lastbit.bench import tables
from lastbit.bench.arrays import Array, as_tensor, source
from lastbit.bench.case import FUSED
from lastbit.bench.results import COPY, OURS, Result, Run
from lastbit.bench.timing import Call, Candidate, race
from peers import Function, jax_names, numpy_names, torch_names
from tqdm import tqdm

EXAMPLES = Path(__file__).parents[1] / "examples" / "workloads"
PEERS = {"cpu": ["NumPy", "PyTorch", "numexpr", "torch.compile", "jax.jit"]}
PEERS["cuda"] = ["PyTorch", "torch.compile"]
SIZES = {"cpu": [1 << 12, 1 << 22], "cuda": [1 << 26]}
ON_NUMPY = ("NumPy", "numexpr")


@dataclass(frozen=True)
class Input:
    low: float
    high: float
    # Or "row", "column", "points" (a column of a matrix), "wide" (twice the columns), "counts",
    # "tails" or "labels" (a column's number per row).
    kind: str = "matrix"

    def make(self, rows: int, columns: int, dtype: str, place: int) -> Array:
        if self.kind == "labels":
            return np.random.default_rng(0).integers(columns, size=rows)
        shapes = {"row": [columns], "column": [rows], "points": [rows, 1]}
        shape = (shapes | {"wide": [rows, columns * 2]}).get(self.kind)
        boxes = [(self.low, self.high)]
        if self.kind == "counts":
            boxes = [(n, n) for n in np.random.default_rng(0).negative_binomial(1, 0.25, 256)]
        elif self.kind == "tails":  # half near the best so far, half a decade each to `low`
            decades = range(1, round(math.log10(-self.low)))
            boxes = [(-10, self.high)] * len(decades) + [
                (-(10 ** (k + 1)), -(10**k)) for k in decades
            ]
        return source(boxes, "typical", dtype, place)(*shape or [rows, columns])


@dataclass(frozen=True)
class Workload:
    name: str
    example: str
    entry: str | Function  # a name in the example, or a function of it and of the arguments
    inputs: Sequence[Input]
    moved: float  # the least elements read and written, per element
    has_gradient: bool = False
    numbers: Callable[[int], list[float]] = field(default=lambda step: [])  # new at every call
    is_random: bool = False
    written: int = 0  # how many of the first inputs are updated in place, and returned
    dtype: str = ""  # if it has its own
    peers: Sequence[str] = ()  # if only these have its functions
    tolerance: float = 1e-8  # of a peer's float64 results
    columns: int = 0  # if its matrices are not square
    has_rows: bool = False  # it reduces or scans, which numexpr cannot do inside a formula

    def shape(self, size: int) -> tuple[int, int]:
        rows = max(size // self.columns, 1) if self.columns else math.isqrt(size)
        return rows, self.columns or size // rows


def _truncated_normal(example: Any, like: Any, seed: int) -> Any:
    return example.truncated_normal(like, 0.0, 0.02, -0.04, 0.04, seed)


def _dropout_both_ways(example: Any, x: Any, bias: Any, dy: Any, seed: int) -> Any:
    layer = partial(example.bias_gelu_dropout, seed=seed)
    return example.lb.forward_and_backward(layer, (x, bias), dy)


def _swiglu_both_ways(example: Any, x: Any, dy: Any) -> Any:
    return example.lb.forward_and_backward(example.swiglu, (x,), dy)


def _both_ways(name: str, count: int, example: Any, *arrays: Any) -> Any:
    """Differentiates by the first `count` arrays. The last is the cotangent."""
    *arguments, dy = arrays

    def layer(*watched: Any) -> Any:
        return getattr(example, name)(*watched, *arguments[count:])

    return example.lb.forward_and_backward(layer, arguments[:count], dy)


def _rotary_both_ways(example: Any, x: Any, cos: Any, sin: Any, *dy: Any) -> Any:
    return example.lb.forward_and_backward(lambda x: example.rotary(x, cos, sin), (x,), dy)


def _row_workloads() -> Iterator[Workload]:
    signed, row = Input(-3, 3), Input(0.5, 1.5, "row")
    head = partial(Workload, example="language_model_head", dtype="bfloat16", has_rows=True)
    logits = [signed, Input(0, 0, "labels")]
    for name, entry, inputs, count, dy, moved, columns in [
        ("RMSNorm", "rms_norm", [signed, row], 2, signed, (2, 5), 4096),
        ("LayerNorm", "layer_norm", [signed, row, row], 3, signed, (2, 5), 4096),
        ("cross-entropy", "cross_entropy", logits, 1, Input(0, 1, "column"), (1, 3), 50_257),
    ]:
        each = partial(head, columns=columns)
        yield each(name, entry=entry, inputs=inputs, moved=moved[0])
        both = partial(_both_ways, entry, count)
        yield each(
            f"{name}, gradient", entry=both, inputs=[*inputs, dy], moved=moved[1], has_gradient=True
        )
    inputs = [Input(-3, 3, "wide"), Input(-1, 1), Input(-1, 1)]
    yield head("rotary", entry="rotary", inputs=inputs, moved=6, columns=64)
    inputs = [*inputs, signed, signed]
    yield head(
        "rotary, gradient",
        entry=_rotary_both_ways,
        inputs=inputs,
        moved=12,
        has_gradient=True,
        columns=64,
    )

    inputs = [Input(-3, 3, "points"), Input(0.1, 0.15, "row"), Input(-3, 3, "row"), row]
    yield Workload("mixture", "mixture", "em_step", inputs, 1 / 8, columns=8, has_rows=True)
    inputs = [Input(90, 110, "column"), signed]
    option = Workload("Asian option", "asian_option", "price_and_delta", inputs, 1 / 252, True)
    yield replace(option, numbers=lambda step: [step], is_random=True, columns=252, has_rows=True)


def _workloads() -> Iterator[Workload]:
    unit, signed, wide = Input(0.001, 0.99), Input(-3, 3), Input(-3, 3, "wide")
    drawn = partial(Workload, numbers=lambda step: [step], is_random=True)
    yield drawn("truncated normal", "truncated_normal", _truncated_normal, [unit], 1)

    book = [Input(80, 120), Input(80, 120), Input(0.1, 2), Input(0.01, 0.08), Input(0.1, 0.6)]
    yield Workload("Black-Scholes", "black_scholes", "prices", book, 7)
    yield Workload("Black-Scholes, Greeks", "black_scholes", "greeks", book, 10, True)

    pairs = [unit, unit, Input(-0.9, 0.9, "row")]
    yield Workload("Gaussian copula", "gaussian_copula", "log_density", pairs, 3)
    yield Workload("Gaussian copula, gradient", "gaussian_copula", "score", pairs, 2, True)

    cells = [Input(0, 0, "counts"), Input(0.1, 10), Input(0.2, 5, "row")]
    yield Workload("negative binomial", "negative_binomial", "log_likelihood", cells, 2)
    yield Workload(
        "negative binomial, gradient", "negative_binomial", "with_gradient", cells, 3, True
    )

    # Only SciPy has kv, and its users take differences for the derivatives.
    pairs = [Input(0.01, 10), Input(0.5, 2, "row"), Input(0.3, 4, "row")]
    matern = partial(Workload, example="matern", inputs=pairs, peers=["NumPy"])
    yield matern("Matérn", entry="covariance", moved=2)
    yield matern("Matérn, derivatives", entry="with_derivatives", moved=4, tolerance=1e-6)

    statistics = [Input(-4, 4), Input(0, 5), Input(0, 15)]
    yield Workload(
        "p-values",
        "p_values",
        "log_p_values",
        statistics,
        6,
        numbers=lambda step: [4, 50],
        peers=["NumPy", "jax.jit"],
    )

    # No peer has second derivatives by a shape, or first ones of a t quantile.
    subjects = [Input(0.01, 8), Input(0.1, 6), Input(0.5, 4, "row")]
    yield Workload(
        "survival", "survival", "with_derivatives", subjects, 2, peers=["NumPy"], tolerance=1e-3
    )
    pairs = [unit, unit, Input(-0.9, 0.9, "row"), Input(2.5, 30, "row")]
    copula = partial(Workload, example="t_copula", inputs=pairs, moved=3, peers=["NumPy"])
    yield copula("t copula", entry="log_density")
    yield copula("t copula, gradient", entry="score", tolerance=1e-5)

    name, z = "log_expected_improvement", [Input(-1e6, 10, "tails")]
    yield Workload("log improvement", name, "log_improvement", z, 2)
    yield Workload("log improvement, gradient", name, "with_gradient", z, 3, True)

    name, layer, half = "transformer_block", [signed, Input(-1, 1, "row")], "bfloat16"
    yield drawn("GELU dropout", name, "bias_gelu_dropout", layer, 2, dtype=half)
    yield drawn(
        "GELU dropout, gradient", name, _dropout_both_ways, [*layer, signed], 5, True, dtype=half
    )
    yield Workload("SwiGLU", name, "swiglu", [wide], 3, dtype=half)
    yield Workload("SwiGLU, gradient", name, _swiglu_both_ways, [wide, signed], 8, True, dtype=half)

    state = [signed, signed, unit, signed]
    yield Workload(
        "Adam", "adam", "adam_step", state, 7, numbers=lambda step: [1e-3 / step], written=3
    )
    bounds = [Input(-2, 0.5), Input(0.5, 2)] * 2
    yield Workload("interval step", "interval_step", "multiply", bounds, 6)


WORKLOADS = [*_workloads(), *_row_workloads()]


def _example(name: str, names: object, is_fused: bool) -> ModuleType:
    """A copy of the example's module, in which `lb` means `names`."""
    spec = importlib.util.spec_from_file_location(
        f"{name}_{len(sys.modules)}", EXAMPLES / f"{name}.py"
    )
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    plain = {k: f.__wrapped__ for k, f in vars(module).items() if isinstance(f, lb.Fused)}
    vars(module).update({} if is_fused else plain, lb=names)
    return module


def _function(workload: Workload, library: str, dtype: str) -> Function:
    def written_in(names: object) -> Function:
        example, entry = _example(workload.example, names, library == OURS), workload.entry
        return partial(entry, example) if callable(entry) else getattr(example, entry)

    def forward_and_backward(f: Function, args: Sequence[Any], dy: Any) -> tuple[Any, Any]:
        """Two passes, as in training. The compiled peers may make it one."""
        return f(*args), lb.vjp(f, args, dy)

    match library:
        case "NumPy":
            return written_in(numpy_names())
        case "PyTorch":
            return written_in(torch_names(compiled=False))
        case "torch.compile":
            torch.compiler.reset()
            return torch.compile(
                written_in(torch_names(compiled=True)), fullgraph=True, dynamic=False
            )
        case "numexpr":
            from numexpr_peer import numexpr_compile, numexpr_names

            return numexpr_compile(written_in(numexpr_names()), dtype)
        case "jax.jit":
            import jax

            return jax.jit(written_in(jax_names()), donate_argnums=range(workload.written))
    # A module, as users have it: `fuse` would search any other object for arrays at each call.
    names = ModuleType(lb.__name__)
    vars(names).update(vars(lb), forward_and_backward=forward_and_backward)
    return written_in(names)


def bind(workload: Workload, library: str, size: int, dtype: str, device: str) -> Call:
    """The workload in that library, on arrays of its own."""
    function = _function(workload, library, dtype)
    shape = workload.shape(size)
    arrays: list[Any] = [each.make(*shape, dtype, k) for k, each in enumerate(workload.inputs)]
    numbers: list[list[Any]] = [workload.numbers(step) for step in range(1, 65)]
    if library == "torch.compile":  # a new Python number would compile again
        numbers = [[torch.tensor(x) for x in each] for each in numbers]
    schedule = itertools.cycle(numbers)
    if library == "jax.jit":
        import jax

        arrays = [jax.numpy.array(x) for x in arrays]

        def call() -> Any:
            results = jax.block_until_ready(function(*arrays, *next(schedule)))  # type: ignore[no-untyped-call]
            if workload.written:
                arrays[: workload.written] = results
            return results

        return call
    if library in ("PyTorch", "torch.compile") or dtype == "bfloat16" or device != "cpu":
        arrays = [as_tensor(x).to(device) for x in arrays]
    return lambda: function(*arrays, *next(schedule))


def can_run(workload: Workload, library: str, dtype: str) -> bool:
    if workload.peers:
        return library in workload.peers
    if library == "numexpr" and workload.has_rows:
        return False
    return library not in ON_NUMPY or not (workload.has_gradient or dtype == "bfloat16")


def _first_call(call: Call, device: str) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def measure(workload: Workload, peers: Sequence[str], size: int, dtype: str, device: str) -> Result:
    libraries = [OURS, *(each for each in peers if can_run(workload, each, dtype))]
    calls = {each: bind(workload, each, size, dtype, device) for each in libraries}
    first = {name: _first_call(call, device) for name, call in calls.items()}
    size = math.prod(workload.shape(size)) if workload.columns else size
    result = partial(Result, workload.name, dtype, size, "", first_call=first)
    if device == "cpu":
        seconds = race({name: Candidate(call) for name, call in calls.items()}, 0.3)
        return result([FUSED.name], FUSED.least, seconds)

    nbytes = int(workload.moved * size * np.dtype(dtype).itemsize / 2)
    memory = torch.randint(256, (2, nbytes), dtype=torch.uint8, device=device)
    seconds = device_seconds({COPY: partial(memory[0].copy_, memory[1]), **calls})
    # The target is 1.15 copies, or half of torch.compile's time if that is more.
    allowed = max(1.15 * seconds[COPY], seconds.get("torch.compile", 0) / 2)
    rivals = [seconds[name] for name in libraries[1:]]
    return result([], min(rivals) / allowed, seconds, host=host_seconds(calls))


def hold_to_one_core() -> None:
    """XLA has no setting for its threads, but counts the cores that it may use."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(
        NUMEXPR_NUM_THREADS="1", JAX_PLATFORMS="cpu", JAX_CPU_ENABLE_ASYNC_DISPATCH="0"
    )
    lb.set_num_threads(1)
    torch.set_num_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="parts of the workloads' names; default: all")
    add("--device", choices=list(PEERS), default="cpu")
    add("--dtype", nargs="+", choices=["float32", "float64"], default=["float32"])
    add("--size", nargs="+", type=positive, help="elements")
    add("--peers", nargs="+", choices=PEERS["cpu"])
    add("--json", type=new_file, metavar="FILE", help="save the results")
    options = parser.parse_args()
    device, peers = options.device, options.peers or PEERS[options.device]
    if device == "cpu":
        hold_to_one_core()
    elif not torch.cuda.is_available() or set(peers) - set(PEERS[device]):
        parser.error(f"--device cuda needs a GPU, and peers among {PEERS[device]}")
    os.environ["JAX_ENABLE_X64"] = str("float64" in options.dtype)
    jobs = [
        (each, size, dtype)
        for each in WORKLOADS
        if any(name.lower() in each.name.lower() for name in options.names or [""])
        for dtype in ([each.dtype] if each.dtype else options.dtype)
        for size in options.size or SIZES[device]
        if any(can_run(each, peer, dtype) for peer in peers)
    ]
    if not jobs:
        parser.error(f"those peers run none of those names, among {[w.name for w in WORKLOADS]}")

    run = Run.here(["python", *sys.argv], torch.cuda.get_device_name() if device != "cpu" else "")
    with np.errstate(all="ignore"):
        for workload, size, dtype in tqdm(jobs, leave=False, disable=None):
            run.results.append(measure(workload, peers, size, dtype, device))
            if options.json:
                run.save(options.json)
    print(f"{run.machine}\n\n{tables.workloads(run.results)}")


if __name__ == "__main__":
    main()
