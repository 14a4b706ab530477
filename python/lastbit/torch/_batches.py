"""Steps on a batch, for vmap."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from lastbit import _adapters
from lastbit.torch import _private
from lastbit.torch._steps import Recorded, Steps

Apply = Callable[[Steps, Sequence[Any]], Sequence[torch.Tensor]]


def run(
    apply: Apply, steps: Steps, inputs: Sequence[Any], axes: Sequence[int | None], count: int
) -> tuple[torch.Tensor, ...]:
    """An input has the batch along its axis, if any, and a result along the first."""
    tensors, arguments = [], []
    for x, axis in zip(inputs, axes, strict=True):
        if isinstance(x, torch.Tensor):
            tensors.append(x.expand(count, *x.shape) if axis is None else x.movedim(axis, 0))
            x = _adapters.Placeholder(x.dtype, tensors[-1].shape[1:])
        arguments.append(x)
    recording = steps.record(arguments)
    if recording.has_draws and count:  # a kernel reads one seed, and each example may have its own
        given = iter(tensors)
        rows = [next(given) if isinstance(x, torch.Tensor) else [x] * count for x in inputs]
        each = [apply(steps, example) for example in zip(*rows, strict=True)]
        return tuple(map(torch.stack, zip(*each, strict=True)))
    batched = recording.batched(int(count))
    tensors = [x.view(shape) for x, (_, shape) in zip(tensors, batched.input_types, strict=True)]
    results = apply(Recorded(steps.name, batched), tensors)
    types = recording.result_types
    return tuple(y.view(count, *shape) for y, (_, shape) in zip(results, types, strict=True))


def run_old(apply: Apply, steps: Steps, inputs: Sequence[Any]) -> list[torch.Tensor]:
    """The vmap inside autograd.grad(is_grads_batched=True) and vectorised Jacobians."""
    axes = [0 if isinstance(x, torch.Tensor) and _private.is_old_batch(x) else None for x in inputs]
    plain = [
        x if axis is None else _private.remove_batch_dim(x, 1, 1, 0)
        for x, axis in zip(inputs, axes, strict=True)
    ]
    batches = [x for x, axis in zip(plain, axes, strict=True) if axis is not None]
    if any(map(_private.is_old_batch, batches)):
        raise TypeError(f"{steps.name}: batched gradients do not nest; use torch.func.vmap")
    return [
        _private.add_batch_dim(y, 0, 1) for y in run(apply, steps, plain, axes, len(batches[0]))
    ]
