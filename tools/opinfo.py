"""Runs the OpInfo samples of all PyTorch's operators under the override or the backend.

Values, dtypes, contiguity and errors are compared with PyTorch's own, and so are float64
gradients. Small samples also get gradcheck. It prints each operator that differs.
"""

import argparse
import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import lastbit as lb
import torch
from lastbit._options import positive
from torch import Tensor
from torch.autograd import gradcheck
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

Function = Callable[..., list[Tensor]]

# Wider than PyTorch's for one operator, since many of these are long formulas.
TOLERANCES = {"float64": 1e-7, "float32": 2e-4, "bfloat16": 4e-2, "int64": 2e-4}
MOST_CHECKED = 300  # elements: where gradcheck fails, it goes on to the whole Jacobian
# Their results are not set, or come from outside their arguments: the last ignores strides.
UNDEFINED = ("empty", "as_strided", "resize", "flash_attention_for_cpu")


@contextlib.contextmanager
def running(function: Function, way: str) -> Iterator[Function]:
    if way in ("backend", "aot_eager"):
        torch.compiler.reset()
        yield torch.compile(function, backend=lb.torch.backend if way == "backend" else way)
    else:
        with lb.torch.override() if way == "override" else contextlib.nullcontext():
            yield function


def reversed_in_memory(x: Any) -> Any:
    if not isinstance(x, Tensor) or x.layout != torch.strided:
        return x
    axes = list(reversed(range(x.dim())))
    return x.detach().permute(axes).contiguous().permute(axes).requires_grad_(x.requires_grad)


def samples_of(info: Any, dtype: torch.dtype, device: str, count: int) -> list[Any]:
    """Spread over PyTorch's list. Every other one has its first argument transposed."""
    tracks = dtype == torch.float64 and info.supports_autograd
    found = list(itertools.islice(info.sample_inputs(device, dtype, requires_grad=tracks), 200))
    return [
        (reversed_in_memory(x.input) if k % 2 else x.input, x.args, x.kwargs)
        for k, x in enumerate(found[:: -max(1, -(-len(found) // count))])
    ]


def outcome(info: Any, sample: Any, way: str) -> Any:
    """The results, their gradients and whether gradcheck passes; or the type of the error."""

    def call(x: Any, args: Any, kwargs: Any) -> list[Tensor]:
        return [y for y in tree_leaves(info.op(x, *args, **kwargs)) if isinstance(y, Tensor)]

    def seeded(*_: Tensor) -> tuple[Tensor, ...]:
        torch.manual_seed(0)
        return tuple(run(*sample))

    # Some operators write to their arguments.
    sample = tree_map_only(
        Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), sample
    )
    leaves = [x for x in tree_leaves(sample) if isinstance(x, Tensor) and x.requires_grad]
    with running(call, way) as run:
        try:
            results = seeded()
            if not leaves or not (tracked := [y for y in results if y.requires_grad]):
                return results, (), True
            torch.manual_seed(0)
            factors = [torch.randn(y.shape, dtype=y.dtype, device=y.device) for y in tracked]
            gradients = torch.autograd.grad(tracked, leaves, factors, materialize_grads=True)
        except Exception as error:
            return type(error)
        if sum(x.numel() for x in leaves) > MOST_CHECKED:
            return results, gradients, True
        with contextlib.suppress(Exception):
            options: Any = {"fast_mode": True, "check_undefined_grad": False}
            return results, gradients, gradcheck(seeded, leaves, **options)
        return results, gradients, False


def difference(found: Any, expected: Any, tolerance: float) -> str | None:
    if isinstance(found, type) or isinstance(expected, type):
        return None if found is expected else f"{found!s:.60}, not {expected!s:.60}"
    try:
        assert_close(found[:2], expected[:2], rtol=tolerance, atol=tolerance, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    for ours, theirs in zip(found[0], expected[0], strict=True):
        if ours.layout == torch.strided and theirs.is_contiguous() and not ours.is_contiguous():
            return f"strides {ours.stride()}, not {theirs.stride()}"
    return "gradcheck fails" if expected[2] and not found[2] else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("way", choices=["override", "backend"])
    add("names", nargs="*", help="default: all")
    add("--dtype", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--samples", type=positive, default=8, help="for each operator and dtype")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch._functorch.config.donated_buffer = False  # gradcheck runs a backward pass twice
    infos = [x for x in op_db if x.name in options.names or not options.names]
    infos = [x for x in infos if not any(word in x.name for word in UNDEFINED)]
    count, failed = 0, set()
    for info, name in itertools.product(infos, options.dtype):
        if not info.supports_dtype(dtype := getattr(torch, name), options.device):
            continue
        for sample in samples_of(info, dtype, options.device, options.samples):
            count += 1
            found = outcome(info, sample, options.way)
            text = difference(found, outcome(info, sample, "eager"), TOLERANCES[name])
            if text and options.way == "backend":  # unless torch.compile alone differs so
                text = difference(found, outcome(info, sample, "aot_eager"), TOLERANCES[name])
            if text:
                print(f"{info.full_name}, {name}: {text:.240}", flush=True)
                failed.add(info.full_name)
                break
    print(f"{count} samples of {len(infos)} operators, of which {len(failed)} differ")


if __name__ == "__main__":
    main()
