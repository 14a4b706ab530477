"""The adapter's calls that PyTorch must see, as Steps."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lastbit._adapters import Call, Task
from lastbit._adapters._base import targets
from lastbit.torch import _autograd, _operator, _private, _writes
from lastbit.torch._steps import Into, Recorded, Single, Steps


def is_for_pytorch(arguments: Sequence[Any]) -> bool:
    """Whether there is more to the call than the tensors' memory."""
    return _operator.is_traced() or any(
        _private.is_wrapped(x)
        or _private.is_old_batch(x)
        or _operator.has_no_data(x)
        or _autograd.is_tracked(x)
        for x in arguments
        if isinstance(x, Tensor)
    )


def run(task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
    if isinstance(task, Call) and task.name == "contiguous":
        return [inputs[0].contiguous()]
    given = [out for out in outs if out is not None]
    steps: Steps
    if isinstance(task, Call):
        steps = Single(task.name, has_out=bool(given))
    else:
        _writes.refuse_aliases(task.name, inputs, [inputs[k] for k in task.written])
        steps = Recorded(task.name, task)
        if given:
            steps = Into(steps, [k for k, out in enumerate(outs) if out is not None])
    arguments = [_private.unwrap_if_dead(x) if isinstance(x, Tensor) else x for x in inputs + given]
    results = iter(_writes.apply(steps, arguments, targets(task, inputs, outs)))
    return [next(results, inputs[0]) if out is None else out for out in outs]
