"""The `accuracy` command of `python -m lastbit`."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

import lastbit as lb
from lastbit._options import natural, new_file, positive

from .devices import Arrays
from .figures import figure, hexadecimal
from .measure import FORMATS, Reference
from .peers import peer_errors
from .samples import Array, samples
from .spec import Spec, all_specs

CHUNK = 4096  # samples per step of the progress bar


def accuracy(argv: Sequence[str]) -> int:
    """Measures one function against MPFR, beside the peers that are installed."""
    parser = argparse.ArgumentParser("python -m lastbit accuracy", description=accuracy.__doc__)
    add = parser.add_argument
    add("function")
    add("--dtype", choices=list(FORMATS), default="float32", help="default: float32")
    add("--range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="of the first argument")
    add("--samples", type=positive, default=50_000, help="default: 50000")
    add("--seed", type=natural, default=0)
    add(
        "--plot",
        type=new_file,
        metavar="FILE",
        help="plot error against input: .png, .svg or .pdf",
    )
    # Without the space, argparse takes -1e-3 for an option.
    options = parser.parse_args([re.sub(r"^(?=-\.?\d)", " ", word) for word in argv])
    spec = all_specs()[known_name(parser, options.function, all_specs())]
    low, high = options.range or spec.typical[0]
    if not 0 < high - low < np.inf:
        parser.error("--range needs finite LOW < HIGH")
    if options.dtype == "bfloat16":  # which PyTorch alone has
        spec = replace(spec, peers={k: path for k, path in spec.peers.items() if k == "torch"})

    arguments = _samples_between(spec, options.dtype, low, high, options.samples, options.seed)
    if arguments[0].size == 0:
        parser.error(f"{options.dtype} has no value in that range")
    errors, bounds = _errors_by_library(spec, arguments)
    title = f"{spec.name} in {options.dtype}, {bounds.size:,} samples from {low:g} to {high:g}"
    print(title)
    for library, each in errors.items():
        at = hexadecimal(float(argument[each.argmax()]) for argument in arguments)
        over = f"{np.mean(each >= bounds):7.2%} over the bound"
        print(f"{library:16}{figure(each.max()):>10} ULP  {over}  worst at {at}")
    if options.plot:
        from .plot import plot  # matplotlib is slow to import

        plot(options.plot, title, arguments[0].astype(float), errors, bounds)
    return int((errors["lastbit"] >= bounds).any())


def _samples_between(
    spec: Spec, dtype: str, low: float, high: float, count: int, seed: int
) -> list[Array]:
    """Uniform ones, and those of a quarter as many hard ones that lie in the range."""
    rng = np.random.default_rng(seed)
    hard = samples(spec, dtype, 1 + count // 4, seed)
    with np.errstate(all="ignore"):
        even = [rng.uniform(*box, count).astype(dtype) for box in [(low, high), *spec.typical[1:]]]
        arguments = [np.concatenate(pair) for pair in zip(even, hard, strict=True)]
        x = arguments[0].astype(float)
    return [argument[(low <= x) & (x <= high)] for argument in arguments]


def _errors_by_library(spec: Spec, arguments: list[Array]) -> tuple[dict[str, Array], Array]:
    errors, bounds = [], []
    for start in tqdm(range(0, arguments[0].size, CHUNK), leave=False, delay=1, disable=None):
        chunk = [argument[start : start + CHUNK] for argument in arguments]
        reference = Reference(spec, chunk)
        ours = reference.errors(Arrays().evaluate(getattr(lb, spec.name), spec, chunk))
        errors.append({"lastbit": ours} | peer_errors(spec, chunk, reference))
        bounds.append(reference.bounds)
    joined = {library: np.concatenate([each[library] for each in errors]) for library in errors[0]}
    return joined, np.concatenate(bounds)


def known_name(parser: argparse.ArgumentParser, name: str, known: Collection[str]) -> str:
    """The function's own name, given that or an alias."""
    own: str = getattr(getattr(lb, name, None), "__name__", name)
    if own not in known:
        choices = difflib.get_close_matches(name, known) or sorted(known)
        parser.error(f"'{name}' is not among the functions measured; try {', '.join(choices)}")
    return own
