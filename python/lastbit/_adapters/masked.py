"""NumPy's masked arrays."""

from typing import Any

import numpy as np

from lastbit._adapters._base import Adapter, Call, Task, targets


class Masked(Adapter):
    """A result is masked wherever an argument is."""

    priority = 2

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        if not task.elementwise:
            raise TypeError(f"{task.name}: masked arrays cannot be summed or sliced; use .filled()")
        overwritten = isinstance(task, Call) and task.name in ("fill_", "zero_")
        masks = [np.ma.getmask(x) for x in inputs[overwritten:] if np.ma.isMaskedArray(x)]
        written = targets(task, inputs, outs)
        if any(map(np.any, masks)) and not all(map(np.ma.isMaskedArray, written)):
            raise TypeError(f"{task.name}: out must be a masked array, as an argument has a mask")
        mask = np.logical_or.reduce(np.broadcast_arrays(False, *masks))
        results = self.run_unwrapped(task, inputs, outs, _without_mask)
        for target in filter(np.ma.isMaskedArray, written):
            target.mask = np.broadcast_to(mask, target.shape)
        return [
            _with_mask(task, result, mask) if out is None else out
            for result, out in zip(results, outs, strict=True)
        ]


MASKED = Masked()


def adapter_for(kind: type) -> Adapter | None:
    return MASKED if issubclass(kind, np.ma.MaskedArray) else None


def _without_mask(x: Any) -> Any:
    return x.data if np.ma.isMaskedArray(x) else x


def _with_mask(task: Task, result: Any, mask: Any) -> Any:
    if np.broadcast_shapes(result.shape, mask.shape) != result.shape:
        raise ValueError(f"{task.name}: a result of shape {result.shape} cannot hold the mask")
    return np.ma.MaskedArray(result, np.broadcast_to(mask, result.shape).copy())
