"""What python/native/trace_breaks.cc does to real arrays at a break."""

import contextlib
from collections.abc import Callable
from typing import Any

from lastbit import _adapters, _core, _functions


def view_of(array: Any, index: tuple[Any, ...] | Callable[[Any], Any]) -> Any:
    """array[index], or index(array)."""

    def view(x: Any) -> Any:
        return index(x) if callable(index) else x[index]

    try:
        return view(array)
    except (AttributeError, TypeError, ValueError):  # as PyTorch has no negative steps
        recording, arrays = _core.record(view, "indexing", (array,), {})
        return recording.run(arrays)[0]


def saved_values(array: Any) -> Any:
    """None for an array that lastbit cannot copy, and so leaves to its library."""
    adapter: Any = _adapters.find(type(array))
    if adapter is None or adapter.is_immutable:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if adapter.has_labels:
            return adapter.saved(array)
        return adapter.with_tracking(False, _functions.clone, array)
    return None


def restore_values(array: Any, values: Any) -> None:
    adapter = _adapters.find(type(array))
    if adapter is not None and values is not None:
        with contextlib.suppress(ValueError):  # it is read-only, and so is as it was
            if adapter.has_labels:
                values()
            else:
                adapter.with_tracking(False, _functions.copy, values, array)
