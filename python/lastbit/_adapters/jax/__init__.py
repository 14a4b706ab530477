"""JAX: a Recording is one primitive, which XLA runs as a custom call on its own buffers."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from lastbit import _adapters, _core, _stand_in
from lastbit._adapters._base import Adapter, Call, Task, check_kinds, refuse_writes
from lastbit._adapters.jax._primitive import bind
from lastbit._adapters.jax._steps import canonical, steps_for

_PROMOTIONS = {
    False: _core.Promotion("float32", "int32", caps_at_32_bits=True),
    True: _core.Promotion("float64", "int64"),
}


class Arrays(Adapter):
    library = "JAX"
    is_immutable = True
    priority = 20
    accepts_numpy = True

    @property
    def promotion(self) -> _core.Promotion:  # type: ignore[override]
        return _PROMOTIONS[jax.enable_x64.value]

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        value = array.aval
        return value.dtype, value.shape, value.weak_type

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        refuse_writes(task, outs, "JAX arrays are immutable")
        if isinstance(task, Call) and task.name == "contiguous":
            check_kinds(task, inputs, outs)
            return inputs
        if not _OWN_OR_NONE.issuperset(map(_adapters.find, map(type, inputs))):
            check_kinds(task, inputs, outs)
            inputs = [_converted(x) for x in inputs]
        if isinstance(task, Call):
            try:
                task, inputs = task.record(inputs, self)
            except TypeError:
                check_kinds(task, inputs, outs)  # which can name the argument
                raise
        return bind(steps_for(task), _varying_alike(inputs) if len(inputs) > 1 else inputs)


ARRAYS = Arrays()
_OWN_OR_NONE = frozenset([ARRAYS, None])

# JAX hands no call over, but its compiled functions flatten their arguments: that is the break.
jax.tree_util.register_pytree_node(
    _stand_in.StandIn, lambda x: ([x.__jax_array__()], None), lambda _, leaves: leaves[0]
)


def adapter_for(kind: type) -> Adapter | None:
    return ARRAYS if issubclass(kind, jax.Array | jax.core.Tracer) else None


def _converted(x: Any) -> Any:
    """NumPy's arrays and scalars, in the dtypes that JAX gives them."""
    if isinstance(x, np.generic):
        return x.astype(canonical(x.dtype))
    return x if _adapters.find(type(x)) in _OWN_OR_NONE else jax.numpy.asarray(x)


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Under shard_map, a primitive's operands must vary over the same axes of the mesh."""
    varying = [x.aval.manual_axis_type.varying for x in arrays]
    if not any(varying):
        return arrays
    every = frozenset().union(*varying)
    return [
        x if own == every else jax.lax.pcast(x, tuple(every - own), to="varying")
        for x, own in zip(arrays, varying, strict=True)
    ]
