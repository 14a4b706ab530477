"""JAX: a Recording is one primitive, which XLA runs as a custom call on its own buffers."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from lastbit import _adapters, _core, _functions
from lastbit._adapters import _derived
from lastbit._adapters._base import Adapter, Call, Task, check_kinds, refuse_writes

_TARGET = "lastbit"
_PROMOTIONS = {
    False: _core.Promotion("float32", "int32", caps_at_32_bits=True),
    True: _core.Promotion("float64", "int64"),
}


class Arrays(Adapter):
    library = "JAX"
    priority = 20
    accepts_numpy = True

    @property
    def promotion(self) -> _core.Promotion:  # type: ignore[override]
        return _PROMOTIONS[jax.enable_x64.value]

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        return array.dtype, array.shape, jax.typeof(array).weak_type

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        refuse_writes(task, outs, "JAX arrays are immutable")
        check_kinds(task, inputs, outs)
        if task.name == "contiguous" and isinstance(task, Call):
            return inputs
        inputs = [_converted(x) for x in inputs]
        if isinstance(task, Call):
            task, inputs = task.record(inputs, self)
        steps = Steps.of(_in_jax_dtypes(task), task.holds_fresh_seed)
        return _bind(steps, _varying_alike(inputs))


ARRAYS = Arrays()


def adapter_for(kind: type) -> Adapter | None:
    return ARRAYS if issubclass(kind, jax.Array | jax.core.Tracer) else None


def _converted(x: Any) -> Any:
    """NumPy's arrays and scalars, in the dtypes that JAX gives them."""
    if isinstance(x, np.generic):
        return x.astype(_canonical(x.dtype))
    return x if _adapters.find(type(x)) in (None, ARRAYS) else jax.numpy.asarray(x)


def _canonical(dtype: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype)


def _in_jax_dtypes(recording: _core.Recording) -> _core.Recording:
    """Without x64, no array of 64 bits may enter or leave."""
    inputs = recording.input_types
    if all(_canonical(dtype) == dtype for dtype, _ in inputs + recording.result_types):
        return recording

    def steps(*arrays: Any) -> Any:
        wide = [_functions.astype(x, dtype) for x, (dtype, _) in zip(arrays, inputs, strict=True)]
        return [_functions.astype(y, _canonical(y.dtype)) for y in recording.replay(wide)]

    return _derived.record(recording.name, steps, [(_canonical(d), shape) for d, shape in inputs])


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Under shard_map, a primitive's operands must vary over the same axes of the mesh."""
    varying = [jax.typeof(x).manual_axis_type.varying for x in arrays]
    every = frozenset().union(*varying)
    return [
        x if own == every else jax.lax.pcast(x, tuple(every - own), to="varying")
        for x, own in zip(arrays, varying, strict=True)
    ]


@dataclass(frozen=True)
class Steps:
    """A Recording as the primitive's parameter, which JAX compares, hashes and prints."""

    name: str
    code: bytes
    results: tuple[tuple[str, tuple[int, ...], bool], ...]  # dtype, shape and whether it is weak
    unseeded: bool  # it may run once only, though its derivatives must repeat its draws

    @classmethod
    def of(cls, recording: _core.Recording, unseeded: bool = False) -> "Steps":
        results = zip(recording.result_types, recording.weak_results, strict=True)
        types = tuple((dtype, shape, weak and dtype != "bool") for (dtype, shape), weak in results)
        return cls(recording.name, recording.serialise(), types, unseeded)

    @property
    def recording(self) -> _core.Recording:
        return _core.Recording.deserialise(self.code, self.name)

    def require_seed(self) -> None:
        if self.unseeded:
            raise ValueError(
                f"{self.name}: under jit, vmap or a JAX loop, a draw with no seed would repeat "
                "itself; pass seed=jax.random.bits(key)"
            )

    def __repr__(self) -> str:
        return self.name


def _bind(steps: Steps, arrays: Sequence[Any]) -> list[Any]:
    return list(_primitive.bind(*arrays, steps=steps)) if steps.results else []


def _result_types(results: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """A result is sharded like an input of its shape, or else replicated."""
    first = inputs[0]
    shardings = {x.shape: x.sharding for x in inputs if any(x.sharding.spec)}
    replicated = first.sharding.update(spec=jax.P())
    return [
        first.update(shape, np.dtype(dtype), weak, sharding=shardings.get(shape, replicated))
        for dtype, shape, weak in results
    ]


def _trace(*inputs: Any, steps: Steps) -> list[Any]:
    steps.require_seed()
    return _result_types(steps.results, inputs)


def _lower(context: Any, *operands: Any, steps: Steps) -> Any:
    return jax.ffi.ffi_lowering(_TARGET)(context, *operands, recording=steps.code)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run_slot(slot: int, results: Sequence[Any], *arrays: Any) -> Any:
    types = _result_types(results, [jax.typeof(x) for x in arrays])
    return jax.ffi.ffi_call(_TARGET, types)(*arrays, slot=np.int64(slot))


_new_slots = itertools.count()
_free_slots: list[int] = []


def _run_eagerly(*arrays: Any, steps: Steps) -> Any:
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


@functools.lru_cache(256)
def _derive(how: Any, steps: Steps, *arguments: Any) -> Steps:
    return Steps.of(how(steps.recording, *arguments))


def _is_live(tangent: Any) -> bool:
    return not isinstance(tangent, ad.Zero) and tangent.dtype != jax.dtypes.float0


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, steps: Steps) -> Any:
    results = _bind(steps, arrays)
    places = tuple(k for k, tangent in enumerate(tangents) if _is_live(tangent))
    used = tuple(k for k, (dtype, _, _) in enumerate(steps.results) if "float" in dtype)
    slopes = {}
    if places and used:
        pushed = _derive(_derived.jvp, steps, places, used)
        slopes = dict(
            zip(used, _bind(pushed, [*arrays, *(tangents[k] for k in places)]), strict=True)
        )
    zeros = (ad.Zero(jax.typeof(y).to_tangent_aval()) for y in results)
    return results, [slopes.get(k, zero) for k, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *arrays: Any, steps: Steps) -> list[Any]:
    places = tuple(k for k, x in enumerate(arrays) if ad.is_undefined_primal(x))
    used = tuple(k for k, cotangent in enumerate(cotangents) if _is_live(cotangent))
    if not used:
        return [None] * len(arrays)
    known = [x for k, x in enumerate(arrays) if k not in places]
    pulled = _derive(_derived.vjp, steps, places, used, True)
    gradients = dict(zip(places, _bind(pulled, known + [cotangents[k] for k in used]), strict=True))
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
            lambda own: _bind(steps, [own.get(*x) for x in enumerate(arrays)]), mapped
        )
        return results, [0] * len(results)
    count = next(x.shape[k] for x, k in zip(arrays, axes, strict=True) if k is not None)
    results = _bind(_derive(_on_batch, steps, count, tuple(axes)), arrays)
    shapes = [(count, *shape) for _, shape, _ in steps.results]
    return list(map(jax.lax.reshape, results, shapes)), [0] * len(results)


_primitive = Primitive("lastbit")
_primitive.multiple_results = True
_primitive.def_impl(_run_eagerly)
_primitive.def_abstract_eval(_trace)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _lower, platform="cpu")
mlir.register_lowering(_primitive, _lower, platform="cuda")
jax.ffi.register_ffi_target(_TARGET, _core.XLA_ON_CPU, platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _core.XLA_ON_CUDA, platform="CUDA")
