"""An adapter per array library, in a module named like the library and imported on first use.

Such a module has `adapter_for(kind: type) -> Adapter | None`, asked once per type.
"""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from lastbit import _core
from lastbit._adapters._base import Adapter, Call, Memory, Placeholder, Task

__all__ = ["Adapter", "Call", "Memory", "Placeholder", "Task", "dtype_name", "find", "labelled"]

_PLACEHOLDERS = Placeholder.Describer()


def _find(kind: type) -> Adapter | None:
    """The adapter for arguments of this type, or None if they are not arrays."""
    if kind is Placeholder:
        return _PLACEHOLDERS
    libraries = [str(base.__module__).partition(".")[0] for base in kind.__mro__]
    for library in dict.fromkeys([*libraries, "dlpack", "arraylike"]):
        name = f"{__name__}.{library}"
        if library.startswith("_") or importlib.util.find_spec(name) is None:
            continue
        adapter: Adapter | None = importlib.import_module(name).adapter_for(kind)
        if adapter is not None:
            return adapter
    return None


find: Callable[[type], Adapter | None] = functools.lru_cache(1024)(_find)


def labelled(x: Any) -> Any:
    """What takes the sums and draws of x if it has labels or a mask, and otherwise None."""
    if not _core.has_labels(x):
        return None
    if _core.is_recording() or isinstance(x, _core.Value):
        return importlib.import_module(f"{__name__}._labels").Recorder
    return find(type(x))


def dtype_name(dtype: Any) -> str:
    """NumPy's name for any library's dtype."""
    if dtype is not None:
        try:
            return str(np.dtype(dtype).name)
        except TypeError:
            pass
    return str(dtype).rpartition(".")[2]  # torch.float32, or "bfloat16" without ml_dtypes
