"""Steps that write nothing, under autograd and torch.func.

The steps run first. Results with the same Dependence (see include/lastbit/recording.h) then share a
node, which has edges to their sources and saves the inputs that their gradients read. A derivative
is again such steps, applied the same way, so all modes nest.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from lastbit import _core
from lastbit._adapters import Placeholder
from lastbit._adapters._base import Dependence
from lastbit._adapters._derived import unread_value
from lastbit.torch import _batches, _operator, _private
from lastbit.torch._steps import Jvp, Single, Steps, Vjp

is_transformed = _private.is_transformed
_PLAIN_INPUTS = frozenset([Tensor, torch.nn.Parameter, float, int, bool, type(None), tuple])


def is_tracked(x: Tensor) -> bool:
    return (x.requires_grad and torch.is_grad_enabled()) or (
        _private.is_in_forward_mode() and has_tangent(x)
    )


def has_tangent(x: Tensor) -> bool:
    """A wrapper of torch.func's may have one."""
    if _private.is_key_excluded(_private.DispatchKey.AutogradFunctionality):
        return False
    if _private.is_old_batch(x) or _private.is_wrapped(x):
        return bool(_private.is_forward_mode_enabled())
    return forward_ad.unpack_dual(x).tangent is not None


def is_sharded(x: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def apply(steps: Steps, inputs: Sequence[Any]) -> Sequence[Tensor]:
    if is_transformed():
        if _private.innermost_transform().key() == _private.TransformType.Functionalize:
            return _functionalise(steps, inputs)
        return tuple(Transformed.apply(steps, *inputs))
    tracked, unusual = [], _operator.is_traced()
    for k, x in enumerate(inputs):
        if isinstance(x, Tensor):
            if type(x) is not Tensor and is_sharded(x):
                from lastbit.torch import _shards

                return _shards.run(apply, steps, inputs)
            if _private.is_old_batch(x):
                return _batches.run_old(apply, steps, inputs)
            if is_tracked(x):
                tracked.append(k)
            unusual = unusual or _operator.has_no_data(x)
    if not tracked or _private.is_tracing():  # which would hold a node's results as constants
        return _operator.call(steps, inputs) if unusual else steps.run(inputs)
    with _private.below_autograd():
        results = _operator.call(steps, inputs) if unusual else _run_untracked(steps, inputs)
    for group in _dependencies(steps, inputs, tracked):
        for k, result in zip(group[0], attach(steps, inputs, group, results), strict=True):
            results[k] = result
    return results


def attach(steps: Steps, inputs: Sequence[Any], group: Dependence, results: Any) -> Any:
    """One node of autograd's for that group of the results, which have been computed."""
    places, sources, reads = group
    edges: list[Tensor | None] = [None] * len(inputs)
    for k in sources:
        edges[k] = inputs[k]
    return Tracked.apply((steps, inputs, places, reads, results), *edges)


def _functionalise(steps: Steps, inputs: Sequence[Any]) -> list[Tensor]:
    """torch.func.functionalize has no rule for an autograd.Function. These steps are functional."""
    level = _private.Functionalization(_private.current_interpreter())
    unwrapped = level.unwrap_tensors(tuple(inputs))
    with level.redispatch_to_next():
        results = apply(steps, unwrapped)
    return list(level.wrap_tensors(tuple(results)))


def _run_untracked(steps: Steps, inputs: Sequence[Any]) -> list[Tensor]:
    with torch.no_grad():
        return steps.run(inputs)


def _dependencies(steps: Steps, inputs: Sequence[Any], tracked: list[int]) -> list[Dependence]:
    """A Recording numbers only the tensors among the inputs."""
    places = [k for k, x in enumerate(inputs) if isinstance(x, Tensor)]
    slots = {k: slot for slot, k in enumerate(places)}
    recording = _operator.record_example(steps, inputs)[0]
    return [
        (results, [places[k] for k in sources], [places[k] for k in reads])
        for results, sources, reads in recording.dependencies([slots[k] for k in tracked])
    ]


def _save(
    ctx: Any, steps: Steps, inputs: Sequence[Any], places: Sequence[int], reads: Sequence[int]
) -> None:
    """Of a tensor that is not read, only the dtype and shape are kept."""
    saved: list[Tensor | None] = [None] * len(inputs)
    others = [(x.dtype, x.shape) if isinstance(x, Tensor) else x for x in inputs]
    for k in reads:
        saved[k], others[k] = inputs[k], None
    ctx.call = steps, others, places
    ctx.save_for_backward(*saved)
    ctx.set_materialize_grads(False)
    if _private.is_in_forward_mode():
        ctx.save_for_forward(*saved)


def _saved_for(ctx: Any, given: list[int], count: int) -> Any:
    """The saved tensors, for a backward pass through the `given` ones of a node's results.

    PyTorch frees them after the first pass, so they are kept for results that have had none yet.
    """
    waiting, saved, versions = getattr(ctx, "kept", None) or (set(range(count)), None, None)
    if saved is None or not waiting.issuperset(given):
        saved = ctx.saved_tensors
    elif versions != _versions(saved):
        raise RuntimeError(
            f"{ctx.call[0].name}: an argument that its gradient needs has been modified by an "
            "inplace operation"
        )
    waiting = waiting.difference(given)
    ctx.kept = (waiting, saved, _versions(saved)) if waiting else None
    return saved


def _versions(saved: Sequence[Tensor | None]) -> list[int]:
    return [_private.version_of(x) for x in saved if x is not None]


def _derive(
    steps: Vjp | Jvp, saved: Sequence[Tensor | None], others: Sequence[Any], factors: list[Tensor]
) -> Sequence[Tensor]:
    pairs = zip(saved, others, strict=True)
    inputs = [
        x if tensor is None else _private.unwrap_if_dead(tensor) for tensor, x in pairs
    ] + factors
    # Whatever else there is to plain tensors, the adapter finds when the steps run.
    if _PLAIN_INPUTS.issuperset(map(type, inputs)) and not is_transformed():
        return steps.run(inputs)
    for k, x in enumerate(inputs):
        if type(x) is tuple:  # as a tensor, its sizes can stay variable
            value = torch.full((), unread_value(k), dtype=x[0], device=factors[0].device)
            inputs[k] = value.expand(x[1])
    return apply(steps, inputs)


def _pull_back(ctx: Any, needs: Sequence[bool], cotangents: Sequence[Any]) -> list[Tensor | None]:
    wanted = [k for k, needed in enumerate(needs) if needed]
    given = [k for k, cotangent in enumerate(cotangents) if cotangent is not None]
    gradients: list[Tensor | None] = [None] * len(needs)
    if wanted and given:
        steps, others, places = ctx.call
        count = len(cotangents)
        saved = ctx.saved_tensors if count == 1 else _saved_for(ctx, given, count)
        steps = Vjp(steps, wanted, [places[k] for k in given])
        derived = _derive(steps, saved, others, [cotangents[k] for k in given])
        for k, gradient in zip(wanted, derived, strict=True):
            gradients[k] = gradient
    return gradients


@functools.lru_cache(256)
def _unary_gradient(name: str, shape: torch.Size, *dtypes: torch.dtype) -> _core.Recording:
    return Vjp(Single(name), [0], [0]).record([Placeholder(dtype, shape) for dtype in dtypes])


def _pull_back_unary(steps: Single, x: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    """Recording it would take longer than running it on a small tensor."""
    if type(x) is type(cotangent) is Tensor and not is_transformed():
        recording = _unary_gradient(steps.name, x.shape, x.dtype, cotangent.dtype)
        return tuple(recording.run([_private.unwrap_if_dead(x), cotangent]))
    return tuple(_derive(Vjp(steps, [0], [0]), [x], [None], [cotangent]))


def _push_forward(ctx: Any, wanted: Sequence[int], tangents: Sequence[Any]) -> dict[int, Tensor]:
    """The tangent of each of the `wanted` results of the steps."""
    given = [k for k, tangent in enumerate(tangents) if tangent is not None]
    if not (wanted and given):
        return {}
    steps, others, _ = ctx.call
    factors = [tangents[k] for k in given]
    derived = _derive(Jvp(steps, wanted, given), ctx.saved_tensors, others, factors)
    return dict(zip(wanted, derived, strict=True))


class Tracked(torch.autograd.Function):
    """Some results of a call that has run already."""

    @staticmethod
    def forward(ctx: Any, call: Any, *sources: Tensor | None) -> tuple[Tensor, ...]:
        steps, inputs, places, reads, results = call
        _save(ctx, steps, inputs, places, reads)
        return tuple(results[k] for k in places)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_pull_back(ctx, ctx.needs_input_grad[1:], cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        places = ctx.call[2]
        return tuple(map(_push_forward(ctx, places, tangents).get, places))


class TrackedCall(torch.autograd.Function):
    """The same with no forward mode, as in training. python/native/pytorch.cc applies it."""

    forward = staticmethod(_core.forward_finished)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        steps, others, _ = ctx.call
        if type(steps) is Single and others == (None,) and cotangents[0] is not None:
            return _pull_back_unary(steps, ctx.saved_tensors[0], cotangents[0])
        return tuple(_pull_back(ctx, ctx.needs_input_grad, cotangents))


class Transformed(torch.autograd.Function):
    """A whole call, in the slower form that torch.func asks for."""

    @staticmethod
    def forward(steps: Steps, *inputs: Any) -> tuple[Tensor, ...]:
        return tuple(apply(steps, inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor]) -> None:
        steps, *arguments = inputs
        tracked = [
            k
            for k, x in enumerate(arguments)
            if isinstance(x, Tensor) and (x.requires_grad or _private.is_in_forward_mode())
        ]
        groups = _dependencies(steps, arguments, tracked)
        ctx.sources = {place: sources for places, sources, _ in groups for place in places}
        ctx.mark_non_differentiable(*(y for k, y in enumerate(output) if k not in ctx.sources))
        _save(ctx, steps, arguments, range(len(output)), [k for *_, own in groups for k in own])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        reached = {k for y, own in ctx.sources.items() if cotangents[y] is not None for k in own}
        needs = [needed and k in reached for k, needed in enumerate(ctx.needs_input_grad[1:])]
        return None, *_pull_back(ctx, needs, cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return tuple(map(_push_forward(ctx, sorted(ctx.sources), tangents).get, ctx.call[2]))

    @staticmethod
    def vmap(info: Any, in_dims: Any, steps: Steps, *inputs: Any) -> tuple[Any, int]:
        return _batches.run(apply, steps, inputs, in_dims[1:], info.batch_size), 0


def _differentiate(text: str, tensors: list[Tensor], numbers: list[Tensor]) -> Any:
    """For the operator in an exported or traced graph."""
    if any(map(is_tracked, tensors)):
        return list(apply(*_operator.unpack(text, tensors, numbers)))
    with _private.below_autograd():
        return _operator.RUN(text, tensors, numbers)


_operator.LIBRARY.impl("run", _differentiate, "Autograd")
