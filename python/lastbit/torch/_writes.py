"""Steps that write, as pure steps and copy_, which autograd, vmap, DTensor and tracers know."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lastbit.torch import _autograd, _private
from lastbit.torch._steps import Pure, Steps

_SOME_ADDRESS = 4096  # NumPy takes 0 for no memory at all


def apply(steps: Steps, inputs: Sequence[Any], targets: Sequence[Tensor]) -> Sequence[Tensor]:
    """`targets` are the inputs that the steps write to, in their order."""
    if not targets:
        return _autograd.apply(steps, inputs)
    for k, target in enumerate(targets):
        if _root(target).is_leaf and _root(target).requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{steps.name}: an output is a leaf that requires grad, or a view of one; "
                "write to it under torch.no_grad()"
            )
        if any(step == 0 and n > 1 for n, step in zip(target.shape, target.stride(), strict=True)):
            raise ValueError(f"{steps.name}: an output overlaps itself")
        if any(_may_overlap(target, other) for other in targets[:k]):
            raise ValueError(f"{steps.name}: two outputs overlap")

    tensors = [x for x in inputs if isinstance(x, Tensor)]
    if _autograd.is_transformed() or any(map(_autograd.is_tracked, tensors)):
        # The backward pass needs the old values, and views share one version counter.
        written = set(map(memory_of, targets))
        copies = {id(x): x.clone() for x in tensors if memory_of(x) in written}
        inputs = [copies.get(id(x), x) for x in inputs]
    results = _autograd.apply(Pure(steps), inputs)
    for target, values in zip(targets, results[-len(targets) :], strict=True):
        target.copy_(_placed_like(target, values) if _autograd.is_sharded(target) else values)
    return results[: -len(targets)]


def refuse_aliases(name: str, inputs: Sequence[Any], written: Sequence[Tensor]) -> None:
    """In pure steps, a write to one argument of a fused function would not show in another."""
    for target in written:
        if any(
            isinstance(x, Tensor) and x is not target and _may_overlap(x, target) for x in inputs
        ):
            raise ValueError(f"{name}: it writes to an argument that overlaps another")


def _placed_like(target: Any, values: Any) -> Any:
    return values.redistribute(placements=target.placements)


def _root(x: Tensor) -> Tensor:
    base: Tensor | None = _private.base_of(x)
    return x if base is None else base


def memory_of(x: Any) -> int:
    """The same for tensors that share a storage."""
    if _private.is_wrapped(x):
        return memory_of(_private.unwrap(x))
    if _private.is_wrapper_subclass(x):
        inner = (getattr(x, name) for name in x.__tensor_flatten__()[0])
        return memory_of(next(part for part in inner if isinstance(part, Tensor)))
    return (
        int(_private.storage_address(x.untyped_storage())) if x.layout == torch.strided else id(x)
    )


def end_of(x: Tensor) -> Any:
    """How many bytes of its storage reach to the end of its last element."""
    reach = sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    return (x.storage_offset() + reach + 1) * x.itemsize


def _may_overlap(a: Tensor, b: Tensor) -> bool:
    """Spans are compared first, which leaves a compiled graph's sizes variable."""
    return (
        memory_of(a) == memory_of(b)
        and a.storage_offset() * a.itemsize < end_of(b)
        and b.storage_offset() * b.itemsize < end_of(a)
        and np.may_share_memory(_layout(a), _layout(b), max_work=100_000)  # type: ignore[arg-type]
    )


def _layout(x: Tensor) -> Any:
    """An array with x's layout at a made-up address, which must never be read."""
    interface = {
        "version": 3,
        "typestr": f"|V{x.itemsize}",
        "data": (_SOME_ADDRESS + int(x.storage_offset()) * x.itemsize, True),
        "shape": tuple(map(int, x.shape)),
        "strides": tuple(int(step) * x.itemsize for step in x.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
