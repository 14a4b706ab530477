"""Steps as XLA's custom call: inside a compiled function, or on their own."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from lastbit import _core
from lastbit._adapters.jax._steps import Steps

_TARGET = "lastbit"
_new_slots = itertools.count()
_free_slots: list[int] = []


def result_types(results: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """Replicated, on the mesh of the inputs."""
    first = inputs[0]
    replicated = first.sharding.update(spec=jax.P())
    return [
        first.update(shape, np.dtype(dtype), weak, sharding=replicated)
        for dtype, shape, weak in results
    ]


def call(code: bytes, types: Sequence[Any], *arrays: Any) -> Any:
    return tuple(jax.ffi.ffi_call(_TARGET, types)(*arrays, recording=code))


def lower(context: Any, *operands: Any, steps: Steps) -> Any:
    return jax.ffi.ffi_lowering(_TARGET)(context, *operands, recording=steps.code)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run_slot(slot: int, results: Sequence[Any], *arrays: Any) -> Any:
    types = result_types(results, [jax.typeof(x) for x in arrays])
    return jax.ffi.ffi_call(_TARGET, types)(*arrays, slot=np.int64(slot))


def run_eagerly(*arrays: Any, steps: Steps) -> Any:
    """The Recording waits in a slot, or XLA would compile for each new number and seed."""
    try:
        slot = _free_slots.pop()
    except IndexError:
        slot = next(_new_slots)
    _core.xla_post(slot, steps.code)
    results = _run_slot(slot, steps.results, *arrays)
    for result in results:
        result.block_until_ready()
    _free_slots.append(slot)  # not after an interrupt, when XLA may yet read it
    return results


jax.ffi.register_ffi_target(_TARGET, _core.XLA_ON_CPU, platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _core.XLA_ON_CUDA, platform="CUDA")
