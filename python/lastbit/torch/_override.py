"""PyTorch's own operators, computed by lastbit, with the kernels of python/native/override.cc."""

import contextlib
import functools
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch

from lastbit import _core
from lastbit.torch import _distributions, _fallbacks, _private
from lastbit.torch._routes import Route

_DEVICES = ("CPU", "CUDA") if torch.backends.cuda.is_built() else ("CPU",)


class Calls(Counter[str]):
    """The kernels count on their own, so each use first adds what they have counted since."""

    def __getattribute__(self, name: str) -> Any:
        _KERNELS.collect()
        return super().__getattribute__(name)


def _collecting(method: Callable[..., Any]) -> Callable[..., Any]:
    def collecting(*args: Any) -> Any:
        _KERNELS.collect()
        return method(*args)

    return collecting


for _name in ("getitem", "iter", "len", "contains", "eq", "ne"):
    setattr(Calls, f"__{_name}__", _collecting(getattr(Counter, f"__{_name}__")))


def _keys(route: Route) -> list[str]:
    layers = ("", "Autograd") if route.has_own_derivative else ("",)
    keys = [layer + device for layer in layers for device in _DEVICES]
    return keys + [_fallbacks.TRANSFORMS] * (route.has_own_derivative and route.written < 0)


class _Kernels:
    """Registered while any thread is inside `override`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users = 0
        self.calls: Counter[str] = Counter()
        self.undo = contextlib.ExitStack()

    def acquire(self) -> Counter[str]:
        with self.lock:
            if self.users == 0:
                with contextlib.ExitStack() as undo:
                    self.register(undo)
                    _distributions.extend(undo)
                    self.undo = undo.pop_all()
                _core.take_calls()
                self.calls = Calls()
            self.users += 1
            return self.calls

    def release(self) -> None:
        with self.lock:
            if self.users == 1:
                self.collect()
                self.undo.close()
            self.users -= 1

    def collect(self) -> None:
        with self.lock:
            for number, count in _core.take_calls().items() if self.users else ():
                name = _fallbacks.table()[number].route.overload.name()
                dict.__setitem__(self.calls, name, dict.get(self.calls, name, 0) + count)

    def register(self, undo: contextlib.ExitStack) -> None:
        table = _fallbacks.table()
        for entry in table:
            overload = entry.route.overload
            entry.originals = {k: torch.library.get_kernel(overload, k) for k in _keys(entry.route)}
            _private.forget_kernels(overload)
            undo.callback(_private.forget_kernels, overload)

        # These come first, since PyTorch warns of the first replaced kernel only.
        library = torch.library.Library("aten", "IMPL")
        undo.callback(_private.close_library, library)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            native = []
            for entry in table:
                for key in entry.originals:
                    if (kernel := entry.python_kernel(key)) is None:
                        native.append((entry, key))
                    else:
                        options = {"with_keyset": key not in _DEVICES, "allow_override": True}
                        library.impl(entry.route.overload, kernel, key, **options)

        @functools.cache
        def kernels_for(key: str) -> _core.Kernels:
            kernels = _core.Kernels("aten", key)
            undo.callback(kernels.close)
            return kernels

        for entry, key in native:
            kernels_for(key).add_route(
                entry.route.overload.name(), entry.number, key not in _DEVICES
            )


_KERNELS = _Kernels()


@contextlib.contextmanager
def override() -> Iterator[Counter[str]]:
    """Routes PyTorch's functions, reductions, scans and norms to lastbit, in every thread.

    What lastbit lacks, such as complex numbers, stays with PyTorch. Yields how often lastbit has
    computed each overload since the outermost `override` began.
    """
    calls = _KERNELS.acquire()
    try:
        yield calls
    finally:
        _KERNELS.release()
