"""Subclasses of Tensor."""

from typing import Any

import torch
from torch import Tensor

from lastbit._adapters import Call, Task
from lastbit.torch import _private

PLAIN = (Tensor, torch.nn.Parameter)
_DEFAULT_HOOK = vars(Tensor)["__torch_function__"].__func__


def is_thin(x: Any) -> bool:
    """It is a plain tensor but for its Python type."""
    is_subclass = isinstance(x, Tensor) and type(x) not in PLAIN
    return is_subclass and type(x).__torch_dispatch__ is Tensor.__torch_dispatch__


def unwrap(x: Any) -> Any:
    return x.as_subclass(Tensor) if is_thin(x) else x


def _hook(x: Any) -> Any:
    """The `__torch_function__` that PyTorch's own functions would now call, if any."""
    if not isinstance(x, Tensor) or type(x) is Tensor or not _private.is_torch_function_enabled():
        return None
    hook = type(x).__torch_function__
    is_disabled = hook is _private.disabled_torch_function
    return None if is_disabled else getattr(hook, "__func__", hook)


def passes_on_its_type(x: Any) -> bool:
    return _hook(x) is _DEFAULT_HOOK


def takes_calls(x: Any) -> bool:
    """Whether it has a `__torch_function__` of its own."""
    return _hook(x) not in (None, _DEFAULT_HOOK)


def hand_over(task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
    """To `__torch_function__`, as one function with the usual `out=`."""
    tensors = [x for x in (*inputs, *outs) if isinstance(x, Tensor)]
    is_single = len(outs) == 1

    def steps(*arguments: Any, out: Any = None) -> Any:
        results = task.run(arguments, [out] if is_single else out)
        return results[0] if is_single else tuple(results)

    steps.__name__ = task.name
    function = task.function if isinstance(task, Call) else steps
    options = {}
    if any(out is not None for out in outs):
        options["out"] = outs[0] if is_single else tuple(outs)
    results = torch.overrides.handle_torch_function(function, tensors, *inputs, **options)
    return [results] if is_single else list(results)
