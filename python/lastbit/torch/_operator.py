"""The one custom operator, lastbit::run, through which tracers and tensors without data see a call.

Its text holds the steps and constants. Numbers that a compiler keeps variable come as 0-d tensors.
"""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from lastbit import _adapters, _core
from lastbit.torch import _private, _steps, _stored
from lastbit.torch._steps import Steps

LIBRARY = torch.library.Library("lastbit", "DEF")
LIBRARY.define(
    "run(str text, Tensor[] tensors, Tensor[] numbers) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides],
)
RUN = torch.ops.lastbit.run.default
# For `to_python` of python/native/pytorch.cc.
LIBRARY.define("receive(Tensor x) -> ()")
LIBRARY.impl("receive", _core.receive, "CompositeImplicitAutograd")

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def is_traced() -> bool:
    """Whether a mode or a tracer must see this thread's calls. A default device need not."""
    return bool(
        _private.count_modes()
        or _private.is_tracing()
        or _private.is_key_included(_private.DispatchKey.PreDispatch)
        or (
            _private.has_function_mode()
            and any(type(mode) is not _private.DeviceContext for mode in _private.function_modes())
        )
    )


def has_no_data(x: torch.Tensor) -> bool:
    return (
        x.is_meta
        or type(x).__torch_dispatch__ is not _PLAIN_DISPATCH
        or _private.is_functional_tensor(x)
    )


def is_same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whatever values variable sizes take, so that no graph is tied to the answer."""
    return list(map(_identity, a)) == list(map(_identity, b))


def _identity(size: Any) -> Any:
    return size if type(size) is int else size.node.expr


def call(steps: Steps, inputs: Sequence[Any]) -> list[torch.Tensor]:
    tensors, numbers, slots = [], [], []
    for x in inputs:
        if isinstance(x, torch.Tensor):
            slots.append(["tensor", None])
            tensors.append(x)
        elif isinstance(x, torch.SymFloat | torch.SymInt):
            # A product, unlike torch.tensor, keeps a float variable under torch.compile.
            dtype = torch.float64 if isinstance(x, torch.SymFloat) else torch.int64
            slots.append(["number", example(x)])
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


def example(x: Any) -> Any:
    """A value of a variable number that does not tie a graph to it. Types follow from any float."""
    if isinstance(x, torch.SymFloat):
        return 0.5
    if isinstance(x, torch.SymInt):
        return 2 if x.node.hint is None else int(x.node.hint)
    return x


def record_example(steps: Steps, inputs: Sequence[Any]) -> tuple[_core.Recording, dict[int, Any]]:
    """A Recording for its types alone, and the variable size that each extent stands for."""
    if isinstance(steps, _steps.Recorded) and not any(map(is_variable, inputs)):
        return steps.recording, {}
    shapes: list[Any] = [x.shape if isinstance(x, torch.Tensor) else () for x in inputs]
    if not steps.fit_any_size:
        return _record(steps, inputs, [tuple(map(int, shape)) for shape in shapes]), {}
    try:
        return _record_apart(steps, inputs, shapes)
    except ValueError:
        if not any(map(is_variable, inputs)):
            raise
    # The steps need sizes to be equal that are so only in this example. The comparison makes a
    # compiled graph hold only while they are. First those that broadcasting aligns, then all.
    aligned: dict[Any, Any] = {}
    shapes = [
        [_tied(aligned, (k - len(shape), example(n)), n) for k, n in enumerate(shape)]
        for shape in shapes
    ]
    with contextlib.suppress(ValueError):
        return _record_apart(steps, inputs, shapes)
    sizes: dict[int, Any] = {}
    examples = [[example(_tied(sizes, example(n), n)) for n in shape] for shape in shapes]
    return _record(steps, inputs, examples), sizes


def is_variable(x: Any) -> bool:
    """Of an integer, or of a tensor's sizes."""
    if isinstance(x, torch.Tensor):
        return any(map(is_variable, x.shape))
    return isinstance(x, torch.SymInt) and bool(x.node.expr.free_symbols)


def _tied(first: dict[Any, Any], key: Any, size: Any) -> Any:
    if not first.setdefault(key, size) == size:
        raise AssertionError("sizes with one example differ")
    return first[key]


def _record_apart(
    steps: Steps, inputs: Sequence[Any], shapes: Sequence[Sequence[Any]]
) -> tuple[_core.Recording, dict[int, Any]]:
    """Each variable size gets an extent that no other size has."""
    every = [size for shape in shapes for size in shape]
    variable = {_identity(n): n for n in every if is_variable(n)}
    fixed = {int(n) for n in every if _identity(n) not in variable}
    extents = dict(zip(variable, (n for n in itertools.count(2) if n not in fixed), strict=False))
    examples = [[extents.get(_identity(n)) or int(n) for n in shape] for shape in shapes]
    return _record(steps, inputs, examples), {extents[key]: n for key, n in variable.items()}


def _record(
    steps: Steps, inputs: Sequence[Any], shapes: Sequence[Sequence[int]]
) -> _core.Recording:
    return steps.record(
        [
            _adapters.Placeholder(x.dtype, shape) if isinstance(x, torch.Tensor) else example(x)
            for x, shape in zip(inputs, shapes, strict=True)
        ]
    )


def _allocate(types: Sequence[Any], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """With the strides promised to a compiler: like the first input of the same shape."""
    results = []
    for name, shape in types:
        dtype = getattr(torch, name)
        like = next((x for x in tensors if is_same_shape(x.shape, shape)), None)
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
    if not is_traced():
        return _compute(text, tensors, numbers)
    # A mode has called through without stepping aside.
    with _private.without_modes(), _private.without_torch_function():
        return _compute(text, tensors, numbers)


def _compute(text: str, tensors: list[torch.Tensor], numbers: list[torch.Tensor]) -> list[Any]:
    tensors = [x.data for x in tensors]
    steps, inputs = unpack(text, tensors, numbers)
    recording = steps.recording if isinstance(steps, _steps.Recorded) else steps.record(inputs)
    return recording.run(tensors, _allocate(recording.result_types, tensors))


LIBRARY.impl("run", _run, "CPU")
LIBRARY.impl("run", _run, "CUDA")
torch.library.register_fake("lastbit::run", _describe, lib=LIBRARY)
