"""Where a function is computed: a CPU target or the GPU, and in which library's arrays."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np

import lastbit as lb

from .samples import Array
from .spec import Spec

GPU = "cuda"
Function = Callable[..., Any]


@dataclass(frozen=True)
class Arrays:
    """Moves NumPy's arrays to a library, bit for bit, and back."""

    library: ModuleType = np
    on_gpu: bool = False

    @property
    def is_torch(self) -> bool:
        return self.library.__name__ == "torch"

    def view(self, array: Any, dtype: str) -> Any:
        return array.view(getattr(self.library, dtype) if self.is_torch else np.dtype(dtype))

    def put(self, array: Array) -> Any:
        bits = self.library.asarray(array.view(f"i{array.itemsize}"))
        return self.view(bits.cuda() if self.is_torch and self.on_gpu else bits, array.dtype.name)

    def get(self, array: Any) -> Array:
        dtype = np.dtype(str(array.dtype).removeprefix("torch."))
        bits = self.view(array, f"int{8 * dtype.itemsize}")
        if self.on_gpu:
            bits = bits.cpu() if self.is_torch else bits.get()
        return np.asarray(bits).view(dtype)

    def evaluate(self, function: Function, spec: Spec, arguments: Sequence[Array]) -> Array:
        """A whole-number argument is passed as a Python int, in one call per value."""
        if not spec.whole:
            return self.get(function(*map(self.put, arguments)))
        (place,) = spec.whole
        result = np.empty_like(arguments[0])
        for value in np.unique(arguments[place].astype(int)).tolist():
            chosen = arguments[place] == value
            given = [value if k == place else self.put(a[chosen]) for k, a in enumerate(arguments)]
            result[chosen] = self.get(function(*given))
        return result


@cache
def gpu_arrays() -> Arrays | None:
    for name in filter(importlib.util.find_spec, ("torch", "cupy")):
        library = importlib.import_module(name)
        if library.cuda.is_available():
            return Arrays(library, on_gpu=True)
    return None


def all_devices() -> list[str]:
    return [*([GPU] if gpu_arrays() else []), *lb.targets()]


def arrays_on(device: str) -> Arrays:
    """A process has one CPU target, which LASTBIT_TARGET chose."""
    if device in lb.targets() and device != lb.target():
        raise RuntimeError(f"this process runs on {lb.target()}, not on {device}")
    arrays = gpu_arrays() if device == GPU else Arrays()
    if arrays is None:
        raise RuntimeError("neither PyTorch nor CuPy finds a GPU")
    return arrays
