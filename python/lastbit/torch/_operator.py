"""The one custom operator, lastbit::run, through which tracers and tensors without data see a call.

Its text holds the steps and constants. Numbers that a compiler keeps variable come as 0-d tensors.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from lastbit import _adapters, _core
from lastbit.torch import _steps, _stored
from lastbit.torch._steps import Steps

LIBRARY = torch.library.Library("lastbit", "DEF")
LIBRARY.define(
    "run(str text, Tensor[] tensors, Tensor[] numbers) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides],
)
RUN = torch.ops.lastbit.run.default

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def is_traced() -> bool:
    return bool(torch._C._len_torch_dispatch_stack()) or torch._C._is_tracing()


def has_no_data(x: torch.Tensor) -> bool:
    return x.is_meta or type(x).__torch_dispatch__ is not _PLAIN_DISPATCH


def call(steps: Steps, inputs: Sequence[Any]) -> list[torch.Tensor]:
    tensors, numbers, slots = [], [], []
    for x in inputs:
        if isinstance(x, torch.Tensor):
            slots.append(["tensor", None])
            tensors.append(x)
        elif isinstance(x, torch.SymFloat | torch.SymInt):
            # A product, unlike torch.tensor, keeps a float variable under torch.compile.
            dtype = torch.float64 if isinstance(x, torch.SymFloat) else torch.int64
            slots.append(["number", _example(x)])
            numbers.append(torch.ones((), dtype=dtype, device="cpu") * x)
        else:
            slots.append(["constant", x])
    results: list[torch.Tensor] = RUN(_stored.encode(steps, slots), tensors, numbers)
    return results


def unpack(
    text: str, tensors: Sequence[torch.Tensor], numbers: Sequence[torch.Tensor] | None
) -> tuple[Steps, list[Any]]:
    """The steps and their inputs. Without `numbers`, each has the value of an example."""
    steps, slots = _stored.decode(text)
    given = {"tensor": iter(tensors)}
    if numbers is not None:
        given["number"] = (number.item() for number in numbers)  # type: ignore[misc]
    return steps, [next(given[kind]) if kind in given else x for kind, x in slots]


def _example(x: Any) -> Any:
    """A value of a variable number that does not tie a graph to it. Types follow from any float."""
    if isinstance(x, torch.SymFloat):
        return 0.5
    if isinstance(x, torch.SymInt):
        return int(x) if x.node.hint is None else int(x.node.hint)
    return x


def record_example(steps: Steps, inputs: Sequence[Any]) -> tuple[_core.Recording, dict[int, Any]]:
    """A Recording for its types alone, and the variable size that each extent stands for."""
    sizes: dict[int, Any] = {}

    def extent(size: Any) -> int:
        example = _example(size) if steps.fit_any_size else int(size)
        # The comparison makes a compiled graph hold only while these sizes are equal.
        if not sizes.setdefault(example, size) == size:
            raise AssertionError("sizes with one example differ")
        return int(example)

    arguments = [
        _adapters.Placeholder(x.dtype, [extent(size) for size in x.shape])
        if isinstance(x, torch.Tensor)
        else _example(x)
        for x in inputs
    ]
    return steps.record(arguments), sizes


def _allocate(types: Sequence[Any], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """With the strides promised to a compiler: like the first input of the same shape."""
    results = []
    for name, shape in types:
        dtype = getattr(torch, name)
        like = next((x for x in tensors if x.dim() == len(shape) and x.shape == shape), None)
        if like is None:
            results.append(tensors[0].new_empty(shape, dtype=dtype))
        else:
            results.append(torch.empty_like(like, dtype=dtype))
    return results


def _describe(text: str, tensors: list[torch.Tensor], numbers: list[torch.Tensor]) -> list[Any]:
    steps, inputs = unpack(text, tensors, None)
    if len(devices := {str(x.device) for x in tensors}) > 1:
        raise ValueError(f"{steps.name}: the arguments are on {' and '.join(sorted(devices))}")
    recording, sizes = record_example(steps, inputs)
    types = [
        (name, tuple(sizes.get(n, n) for n in shape)) for name, shape in recording.result_types
    ]
    return _allocate(types, tensors)


def _run(text: str, tensors: list[torch.Tensor], numbers: list[torch.Tensor]) -> list[Any]:
    if torch._C._len_torch_dispatch_stack():  # a mode that called through without stepping aside
        with _disable_current_modes():
            return _run(text, tensors, numbers)
    tensors = [x.data for x in tensors]
    steps, inputs = unpack(text, tensors, numbers)
    recording = steps.recording if isinstance(steps, _steps.Recorded) else steps.record(inputs)
    return recording.run(tensors, _allocate(recording.result_types, tensors))


LIBRARY.impl("run", _run, "CPU")
LIBRARY.impl("run", _run, "CUDA")
torch.library.register_fake("lastbit::run", _describe, lib=LIBRARY)
