"""Paddle, with its own allocator, current stream and autograd."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import paddle

from lastbit import _core
from lastbit._adapters import _derived
from lastbit._adapters._base import (
    DTYPES,
    Adapter,
    Call,
    Dependence,
    Memory,
    Task,
    named,
    refuse,
    targets,
)

# Paddle makes no unsigned tensors wider than a byte, and takes "uint16" to mean bfloat16.
_DTYPES = {name: getattr(paddle, name) for name in DTYPES - {"uint16", "uint32", "uint64"}}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_KINDS = (paddle.Tensor, paddle.pir.Value)
_NOT_PLAIN = "is sparse, distributed or part of a static graph, so it has no plain memory"


def _is_plain(x: Any) -> bool:
    return isinstance(x, paddle.Tensor) and x.is_dense() and not x.is_dist()


def _expose(x: Any) -> Memory | None:
    if not _is_plain(x) or x.dtype not in _NAMES:
        return None
    if not (x.place.is_cpu_place() or x.place.is_gpu_place()):
        return None
    gpu = x.place.gpu_device_id() if x.place.is_gpu_place() else -1
    size = x.element_size()
    return x.data_ptr(), _NAMES[x.dtype], x.shape, [s * size for s in x.strides], gpu, True


def _is_tracked(x: Any) -> bool:
    return isinstance(x, paddle.Tensor) and not x.stop_gradient and paddle.is_grad_enabled()


def _count_writes(tensors: tuple[Any, ...]) -> None:
    for x in tensors:
        x._bump_inplace_version()


class Tensors(Adapter):
    library = "Paddle"
    direct = True
    strong_scalars = False
    promotion = _core.TORCH_PROMOTION

    def __init__(self) -> None:
        self.expose = _expose
        self.takes_over = _is_tracked
        self.written = _count_writes
        self.is_tracking = paddle.is_grad_enabled
        self.version = lambda x: x.inplace_version if _is_plain(x) else None

    def with_tracking(self, is_on: bool, function: Callable[..., Any], *args: Any) -> Any:
        with paddle.set_grad_enabled(is_on):
            return function(*args)

    def needs_gradient(self, array: Any) -> bool:
        return isinstance(array, paddle.Tensor) and not array.stop_gradient

    def attach(
        self, recording: _core.Recording, inputs: list[Any], group: Dependence, values: Any
    ) -> Any:
        (place,), sources, reads = group
        shared = _Pass(recording, place, list(sources), {k: inputs[k] for k in reads})
        return _track(shared, inputs, values)

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        if not isinstance(array, paddle.Tensor):
            raise TypeError(f"lastbit: an argument {_NOT_PLAIN}")
        return super().describe(array)

    def dtype(self, name: str) -> Any:
        if name not in _DTYPES:
            raise TypeError(f"lastbit: Paddle has no {name} tensors")
        return _DTYPES[name]

    def empty(self, dtype: str, shape: Sequence[int], strides: Sequence[int], gpu: int) -> Any:
        place = paddle.CPUPlace() if gpu < 0 else paddle.CUDAPlace(gpu)
        order = sorted(range(len(shape)), key=lambda k: -strides[k])
        if order == sorted(order) or math.prod(shape) == 0:
            return paddle.empty(shape, self.dtype(dtype), device=place)
        dense = paddle.empty([shape[k] for k in order], self.dtype(dtype), device=place)
        return dense.as_strided(shape, strides)

    def stream(self, gpu: int) -> int:
        return int(paddle.device.current_stream(paddle.CUDAPlace(gpu)).stream_base.raw_stream)

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        for name, x in named(task, inputs, outs):
            if isinstance(x, _KINDS) and not _is_plain(x):
                raise TypeError(f"{task.name}: {name} {_NOT_PLAIN}")
        if not any(map(_is_tracked, (*inputs, *outs))):
            return super().take_over(task, inputs, outs)
        if isinstance(task, Call) and task.name == "contiguous":
            return [inputs[0].contiguous()]
        written = targets(task, inputs, outs)
        recording, arrays = task.record(inputs, self) if isinstance(task, Call) else (task, inputs)
        if not all(map(_is_plain, arrays)):
            refuse(recording, arrays, [])
        return _run_tracked(recording, arrays, outs[: len(recording.result_types)], written)


class _Pass:
    """What the nodes of one result share: the inputs that its gradients read."""

    def __init__(
        self, recording: _core.Recording, place: int, sources: list[int], reads: dict[int, Any]
    ) -> None:
        self.recording = recording
        self.place = place
        self.sources = sources
        self.reads = reads
        self.versions = [x.inplace_version for x in reads.values()]
        self.gradients: dict[int, Any] = {}

    def pull_back(self, cotangent: Any) -> None:
        """By running a Recording, which has gradients in its turn."""
        if [x.inplace_version for x in self.reads.values()] != self.versions:
            raise RuntimeError(
                f"{self.recording.name}: an argument changed in place before backward"
            )
        pulled = _derived.vjp(self.recording, list(self.reads), self.sources, [self.place])
        gradients = pulled.run([*self.reads.values(), cotangent])
        self.gradients = dict(zip(self.sources, gradients, strict=True))


# paddle.grad fails on a PyLayer unless it needs all of that layer's inputs. So each source enters
# through a layer of its own, and only the sum of their 0-d tokens joins them to the result.
class _Entry(paddle.autograd.PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, shared: _Pass, place: int, x: Any) -> Any:
        context.shared, context.place = shared, place
        return paddle.zeros([], "float32")

    @staticmethod
    def backward(context: Any, token: Any) -> Any:
        return context.shared.gradients.pop(context.place)


class _Result(paddle.autograd.PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, shared: _Pass, life: "_Life", token: Any) -> Any:
        context.shared, context.life = shared, life
        return vars(life).pop("result")

    @staticmethod
    def backward(context: Any, cotangent: Any) -> Any:
        context.shared.pull_back(cotangent)
        return paddle.zeros([], "float32")


class _Life:
    """Brings the result to a _Result. It lasts as long as that context, which `backward` drops."""

    def __init__(self, result: Any) -> None:
        self.result = result


def _run_tracked(
    recording: _core.Recording, inputs: list[Any], outs: list[Any], written: list[Any]
) -> list[Any]:
    """A call may write only values that need no gradient, to tensors that need none."""
    pure = recording.without_writes() if recording.written else recording
    groups = pure.dependencies([k for k, x in enumerate(inputs) if _is_tracked(x)])
    is_new = [k < len(outs) and outs[k] is None for k in range(len(pure.result_types))]
    if any(map(_is_tracked, written)) or not all(is_new[k] for ys, _, _ in groups for k in ys):
        raise TypeError(
            f"{recording.name}: writing in place or to out would lose a gradient; use the result, "
            "or paddle.no_grad()"
        )
    if any(x is not y and x._is_shared_buffer_with(y) for y in written for x in inputs):
        raise ValueError(
            f"{recording.name}: it writes to a tensor that shares an argument's memory"
        )
    needed = {k: inputs[k] for _, _, reads in groups for k in reads}
    needed |= {k: x.clone() for k, x in needed.items() if any(x is y for y in written)}
    with paddle.no_grad():
        results = recording.run(inputs, outs)
    for places, sources, reads in groups:
        for k in places:
            shared = _Pass(pure, k, sources, {slot: needed[slot] for slot in reads})
            results[k] = _track(shared, inputs, results[k])
    return results


def _track(shared: _Pass, inputs: list[Any], value: Any) -> Any:
    """Each result has a node of its own, since Paddle runs a PyLayer's backward only once."""
    life = _Life(value)
    name, alive = shared.recording.name, weakref.ref(life)

    def refuse_second_pass(cotangent: Any) -> None:
        if alive() is None:  # Paddle would follow a null pointer
            raise RuntimeError(
                f"{name}: Paddle cannot run backward twice through a PyLayer, even with "
                "retain_graph; add the losses first, or use paddle.grad"
            )

    tokens = [_Entry.apply(shared, k, inputs[k]) for k in shared.sources]
    result = _Result.apply(shared, life, functools.reduce(paddle.add, tokens))
    result.stop_gradient = False
    result.register_hook(refuse_second_pass)
    return result


TENSORS = Tensors()


def adapter_for(kind: type) -> Adapter | None:
    return TENSORS if issubclass(kind, _KINDS) else None
