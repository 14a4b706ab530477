"""PyTorch, with its own allocator and current stream."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn

import torch
from torch.autograd import forward_ad

from lastbit import _adapters, _core, _functions
from lastbit._adapters._base import DTYPES, Adapter, Dependence, Task, named, targets
from lastbit.torch import _autograd, _operator, _private, _seeds, _subclasses, _tasks, _writes
from lastbit.torch._steps import Recorded, Single

_DTYPES = {name: getattr(torch, name) for name in DTYPES}


class _Native:
    """What python/native/pytorch.cc calls."""

    Tensor = torch.Tensor
    forward_ad = vars(forward_ad)
    has_tangent = _autograd.has_tangent
    count_modes = _private.count_modes
    has_function_mode = _private.has_function_mode
    python_dispatch = _private.python_dispatch
    level_name, in_mode_name = _private.FORWARD_LEVEL, _private.IS_IN_MODE
    is_tracing = _private.is_tracing
    is_traced = _operator.is_traced
    default_dtype = torch.get_default_dtype
    is_transformed = _autograd.is_transformed
    # In 2.11, `Function.apply` has a part in Python, which only serves torch.func.
    apply = super(torch.autograd.Function, _autograd.TrackedCall).apply
    Recorded = Recorded
    singles: ClassVar = {getattr(_functions, name): Single(name) for name in _functions.__all__}

    @staticmethod
    def new_word() -> Any:
        with torch.inference_mode(False):
            return torch.empty((), dtype=torch.int64, device="cpu")


class Tensors(Adapter):
    library = "PyTorch"
    strong_scalars = False

    def __init__(self, direct: bool) -> None:
        self.direct = direct
        self.priority += not direct
        self.is_tracking = torch.is_grad_enabled
        self.version = lambda x: None if x.is_inference() else _private.version_of(x)
        self.writes_by_copy = _tasks.is_for_pytorch
        self.gradient_of = lambda x: x.grad if x.is_leaf else None
        if direct:
            self.exchange = torch.Tensor.__dlpack_c_exchange_api__
            self.pytorch = _Native
            self.written = _private.increment_version

    @property
    def promotion(self) -> _core.Promotion:  # type: ignore[override]
        return _core.TORCH_PROMOTION.with_default_float(torch.get_default_dtype())

    def dtype(self, name: str) -> Any:
        return _DTYPES[name]

    def empty(self, dtype: str, shape: Sequence[int], strides: Sequence[int], gpu: int) -> Any:
        device = "cpu" if gpu < 0 else gpu
        with _private.without_transforms():
            return torch.empty_strided(shape, strides, dtype=_DTYPES[dtype], device=device)

    def takes_stand_in(self, array: Any) -> bool:
        return array.layout == torch.strided and not array.is_nested

    def copy(self, array: Any) -> Any:
        return array.clone()

    def needs_gradient(self, array: Any) -> bool:
        return getattr(array, "requires_grad", False) and not _autograd.is_transformed()

    def attach(
        self, recording: _core.Recording, inputs: list[Any], group: Dependence, values: Any
    ) -> Any:
        steps = Recorded(recording.name, recording)
        return _autograd.attach(steps, inputs, group, {group[0][0]: values})[0]

    def shielded(self, inputs: list[Any], written: list[Any]) -> list[Any]:
        if not any(getattr(x, "requires_grad", False) for x in inputs):
            return inputs
        kept = {id(x) for x in written}
        kept |= {id(x) for x in inputs if not isinstance(x, torch.Tensor) or _is_parameter(x)}
        with torch.enable_grad():
            return [x if id(x) in kept else x.clone() for x in inputs]

    def is_in_custom_step(self) -> bool:
        """Unlike no_grad, the `forward` of a Function turns off both modes."""
        return not (_private.is_forward_mode_enabled() or torch.is_inference_mode_enabled())

    def with_tracking(self, is_on: bool, function: Callable[..., Any], *args: Any) -> Any:
        is_inferring = torch.is_inference_mode_enabled() and not is_on
        with torch.inference_mode(is_inferring), torch.set_grad_enabled(is_on):
            return function(*args)

    def fresh_seed(self, arrays: list[Any]) -> Any:
        """From the generator of the device, which manual_seed and checkpointing restore."""
        tensors = [x for x in arrays if isinstance(x, torch.Tensor)]
        if tensors and _seeds.must_be_tensor(tensors):
            return _seeds.tensor(tensors)
        gpu = next((x.device for x in tensors if x.is_cuda), None)
        return _core.pytorch_seed_on_cpu(TENSORS) if gpu is None else _seeds.on_gpu(gpu)

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        for name, x in named(task, inputs, outs):
            if isinstance(x, torch.Tensor) and (x.layout != torch.strided or x.is_nested):
                layout = "nested" if x.is_nested else x.layout
                raise TypeError(f"{task.name}: {name} is not a dense tensor: it is {layout}")
        arguments = [*inputs, *outs]
        if any(map(_subclasses.takes_calls, arguments)):
            return _subclasses.hand_over(task, inputs, outs)
        if _tasks.is_for_pytorch(arguments) and not any(map(_subclasses.is_thin, arguments)):
            if any(map(_is_foreign, arguments)):
                return super().take_over(task, inputs, outs)
            return _tasks.run(task, inputs, outs)
        if not any(map(_subclasses.is_thin, arguments)):
            _check_memory(task, inputs, outs)
            return self.run_unwrapped(task, inputs, outs, _unwrap)
        results = self.run_unwrapped(task, inputs, outs, _subclasses.unwrap)
        kinds = [type(x) for x in inputs if _subclasses.passes_on_its_type(x)]
        return [
            result.as_subclass(kinds[0]) if kinds and out is None else result
            for result, out in zip(results, outs, strict=True)
        ]

    def store(self, target: Any, values: Any) -> None:
        if not _subclasses.is_thin(target):  # a copy was made to resolve the negation bit
            target.copy_(values)


def _is_parameter(x: torch.Tensor) -> bool:
    """Autograd refuses a write to one."""
    return x.is_leaf and x.requires_grad


def _is_foreign(x: Any) -> bool:
    return not isinstance(x, torch.Tensor) and _adapters.find(type(x)) not in (None, NUMBERS)


def _check_memory(task: Task, inputs: list[Any], outs: list[Any]) -> None:
    written = {id(x) for x in targets(task, inputs, outs)}
    for name, x in named(task, inputs, outs):
        if not isinstance(x, torch.Tensor) or x.numel() == 0:
            continue
        if _private.is_zero_tensor(x):
            if id(x) in written:
                raise ValueError(f"{task.name}: {name} is a zero tensor, which is immutable")
        elif (size := x.untyped_storage().nbytes()) < _writes.end_of(x):
            raise ValueError(
                f"{task.name}: {name} reaches past its storage, which has been freed or resized to "
                f"{size} bytes"
            )
        elif id(x) in written and x.is_neg() and _private.internal_overlap(x) == 1:
            raise ValueError(f"{task.name}: out overlaps itself")


def _unwrap(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x
    if _private.is_zero_tensor(x):
        return torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    return x.resolve_neg() if x.is_neg() else x


class Numbers(Adapter):
    """A size, or a number computed from sizes, that a tracer keeps variable."""

    library = "PyTorch"
    priority = 1

    def describe(self, array: Any) -> NoReturn:
        raise TypeError("fuse: this tracer cannot pass it a variable size; use int(size)")


TENSORS, SUBCLASSES, NUMBERS = Tensors(direct=True), Tensors(direct=False), Numbers()


def adapter_for(kind: type) -> Adapter | None:
    if kind in (torch.SymInt, torch.SymFloat):
        return NUMBERS
    if not issubclass(kind, torch.Tensor):
        return None
    return TENSORS if kind in _subclasses.PLAIN else SUBCLASSES
