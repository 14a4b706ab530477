"""Steps that write nothing, under autograd and torch.func.

Only inputs are saved. A derivative is again such steps, applied the same way, so all modes nest.
"""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor, unwrap_if_dead
from torch.autograd import forward_ad

from lastbit import _core
from lastbit.torch import _batches, _operator
from lastbit.torch._steps import Jvp, Steps, Vjp

is_transformed = torch._C._are_functorch_transforms_active
_PLAIN = frozenset([Tensor, torch.nn.Parameter])
_PLAIN_OR_NUMBERS = _PLAIN | {float, int, bool, type(None)}


def is_tracked(x: Tensor) -> bool:
    return (x.requires_grad and torch.is_grad_enabled()) or (
        forward_ad._current_level >= 0 and has_tangent(x)
    )


def has_tangent(x: Tensor) -> bool:
    """A wrapper of torch.func's may have one."""
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality):
        return False
    if _batches.is_old_batch(x) or is_functorch_wrapped_tensor(x):
        return torch._C._is_fwd_grad_enabled()
    return forward_ad.unpack_dual(x).tangent is not None


def is_sharded(x: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def apply(steps: Steps, inputs: Sequence[Any]) -> Sequence[Tensor]:
    if is_transformed():
        return tuple(Transformed.apply(steps, *inputs))
    tracked = unusual = False
    for x in inputs:
        if isinstance(x, Tensor):
            if type(x) is not Tensor and is_sharded(x):
                from lastbit.torch import _shards

                return _shards.run(apply, steps, inputs)
            if _batches.is_old_batch(x):
                return _batches.run_old(apply, steps, inputs)
            tracked = tracked or is_tracked(x)
            unusual = unusual or _operator.has_no_data(x)
    unusual = unusual or _operator.is_traced()
    if tracked:
        return tuple((Dispatched if unusual else Tracked).apply(steps, *inputs))
    return _operator.call(steps, inputs) if unusual else steps.run(inputs)


def _save(ctx: Any, steps: Steps, inputs: Sequence[Any], results: Sequence[Tensor]) -> None:
    tensors, others = list(inputs), [None] * len(inputs)
    for k, x in enumerate(inputs):
        if type(x) not in _PLAIN and not isinstance(x, Tensor):
            tensors[k], others[k] = None, x
    ctx.call = steps, others
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)
    if forward_ad._current_level >= 0:
        ctx.save_for_forward(*tensors)
        ctx.floats = [y.is_floating_point() for y in results]


def _restore(ctx: Any) -> tuple[Steps, list[Any]]:
    steps, others = ctx.call
    pairs = zip(ctx.saved_tensors, others, strict=True)
    return steps, [x if saved is None else unwrap_if_dead(saved) for saved, x in pairs]


def _derive(
    kind: type[Vjp | Jvp], ctx: Any, needs: Sequence[bool], factors: Sequence[Tensor | None]
) -> list[Tensor | None]:
    wanted = [k for k, needed in enumerate(needs) if needed]
    given = [k for k, factor in enumerate(factors) if factor is not None]
    results: list[Tensor | None] = [None] * len(needs)
    if wanted and given:
        steps, inputs = _restore(ctx)
        steps = kind(steps, wanted, given)
        inputs += [factors[k] for k in given]
        # Whatever else there is to plain tensors, the adapter finds when the steps run.
        is_plain = _PLAIN_OR_NUMBERS.issuperset(map(type, inputs)) and not is_transformed()
        derived = steps.run(inputs) if is_plain else apply(steps, inputs)
        for k, result in zip(wanted, derived, strict=True):
            results[k] = result
    return results


class Tracked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: Steps, *inputs: Any) -> tuple[Tensor, ...]:
        results = steps.run(inputs)
        _save(ctx, steps, inputs, results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_derive(Vjp, ctx, ctx.needs_input_grad[1:], cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return tuple(_derive(Jvp, ctx, ctx.floats, tangents))


class TrackedCall(torch.autograd.Function):
    """A call that has run already, with no forward mode: the usual one in training.

    `PyTorch::track` in python/native/pytorch.cc applies it, and saves what `_save` would.
    """

    forward = staticmethod(_core.forward_finished)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return tuple(_derive(Vjp, ctx, ctx.needs_input_grad, cotangents))


class Dispatched(Tracked):
    @staticmethod
    def forward(ctx: Any, steps: Steps, *inputs: Any) -> tuple[Tensor, ...]:
        with torch._C._AutoDispatchBelowAutograd():
            results = _operator.call(steps, inputs)
        _save(ctx, steps, inputs, results)
        return tuple(results)


class Transformed(Tracked):
    """In the slower form that torch.func asks for."""

    @staticmethod
    def forward(steps: Steps, *inputs: Any) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(apply(steps, inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor]) -> None:
        _save(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def vmap(info: Any, in_dims: Any, steps: Steps, *inputs: Any) -> tuple[Any, int]:
        return _batches.run(apply, steps, inputs, in_dims[1:], info.batch_size), 0


def _differentiate(text: str, tensors: list[Tensor], numbers: list[Tensor]) -> Any:
    """For the operator in an exported or traced graph."""
    if any(map(is_tracked, tensors)):
        return list(apply(*_operator.unpack(text, tensors, numbers)))
    with torch._C._AutoDispatchBelowAutograd():
        return _operator.RUN(text, tensors, numbers)


_operator.LIBRARY.impl("run", _differentiate, "Autograd")
