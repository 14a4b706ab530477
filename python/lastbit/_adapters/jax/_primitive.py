"""The one primitive, with its rules for tracing, both modes of differentiation, and vmap."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from lastbit import _core
from lastbit._adapters import _derived
from lastbit._adapters.jax import _custom_call, _shards
from lastbit._adapters.jax._steps import Steps


def bind(steps: Steps, arrays: Sequence[Any]) -> list[Any]:
    return list(_primitive.bind(*arrays, steps=steps)) if steps.results else []


def _trace(*inputs: Any, steps: Steps) -> list[Any]:
    steps.require_seed()
    return _shards.result_types(steps, inputs)


@functools.partial(jax.jit, static_argnums=0)
def _run_compiled(steps: Steps, *arrays: Any) -> list[Any]:
    return bind(steps, arrays)


def _run(*arrays: Any, steps: Steps) -> Any:
    if all(getattr(x, "is_fully_replicated", True) for x in arrays):
        return _custom_call.run_eagerly(*arrays, steps=steps)
    with jax.disable_jit(False):
        return _run_compiled(replace(steps, unseeded=False), *arrays)


@functools.lru_cache(256)
def _derive(how: Any, steps: Steps, *arguments: Any) -> Steps:
    return Steps.of(how(steps.recording, *arguments))


def _is_live(tangent: Any) -> bool:
    return not isinstance(tangent, ad.Zero) and tangent.dtype != jax.dtypes.float0


@functools.lru_cache(256)
def _dependencies(steps: Steps, tracked: tuple[int, ...]) -> list[tuple[tuple[int, ...], ...]]:
    return [tuple(map(tuple, group)) for group in steps.recording.dependencies(tracked)]


def _joined(groups: Sequence[tuple[tuple[int, ...], ...]]) -> list[tuple[int, ...]]:
    """The results, the sources and the reads of them all."""
    return [tuple(sorted({k for group in groups for k in group[part]})) for part in range(3)]


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, steps: Steps) -> Any:
    """A result that no tangent reaches has a symbolic zero, and unread inputs are no residuals."""
    results = bind(steps, arrays)
    live = tuple(k for k, tangent in enumerate(tangents) if _is_live(tangent))
    used, places, known = _joined(_dependencies(steps, live))
    slopes = {}
    if used:
        pushed = _derive(_derived.jvp, steps, known, places, used)
        pushed = replace(pushed, tangents_of=(steps, known, places, used))
        operands = [*(arrays[k] for k in known), *(tangents[k] for k in places)]
        slopes = dict(zip(used, bind(pushed, operands), strict=True))
    zeros = (ad.Zero(jax.typeof(y).to_tangent_aval()) for y in results)
    return results, [slopes.get(k, zero) for k, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *arrays: Any, steps: Steps) -> list[Any]:
    linear = tuple(k for k, x in enumerate(arrays) if ad.is_undefined_primal(x))
    live = {k for k, cotangent in enumerate(cotangents) if _is_live(cotangent)}
    used, places, reads = _joined([x for x in _dependencies(steps, linear) if live & {*x[0]}])
    used, known = tuple(k for k in used if k in live), tuple(k for k in reads if k not in linear)
    if not used:
        return [None] * len(arrays)
    if steps.tangents_of:
        # From the function itself, since its values say which NaNs a zero cotangent hides.
        values, inputs, sources, results = steps.tangents_of
        known = tuple(range(len(inputs)))
        by = tuple(sources[k - len(inputs)] for k in places)
        pulled = _derive(_derived.vjp, values, inputs, by, tuple(results[k] for k in used))
    else:
        pulled = _derive(_derived.vjp, steps, known, places, used)
    operands = [*(arrays[k] for k in known), *(cotangents[k] for k in used)]
    gradients = dict(zip(places, bind(replace(pulled, is_backward=True), operands), strict=True))
    for k, gradient in gradients.items():
        if jax.typeof(gradient).sharding.spec != arrays[k].aval.sharding.spec:
            gradients[k] = jax.sharding.reshard(gradient, arrays[k].aval.sharding)
    return [gradients.get(k) for k in range(len(arrays))]


def _on_batch(recording: _core.Recording, count: int, axes: Sequence[Any]) -> _core.Recording:
    """Reads each input where it lies: neither moving the mapped axis nor broadcasting copies."""
    batched = recording.batched(count)

    def lifted(x: Any, axis: int | None, shape: Sequence[int]) -> Any:
        if axis is None:
            return _core.broadcast(x, shape)
        order = [axis, *(k for k in range(x.ndim) if k != axis)]
        return _core.transpose(x, order)[(slice(None),) + (None,) * (len(shape) - x.ndim)]

    def steps(*arrays: Any) -> Any:
        shapes = [shape for _, shape in batched.input_types]
        return batched.replay(list(map(lifted, arrays, axes, shapes)))

    types = [
        (dtype, shape if axis is None else (*shape[:axis], count, *shape[axis:]))
        for (dtype, shape), axis in zip(recording.input_types, axes, strict=True)
    ]
    return _derived.record(recording.name, steps, types)


def _batch(arrays: Sequence[Any], axes: Sequence[Any], *, steps: Steps) -> Any:
    steps.require_seed()
    if steps.recording.has_draws:  # a kernel reads one seed, and each example may have its own
        mapped = {
            k: jax.numpy.moveaxis(x, axes[k], 0)
            for k, x in enumerate(arrays)
            if axes[k] is not None
        }
        results = jax.lax.map(
            lambda own: bind(steps, [own.get(*x) for x in enumerate(arrays)]), mapped
        )
        return results, [0] * len(results)
    count = next(x.shape[k] for x, k in zip(arrays, axes, strict=True) if k is not None)
    results = bind(_derive(_on_batch, steps, count, tuple(axes)), arrays)
    shapes = [(count, *shape) for _, shape, _ in steps.results]
    return list(map(jax.lax.reshape, results, shapes)), [0] * len(results)


_primitive = Primitive("lastbit")
_primitive.multiple_results = True
_primitive.def_impl(_run)
_primitive.def_abstract_eval(_trace)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
_shards.register(_primitive)
