"""Any DLPack producer without an adapter of its own.

Results are NumPy's or, on a GPU, CuPy's, unless the producer has an array API namespace.
"""

import functools
import importlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lastbit._adapters._base import Adapter, Task
from lastbit._adapters.numpy import PLAIN

_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_LEGACY_STREAM = 1
_ALIGNMENT = 64  # some libraries copy what is less aligned


class Producer(Adapter):
    priority = 5
    direct = True
    accepts_numpy = True
    # DLPack cannot make the producer's stream wait for ours. Once the call returns, the producer
    # may read what was written, and overwrite or free what was read.
    hides_stream = True

    def __init__(self, library: str) -> None:
        self.library = library
        self.expose = self._capsule
        self.adopt = _adopt

    def _capsule(self, array: Any) -> Any:
        place, gpu = array.__dlpack_device__()
        options = {"stream": self.stream(gpu)} if place in _CUDA_DEVICES else {}
        try:
            return array.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            return array.__dlpack__(**options)

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        if hasattr(array, "dtype") and hasattr(array, "shape"):
            return super().describe(array)
        reader = "cupy" if array.__dlpack_device__()[0] in _CUDA_DEVICES else "numpy"
        return super().describe(importlib.import_module(reader).from_dlpack(array))

    def empty(self, dtype: str, shape: Sequence[int], strides: Sequence[int], gpu: int) -> Any:
        if gpu >= 0:
            return _cupy().empty(dtype, shape, strides, gpu)
        element = self.dtype(dtype)
        memory = np.empty(math.prod(shape) * element.itemsize + _ALIGNMENT, np.uint8)
        steps = [step * element.itemsize for step in strides]
        return np.ndarray(shape, element, memory.data, -memory.ctypes.data % _ALIGNMENT, steps)

    def stream(self, gpu: int) -> int:
        return ("cupy" in sys.modules and _cupy().stream(gpu)) or _LEGACY_STREAM

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        return PLAIN.take_over(task, inputs, outs)


def _cupy() -> Adapter:
    adapter: Adapter = importlib.import_module("lastbit._adapters.cupy").ARRAYS
    return adapter


def _adopt(result: Any, like: Any) -> Any:
    if not hasattr(like, "__array_namespace__"):
        return result
    namespace = like.__array_namespace__()
    is_bfloat16 = (
        isinstance(result, np.ndarray) and result.dtype.kind == "V"
    )  # NumPy's DLPack lacks it
    return namespace.asarray(result) if is_bfloat16 else namespace.from_dlpack(result)


_producer = functools.cache(Producer)


def adapter_for(kind: type) -> Adapter | None:
    return _producer(kind.__module__.partition(".")[0]) if hasattr(kind, "__dlpack__") else None
