"""PyTorch, with its own allocator and current stream."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch.autograd import forward_ad

from lastbit import _adapters, _core, _functions
from lastbit._adapters._base import DTYPES, Adapter, Task, named, targets
from lastbit.torch import _autograd, _tasks
from lastbit.torch._steps import Recorded, Single

_DTYPES = {name: getattr(torch, name) for name in DTYPES}
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_generator_lock = threading.Lock()


class _Native:
    """What python/native/pytorch.cc calls. Without CUDA, `current_gpu` is None."""

    Tensor = torch.Tensor
    forward_ad = vars(forward_ad)
    has_tangent = _autograd.has_tangent
    is_grad_enabled = torch.is_grad_enabled
    count_modes = torch._C._len_torch_dispatch_stack
    is_tracing = torch._C._is_tracing
    is_transformed = _autograd.is_transformed
    # In 2.11, `Function.apply` has a part in Python, which only serves torch.func.
    apply = super(torch.autograd.Function, _autograd.TrackedCall).apply
    Recorded = Recorded
    singles: ClassVar = {getattr(_functions, name): Single(name) for name in _functions.__all__}
    # The allocators without the dispatcher, as compiled code calls them. torch.empty alone takes
    # as long as a whole small operator.
    empty_on_cpu = vars(torch._C._dynamo.guards)["_empty_strided_cpu"]
    empty_on_gpu = vars(torch._C._dynamo.guards)["_empty_strided_cuda"]
    data_address = vars(torch._C._dynamo.guards)["_torchinductor_pyobject_tensor_data_ptr"]
    current_gpu = vars(torch._C).get("_cuda_getDevice")

    @staticmethod
    def new_word() -> Any:
        with torch.inference_mode(False):
            return _Native.empty_on_cpu((), (), torch.int64)


class Tensors(Adapter):
    library = "PyTorch"
    promotion = _core.TORCH_PROMOTION
    strong_scalars = False
    stream = vars(torch._C).get("_cuda_getCurrentRawStream")  # type: ignore[assignment]

    def __init__(self, direct: bool) -> None:
        self.direct = direct
        self.priority += not direct
        self.is_tracking = torch.is_grad_enabled
        if direct:
            self.exchange = torch.Tensor.__dlpack_c_exchange_api__
            self.pytorch = _Native
            self.written = torch._C._increment_version

    def dtype(self, name: str) -> Any:
        return _DTYPES[name]

    def empty(self, dtype: str, shape: Sequence[int], strides: Sequence[int], gpu: int) -> Any:
        return torch.empty_strided(shape, strides, dtype=_DTYPES[dtype], device=gpu)

    def fresh_seed(self, arrays: list[Any]) -> Any:
        """From the generator of the device, which manual_seed and checkpointing restore."""
        tensors = [x for x in arrays if isinstance(x, torch.Tensor)]
        if (seed := _tasks.seed_tensor(tensors)) is not None:
            return seed
        gpu = next((x.device for x in tensors if x.is_cuda), None)
        if gpu is None:
            return _core.pytorch_seed_on_cpu(TENSORS)
        if torch.cuda.is_current_stream_capturing():
            return torch.empty((), dtype=torch.int64, device=gpu).random_()  # anew at each replay
        # Its state is a seed and a counter on the host, so this launches nothing.
        generator = torch.cuda.default_generators[gpu.index]
        with _generator_lock:
            state = generator.initial_seed(), generator.get_offset()
            generator.set_offset(state[1] + 4)
        return int.from_bytes(hashlib.blake2b(repr(state).encode(), digest_size=8).digest())

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        for name, x in named(task, inputs, outs):
            if isinstance(x, torch.Tensor) and (x.layout != torch.strided or x.is_nested):
                layout = "nested" if x.is_nested else x.layout
                raise TypeError(f"{task.name}: {name} is not a dense tensor: it is {layout}")
        arguments = [*inputs, *outs]
        if _tasks.is_for_pytorch(arguments) and not any(map(_is_thin_subclass, arguments)):
            if any(map(_is_foreign, arguments)):
                return super().take_over(task, inputs, outs)
            return _tasks.run(task, inputs, outs)
        for x in targets(task, inputs, outs):
            if (
                isinstance(x, torch.Tensor)
                and x.is_neg()
                and torch._debug_has_internal_overlap(x) == 1
            ):
                raise ValueError(f"{task.name}: out overlaps itself")
        results = self.run_unwrapped(task, inputs, outs, _unwrap)
        kinds = [type(x) for x in inputs if _passes_on_its_type(x)]
        return [
            result.as_subclass(kinds[0]) if kinds and out is None else result
            for result, out in zip(results, outs, strict=True)
        ]

    def store(self, target: Any, values: Any) -> None:
        if target.is_neg():
            target.copy_(values)


def _is_foreign(x: Any) -> bool:
    return not isinstance(x, torch.Tensor) and _adapters.find(type(x)) is not None


def _is_thin_subclass(x: Any) -> bool:
    """It is a plain tensor but for its Python type."""
    is_subclass = isinstance(x, torch.Tensor) and type(x) not in _PLAIN_TYPES
    return is_subclass and type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def _unwrap(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x
    if x._is_zerotensor():
        return torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    plain = x.as_subclass(torch.Tensor) if _is_thin_subclass(x) else x
    return plain.resolve_neg() if plain.is_neg() else plain


def _passes_on_its_type(x: Any) -> bool:
    """As subclasses do under PyTorch's own functions, unless they say otherwise."""
    if not isinstance(x, torch.Tensor) or type(x) is torch.Tensor:
        return False
    hook = getattr(type(x).__torch_function__, "__func__", None)
    return hook is vars(torch.Tensor)["__torch_function__"].__func__


TENSORS, SUBCLASSES = Tensors(direct=True), Tensors(direct=False)


def adapter_for(kind: type) -> Adapter | None:
    if not issubclass(kind, torch.Tensor):
        return None
    return TENSORS if kind in _PLAIN_TYPES else SUBCLASSES
